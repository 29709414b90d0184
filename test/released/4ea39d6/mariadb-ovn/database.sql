/*M!999999\- enable the sandbox mode */ 

/*!40101 SET @OLD_CHARACTER_SET_CLIENT=@@CHARACTER_SET_CLIENT */;
/*!40101 SET @OLD_CHARACTER_SET_RESULTS=@@CHARACTER_SET_RESULTS */;
/*!40101 SET @OLD_COLLATION_CONNECTION=@@COLLATION_CONNECTION */;
/*!40101 SET NAMES utf8mb4 */;
/*!40103 SET @OLD_TIME_ZONE=@@TIME_ZONE */;
/*!40103 SET TIME_ZONE='+00:00' */;
/*!40014 SET @OLD_UNIQUE_CHECKS=@@UNIQUE_CHECKS, UNIQUE_CHECKS=0 */;
/*!40014 SET @OLD_FOREIGN_KEY_CHECKS=@@FOREIGN_KEY_CHECKS, FOREIGN_KEY_CHECKS=0 */;
/*!40101 SET @OLD_SQL_MODE=@@SQL_MODE, SQL_MODE='NO_AUTO_VALUE_ON_ZERO' */;
/*!40111 SET @OLD_SQL_NOTES=@@SQL_NOTES, SQL_NOTES=0 */;
DROP TABLE IF EXISTS `agents`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `agents` (
  `id` varchar(36) NOT NULL,
  `host` varchar(255) NOT NULL,
  `admin_state_up` tinyint(1) NOT NULL,
  `description` varchar(255) NOT NULL,
  `configurations` mediumtext NOT NULL,
  `created_at` bigint(20) NOT NULL,
  `heartbeat_at` bigint(20) NOT NULL,
  `lost` tinyint(1) NOT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `host` (`host`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `agents` VALUES
('411e768f-b6f3-5718-9b4a-340448a7161c','vpn-host-2',0,'rack 2','{\"provider\":\"ovn\",\"engine\":\"strongswan\",\"engines\":[{\"name\":\"strongswan\",\"version\":\"5.9.8\",\"lacks\":{\"v1\":{\"ikepolicy\":[],\"ipsecpolicy\":[\"ah\",\"ah-esp\",\"transport\"],\"pfs_apart\":[]},\"v2\":{\"ikepolicy\":[],\"ipsecpolicy\":[\"ah\",\"ah-esp\",\"transport\"],\"pfs_apart\":[]}}}],\"esp\":\"userspace\",\"bridge_mappings\":{\"wan\":\"br-wan\",\"a\":\"br-a\",\"b\":\"br-b\"},\"chassis_name\":\"chassis-2\"}',1798520646626,1798520646626,0),
('845e6101-debc-5972-a9bd-fcfafabd7453','vpn-host-1',1,'','{\"provider\":\"ovn\",\"engine\":\"strongswan\",\"engines\":[{\"name\":\"strongswan\",\"version\":\"5.9.8\",\"lacks\":{\"v1\":{\"ikepolicy\":[],\"ipsecpolicy\":[\"ah\",\"ah-esp\",\"transport\"],\"pfs_apart\":[]},\"v2\":{\"ikepolicy\":[],\"ipsecpolicy\":[\"ah\",\"ah-esp\",\"transport\"],\"pfs_apart\":[]}}}],\"esp\":\"userspace\",\"bridge_mappings\":{\"wan\":\"br-wan\",\"a\":\"br-a\",\"b\":\"br-b\"},\"chassis_name\":\"chassis-1\"}',1798520642848,1798520642848,0);
DROP TABLE IF EXISTS `application_credentials`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `application_credentials` (
  `user_id` varchar(64) NOT NULL,
  `id` varchar(64) NOT NULL,
  `project_id` varchar(255) NOT NULL,
  `name` varchar(255) NOT NULL,
  `description` varchar(255) NOT NULL,
  `secret_hash` varchar(255) NOT NULL,
  `roles` varchar(255) NOT NULL,
  `unrestricted` tinyint(1) NOT NULL,
  `expires_at` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `application_credentials_name` (`user_id`,`name`),
  KEY `application_credentials_by_project_id` (`project_id`),
  CONSTRAINT `application_credentials_project_fk` FOREIGN KEY (`project_id`) REFERENCES `projects` (`id`) ON DELETE CASCADE,
  CONSTRAINT `application_credentials_user_fk` FOREIGN KEY (`user_id`) REFERENCES `users` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `application_credentials` VALUES
('6ed5858e71ed413281f50d012c849dcf','78f4341d66be43e183ea5eb5179277fd','acme','robot','','scrypt$4$PqDY+eYKyqeij2k16ZSgOQ==$tRPPgu/axqJnFeD6/eTEuGmo4DUuvO4eB9Y18DAoT4w=','member,reader',1,NULL),
('6ed5858e71ed413281f50d012c849dcf','a52c8c04911f4858b4bc923793904890','acme','monitor','','scrypt$4$h4kcgox4ClWUsidF9YmVkw==$412unQDwgegjAC9G32tCTxFwncF2suhPrpth7Y6g/mk=','reader',0,4070908800000);
DROP TABLE IF EXISTS `assignments`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `assignments` (
  `user_id` varchar(64) NOT NULL,
  `project_id` varchar(255) NOT NULL,
  `role` varchar(64) NOT NULL,
  PRIMARY KEY (`user_id`,`project_id`,`role`),
  KEY `assignments_by_project_id` (`project_id`),
  CONSTRAINT `assignments_project_fk` FOREIGN KEY (`project_id`) REFERENCES `projects` (`id`) ON DELETE CASCADE,
  CONSTRAINT `assignments_user_fk` FOREIGN KEY (`user_id`) REFERENCES `users` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `assignments` VALUES
('6ed5858e71ed413281f50d012c849dcf','acme','member'),
('a0150e21ce394b5489315b64559db0fb','acme','reader'),
('ca01c9f9cb3c46439b69a4701975178c','admin','admin');
DROP TABLE IF EXISTS `endpoint_groups`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `endpoint_groups` (
  `id` varchar(36) NOT NULL,
  `project_id` varchar(255) NOT NULL,
  `name` varchar(255) NOT NULL,
  `description` varchar(255) NOT NULL,
  `revision` bigint(20) NOT NULL,
  `created_at` bigint(20) NOT NULL,
  `type` varchar(64) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `endpoint_groups_by_project_id` (`project_id`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `endpoint_groups` VALUES
('02f1643e-81ba-4146-b9f1-085d8b716938','admin','','',0,1798520671124,'cidr'),
('03f61744-0558-4c92-8bbf-59291184e1b0','admin','','',0,1798520664237,'subnet'),
('14f38d3e-4799-4244-9688-e3fe86de1f16','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520657384,'network'),
('2714b311-7f65-4137-95dd-81ba92602028','admin','','',0,1798520667724,'subnet'),
('4e906536-9329-4160-ac78-b64bf885a1b5','admin','','',0,1798520688732,'subnet'),
('53685b40-fd5b-4f09-b6ae-7be6c65c8645','admin','','',0,1798520670934,'subnet'),
('7af076df-a518-44e5-b6f2-d7e516ae0cd5','admin','','',0,1798520668100,'cidr'),
('9f93830d-0cd4-4852-9c77-a2d92cba7d1f','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520657496,'router'),
('c0b6ff4e-6d54-4005-b3c2-9cb56671e47b','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520657056,'vlan'),
('edc386a4-688d-4362-8520-cbe0e8a7450d','admin','','',0,1798520664363,'cidr'),
('f0a85e49-2fd1-478a-a1b6-4bd4a4117f6d','admin','','',0,1798520688814,'cidr');
DROP TABLE IF EXISTS `endpoints`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `endpoints` (
  `endpoint_group_id` varchar(36) NOT NULL,
  `position` int(11) NOT NULL,
  `endpoint` varchar(255) NOT NULL,
  PRIMARY KEY (`endpoint_group_id`,`position`),
  KEY `endpoints_by_endpoint` (`endpoint`),
  CONSTRAINT `endpoints_endpoint_group_id_fk` FOREIGN KEY (`endpoint_group_id`) REFERENCES `endpoint_groups` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `endpoints` VALUES
('edc386a4-688d-4362-8520-cbe0e8a7450d',0,'10.2.0.0/24'),
('7af076df-a518-44e5-b6f2-d7e516ae0cd5',0,'10.3.0.0/24'),
('f0a85e49-2fd1-478a-a1b6-4bd4a4117f6d',0,'10.5.0.0/24'),
('03f61744-0558-4c92-8bbf-59291184e1b0',0,'270b092b-3136-494f-ac26-278db0258b87'),
('2714b311-7f65-4137-95dd-81ba92602028',0,'270b092b-3136-494f-ac26-278db0258b87'),
('4e906536-9329-4160-ac78-b64bf885a1b5',0,'270b092b-3136-494f-ac26-278db0258b87'),
('53685b40-fd5b-4f09-b6ae-7be6c65c8645',0,'2eac4dfa-4dde-429f-a0a6-24d7d9daa997'),
('c0b6ff4e-6d54-4005-b3c2-9cb56671e47b',0,'7'),
('14f38d3e-4799-4244-9688-e3fe86de1f16',0,'77894dbc-0136-41d9-b554-110d8fc5446d'),
('9f93830d-0cd4-4852-9c77-a2d92cba7d1f',0,'9d7f8ca3-d903-4804-a16e-bad585bcff53'),
('02f1643e-81ba-4146-b9f1-085d8b716938',0,'fd00:4::/64');
DROP TABLE IF EXISTS `facts`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `facts` (
  `name` varchar(64) NOT NULL,
  `value` varchar(255) NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `facts` VALUES
('cloud_id','a20922e4-99e7-40f4-82e0-0bfbbc4c3b22'),
('network_core','builtin'),
('provider','ovn'),
('psk_key_id','b34d5d3a');
DROP TABLE IF EXISTS `ikepolicies`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ikepolicies` (
  `id` varchar(36) NOT NULL,
  `project_id` varchar(255) NOT NULL,
  `name` varchar(255) NOT NULL,
  `description` varchar(255) NOT NULL,
  `revision` bigint(20) NOT NULL,
  `created_at` bigint(20) NOT NULL,
  `auth_algorithm` varchar(64) NOT NULL,
  `encryption_algorithm` varchar(64) NOT NULL,
  `pfs` varchar(64) NOT NULL,
  `lifetime_value` int(11) NOT NULL,
  `ike_version` varchar(64) NOT NULL,
  `phase1_negotiation_mode` varchar(64) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ikepolicies_by_project_id` (`project_id`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `ikepolicies` VALUES
('18aa8559-d278-405b-b1b9-bb3f055f8d1c','admin','','',2,1798520664146,'sha256','aes-256','group14',3600,'v2','main'),
('49210801-2db4-4943-b0b9-bcda5489b365','admin','','',1,1798520688630,'sha256','aes-256','group14',3600,'v2','main'),
('864e15cc-3125-43cd-88ab-057518fe720a','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520656743,'sha256','aes-128','group5',2147483647,'v1','aggressive'),
('9a8adef0-28b0-4714-90ce-6ce1cf488dcc','admin','','',1,1798520667479,'sha256','aes-256','group14',3600,'v2','main'),
('cb5baaac-a7e1-443c-94e6-de034aefbaf8','acme','acme\'s own','',0,1798520651116,'sha256','aes-128','group5',3600,'v1','main'),
('cda9c115-0ff8-4a06-8301-8748a91ac7fe','admin','','',1,1798520670711,'sha256','aes-256','group14',3600,'v1','main');
DROP TABLE IF EXISTS `imported`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `imported` (
  `item` varchar(255) NOT NULL,
  `digest` varchar(64) NOT NULL,
  PRIMARY KEY (`item`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

DROP TABLE IF EXISTS `ip_allocations`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ip_allocations` (
  `subnet_id` varchar(36) NOT NULL,
  `ip_address` varchar(64) NOT NULL,
  `port_id` varchar(36) NOT NULL,
  `position` int(11) NOT NULL,
  PRIMARY KEY (`subnet_id`,`ip_address`),
  KEY `ip_allocations_by_port_id` (`port_id`),
  CONSTRAINT `ip_allocations_port_id_fk` FOREIGN KEY (`port_id`) REFERENCES `ports` (`id`) ON DELETE CASCADE,
  CONSTRAINT `ip_allocations_subnet_id_fk` FOREIGN KEY (`subnet_id`) REFERENCES `subnets` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `ip_allocations` VALUES
('21075055-d5eb-4a15-b5b8-1274fe95d0f8','169.254.0.1','87882a81-ff2d-42aa-b1f8-02bd425be406',0),
('21075055-d5eb-4a15-b5b8-1274fe95d0f8','169.254.0.2','a1acddda-74cd-42f8-8ad7-08b8f080a17c',0),
('270b092b-3136-494f-ac26-278db0258b87','10.1.0.1','ff825dfe-159e-4d95-a97b-59a0af6de5d9',0),
('2eac4dfa-4dde-429f-a0a6-24d7d9daa997','fd00:1::1','546ba274-b730-4299-9a52-75bcbe510099',0),
('78b23d47-c031-41c8-9f9e-f39cdf088901','2001:db8:1::2','cc08e148-95c2-4633-8e75-519e227b275a',1),
('78b23d47-c031-41c8-9f9e-f39cdf088901','2001:db8:1::3','1eecebeb-6c59-4548-8955-fbace093528c',1),
('78b23d47-c031-41c8-9f9e-f39cdf088901','2001:db8:1::4','0e91df4e-6972-47e9-9d6f-5e706c9da817',1),
('78b23d47-c031-41c8-9f9e-f39cdf088901','2001:db8:1::5','49c73fb6-a589-4f6f-b89c-454c7753cc18',1),
('78b23d47-c031-41c8-9f9e-f39cdf088901','2001:db8:1::6','191371a9-4469-42cd-96c7-3e3ee154989e',1),
('ab2eef26-ce28-4f0a-a81f-342b621c22b1','169.254.0.1','605b6a75-c6a1-4206-8b67-27045edfa725',0),
('ab2eef26-ce28-4f0a-a81f-342b621c22b1','169.254.0.2','7964c960-b640-4783-a558-75605ac0ccea',0),
('c9baffd9-0e90-4c4e-9139-d5e9d0b77ae9','10.7.0.1','342331d1-e500-45c9-8f5c-88c5d476af64',0),
('ce9c3177-dc9e-46eb-9111-87328bdead1b','fd63:756c:7665:7274::1','605b6a75-c6a1-4206-8b67-27045edfa725',1),
('ce9c3177-dc9e-46eb-9111-87328bdead1b','fd63:756c:7665:7274::2','7964c960-b640-4783-a558-75605ac0ccea',1),
('ead1fb2c-283d-4fd6-8e75-2aefc01043b8','198.51.100.2','cc08e148-95c2-4633-8e75-519e227b275a',0),
('ead1fb2c-283d-4fd6-8e75-2aefc01043b8','198.51.100.3','1eecebeb-6c59-4548-8955-fbace093528c',0),
('ead1fb2c-283d-4fd6-8e75-2aefc01043b8','198.51.100.4','0e91df4e-6972-47e9-9d6f-5e706c9da817',0),
('ead1fb2c-283d-4fd6-8e75-2aefc01043b8','198.51.100.5','49c73fb6-a589-4f6f-b89c-454c7753cc18',0),
('ead1fb2c-283d-4fd6-8e75-2aefc01043b8','198.51.100.6','191371a9-4469-42cd-96c7-3e3ee154989e',0),
('f2b54283-99f3-40ed-9426-df8c0e32d07f','10.9.0.10','ce5e9c29-1597-4758-add0-2f83634ac1c1',0),
('f2b54283-99f3-40ed-9426-df8c0e32d07f','10.9.0.11','ce5e9c29-1597-4758-add0-2f83634ac1c1',1);
DROP TABLE IF EXISTS `ipsec_site_connections`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ipsec_site_connections` (
  `id` varchar(36) NOT NULL,
  `project_id` varchar(255) NOT NULL,
  `name` varchar(255) NOT NULL,
  `description` varchar(255) NOT NULL,
  `revision` bigint(20) NOT NULL,
  `created_at` bigint(20) NOT NULL,
  `vpnservice_id` varchar(36) NOT NULL,
  `ikepolicy_id` varchar(36) NOT NULL,
  `ipsecpolicy_id` varchar(36) NOT NULL,
  `local_ep_group_id` varchar(36) DEFAULT NULL,
  `peer_ep_group_id` varchar(36) DEFAULT NULL,
  `peer_cidrs` mediumtext NOT NULL,
  `peer_address` varchar(255) NOT NULL,
  `peer_id` varchar(255) NOT NULL,
  `local_id` varchar(255) NOT NULL,
  `sealed_psk` mediumtext NOT NULL,
  `mtu` int(11) NOT NULL,
  `initiator` varchar(64) NOT NULL,
  `route_mode` varchar(64) NOT NULL,
  `auth_mode` varchar(64) NOT NULL,
  `dpd_action` varchar(64) NOT NULL,
  `dpd_interval` int(11) NOT NULL,
  `dpd_timeout` int(11) NOT NULL,
  `admin_state_up` tinyint(1) NOT NULL,
  `status` varchar(64) NOT NULL,
  `status_reason` varchar(64) DEFAULT NULL,
  `status_detail` mediumtext DEFAULT NULL,
  `status_changed_at` varchar(64) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ipsec_site_connections_by_project_id` (`project_id`,`id`),
  KEY `ipsec_site_connections_by_vpnservice_id` (`vpnservice_id`),
  KEY `ipsec_site_connections_by_ikepolicy_id` (`ikepolicy_id`),
  KEY `ipsec_site_connections_by_ipsecpolicy_id` (`ipsecpolicy_id`),
  KEY `ipsec_site_connections_by_local_ep_group_id` (`local_ep_group_id`),
  KEY `ipsec_site_connections_by_peer_ep_group_id` (`peer_ep_group_id`),
  KEY `ipsec_site_connections_by_status` (`status`,`created_at`),
  CONSTRAINT `ipsec_site_connections_ikepolicy_id_fk` FOREIGN KEY (`ikepolicy_id`) REFERENCES `ikepolicies` (`id`),
  CONSTRAINT `ipsec_site_connections_ipsecpolicy_id_fk` FOREIGN KEY (`ipsecpolicy_id`) REFERENCES `ipsecpolicies` (`id`),
  CONSTRAINT `ipsec_site_connections_local_ep_group_id_fk` FOREIGN KEY (`local_ep_group_id`) REFERENCES `endpoint_groups` (`id`),
  CONSTRAINT `ipsec_site_connections_peer_ep_group_id_fk` FOREIGN KEY (`peer_ep_group_id`) REFERENCES `endpoint_groups` (`id`),
  CONSTRAINT `ipsec_site_connections_vpnservice_id_fk` FOREIGN KEY (`vpnservice_id`) REFERENCES `vpnservices` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `ipsec_site_connections` VALUES
('2ed3e814-d517-4694-a285-fb0f6c4295a4','admin','','the last change',1,1798520668405,'efe007db-fd85-4895-8dbf-ae0d27c2142e','9a8adef0-28b0-4714-90ce-6ce1cf488dcc','b2ef6951-916c-4d24-a337-1b09ab8be007','2714b311-7f65-4137-95dd-81ba92602028','7af076df-a518-44e5-b6f2-d7e516ae0cd5','[]','203.0.113.3','203.0.113.3','','b34d5d3a:3ReGW+PYAE78sHjT3fCbGVKqdSqnTQf91Kd492qDDER6',1500,'bi-directional','static','psk','hold',30,120,1,'DOWN','authentication_failed','The peer rejects us; check that it has the same key, and expects our local_id and its own peer_id.','2026-12-29T05:04:29.820Z'),
('37c1825c-4f95-459f-ab38-c3875eb355f9','admin','','',0,1798520680266,'3bb4f8d2-2dc9-4346-b82b-fb6b76f5b15f','18aa8559-d278-405b-b1b9-bb3f055f8d1c','79b5139f-f920-4c0d-bf4d-d368781f623e',NULL,NULL,'[\"172.16.0.0/24\",\"172.16.1.1/24\"]','203.0.113.9','C=CH, CN=gw','','b34d5d3a:FJKQdWCWstctOjZjMLhS8PGQP61Ajx54jVICB04zl4K7hPj8x1Lf6A==',1500,'bi-directional','static','psk','hold',30,120,1,'DOWN','admin_disabled','The VPN service is disabled; set its admin_state_up to true.','2026-12-29T05:04:40.266Z'),
('d972fdb9-1f7e-4416-9974-95a7d9c0808d','admin','','',0,1798520688859,'efe007db-fd85-4895-8dbf-ae0d27c2142e','49210801-2db4-4943-b0b9-bcda5489b365','270e1d9a-9d95-4377-a4b3-3427978f7f6b','4e906536-9329-4160-ac78-b64bf885a1b5','f0a85e49-2fd1-478a-a1b6-4bd4a4117f6d','[]','203.0.113.5','203.0.113.5','','b34d5d3a:5M5P2fsQO/Piog4PEOo06Zdkw8Yc+ecz0GaHd42stGcHEWQgK6D9GncP5YrRnYAI8VVCKedM9dk=',1500,'bi-directional','static','psk','hold',30,120,1,'DOWN','negotiating','The tunnel is being negotiated with the peer.','2026-12-29T05:04:50.044Z'),
('ef449003-7d0a-45dc-b0fb-2bec93ea0928','admin','','',0,1798520671299,'efe007db-fd85-4895-8dbf-ae0d27c2142e','cda9c115-0ff8-4a06-8301-8748a91ac7fe','bb8d1835-e083-41d6-840f-a3b2aafd0deb','53685b40-fd5b-4f09-b6ae-7be6c65c8645','02f1643e-81ba-4146-b9f1-085d8b716938','[]','2001:db8:2::4','2001:db8:2::4','gw.example','b34d5d3a:DiFo8vsifj/1EpoOOOBMgY6qFOkf9YWXE3FxOZlIbbRqj90nD3b0d3+9vmw1gdHO4a3xLtaf4gc=',1280,'response-only','static','psk','disabled',30,120,1,'DOWN','waiting_for_peer','The connection is response-only, so start the tunnel from the peer.','2026-12-29T05:04:33.216Z'),
('f0fc7176-729a-489c-874d-56adcd80a384','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520664443,'efe007db-fd85-4895-8dbf-ae0d27c2142e','18aa8559-d278-405b-b1b9-bb3f055f8d1c','79b5139f-f920-4c0d-bf4d-d368781f623e','03f61744-0558-4c92-8bbf-59291184e1b0','edc386a4-688d-4362-8520-cbe0e8a7450d','[]','203.0.113.2','203.0.113.2','','b34d5d3a:PXNB9xhTaYedK1mNdYXHDLck9LdJI74y40EKyckNZDjyXFcg+mee5TMAQi8ZYWga35tt',1500,'bi-directional','static','psk','hold',30,120,1,'ACTIVE',NULL,NULL,'2026-12-29T05:04:35.871Z');
DROP TABLE IF EXISTS `ipsecpolicies`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ipsecpolicies` (
  `id` varchar(36) NOT NULL,
  `project_id` varchar(255) NOT NULL,
  `name` varchar(255) NOT NULL,
  `description` varchar(255) NOT NULL,
  `revision` bigint(20) NOT NULL,
  `created_at` bigint(20) NOT NULL,
  `auth_algorithm` varchar(64) NOT NULL,
  `encryption_algorithm` varchar(64) NOT NULL,
  `pfs` varchar(64) NOT NULL,
  `lifetime_value` int(11) NOT NULL,
  `transform_protocol` varchar(64) NOT NULL,
  `encapsulation_mode` varchar(64) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ipsecpolicies_by_project_id` (`project_id`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `ipsecpolicies` VALUES
('0b0485fe-795d-476a-9d45-7f9bc597918d','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520656809,'sha256','aes-128','group5',3600,'ah','transport'),
('270e1d9a-9d95-4377-a4b3-3427978f7f6b','admin','','',1,1798520688674,'sha256','aes-256','group14',3600,'esp','tunnel'),
('79b5139f-f920-4c0d-bf4d-d368781f623e','admin','','',2,1798520664196,'sha256','aes-256','group14',3600,'esp','tunnel'),
('b2ef6951-916c-4d24-a337-1b09ab8be007','admin','','',1,1798520667593,'sha256','aes-256','group14',3600,'esp','tunnel'),
('bb8d1835-e083-41d6-840f-a3b2aafd0deb','admin','','',1,1798520670838,'sha256','aes-256','group14',3600,'esp','tunnel');
DROP TABLE IF EXISTS `kysely_migration`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `kysely_migration` (
  `name` varchar(255) NOT NULL,
  `timestamp` varchar(255) NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `kysely_migration` VALUES
('001-initial','2026-12-29T05:03:56.404Z'),
('002-identity','2026-12-29T05:03:56.501Z'),
('003-sharing','2026-12-29T05:03:56.528Z'),
('004-neutron','2026-12-29T05:03:56.717Z');
DROP TABLE IF EXISTS `kysely_migration_lock`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `kysely_migration_lock` (
  `id` varchar(255) NOT NULL,
  `is_locked` int(11) NOT NULL DEFAULT 0,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `kysely_migration_lock` VALUES
('migration_lock',0);
DROP TABLE IF EXISTS `leases`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `leases` (
  `name` varchar(255) NOT NULL,
  `holder` varchar(36) NOT NULL,
  `expires_at` bigint(20) NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

DROP TABLE IF EXISTS `logins`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `logins` (
  `user_id` varchar(64) NOT NULL,
  `digest` varchar(64) NOT NULL,
  `project_id` varchar(255) DEFAULT NULL,
  `credential_id` varchar(64) DEFAULT NULL,
  `roles` varchar(255) NOT NULL,
  `audit_id` varchar(64) NOT NULL,
  `chain_id` varchar(64) NOT NULL,
  `issued_at` bigint(20) NOT NULL,
  `expires_at` bigint(20) NOT NULL,
  PRIMARY KEY (`digest`),
  KEY `logins_by_user_id` (`user_id`),
  KEY `logins_by_project_id` (`project_id`),
  KEY `logins_by_credential_id` (`credential_id`),
  KEY `logins_by_expires_at` (`expires_at`),
  CONSTRAINT `logins_credential_fk` FOREIGN KEY (`credential_id`) REFERENCES `application_credentials` (`id`) ON DELETE CASCADE,
  CONSTRAINT `logins_project_fk` FOREIGN KEY (`project_id`) REFERENCES `projects` (`id`) ON DELETE CASCADE,
  CONSTRAINT `logins_user_fk` FOREIGN KEY (`user_id`) REFERENCES `users` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `logins` VALUES
('6ed5858e71ed413281f50d012c849dcf','0fdd6dc4955a28e60bc1f5a0cccc7d9847921f081ba94197cbd7bd650acfec13','acme',NULL,'member,reader','LU_qQCYaPNxchqkEurjGtA','LU_qQCYaPNxchqkEurjGtA',1798520650470,2798520649470),
('6ed5858e71ed413281f50d012c849dcf','157196059f04bb4f0a2cf585836f622603dbaf979dd285ee4abfd77e9957ce1c','acme',NULL,'member,reader','92A9W9GDUt6J29svWLNZug','LU_qQCYaPNxchqkEurjGtA',1798520656062,2798520649470),
('6ed5858e71ed413281f50d012c849dcf','1ac019169bb2c65a7d388566a09c8ccb57eda93e82061690991478bcebfa4241','acme','a52c8c04911f4858b4bc923793904890','reader','TRakrVgangE7MqeU-1NrIg','TRakrVgangE7MqeU-1NrIg',1798520656180,2798520655180),
('6ed5858e71ed413281f50d012c849dcf','8fc319d3a988d1cbc46818f86e830f97f0c9466a23d7f3b776d5740c0b6acd26','acme','78f4341d66be43e183ea5eb5179277fd','member,reader','m9pEgH9EErA49QzfVbYhvg','m9pEgH9EErA49QzfVbYhvg',1798520656133,2798520655133),
('ca01c9f9cb3c46439b69a4701975178c','f1dd2ec7f157e4f9bc311d794459e25633764a3fb784b5f338f75bc8ec5aad19','admin',NULL,'admin,member,reader','ZjOhB_tjP5-B9rpJ0_y0yQ','ZjOhB_tjP5-B9rpJ0_y0yQ',1798520638776,2798520637776);
DROP TABLE IF EXISTS `native_hosts`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `native_hosts` (
  `host` varchar(255) NOT NULL,
  PRIMARY KEY (`host`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

DROP TABLE IF EXISTS `networks`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `networks` (
  `id` varchar(36) NOT NULL,
  `project_id` varchar(255) NOT NULL,
  `name` varchar(255) NOT NULL,
  `description` varchar(255) NOT NULL,
  `revision` bigint(20) NOT NULL,
  `created_at` bigint(20) NOT NULL,
  `admin_state_up` tinyint(1) NOT NULL,
  `shared` tinyint(1) NOT NULL,
  `router_external` tinyint(1) NOT NULL,
  `mtu` int(11) NOT NULL,
  `provider_network_type` varchar(64) NOT NULL,
  `provider_physical_network` varchar(255) DEFAULT NULL,
  `status` varchar(64) NOT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `provider_physical_network` (`provider_physical_network`),
  KEY `networks_by_project_id` (`project_id`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `networks` VALUES
('46026848-376a-4918-b026-801981b201e1','admin','','',2,1798520676027,1,0,0,1442,'geneve',NULL,'ACTIVE'),
('5227b32a-7ef1-4abe-b3ef-5efbcfe73ec6','admin','','',7,1798520647451,1,0,1,1500,'flat','wan','ACTIVE'),
('77894dbc-0136-41d9-b554-110d8fc5446d','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',2,1798520656211,0,1,0,1300,'geneve',NULL,'ACTIVE'),
('7e077c1b-23c4-414e-b89f-9d4c95c0d13d','admin','','',8,1798520657750,1,0,0,1442,'geneve',NULL,'ACTIVE'),
('be9e12a5-bf68-4ef5-b607-d5b17e6d1420','','vpn-transit-network-278075ef-fa51-4977-95c4-80633d0e1083','',2,1798520660522,1,0,0,1442,'geneve',NULL,'ACTIVE'),
('de834912-1b62-49d3-8f9c-3e423b3b925f','','vpn-transit-network-4ad7e4f3-f04f-4063-b752-c7c73967a150','',1,1798520679572,1,0,0,1442,'geneve',NULL,'ACTIVE');
DROP TABLE IF EXISTS `neutron_routers`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `neutron_routers` (
  `router_id` varchar(255) NOT NULL,
  `gateway_port_id` varchar(36) DEFAULT NULL,
  `transit_port_id` varchar(36) DEFAULT NULL,
  `physical_network` varchar(255) DEFAULT NULL,
  `claimed` tinyint(1) NOT NULL,
  `seen_revision` bigint(20) DEFAULT NULL,
  `wish` varchar(64) NOT NULL,
  `generation` bigint(20) NOT NULL,
  `tried` bigint(20) NOT NULL,
  `failure` varchar(255) DEFAULT NULL,
  `failures` int(11) NOT NULL,
  `due_at` bigint(20) NOT NULL,
  `stock_report` mediumtext DEFAULT NULL,
  PRIMARY KEY (`router_id`),
  KEY `neutron_routers_by_due_at` (`due_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

DROP TABLE IF EXISTS `outbox`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `outbox` (
  `id` varchar(36) NOT NULL,
  `queue` varchar(64) NOT NULL,
  `item` varchar(255) NOT NULL,
  `created_at` bigint(20) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `outbox_by_queue` (`queue`,`created_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `outbox` VALUES
('2a4b8b67-c1db-4354-84e3-2c0dcfe0fadc','northbound','networks/7e077c1b-23c4-414e-b89f-9d4c95c0d13d',1798520688786),
('c1f7729f-5f7b-4537-b117-6d66a216d22e','northbound','routers/278075ef-fa51-4977-95c4-80633d0e1083',1798520690281),
('d1f92a97-fe5c-4d19-b51d-f7c5420d05ae','northbound','routers/278075ef-fa51-4977-95c4-80633d0e1083',1798520689034),
('eb87929e-4d16-4938-896e-30bc752166b8','hints','278075ef-fa51-4977-95c4-80633d0e1083 vpn-host-1 23',1798520690284);
DROP TABLE IF EXISTS `placements`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `placements` (
  `router_id` varchar(36) NOT NULL,
  `slot` int(11) NOT NULL,
  `host` varchar(255) DEFAULT NULL,
  `epoch` bigint(20) NOT NULL,
  `report_sequence` bigint(20) NOT NULL,
  `standby` tinyint(1) NOT NULL,
  `moved_at` bigint(20) NOT NULL,
  PRIMARY KEY (`router_id`,`slot`),
  KEY `placements_by_host` (`host`),
  CONSTRAINT `placements_router_id_fk` FOREIGN KEY (`router_id`) REFERENCES `routers` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `placements` VALUES
('278075ef-fa51-4977-95c4-80633d0e1083',0,'vpn-host-1',1,6,0,1798520660412),
('4ad7e4f3-f04f-4063-b752-c7c73967a150',0,'vpn-host-1',2,1,0,1798520682516),
('9d7f8ca3-d903-4804-a16e-bad585bcff53',0,NULL,0,0,0,0);
DROP TABLE IF EXISTS `ports`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ports` (
  `id` varchar(36) NOT NULL,
  `project_id` varchar(255) NOT NULL,
  `name` varchar(255) NOT NULL,
  `description` varchar(255) NOT NULL,
  `revision` bigint(20) NOT NULL,
  `created_at` bigint(20) NOT NULL,
  `network_id` varchar(36) NOT NULL,
  `mac_address` varchar(64) NOT NULL,
  `admin_state_up` tinyint(1) NOT NULL,
  `device_id` varchar(255) NOT NULL,
  `device_owner` varchar(255) NOT NULL,
  `binding_host_id` varchar(255) NOT NULL,
  `status` varchar(64) NOT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `ports_mac` (`network_id`,`mac_address`),
  KEY `ports_by_project_id` (`project_id`,`id`),
  KEY `ports_by_device_id` (`device_id`),
  CONSTRAINT `ports_network_id_fk` FOREIGN KEY (`network_id`) REFERENCES `networks` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `ports` VALUES
('0e91df4e-6972-47e9-9d6f-5e706c9da817','','vpn-gw-278075ef-fa51-4977-95c4-80633d0e1083','',0,1798520660793,'5227b32a-7ef1-4abe-b3ef-5efbcfe73ec6','fa:16:3e:18:84:9e',1,'278075ef-fa51-4977-95c4-80633d0e1083','network:vpn_router_gateway','vpn-host-1','ACTIVE'),
('191371a9-4469-42cd-96c7-3e3ee154989e','','vpn-gw-4ad7e4f3-f04f-4063-b752-c7c73967a150','',0,1798520679894,'5227b32a-7ef1-4abe-b3ef-5efbcfe73ec6','fa:16:3e:31:57:d4',1,'4ad7e4f3-f04f-4063-b752-c7c73967a150','network:vpn_router_gateway','vpn-host-1','ACTIVE'),
('1eecebeb-6c59-4548-8955-fbace093528c','','','',0,1798520658999,'5227b32a-7ef1-4abe-b3ef-5efbcfe73ec6','fa:16:3e:95:78:26',1,'278075ef-fa51-4977-95c4-80633d0e1083','network:router_gateway','','ACTIVE'),
('342331d1-e500-45c9-8f5c-88c5d476af64','admin','','',0,1798520677379,'46026848-376a-4918-b026-801981b201e1','fa:16:3e:0c:41:1b',1,'4ad7e4f3-f04f-4063-b752-c7c73967a150','network:router_interface','','ACTIVE'),
('49c73fb6-a589-4f6f-b89c-454c7753cc18','','','',0,1798520676683,'5227b32a-7ef1-4abe-b3ef-5efbcfe73ec6','fa:16:3e:22:a5:ed',1,'4ad7e4f3-f04f-4063-b752-c7c73967a150','network:router_gateway','','ACTIVE'),
('546ba274-b730-4299-9a52-75bcbe510099','admin','','',0,1798520660054,'7e077c1b-23c4-414e-b89f-9d4c95c0d13d','fa:16:3e:69:b8:3f',1,'278075ef-fa51-4977-95c4-80633d0e1083','network:router_interface','','ACTIVE'),
('605b6a75-c6a1-4206-8b67-27045edfa725','','','',0,1798520660562,'be9e12a5-bf68-4ef5-b607-d5b17e6d1420','fa:16:3e:41:c6:67',1,'278075ef-fa51-4977-95c4-80633d0e1083','network:router_interface','','ACTIVE'),
('7964c960-b640-4783-a558-75605ac0ccea','','vpn-ns-278075ef-fa51-4977-95c4-80633d0e1083','',0,1798520660690,'be9e12a5-bf68-4ef5-b607-d5b17e6d1420','fa:16:3e:c0:b8:b1',1,'ab2eef26-ce28-4f0a-a81f-342b621c22b1','network:vpn_namespace','vpn-host-1','ACTIVE'),
('87882a81-ff2d-42aa-b1f8-02bd425be406','','','',0,1798520679616,'de834912-1b62-49d3-8f9c-3e423b3b925f','fa:16:3e:e4:36:07',1,'4ad7e4f3-f04f-4063-b752-c7c73967a150','network:router_interface','','ACTIVE'),
('a1acddda-74cd-42f8-8ad7-08b8f080a17c','','vpn-ns-4ad7e4f3-f04f-4063-b752-c7c73967a150','',0,1798520679740,'de834912-1b62-49d3-8f9c-3e423b3b925f','fa:16:3e:39:bd:6c',1,'21075055-d5eb-4a15-b5b8-1274fe95d0f8','network:vpn_namespace','vpn-host-1','ACTIVE'),
('cc08e148-95c2-4633-8e75-519e227b275a','','','',0,1798520656515,'5227b32a-7ef1-4abe-b3ef-5efbcfe73ec6','fa:16:3e:1d:14:f3',1,'9d7f8ca3-d903-4804-a16e-bad585bcff53','network:router_gateway','','ACTIVE'),
('ce5e9c29-1597-4758-add0-2f83634ac1c1','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520656375,'77894dbc-0136-41d9-b554-110d8fc5446d','fa:16:3e:23:50:44',1,'a machine','compute:nova','elsewhere','DOWN'),
('ff825dfe-159e-4d95-a97b-59a0af6de5d9','admin','','',0,1798520659704,'7e077c1b-23c4-414e-b89f-9d4c95c0d13d','fa:16:3e:a9:f1:78',1,'278075ef-fa51-4977-95c4-80633d0e1083','network:router_interface','','ACTIVE');
DROP TABLE IF EXISTS `projects`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `projects` (
  `id` varchar(255) NOT NULL,
  `name` varchar(255) NOT NULL,
  `description` varchar(255) NOT NULL,
  `enabled` tinyint(1) NOT NULL,
  `revision` bigint(20) NOT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `name` (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `projects` VALUES
('573fd9f8a7524c66b458d0e6362ae1b5','closed','',0,0),
('acme','acme','it\'s \"ä\" \\ 密钥 🔑',1,7),
('admin','admin','',1,1);
DROP TABLE IF EXISTS `quota_claims`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `quota_claims` (
  `project_id` varchar(255) NOT NULL,
  `resource` varchar(64) NOT NULL,
  `revision` bigint(20) NOT NULL,
  PRIMARY KEY (`project_id`,`resource`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `quota_claims` VALUES
('acme','ikepolicy',1),
('acme','router',0);
DROP TABLE IF EXISTS `quotas`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `quotas` (
  `project_id` varchar(255) NOT NULL,
  `resource` varchar(64) NOT NULL,
  `hard_limit` bigint(20) NOT NULL,
  PRIMARY KEY (`project_id`,`resource`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `quotas` VALUES
('acme','ikepolicy',7),
('acme','router',-1);
DROP TABLE IF EXISTS `routers`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `routers` (
  `id` varchar(36) NOT NULL,
  `project_id` varchar(255) NOT NULL,
  `name` varchar(255) NOT NULL,
  `description` varchar(255) NOT NULL,
  `revision` bigint(20) NOT NULL,
  `created_at` bigint(20) NOT NULL,
  `admin_state_up` tinyint(1) NOT NULL,
  `enable_snat` tinyint(1) NOT NULL,
  `ha` tinyint(1) NOT NULL,
  `ha_index` int(11) DEFAULT NULL,
  `distributed` tinyint(1) NOT NULL,
  `routes` mediumtext NOT NULL,
  `vpn_routes` mediumtext NOT NULL,
  `unrouted` mediumtext NOT NULL,
  `transit_network_id` varchar(36) DEFAULT NULL,
  `status` varchar(64) NOT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `ha_index` (`ha_index`),
  KEY `routers_by_project_id` (`project_id`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `routers` VALUES
('278075ef-fa51-4977-95c4-80633d0e1083','admin','here','',23,1798520658752,1,1,0,NULL,0,'[]','[{\"destination\":\"10.2.0.0/24\",\"nexthop\":\"169.254.0.2\"},{\"destination\":\"10.3.0.0/24\",\"nexthop\":\"169.254.0.2\"},{\"destination\":\"fd00:4::/64\",\"nexthop\":\"fd63:756c:7665:7274::2\"},{\"destination\":\"10.5.0.0/24\",\"nexthop\":\"169.254.0.2\"}]','[\"10.5.0.0/24\"]','be9e12a5-bf68-4ef5-b607-d5b17e6d1420','ACTIVE'),
('4ad7e4f3-f04f-4063-b752-c7c73967a150','admin','','',10,1798520676540,1,1,0,NULL,0,'[{\"destination\":\"10.6.0.0/24\",\"nexthop\":\"10.7.0.9\"}]','[{\"destination\":\"172.16.0.0/24\",\"nexthop\":\"169.254.0.2\"},{\"destination\":\"172.16.1.0/24\",\"nexthop\":\"169.254.0.2\"}]','[]','de834912-1b62-49d3-8f9c-3e423b3b925f','ACTIVE'),
('9d7f8ca3-d903-4804-a16e-bad585bcff53','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',1,1798520656485,0,0,0,NULL,0,'[]','[]','[]',NULL,'ACTIVE');
DROP TABLE IF EXISTS `status_history`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `status_history` (
  `connection_id` varchar(36) NOT NULL,
  `position` bigint(20) NOT NULL,
  `changed_at` varchar(64) NOT NULL,
  `status` varchar(64) NOT NULL,
  `status_reason` varchar(64) DEFAULT NULL,
  `status_detail` mediumtext DEFAULT NULL,
  PRIMARY KEY (`connection_id`,`position`),
  CONSTRAINT `status_history_connection_id_fk` FOREIGN KEY (`connection_id`) REFERENCES `ipsec_site_connections` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `status_history` VALUES
('2ed3e814-d517-4694-a285-fb0f6c4295a4',1,'2026-12-29T05:04:28.405Z','PENDING_CREATE','negotiating','The tunnel is being negotiated with the peer.'),
('2ed3e814-d517-4694-a285-fb0f6c4295a4',2,'2026-12-29T05:04:29.820Z','DOWN','negotiating','The tunnel is being negotiated with the peer.'),
('2ed3e814-d517-4694-a285-fb0f6c4295a4',3,'2026-12-29T05:04:30.411Z','DOWN','authentication_failed','The peer rejects us; check that it has the same key, and expects our local_id and its own peer_id.'),
('37c1825c-4f95-459f-ab38-c3875eb355f9',1,'2026-12-29T05:04:40.266Z','DOWN','admin_disabled','The VPN service is disabled; set its admin_state_up to true.'),
('d972fdb9-1f7e-4416-9974-95a7d9c0808d',1,'2026-12-29T05:04:48.859Z','PENDING_CREATE','negotiating','The tunnel is being negotiated with the peer.'),
('d972fdb9-1f7e-4416-9974-95a7d9c0808d',2,'2026-12-29T05:04:50.044Z','DOWN','negotiating','The tunnel is being negotiated with the peer.'),
('ef449003-7d0a-45dc-b0fb-2bec93ea0928',1,'2026-12-29T05:04:31.299Z','PENDING_CREATE','waiting_for_peer','The connection is response-only, so start the tunnel from the peer.'),
('ef449003-7d0a-45dc-b0fb-2bec93ea0928',2,'2026-12-29T05:04:33.216Z','DOWN','waiting_for_peer','The connection is response-only, so start the tunnel from the peer.'),
('f0fc7176-729a-489c-874d-56adcd80a384',1,'2026-12-29T05:04:24.443Z','PENDING_CREATE','negotiating','The tunnel is being negotiated with the peer.'),
('f0fc7176-729a-489c-874d-56adcd80a384',2,'2026-12-29T05:04:26.086Z','DOWN','negotiating','The tunnel is being negotiated with the peer.'),
('f0fc7176-729a-489c-874d-56adcd80a384',3,'2026-12-29T05:04:27.246Z','ACTIVE',NULL,NULL),
('f0fc7176-729a-489c-874d-56adcd80a384',4,'2026-12-29T05:04:35.430Z','DOWN','negotiating','The tunnel is being negotiated with the peer.'),
('f0fc7176-729a-489c-874d-56adcd80a384',5,'2026-12-29T05:04:35.871Z','ACTIVE',NULL,NULL);
DROP TABLE IF EXISTS `subnets`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `subnets` (
  `id` varchar(36) NOT NULL,
  `project_id` varchar(255) NOT NULL,
  `name` varchar(255) NOT NULL,
  `description` varchar(255) NOT NULL,
  `revision` bigint(20) NOT NULL,
  `created_at` bigint(20) NOT NULL,
  `network_id` varchar(36) NOT NULL,
  `cidr` varchar(64) NOT NULL,
  `ip_version` int(11) NOT NULL,
  `gateway_ip` varchar(64) DEFAULT NULL,
  `allocation_pools` mediumtext NOT NULL,
  `enable_dhcp` tinyint(1) NOT NULL,
  `dns_nameservers` mediumtext NOT NULL,
  `host_routes` mediumtext NOT NULL,
  PRIMARY KEY (`id`),
  KEY `subnets_by_project_id` (`project_id`,`id`),
  KEY `subnets_by_network_id` (`network_id`),
  CONSTRAINT `subnets_network_id_fk` FOREIGN KEY (`network_id`) REFERENCES `networks` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `subnets` VALUES
('21075055-d5eb-4a15-b5b8-1274fe95d0f8','admin','vpn-transit-subnet-4ad7e4f3-f04f-4063-b752-c7c73967a150','',0,1798520679605,'de834912-1b62-49d3-8f9c-3e423b3b925f','169.254.0.0/28',4,'169.254.0.1','[{\"start\":\"169.254.0.2\",\"end\":\"169.254.0.14\"}]',0,'[]','[]'),
('270b092b-3136-494f-ac26-278db0258b87','admin','','',4,1798520657921,'7e077c1b-23c4-414e-b89f-9d4c95c0d13d','10.1.0.0/24',4,'10.1.0.1','[{\"start\":\"10.1.0.2\",\"end\":\"10.1.0.254\"}]',0,'[]','[]'),
('2eac4dfa-4dde-429f-a0a6-24d7d9daa997','admin','','',2,1798520658339,'7e077c1b-23c4-414e-b89f-9d4c95c0d13d','fd00:1::/64',6,'fd00:1::1','[{\"start\":\"fd00:1::2\",\"end\":\"fd00:1::ffff:ffff:ffff:ffff\"}]',0,'[]','[]'),
('78b23d47-c031-41c8-9f9e-f39cdf088901','admin','','',0,1798520648031,'5227b32a-7ef1-4abe-b3ef-5efbcfe73ec6','2001:db8:1::/64',6,'2001:db8:1::1','[{\"start\":\"2001:db8:1::2\",\"end\":\"2001:db8:1:0:ffff:ffff:ffff:ffff\"}]',0,'[]','[]'),
('ab2eef26-ce28-4f0a-a81f-342b621c22b1','admin','vpn-transit-subnet-278075ef-fa51-4977-95c4-80633d0e1083','',0,1798520660546,'be9e12a5-bf68-4ef5-b607-d5b17e6d1420','169.254.0.0/28',4,'169.254.0.1','[{\"start\":\"169.254.0.2\",\"end\":\"169.254.0.14\"}]',0,'[]','[]'),
('c9baffd9-0e90-4c4e-9139-d5e9d0b77ae9','admin','','',1,1798520676210,'46026848-376a-4918-b026-801981b201e1','10.7.0.0/24',4,'10.7.0.1','[{\"start\":\"10.7.0.2\",\"end\":\"10.7.0.254\"}]',0,'[]','[]'),
('ce9c3177-dc9e-46eb-9111-87328bdead1b','admin','vpn-transit-subnet6-278075ef-fa51-4977-95c4-80633d0e1083','',0,1798520672031,'be9e12a5-bf68-4ef5-b607-d5b17e6d1420','fd63:756c:7665:7274::/64',6,'fd63:756c:7665:7274::1','[{\"start\":\"fd63:756c:7665:7274::2\",\"end\":\"fd63:756c:7665:7274::e\"}]',0,'[]','[]'),
('ead1fb2c-283d-4fd6-8e75-2aefc01043b8','admin','','',0,1798520647790,'5227b32a-7ef1-4abe-b3ef-5efbcfe73ec6','198.51.100.0/24',4,'198.51.100.1','[{\"start\":\"198.51.100.2\",\"end\":\"198.51.100.254\"}]',0,'[]','[]'),
('f2b54283-99f3-40ed-9426-df8c0e32d07f','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520656235,'77894dbc-0136-41d9-b554-110d8fc5446d','10.9.0.0/24',4,NULL,'[{\"start\":\"10.9.0.10\",\"end\":\"10.9.0.20\"}]',1,'[\"10.9.0.53\"]','[{\"destination\":\"10.8.0.0/24\",\"nexthop\":\"10.9.0.2\"}]');
DROP TABLE IF EXISTS `tokens`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `tokens` (
  `digest` varchar(64) NOT NULL,
  `project_id` varchar(255) NOT NULL,
  `role` varchar(64) NOT NULL,
  `expires_at` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`digest`),
  KEY `tokens_by_expires_at` (`expires_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `tokens` VALUES
('4f30963a781e938d010b6808bf586f23d9314d2a71fc0f0322582469201509e4','acme','admin',2798520651863),
('c1400fef189793571d8e1cfc97d6046f5fa74c037c1402bb755c74700c8ba278','acme','reader',2798520654844),
('f9a7d7669f18e4293d015e8d38add5cf01bea97ffca37c051b0b38b1ba5ad042','acme','member',2798520653232);
DROP TABLE IF EXISTS `users`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `users` (
  `id` varchar(64) NOT NULL,
  `name` varchar(255) NOT NULL,
  `description` varchar(255) NOT NULL,
  `enabled` tinyint(1) NOT NULL,
  `revision` bigint(20) NOT NULL,
  `email` varchar(255) DEFAULT NULL,
  `default_project_id` varchar(255) DEFAULT NULL,
  `password_hash` varchar(255) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `name` (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `users` VALUES
('44be225d21294d64838a9c5214af76f9','without a password','',1,0,NULL,NULL,NULL),
('6ed5858e71ed413281f50d012c849dcf','ann','',1,7,'ann@acme.example','acme','scrypt$4$BtIMhH6Sy4vu9Xoq0AKI4Q==$Htb74IxypFeqJoLSu/tGiDSgmveOSt7VXJ2bFQXjrhs='),
('a0150e21ce394b5489315b64559db0fb','bob','',0,3,NULL,NULL,'scrypt$4$4pZ3Ex+o5JwmqRWn1/px5A==$9/Vx8+82N6vSCC7ZRx657M3Z/d0+OMtZnlBQr+fEVaA='),
('ca01c9f9cb3c46439b69a4701975178c','admin','',1,1,NULL,'admin','scrypt$4$DErQpv9XtlWnLbXBobxAgA==$e0O/fJwnJUDhrCOtThqAgDgrqV4iNECpba+QMvTko/E=');
DROP TABLE IF EXISTS `vpnservices`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `vpnservices` (
  `id` varchar(36) NOT NULL,
  `project_id` varchar(255) NOT NULL,
  `name` varchar(255) NOT NULL,
  `description` varchar(255) NOT NULL,
  `revision` bigint(20) NOT NULL,
  `created_at` bigint(20) NOT NULL,
  `router_id` varchar(36) NOT NULL,
  `subnet_id` varchar(36) DEFAULT NULL,
  `flavor_id` varchar(36) DEFAULT NULL,
  `admin_state_up` tinyint(1) NOT NULL,
  `external_v4_ip` varchar(64) DEFAULT NULL,
  `external_v6_ip` varchar(64) DEFAULT NULL,
  `status` varchar(64) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `vpnservices_by_project_id` (`project_id`,`id`),
  KEY `vpnservices_by_router_id` (`router_id`),
  KEY `vpnservices_by_subnet_id` (`subnet_id`),
  CONSTRAINT `vpnservices_router_id_fk` FOREIGN KEY (`router_id`) REFERENCES `routers` (`id`),
  CONSTRAINT `vpnservices_subnet_id_fk` FOREIGN KEY (`subnet_id`) REFERENCES `subnets` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `vpnservices` VALUES
('3bb4f8d2-2dc9-4346-b82b-fb6b76f5b15f','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520678532,'4ad7e4f3-f04f-4063-b752-c7c73967a150','c9baffd9-0e90-4c4e-9139-d5e9d0b77ae9','6c0b1d52-53a4-4f0e-9d4b-5f7a2f1e0001',0,'198.51.100.6','2001:db8:1::6','DOWN'),
('efe007db-fd85-4895-8dbf-ae0d27c2142e','admin','here','',0,1798520660245,'278075ef-fa51-4977-95c4-80633d0e1083',NULL,NULL,1,'198.51.100.4','2001:db8:1::4','ACTIVE');
/*!40103 SET TIME_ZONE=@OLD_TIME_ZONE */;

/*!40101 SET SQL_MODE=@OLD_SQL_MODE */;
/*!40014 SET FOREIGN_KEY_CHECKS=@OLD_FOREIGN_KEY_CHECKS */;
/*!40014 SET UNIQUE_CHECKS=@OLD_UNIQUE_CHECKS */;
/*!40101 SET CHARACTER_SET_CLIENT=@OLD_CHARACTER_SET_CLIENT */;
/*!40101 SET CHARACTER_SET_RESULTS=@OLD_CHARACTER_SET_RESULTS */;
/*!40101 SET COLLATION_CONNECTION=@OLD_COLLATION_CONNECTION */;
/*!40111 SET SQL_NOTES=@OLD_SQL_NOTES */;

