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
('2f7c3549-06eb-4878-bec3-af38fafb2c3e','vpn-host-1',1,'','{\"provider\":\"l3\",\"engine\":\"strongswan\",\"engines\":[{\"name\":\"strongswan\",\"version\":\"5.9.8\",\"lacks\":{\"v1\":{\"ikepolicy\":[],\"ipsecpolicy\":[\"ah\",\"ah-esp\",\"transport\"],\"pfs_apart\":[]},\"v2\":{\"ikepolicy\":[],\"ipsecpolicy\":[\"ah\",\"ah-esp\",\"transport\"],\"pfs_apart\":[]}}}],\"esp\":\"userspace\",\"bridge_mappings\":{\"wan\":\"br-wan\",\"a\":\"br-a\",\"b\":\"br-b\",\"ha\":\"br-ha\"}}',1798520558883,1798520589008,0),
('cb3b8d58-72f6-4d47-9001-a4d6f6900ee3','vpn-host-2',0,'rack 2','{\"provider\":\"l3\",\"engine\":\"strongswan\",\"engines\":[{\"name\":\"strongswan\",\"version\":\"5.9.8\",\"lacks\":{\"v1\":{\"ikepolicy\":[],\"ipsecpolicy\":[\"ah\",\"ah-esp\",\"transport\"],\"pfs_apart\":[]},\"v2\":{\"ikepolicy\":[],\"ipsecpolicy\":[\"ah\",\"ah-esp\",\"transport\"],\"pfs_apart\":[]}}}],\"esp\":\"userspace\",\"bridge_mappings\":{\"wan\":\"br-wan\",\"a\":\"br-a\",\"b\":\"br-b\",\"ha\":\"br-ha\"}}',1798520562564,1798520592703,0);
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
('7e52f192825e459790be75b6a3090e54','1866853eb3ff47cd96596893767e93ab','acme','robot','','scrypt$4$Qd0yWL4loB9kxcQmX65/3A==$ZX/rh4QAQepNOuXXpfBjYVy6dnn4EzDGxb2gXhStO8s=','member,reader',1,NULL),
('7e52f192825e459790be75b6a3090e54','5069401d87d240fa80e5e2550d014323','acme','monitor','','scrypt$4$YXUTtzjrjx592seryt5Fiw==$cKlBtbMd9k1N8V2W8xJSUR8HePykxPBzsKE01hetx2I=','reader',0,4070908800000);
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
('07752f3ea20247239c85a60e631d2fe2','admin','admin'),
('221d12ea689546cb82683b6c2035c046','acme','reader'),
('7e52f192825e459790be75b6a3090e54','acme','member');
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
('1b33c0a8-d288-4acd-a1f7-b2cd6c580d10','admin','','',0,1798520602727,'subnet'),
('25ca158d-bd80-4695-96a8-df72faf57196','admin','','',0,1798520587412,'subnet'),
('2af0fc14-267d-40ef-a7e0-c8b3f9a3fcd1','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520575038,'router'),
('2bb986c0-b163-4d02-ac70-51276f6b99d6','admin','','',0,1798520602756,'cidr'),
('2d2cefa6-2bc8-48ae-9fc6-7a8194b5df13','admin','','',0,1798520589832,'cidr'),
('358071a5-b36b-4bc6-9d09-d296b9c1a232','admin','','',0,1798520587547,'cidr'),
('676307dd-db60-45af-b3b3-73bf5e1b04ab','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520575001,'network'),
('9c6b4a2d-9025-4963-aecc-3013b17c04fe','admin','','',0,1798520578619,'cidr'),
('e35c28c1-5c35-4b31-94ce-9115a1a2e547','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520574932,'vlan'),
('e5a8029d-bf69-4874-8469-af92621570d9','admin','','',0,1798520578527,'subnet'),
('f749854e-529a-46af-9f55-87397915e83b','admin','','',0,1798520589737,'subnet');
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
('9c6b4a2d-9025-4963-aecc-3013b17c04fe',0,'10.2.0.0/24'),
('358071a5-b36b-4bc6-9d09-d296b9c1a232',0,'10.3.0.0/24'),
('2bb986c0-b163-4d02-ac70-51276f6b99d6',0,'10.5.0.0/24'),
('f749854e-529a-46af-9f55-87397915e83b',0,'57bab613-f9c2-4d04-83e6-1f4811017b1a'),
('676307dd-db60-45af-b3b3-73bf5e1b04ab',0,'5b5dd1bb-3b81-4fcf-90c1-7fe3a3f27fb2'),
('e35c28c1-5c35-4b31-94ce-9115a1a2e547',0,'7'),
('2af0fc14-267d-40ef-a7e0-c8b3f9a3fcd1',0,'b4c69783-c54c-4687-a8c5-ef3bbe10c1d3'),
('1b33c0a8-d288-4acd-a1f7-b2cd6c580d10',0,'cef26a16-cb2f-4085-9ef4-a971cb9aaedb'),
('25ca158d-bd80-4695-96a8-df72faf57196',0,'cef26a16-cb2f-4085-9ef4-a971cb9aaedb'),
('e5a8029d-bf69-4874-8469-af92621570d9',0,'cef26a16-cb2f-4085-9ef4-a971cb9aaedb'),
('2d2cefa6-2bc8-48ae-9fc6-7a8194b5df13',0,'fd00:4::/64');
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
('network_core','builtin'),
('provider','l3'),
('psk_key_id','dfa0a5a8');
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
('22a534d0-fb7f-4cd7-8f1b-c36204bfe997','acme','acme\'s own','',0,1798520565492,'sha256','aes-128','group5',3600,'v1','main'),
('53834d22-32c3-476d-a420-9d33dfb93187','admin','','',1,1798520602674,'sha256','aes-256','group14',3600,'v2','main'),
('62ae630e-85fc-4be0-99ea-4c5a6cbceb85','admin','','',1,1798520589595,'sha256','aes-256','group14',3600,'v1','main'),
('6fb85ed4-d4c5-4bf3-a921-113cfdaa94ff','admin','','',1,1798520587282,'sha256','aes-256','group14',3600,'v2','main'),
('90cf73c2-ab2a-473a-b28f-f269af0f1fd5','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520574851,'sha256','aes-128','group5',2147483647,'v1','aggressive'),
('a2f5e806-145f-4116-9604-ec01f53e971b','admin','','',2,1798520578421,'sha256','aes-256','group14',3600,'v2','main');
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
('2ab92831-2b38-4e2c-b03d-18ed98403c39','198.51.100.2','7b9d2b72-36cc-490d-8089-02c4034b1b60',0),
('2ab92831-2b38-4e2c-b03d-18ed98403c39','198.51.100.3','204f66d3-69aa-4d78-bf76-6cbcdc1d69c7',0),
('2ab92831-2b38-4e2c-b03d-18ed98403c39','198.51.100.4','8ea63e86-71dd-47eb-9e47-df7df331e9cc',0),
('56c9f181-2001-49e1-9026-d2ea952bb0c6','10.7.0.1','3a2b8d27-d663-4ac3-a7a7-25aba3e6e95b',0),
('57bab613-f9c2-4d04-83e6-1f4811017b1a','fd00:1::1','cf08b60f-5370-47f4-bf3e-7ecc6e523f72',0),
('6c6dcd19-08ca-43cd-b70e-b0bf2320269b','10.9.0.10','4d91ba2f-46dd-420b-93cf-2f8761229b7c',0),
('6c6dcd19-08ca-43cd-b70e-b0bf2320269b','10.9.0.11','4d91ba2f-46dd-420b-93cf-2f8761229b7c',1),
('c9445545-ff79-4537-9abf-6d16575fdb96','2001:db8:1::2','7b9d2b72-36cc-490d-8089-02c4034b1b60',1),
('c9445545-ff79-4537-9abf-6d16575fdb96','2001:db8:1::3','204f66d3-69aa-4d78-bf76-6cbcdc1d69c7',1),
('c9445545-ff79-4537-9abf-6d16575fdb96','2001:db8:1::4','8ea63e86-71dd-47eb-9e47-df7df331e9cc',1),
('cef26a16-cb2f-4085-9ef4-a971cb9aaedb','10.1.0.1','9bf35fa7-d93e-4834-8509-f49ecc56f056',0);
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
('5f11a6d3-450c-4acf-b674-19792379f398','admin','','the last change',1,1798520589919,'d04b22c8-590d-4e29-bde3-de8fa92ad659','62ae630e-85fc-4be0-99ea-4c5a6cbceb85','1e07b046-7fe3-44b8-8b3b-931340aa4282','f749854e-529a-46af-9f55-87397915e83b','2d2cefa6-2bc8-48ae-9fc6-7a8194b5df13','[]','2001:db8:2::4','2001:db8:2::4','gw.example','dfa0a5a8:QCJxSOyIikYC9fdq+ovNXEFe5CvShQgSLAOZQRuEgZ/FMpuGSh+kr5QHfggBA3EyJi3U5iGBdVY=',1280,'response-only','static','psk','disabled',30,120,1,'DOWN','waiting_for_peer','The connection is response-only, so start the tunnel from the peer.','2026-12-29T05:03:11.161Z'),
('7bc6b0a4-f51a-4368-9bff-4dc46034a77b','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520578700,'d04b22c8-590d-4e29-bde3-de8fa92ad659','a2f5e806-145f-4116-9604-ec01f53e971b','249c0334-e64b-4e32-bc5f-fe34f6907fef','e5a8029d-bf69-4874-8469-af92621570d9','9c6b4a2d-9025-4963-aecc-3013b17c04fe','[]','203.0.113.2','203.0.113.2','','dfa0a5a8:4HKS/RpxlSy8Iy3QLEWt9J1NMN+gT64iy1qP3z2UCFoN9Jpwb107K32DuxnKhBdXIUSg',1500,'bi-directional','static','psk','hold',30,120,1,'ACTIVE',NULL,NULL,'2026-12-29T05:03:11.883Z'),
('d3909fa7-d43c-43fc-bfeb-a38c64a868b4','admin','','',0,1798520593309,'c806aa6b-0e6d-41a0-833b-8db029c906b9','a2f5e806-145f-4116-9604-ec01f53e971b','249c0334-e64b-4e32-bc5f-fe34f6907fef',NULL,NULL,'[\"172.16.0.0/24\",\"172.16.1.1/24\"]','203.0.113.9','C=CH, CN=gw','','dfa0a5a8:gtNsT2so3zYGbtz2MfDV+lfpy6YsZHPrSLgnXySqjLVapwdglh+s3w==',1500,'bi-directional','static','psk','hold',30,120,1,'DOWN','admin_disabled','The VPN service is disabled; set its admin_state_up to true.','2026-12-29T05:03:13.309Z'),
('fed049b4-9629-443e-9ae3-8e4e0657a3ac','admin','','',0,1798520587618,'d04b22c8-590d-4e29-bde3-de8fa92ad659','6fb85ed4-d4c5-4bf3-a921-113cfdaa94ff','a42fbe26-8045-4006-bfa3-621d77240645','25ca158d-bd80-4695-96a8-df72faf57196','358071a5-b36b-4bc6-9d09-d296b9c1a232','[]','203.0.113.3','203.0.113.3','','dfa0a5a8:9o/Yv7Jjci2CB891YH93VVjtOLt+KggwKcUks1hyCT8D',1500,'bi-directional','static','psk','hold',30,120,1,'DOWN','authentication_failed','The peer rejects us; check that it has the same key, and expects our local_id and its own peer_id.','2026-12-29T05:03:09.269Z'),
('fee072d5-7ef3-4d57-a256-39ef8a51e569','admin','','',0,1798520602795,'d04b22c8-590d-4e29-bde3-de8fa92ad659','53834d22-32c3-476d-a420-9d33dfb93187','58e8f46c-cc69-41d9-999c-114c83d6b5d0','1b33c0a8-d288-4acd-a1f7-b2cd6c580d10','2bb986c0-b163-4d02-ac70-51276f6b99d6','[]','203.0.113.5','203.0.113.5','','dfa0a5a8:1KV0plpZi2Z8IIPVG6b2u4GOZFYx7YnML6j8nrkqalo1LgSSNx+MUVcbxNALS/c31Vdzpi9xuSE=',1500,'bi-directional','static','psk','hold',30,120,1,'DOWN','negotiating','The tunnel is being negotiated with the peer.','2026-12-29T05:03:23.849Z');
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
('1e07b046-7fe3-44b8-8b3b-931340aa4282','admin','','',1,1798520589676,'sha256','aes-256','group14',3600,'esp','tunnel'),
('249c0334-e64b-4e32-bc5f-fe34f6907fef','admin','','',2,1798520578465,'sha256','aes-256','group14',3600,'esp','tunnel'),
('58e8f46c-cc69-41d9-999c-114c83d6b5d0','admin','','',1,1798520602698,'sha256','aes-256','group14',3600,'esp','tunnel'),
('a42fbe26-8045-4006-bfa3-621d77240645','admin','','',1,1798520587354,'sha256','aes-256','group14',3600,'esp','tunnel'),
('f5390cef-626e-4bb1-9334-7fa7ac6daf50','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520574877,'sha256','aes-128','group5',3600,'ah','transport');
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
('001-initial','2026-12-29T05:02:34.858Z'),
('002-identity','2026-12-29T05:02:34.927Z'),
('003-sharing','2026-12-29T05:02:34.942Z'),
('004-neutron','2026-12-29T05:02:35.082Z');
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
('7e52f192825e459790be75b6a3090e54','08d200a0146e312a27f426f54a0f63cc996d20795acdf5a034f89010a834f42c','acme',NULL,'member,reader','HdroceqJu3018qzQI7903Q','HdroceqJu3018qzQI7903Q',1798520564878,2798520563878),
('7e52f192825e459790be75b6a3090e54','1954604480dcaa9bc6bb498158d7a3794f80fe98ea1ed65f42e395db21f9f388','acme',NULL,'member,reader','-u0cy5d171hTESUbwnArCg','HdroceqJu3018qzQI7903Q',1798520574238,2798520563878),
('7e52f192825e459790be75b6a3090e54','4b39a957988db40b8fe3b586f8e2510d58a647b00db96e53ceef9b6c24f4c78d','acme','5069401d87d240fa80e5e2550d014323','reader','p4D-XkXG0oCn4j4mioNsKA','p4D-XkXG0oCn4j4mioNsKA',1798520574418,2798520573418),
('7e52f192825e459790be75b6a3090e54','56af737ee191881ed516329f49d2b05cd410e67a3f6d8962ff1e9834d07ea3ca','acme','1866853eb3ff47cd96596893767e93ab','member,reader','noR1Zd5jxpkysl6TZqPKaA','noR1Zd5jxpkysl6TZqPKaA',1798520574327,2798520573327),
('07752f3ea20247239c85a60e631d2fe2','78b814f944913c7d8eee1bf18d703c1d9808bbbc6955d24c62039ec4c2a94877','admin',NULL,'admin,member,reader','WJSEUXLf2zLV3kkyfZjQmQ','WJSEUXLf2zLV3kkyfZjQmQ',1798520556670,2798520555670);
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
('0eea1829-6f2c-4c23-9919-bdddd7d1deb3','admin','','',5,1798520563025,1,0,1,1500,'flat','wan','ACTIVE'),
('5b5dd1bb-3b81-4fcf-90c1-7fe3a3f27fb2','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',2,1798520574485,0,1,0,1300,'local',NULL,'ACTIVE'),
('a096d981-1aa3-49d9-8ef1-d88ab00f9e02','admin','','',2,1798520591986,1,0,0,1500,'local',NULL,'ACTIVE'),
('d669bb5b-6770-4aef-90bb-1ac808c1caed','admin','','',8,1798520575074,1,0,0,1500,'local',NULL,'ACTIVE');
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
('0f163527-7f29-44b3-b2a1-3a56bca58fa1','hints','c35b3c99-3b72-4e70-8198-74fed0e6c0ca vpn-host-1 22',1798520602925),
('4610ea8c-7b96-466c-a243-176f532aca29','hints','c35b3c99-3b72-4e70-8198-74fed0e6c0ca vpn-host-2 24',1798520604026),
('8a284e5e-22a4-47c2-bab3-346b8a8cd86a','hints','c35b3c99-3b72-4e70-8198-74fed0e6c0ca vpn-host-2 22',1798520602925),
('da638fa9-fce6-4a63-81f5-70477488b319','hints','c35b3c99-3b72-4e70-8198-74fed0e6c0ca vpn-host-1 24',1798520604026);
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
('ad8989df-c824-4198-89f0-75c519fd2763',0,'vpn-host-1',2,1,0,1798520596045),
('b4c69783-c54c-4687-a8c5-ef3bbe10c1d3',0,'vpn-host-1',1,1,0,1798520574779),
('c35b3c99-3b72-4e70-8198-74fed0e6c0ca',0,'vpn-host-2',1,9,0,1798520575302),
('c35b3c99-3b72-4e70-8198-74fed0e6c0ca',1,'vpn-host-1',1,2,1,1798520575327);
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
('204f66d3-69aa-4d78-bf76-6cbcdc1d69c7','','','',0,1798520575251,'0eea1829-6f2c-4c23-9919-bdddd7d1deb3','fa:16:3e:17:fe:9b',1,'c35b3c99-3b72-4e70-8198-74fed0e6c0ca','network:router_gateway','','ACTIVE'),
('3a2b8d27-d663-4ac3-a7a7-25aba3e6e95b','admin','','',0,1798520592384,'a096d981-1aa3-49d9-8ef1-d88ab00f9e02','fa:16:3e:5f:8a:c2',1,'ad8989df-c824-4198-89f0-75c519fd2763','network:router_interface','','ACTIVE'),
('4d91ba2f-46dd-420b-93cf-2f8761229b7c','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520574623,'5b5dd1bb-3b81-4fcf-90c1-7fe3a3f27fb2','fa:16:3e:54:39:dd',1,'a machine','compute:nova','elsewhere','DOWN'),
('7b9d2b72-36cc-490d-8089-02c4034b1b60','','','',0,1798520574710,'0eea1829-6f2c-4c23-9919-bdddd7d1deb3','fa:16:3e:06:1f:06',1,'b4c69783-c54c-4687-a8c5-ef3bbe10c1d3','network:router_gateway','','ACTIVE'),
('8ea63e86-71dd-47eb-9e47-df7df331e9cc','','','',0,1798520592179,'0eea1829-6f2c-4c23-9919-bdddd7d1deb3','fa:16:3e:e7:2b:eb',1,'ad8989df-c824-4198-89f0-75c519fd2763','network:router_gateway','','ACTIVE'),
('9bf35fa7-d93e-4834-8509-f49ecc56f056','admin','','',0,1798520575530,'d669bb5b-6770-4aef-90bb-1ac808c1caed','fa:16:3e:6c:8a:97',1,'c35b3c99-3b72-4e70-8198-74fed0e6c0ca','network:router_interface','','ACTIVE'),
('cf08b60f-5370-47f4-bf3e-7ecc6e523f72','admin','','',0,1798520575807,'d669bb5b-6770-4aef-90bb-1ac808c1caed','fa:16:3e:a8:89:55',1,'c35b3c99-3b72-4e70-8198-74fed0e6c0ca','network:router_interface','','ACTIVE');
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
('9a023100e6424bc59f51946d358e485c','closed','',0,0),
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
('ad8989df-c824-4198-89f0-75c519fd2763','admin','','',10,1798520592143,1,1,0,NULL,0,'[{\"destination\":\"10.6.0.0/24\",\"nexthop\":\"10.7.0.9\"}]','[]','[]',NULL,'ACTIVE'),
('b4c69783-c54c-4687-a8c5-ef3bbe10c1d3','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',2,1798520574695,0,0,0,NULL,0,'[]','[]','[]',NULL,'ACTIVE'),
('c35b3c99-3b72-4e70-8198-74fed0e6c0ca','admin','here','',24,1798520575238,1,1,1,0,0,'[]','[]','[]',NULL,'ACTIVE');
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
('5f11a6d3-450c-4acf-b674-19792379f398',1,'2026-12-29T05:03:09.919Z','PENDING_CREATE','waiting_for_peer','The connection is response-only, so start the tunnel from the peer.'),
('5f11a6d3-450c-4acf-b674-19792379f398',2,'2026-12-29T05:03:11.161Z','DOWN','waiting_for_peer','The connection is response-only, so start the tunnel from the peer.'),
('7bc6b0a4-f51a-4368-9bff-4dc46034a77b',1,'2026-12-29T05:02:58.700Z','PENDING_CREATE','negotiating','The tunnel is being negotiated with the peer.'),
('7bc6b0a4-f51a-4368-9bff-4dc46034a77b',2,'2026-12-29T05:02:59.055Z','PENDING_CREATE','negotiating','The two hosts of the router are choosing which of them runs the tunnel.'),
('7bc6b0a4-f51a-4368-9bff-4dc46034a77b',3,'2026-12-29T05:03:00.081Z','DOWN','negotiating','The two hosts of the router are choosing which of them runs the tunnel.'),
('7bc6b0a4-f51a-4368-9bff-4dc46034a77b',4,'2026-12-29T05:03:06.614Z','DOWN','negotiating','The tunnel is being negotiated with the peer.'),
('7bc6b0a4-f51a-4368-9bff-4dc46034a77b',5,'2026-12-29T05:03:06.946Z','ACTIVE',NULL,NULL),
('7bc6b0a4-f51a-4368-9bff-4dc46034a77b',6,'2026-12-29T05:03:11.643Z','DOWN','negotiating','The tunnel is being negotiated with the peer.'),
('7bc6b0a4-f51a-4368-9bff-4dc46034a77b',7,'2026-12-29T05:03:11.883Z','ACTIVE',NULL,NULL),
('d3909fa7-d43c-43fc-bfeb-a38c64a868b4',1,'2026-12-29T05:03:13.309Z','DOWN','admin_disabled','The VPN service is disabled; set its admin_state_up to true.'),
('fed049b4-9629-443e-9ae3-8e4e0657a3ac',1,'2026-12-29T05:03:07.618Z','PENDING_CREATE','negotiating','The tunnel is being negotiated with the peer.'),
('fed049b4-9629-443e-9ae3-8e4e0657a3ac',2,'2026-12-29T05:03:09.269Z','DOWN','negotiating','The tunnel is being negotiated with the peer.'),
('fed049b4-9629-443e-9ae3-8e4e0657a3ac',3,'2026-12-29T05:03:09.488Z','DOWN','authentication_failed','The peer rejects us; check that it has the same key, and expects our local_id and its own peer_id.'),
('fee072d5-7ef3-4d57-a256-39ef8a51e569',1,'2026-12-29T05:03:22.795Z','PENDING_CREATE','negotiating','The tunnel is being negotiated with the peer.'),
('fee072d5-7ef3-4d57-a256-39ef8a51e569',2,'2026-12-29T05:03:23.849Z','DOWN','negotiating','The tunnel is being negotiated with the peer.');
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
('2ab92831-2b38-4e2c-b03d-18ed98403c39','admin','','',0,1798520563167,'0eea1829-6f2c-4c23-9919-bdddd7d1deb3','198.51.100.0/24',4,'198.51.100.1','[{\"start\":\"198.51.100.2\",\"end\":\"198.51.100.254\"}]',0,'[]','[]'),
('56c9f181-2001-49e1-9026-d2ea952bb0c6','admin','','',1,1798520592071,'a096d981-1aa3-49d9-8ef1-d88ab00f9e02','10.7.0.0/24',4,'10.7.0.1','[{\"start\":\"10.7.0.2\",\"end\":\"10.7.0.254\"}]',0,'[]','[]'),
('57bab613-f9c2-4d04-83e6-1f4811017b1a','admin','','',2,1798520575202,'d669bb5b-6770-4aef-90bb-1ac808c1caed','fd00:1::/64',6,'fd00:1::1','[{\"start\":\"fd00:1::2\",\"end\":\"fd00:1::ffff:ffff:ffff:ffff\"}]',0,'[]','[]'),
('6c6dcd19-08ca-43cd-b70e-b0bf2320269b','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520574526,'5b5dd1bb-3b81-4fcf-90c1-7fe3a3f27fb2','10.9.0.0/24',4,NULL,'[{\"start\":\"10.9.0.10\",\"end\":\"10.9.0.20\"}]',1,'[\"10.9.0.53\"]','[{\"destination\":\"10.8.0.0/24\",\"nexthop\":\"10.9.0.2\"}]'),
('c9445545-ff79-4537-9abf-6d16575fdb96','admin','','',0,1798520563316,'0eea1829-6f2c-4c23-9919-bdddd7d1deb3','2001:db8:1::/64',6,'2001:db8:1::1','[{\"start\":\"2001:db8:1::2\",\"end\":\"2001:db8:1:0:ffff:ffff:ffff:ffff\"}]',0,'[]','[]'),
('cef26a16-cb2f-4085-9ef4-a971cb9aaedb','admin','','',4,1798520575108,'d669bb5b-6770-4aef-90bb-1ac808c1caed','10.1.0.0/24',4,'10.1.0.1','[{\"start\":\"10.1.0.2\",\"end\":\"10.1.0.254\"}]',0,'[]','[]');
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
('24d018fb0009114e4a6163f9cd956152a93eb28b50c9d1efbf83d20627820bef','acme','admin',2798520569121),
('4eff11b5797d6124c548ecfacb4536ece31caba37c6113fa8eb663878b5a114a','acme','reader',2798520573128),
('f46f8dfe90c5aa16b4eed07df27138f72d6f3d61509e73d595a6191cd038d09e','acme','member',2798520572495);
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
('07752f3ea20247239c85a60e631d2fe2','admin','',1,1,NULL,'admin','scrypt$4$c67fEOtjiTRuhbPnKZtKSw==$0X3AuxPUa6vam6IOZzIq3nJ0zpIyBrP6qXcybMt2log='),
('221d12ea689546cb82683b6c2035c046','bob','',0,3,NULL,NULL,'scrypt$4$w753mM7pVl7GFKJa9Q97PA==$Gp/oJo7q87N10VSyAX3CRqc89CgbV1gTRxZnIKKGLoQ='),
('7e52f192825e459790be75b6a3090e54','ann','',1,7,'ann@acme.example','acme','scrypt$4$Stg9l6/4RCGrTW0vvcCduQ==$dbejaBZYrD9q3K7qtOAglvLPLctM/kITCR8dPXpKy1g='),
('8270419a1bbd4b31b310fe2c18a4af70','without a password','',1,0,NULL,NULL,NULL);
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
('c806aa6b-0e6d-41a0-833b-8db029c906b9','admin','it\'s \"ä\" \\ 密钥 🔑','two\nlines',0,1798520593125,'ad8989df-c824-4198-89f0-75c519fd2763','56c9f181-2001-49e1-9026-d2ea952bb0c6','6c0b1d52-53a4-4f0e-9d4b-5f7a2f1e0001',0,'198.51.100.4','2001:db8:1::4','DOWN'),
('d04b22c8-590d-4e29-bde3-de8fa92ad659','admin','here','',0,1798520575904,'c35b3c99-3b72-4e70-8198-74fed0e6c0ca',NULL,NULL,1,'198.51.100.3','2001:db8:1::3','ACTIVE');
/*!40103 SET TIME_ZONE=@OLD_TIME_ZONE */;

/*!40101 SET SQL_MODE=@OLD_SQL_MODE */;
/*!40014 SET FOREIGN_KEY_CHECKS=@OLD_FOREIGN_KEY_CHECKS */;
/*!40014 SET UNIQUE_CHECKS=@OLD_UNIQUE_CHECKS */;
/*!40101 SET CHARACTER_SET_CLIENT=@OLD_CHARACTER_SET_CLIENT */;
/*!40101 SET CHARACTER_SET_RESULTS=@OLD_CHARACTER_SET_RESULTS */;
/*!40101 SET COLLATION_CONNECTION=@OLD_COLLATION_CONNECTION */;
/*!40111 SET SQL_NOTES=@OLD_SQL_NOTES */;

