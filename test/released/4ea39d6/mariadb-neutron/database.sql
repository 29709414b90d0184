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
('0e461b10-a22d-4eb5-83df-6c57f008752a','host-0',1,'','{\"provider\":\"ovn\",\"engine\":\"stock\",\"bridge_mappings\":{\"public\":\"br-ex\"}}',1798520502023,1798520502023,0);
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
('1fb4d5bc-dcb1-472a-83f5-e32ae08f8ccf','acme','','',1,1798520503826,'subnet'),
('52a03851-9db9-46f7-8048-b06623a2af84','acme','a name','',0,1798520507178,'cidr'),
('6a453a2e-c664-4028-bbad-29baa3f5ead3','acme','','',1,1798520503900,'cidr'),
('82fd276d-b393-4b7e-b2d0-337fa4191d65','acme','a name','',0,1798520507178,'subnet');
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
('6a453a2e-c664-4028-bbad-29baa3f5ead3',0,'10.2.0.0/24'),
('52a03851-9db9-46f7-8048-b06623a2af84',0,'10.200.0.0/24'),
('52a03851-9db9-46f7-8048-b06623a2af84',1,'10.201.0.1/24'),
('1fb4d5bc-dcb1-472a-83f5-e32ae08f8ccf',0,'c9a3d543-9228-4002-8fc1-e7d122c4700c'),
('82fd276d-b393-4b7e-b2d0-337fa4191d65',0,'ea8fde49-c0c1-4a80-8bb0-a9260c74b1b4');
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
('cloud_id','5a8e5755-4803-4248-91c5-3ad4fc85ce7b'),
('network_core','neutron'),
('provider','ovn'),
('psk_key_id','9c4ec544');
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
('43ace51a-9e21-4a9e-8ff1-12434bf13a34','acme','spare','',0,1798520507178,'sha256','aes-256','group14',7200,'v2','main'),
('4adb6bd2-5898-4d8e-85e6-87b41885088d','acme','a name','',0,1798520507178,'sha256','aes-256','group14',7200,'v1','main'),
('d077c4fb-e5d1-43df-8c97-2d6cd6c48d99','acme','a name','',0,1798520507178,'sha256','aes-256','group14',7200,'v2','main'),
('dc0ca2d7-10f3-4172-9270-6190f7a9414c','acme','','',2,1798520503760,'sha256','aes-256','group14',3600,'v2','main');
DROP TABLE IF EXISTS `imported`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `imported` (
  `item` varchar(255) NOT NULL,
  `digest` varchar(64) NOT NULL,
  PRIMARY KEY (`item`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `imported` VALUES
('endpoint_groups 52a03851-9db9-46f7-8048-b06623a2af84','8c48da9110684bcfe43197e1fab2542cd609545770121fe48d9346eee67c1081'),
('endpoint_groups 82fd276d-b393-4b7e-b2d0-337fa4191d65','28e3f1685b75db22d0fa8830211fb0d7522bd76cd277aba85fc7206349e3e45c'),
('ikepolicies 43ace51a-9e21-4a9e-8ff1-12434bf13a34','d062fbf9d1f5548ec158edb3bf1323ff9d4356b170c2eda3e9f184193d363af3'),
('ikepolicies 4adb6bd2-5898-4d8e-85e6-87b41885088d','6587bb07af08c628e093166e178615e19a3ba94a52b0c1fae5a8bf0bf60cce3e'),
('ikepolicies d077c4fb-e5d1-43df-8c97-2d6cd6c48d99','af0a2327ff513075fc3700e59990ae2ec17422269e83d28ab7244eaec2868940'),
('ipsec_site_connections 7e6c4b88-75e5-4023-91f0-54d286119b63','19313ac9298a4b79bded3b480dcc668aa3e2dbed1f6b7d04445d95d033324e80'),
('ipsec_site_connections 857e654f-ab1a-4770-be9a-6eb2a71d817d','ab3d89731c38a2b1bb05b2023f281a763d4ea001613fd55a2155bf85a7f8ff00'),
('ipsecpolicies 0df11f8d-86cc-4059-a3f4-29177b3a0476','586d7b89e41992f04a9a9336b4e4def6be9dc5a6576117b6b6a032f2f6260633'),
('ipsecpolicies d528c8fe-bd00-480c-9977-5b79025376c7','0164d8423f0adf8b5c7d2049497b968819cbbca488ceadc1ae7196fe337ab0b7'),
('ipsecpolicies ee8cd13b-d752-4460-a53a-7aa936e08d85','0164d8423f0adf8b5c7d2049497b968819cbbca488ceadc1ae7196fe337ab0b7'),
('routers e1cff09d-dfc7-40a3-87a7-b09ae2e1a79d','af5fa0a635a1c6ad5c6746654860bdd0cd2a7e7a1ff3c7fe9517b838687d33d4'),
('routers f0c30da0-3ded-4f7b-8e1e-4e212802483d','60eecdeea3d083e5efd5e6f02c1ec98adcd506f5aea8ff915e114162a1b00547'),
('vpnservices 0ebe2437-55ce-4bde-b6c1-a785643208f4','5022e93e5c6c2f1d7ac3a7a9f60913fc472b684c9b19b65b4f19782da8528902'),
('vpnservices 57a09aaf-e4f4-4422-a258-964174ed7704','f403161cf524316228122188b8880dc9b101355d8565f3c8d1e699a9e3b2e476');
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
('4dd487a4-1f2a-45ed-a1d5-881b398ab8a9','198.51.100.2','814ac15f-2c1c-4c5f-9ab9-30aaa8d5eda1',0),
('4dd487a4-1f2a-45ed-a1d5-881b398ab8a9','198.51.100.3','1cb20fbf-e80d-4f10-9d34-87447cdee22f',0),
('c215af38-815a-4c1d-bf34-ce6083bcb848','169.254.0.1','45e66205-ef37-4ce9-95e3-ae4de1c5f1c1',0),
('c215af38-815a-4c1d-bf34-ce6083bcb848','169.254.0.2','cde1f7bd-f37d-4d8f-8039-85f55bdb3b08',0),
('c9a3d543-9228-4002-8fc1-e7d122c4700c','10.50.0.1','464d4c57-87bf-4a68-b3cb-6193f9779704',0);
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
('7cd8e918-de6a-4328-805f-4e0e20fd4055','acme','','',1,1798520503931,'b34fd47c-2a29-4338-a244-c542aed41c39','dc0ca2d7-10f3-4172-9270-6190f7a9414c','dfdbc36d-e803-43a2-94f5-efa19be97097','1fb4d5bc-dcb1-472a-83f5-e32ae08f8ccf','6a453a2e-c664-4028-bbad-29baa3f5ead3','[]','203.0.113.10','203.0.113.10','','9c4ec544:VzZLFLNPETk7/wKHedtSrr6sleoalCRC+aI5c++2qlXFB4jl1ifpbBPMEE5pPqLZ9Ouj',1500,'bi-directional','static','psk','hold',30,120,1,'ACTIVE',NULL,NULL,'2026-12-29T05:01:44.628Z'),
('7e6c4b88-75e5-4023-91f0-54d286119b63','acme','a name','',0,1798520507177,'0ebe2437-55ce-4bde-b6c1-a785643208f4','d077c4fb-e5d1-43df-8c97-2d6cd6c48d99','ee8cd13b-d752-4460-a53a-7aa936e08d85','82fd276d-b393-4b7e-b2d0-337fa4191d65','52a03851-9db9-46f7-8048-b06623a2af84','[]','198.51.100.7','198.51.100.7','192.0.2.1','9c4ec544:rBVy4zrzVz+j9W3deFmy5IefJtRNBCnWJDZz3GX4krtZu4jvqTS3D7K/rFATSzve',1400,'bi-directional','static','psk','restart',10,40,1,'ACTIVE',NULL,NULL,'2026-12-29T05:01:47.178Z'),
('857e654f-ab1a-4770-be9a-6eb2a71d817d','acme','','',0,1798520507178,'57a09aaf-e4f4-4422-a258-964174ed7704','4adb6bd2-5898-4d8e-85e6-87b41885088d','d528c8fe-bd00-480c-9977-5b79025376c7',NULL,NULL,'[\"10.200.0.0/24\"]','198.51.100.7','198.51.100.7','','9c4ec544:+1l2pn7x/Plb1Vw1BCPTDmSRMV33PDtjO/hXUIjMo9MvRz1rBGc=',1400,'bi-directional','static','psk','restart',10,40,1,'DOWN','negotiating','The tunnel is being negotiated with the peer.','2026-12-29T05:01:47.178Z');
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
('0df11f8d-86cc-4059-a3f4-29177b3a0476','acme','spare','',0,1798520507178,'sha256','aes-256','group14',7200,'esp','tunnel'),
('d528c8fe-bd00-480c-9977-5b79025376c7','acme','a name','',0,1798520507178,'sha256','aes-256','group14',7200,'esp','tunnel'),
('dfdbc36d-e803-43a2-94f5-efa19be97097','acme','','',2,1798520503791,'sha256','aes-256','group14',3600,'esp','tunnel'),
('ee8cd13b-d752-4460-a53a-7aa936e08d85','acme','a name','',0,1798520507178,'sha256','aes-256','group14',7200,'esp','tunnel');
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
('001-initial','2026-12-29T05:01:41.568Z'),
('002-identity','2026-12-29T05:01:41.596Z'),
('003-sharing','2026-12-29T05:01:41.602Z'),
('004-neutron','2026-12-29T05:01:41.613Z');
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

INSERT INTO `leases` VALUES
('leader','ce5cca87-d485-46d1-8cd1-e46ce11902f0',1798520517398);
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

DROP TABLE IF EXISTS `native_hosts`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `native_hosts` (
  `host` varchar(255) NOT NULL,
  PRIMARY KEY (`host`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `native_hosts` VALUES
('host-0');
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
('00000000-0000-0000-0000-000000000000','','','',0,1798520507178,1,0,0,1500,'geneve',NULL,'ACTIVE'),
('48a9610c-3f7b-4423-bd06-62a8fa2ebd6a','acme','','',1,1798520502616,1,0,0,1442,'geneve',NULL,'ACTIVE'),
('7ba0c21d-0e6c-4ef5-b73b-1d2f8afa020d','admin','','',0,1798520502616,1,0,0,1442,'geneve',NULL,'ACTIVE'),
('88672dc3-3af1-4f55-b468-80cc34b38137','','','',0,1798520503375,1,0,0,1442,'geneve',NULL,'ACTIVE');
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

INSERT INTO `neutron_routers` VALUES
('e1cff09d-dfc7-40a3-87a7-b09ae2e1a79d','4736030a-11be-4c1d-9e08-dc751655d654','b1dcc0a9-dd4a-4982-8de9-1a36ce750c78',NULL,1,NULL,'',2,0,NULL,0,0,NULL),
('ea202bcb-f418-44f3-9e65-84ded38bdf80','1cb20fbf-e80d-4f10-9d34-87447cdee22f','cde1f7bd-f37d-4d8f-8039-85f55bdb3b08','public',1,5,'7274c953f6d9eaf69f796eb358c9c1e76eebf6d9de83dedb6166e0c161775d08',2,2,NULL,0,1798521509799,'{\"placed_at\":1798520502896,\"up\":{\"7cd8e918-de6a-4328-805f-4e0e20fd4055\":true}}'),
('f0c30da0-3ded-4f7b-8e1e-4e212802483d','5b4157de-b2e1-469e-89b7-0e9911fb5a1e','42ce026f-451e-41b4-bf13-d4106230dca0',NULL,1,NULL,'',3,0,NULL,0,0,NULL);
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
('485b053f-40d9-4265-a5e7-1e8e4a48b388','hints','ea202bcb-f418-44f3-9e65-84ded38bdf80 host-0 7',1798520504266);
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
('e1cff09d-dfc7-40a3-87a7-b09ae2e1a79d',0,'host-1',1,0,0,0),
('ea202bcb-f418-44f3-9e65-84ded38bdf80',0,'host-0',1,0,0,1798520502896),
('f0c30da0-3ded-4f7b-8e1e-4e212802483d',0,'host-2',1,0,0,0);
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
('1cb20fbf-e80d-4f10-9d34-87447cdee22f','service','','',0,1798520504378,'7ba0c21d-0e6c-4ef5-b73b-1d2f8afa020d','fa:16:3e:00:00:08',1,'ea202bcb-f418-44f3-9e65-84ded38bdf80','network:vpn_router_gateway','host-0','ACTIVE'),
('45e66205-ef37-4ce9-95e3-ae4de1c5f1c1','service','','',0,1798520504378,'88672dc3-3af1-4f55-b468-80cc34b38137','fa:16:3e:00:00:0b',1,'ea202bcb-f418-44f3-9e65-84ded38bdf80','network:router_interface','','ACTIVE'),
('464d4c57-87bf-4a68-b3cb-6193f9779704','service','','',0,1798520504378,'48a9610c-3f7b-4423-bd06-62a8fa2ebd6a','fa:16:3e:00:00:07',1,'ea202bcb-f418-44f3-9e65-84ded38bdf80','network:router_interface','','ACTIVE'),
('814ac15f-2c1c-4c5f-9ab9-30aaa8d5eda1','service','','',0,1798520504378,'7ba0c21d-0e6c-4ef5-b73b-1d2f8afa020d','fa:16:3e:00:00:04',1,'ea202bcb-f418-44f3-9e65-84ded38bdf80','network:router_gateway','','ACTIVE'),
('cde1f7bd-f37d-4d8f-8039-85f55bdb3b08','service','','',0,1798520504378,'88672dc3-3af1-4f55-b468-80cc34b38137','fa:16:3e:00:00:0c',1,'c215af38-815a-4c1d-bf34-ce6083bcb848','network:vpn_namespace','host-0','ACTIVE');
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
('e1cff09d-dfc7-40a3-87a7-b09ae2e1a79d','acme','','',0,1798520507178,1,1,0,NULL,0,'[]','[]','[]','e26eac10-6d45-4489-a1a1-838b0b0ca42a','ACTIVE'),
('ea202bcb-f418-44f3-9e65-84ded38bdf80','acme','','',11,1798520504378,1,1,0,NULL,0,'[]','[{\"destination\":\"10.2.0.0/24\",\"nexthop\":\"169.254.0.2\"}]','[]','88672dc3-3af1-4f55-b468-80cc34b38137','ACTIVE'),
('f0c30da0-3ded-4f7b-8e1e-4e212802483d','acme','','',0,1798520507178,1,1,0,NULL,0,'[]','[]','[]','738986bb-6d41-44da-803f-a8679cea656c','ACTIVE');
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
('7cd8e918-de6a-4328-805f-4e0e20fd4055',1,'2026-12-29T05:01:43.931Z','PENDING_CREATE','negotiating','The tunnel is being negotiated with the peer.'),
('7cd8e918-de6a-4328-805f-4e0e20fd4055',2,'2026-12-29T05:01:44.628Z','ACTIVE',NULL,NULL),
('7e6c4b88-75e5-4023-91f0-54d286119b63',1,'2026-12-29T05:01:47.178Z','ACTIVE',NULL,NULL),
('857e654f-ab1a-4770-be9a-6eb2a71d817d',1,'2026-12-29T05:01:47.178Z','DOWN','negotiating','The tunnel is being negotiated with the peer.');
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
('4dd487a4-1f2a-45ed-a1d5-881b398ab8a9','service','','',0,1798520502616,'7ba0c21d-0e6c-4ef5-b73b-1d2f8afa020d','198.51.100.0/24',4,'198.51.100.1','[]',0,'[]','[]'),
('c215af38-815a-4c1d-bf34-ce6083bcb848','acme','','',0,1798520503375,'88672dc3-3af1-4f55-b468-80cc34b38137','169.254.0.0/28',4,'169.254.0.1','[]',0,'[]','[]'),
('c9a3d543-9228-4002-8fc1-e7d122c4700c','acme','','',1,1798520502616,'48a9610c-3f7b-4423-bd06-62a8fa2ebd6a','10.50.0.0/24',4,'10.50.0.1','[]',0,'[]','[]'),
('e719d6ed-4c86-4a16-934d-82c2f6d5da01','','','',0,1798520507178,'00000000-0000-0000-0000-000000000000','',4,NULL,'[]',0,'[]','[]');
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
('0ebe2437-55ce-4bde-b6c1-a785643208f4','acme','a name','',0,1798520507178,'e1cff09d-dfc7-40a3-87a7-b09ae2e1a79d',NULL,NULL,1,'203.0.113.1',NULL,'ACTIVE'),
('57a09aaf-e4f4-4422-a258-964174ed7704','acme','a name','',0,1798520507178,'f0c30da0-3ded-4f7b-8e1e-4e212802483d','e719d6ed-4c86-4a16-934d-82c2f6d5da01',NULL,1,'203.0.113.2',NULL,'ACTIVE'),
('b34fd47c-2a29-4338-a244-c542aed41c39','acme','','',1,1798520502369,'ea202bcb-f418-44f3-9e65-84ded38bdf80',NULL,NULL,1,'198.51.100.3',NULL,'ACTIVE');
/*!40103 SET TIME_ZONE=@OLD_TIME_ZONE */;

/*!40101 SET SQL_MODE=@OLD_SQL_MODE */;
/*!40014 SET FOREIGN_KEY_CHECKS=@OLD_FOREIGN_KEY_CHECKS */;
/*!40014 SET UNIQUE_CHECKS=@OLD_UNIQUE_CHECKS */;
/*!40101 SET CHARACTER_SET_CLIENT=@OLD_CHARACTER_SET_CLIENT */;
/*!40101 SET CHARACTER_SET_RESULTS=@OLD_CHARACTER_SET_RESULTS */;
/*!40101 SET COLLATION_CONNECTION=@OLD_COLLATION_CONNECTION */;
/*!40111 SET SQL_NOTES=@OLD_SQL_NOTES */;

