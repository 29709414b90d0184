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
DROP TABLE IF EXISTS `ikepolicies`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ikepolicies` (
  `id` varchar(255) DEFAULT NULL,
  `project_id` varchar(255) DEFAULT NULL,
  `name` varchar(255) DEFAULT NULL,
  `description` varchar(255) DEFAULT NULL,
  `auth_algorithm` varchar(255) DEFAULT NULL,
  `encryption_algorithm` varchar(255) DEFAULT NULL,
  `pfs` varchar(255) DEFAULT NULL,
  `lifetime_units` varchar(255) DEFAULT NULL,
  `lifetime_value` int(11) DEFAULT NULL,
  `ike_version` varchar(255) DEFAULT NULL,
  `phase1_negotiation_mode` varchar(255) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `ikepolicies` VALUES
('d077c4fb-e5d1-43df-8c97-2d6cd6c48d99','acme','a name','','sha256','aes-256','group14','seconds',7200,'v2','main'),
('4adb6bd2-5898-4d8e-85e6-87b41885088d','acme','a name','','sha256','aes-256','group14','seconds',7200,'v1','main'),
('43ace51a-9e21-4a9e-8ff1-12434bf13a34','acme','spare','','sha256','aes-256','group14','seconds',7200,'v2','main');
DROP TABLE IF EXISTS `ipallocations`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ipallocations` (
  `port_id` varchar(255) DEFAULT NULL,
  `subnet_id` varchar(255) DEFAULT NULL,
  `ip_address` varchar(255) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `ipallocations` VALUES
('42cef0ac-fa87-4e8d-aa26-b96304a6b4f1','ea8fde49-c0c1-4a80-8bb0-a9260c74b1b4','10.1.0.1'),
('4736030a-11be-4c1d-9e08-dc751655d654','3aa0bf39-b5c2-4c0d-9850-db3e21fe84aa','203.0.113.1'),
('59ede0c4-ccf9-43f1-8d1f-7b62b5ec9d28','e719d6ed-4c86-4a16-934d-82c2f6d5da01','10.2.0.1'),
('5b4157de-b2e1-469e-89b7-0e9911fb5a1e','46d31b49-88fa-430c-aa25-45099e8daa15','203.0.113.2');
DROP TABLE IF EXISTS `ipsec_site_connections`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ipsec_site_connections` (
  `id` varchar(255) DEFAULT NULL,
  `project_id` varchar(255) DEFAULT NULL,
  `name` varchar(255) DEFAULT NULL,
  `description` varchar(255) DEFAULT NULL,
  `peer_address` varchar(255) DEFAULT NULL,
  `peer_id` varchar(255) DEFAULT NULL,
  `local_id` varchar(255) DEFAULT NULL,
  `route_mode` varchar(255) DEFAULT NULL,
  `auth_mode` varchar(255) DEFAULT NULL,
  `mtu` int(11) DEFAULT NULL,
  `initiator` varchar(255) DEFAULT NULL,
  `psk` varchar(255) DEFAULT NULL,
  `dpd_action` varchar(255) DEFAULT NULL,
  `dpd_interval` int(11) DEFAULT NULL,
  `dpd_timeout` int(11) DEFAULT NULL,
  `status` varchar(255) DEFAULT NULL,
  `admin_state_up` tinyint(1) DEFAULT NULL,
  `vpnservice_id` varchar(255) DEFAULT NULL,
  `ikepolicy_id` varchar(255) DEFAULT NULL,
  `ipsecpolicy_id` varchar(255) DEFAULT NULL,
  `local_ep_group_id` varchar(255) DEFAULT NULL,
  `peer_ep_group_id` varchar(255) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `ipsec_site_connections` VALUES
('7e6c4b88-75e5-4023-91f0-54d286119b63','acme','a name','','198.51.100.7','198.51.100.7','192.0.2.1','static','psk',1400,'bi-directional','pä\"ss 密钥 w#rd\\ ','restart',10,40,'ACTIVE',1,'0ebe2437-55ce-4bde-b6c1-a785643208f4','d077c4fb-e5d1-43df-8c97-2d6cd6c48d99','ee8cd13b-d752-4460-a53a-7aa936e08d85','82fd276d-b393-4b7e-b2d0-337fa4191d65','52a03851-9db9-46f7-8048-b06623a2af84'),
('857e654f-ab1a-4770-be9a-6eb2a71d817d','acme',NULL,'','198.51.100.7','198.51.100.7',NULL,'static','psk',1400,'bi-directional','MARKER-key','restart',10,40,'DOWN',1,'57a09aaf-e4f4-4422-a258-964174ed7704','4adb6bd2-5898-4d8e-85e6-87b41885088d','d528c8fe-bd00-480c-9977-5b79025376c7',NULL,NULL);
DROP TABLE IF EXISTS `ipsecpeercidrs`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ipsecpeercidrs` (
  `cidr` varchar(255) DEFAULT NULL,
  `ipsec_site_connection_id` varchar(255) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `ipsecpeercidrs` VALUES
('10.200.0.0/24','857e654f-ab1a-4770-be9a-6eb2a71d817d');
DROP TABLE IF EXISTS `ipsecpolicies`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ipsecpolicies` (
  `id` varchar(255) DEFAULT NULL,
  `project_id` varchar(255) DEFAULT NULL,
  `name` varchar(255) DEFAULT NULL,
  `description` varchar(255) DEFAULT NULL,
  `auth_algorithm` varchar(255) DEFAULT NULL,
  `encryption_algorithm` varchar(255) DEFAULT NULL,
  `pfs` varchar(255) DEFAULT NULL,
  `lifetime_units` varchar(255) DEFAULT NULL,
  `lifetime_value` int(11) DEFAULT NULL,
  `transform_protocol` varchar(255) DEFAULT NULL,
  `encapsulation_mode` varchar(255) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `ipsecpolicies` VALUES
('ee8cd13b-d752-4460-a53a-7aa936e08d85','acme','a name','','sha256','aes-256','group14','seconds',7200,'esp','tunnel'),
('d528c8fe-bd00-480c-9977-5b79025376c7','acme','a name','','sha256','aes-256','group14','seconds',7200,'esp','tunnel'),
('0df11f8d-86cc-4059-a3f4-29177b3a0476','acme','spare','','sha256','aes-256','group14','seconds',7200,'esp','tunnel');
DROP TABLE IF EXISTS `ml2_port_bindings`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ml2_port_bindings` (
  `port_id` varchar(255) DEFAULT NULL,
  `host` varchar(255) DEFAULT NULL,
  `status` varchar(255) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `ml2_port_bindings` VALUES
('4736030a-11be-4c1d-9e08-dc751655d654','host-1','ACTIVE'),
('5b4157de-b2e1-469e-89b7-0e9911fb5a1e','host-2','ACTIVE');
DROP TABLE IF EXISTS `quotas`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `quotas` (
  `id` varchar(255) DEFAULT NULL,
  `project_id` varchar(255) DEFAULT NULL,
  `resource` varchar(255) DEFAULT NULL,
  `limit` int(11) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

DROP TABLE IF EXISTS `routerports`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `routerports` (
  `router_id` varchar(255) DEFAULT NULL,
  `port_id` varchar(255) DEFAULT NULL,
  `port_type` varchar(255) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `routerports` VALUES
('e1cff09d-dfc7-40a3-87a7-b09ae2e1a79d','42cef0ac-fa87-4e8d-aa26-b96304a6b4f1','network:router_interface'),
('f0c30da0-3ded-4f7b-8e1e-4e212802483d','59ede0c4-ccf9-43f1-8d1f-7b62b5ec9d28','network:router_interface');
DROP TABLE IF EXISTS `routers`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `routers` (
  `id` varchar(255) DEFAULT NULL,
  `project_id` varchar(255) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `routers` VALUES
('e1cff09d-dfc7-40a3-87a7-b09ae2e1a79d','acme'),
('f0c30da0-3ded-4f7b-8e1e-4e212802483d','acme');
DROP TABLE IF EXISTS `routervpnagentbindings`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `routervpnagentbindings` (
  `router_id` varchar(255) DEFAULT NULL,
  `vpn_agent_id` varchar(255) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `routervpnagentbindings` VALUES
('e1cff09d-dfc7-40a3-87a7-b09ae2e1a79d','b0ae9344-fe69-4365-998b-530de8c3515e'),
('f0c30da0-3ded-4f7b-8e1e-4e212802483d','72afffb7-7735-48c4-88fa-a8167bd01f84');
DROP TABLE IF EXISTS `subnets`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `subnets` (
  `id` varchar(255) DEFAULT NULL,
  `cidr` varchar(255) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `subnets` VALUES
('ea8fde49-c0c1-4a80-8bb0-a9260c74b1b4','10.1.0.0/24'),
('e719d6ed-4c86-4a16-934d-82c2f6d5da01','10.2.0.0/24');
DROP TABLE IF EXISTS `vpn_endpoint_groups`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `vpn_endpoint_groups` (
  `id` varchar(255) DEFAULT NULL,
  `project_id` varchar(255) DEFAULT NULL,
  `name` varchar(255) DEFAULT NULL,
  `description` varchar(255) DEFAULT NULL,
  `endpoint_type` varchar(255) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `vpn_endpoint_groups` VALUES
('82fd276d-b393-4b7e-b2d0-337fa4191d65','acme','a name','','subnet'),
('52a03851-9db9-46f7-8048-b06623a2af84','acme','a name','','cidr');
DROP TABLE IF EXISTS `vpn_endpoints`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `vpn_endpoints` (
  `endpoint` varchar(255) DEFAULT NULL,
  `endpoint_group_id` varchar(255) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `vpn_endpoints` VALUES
('ea8fde49-c0c1-4a80-8bb0-a9260c74b1b4','82fd276d-b393-4b7e-b2d0-337fa4191d65'),
('10.200.0.0/24','52a03851-9db9-46f7-8048-b06623a2af84'),
('10.201.0.1/24','52a03851-9db9-46f7-8048-b06623a2af84');
DROP TABLE IF EXISTS `vpn_ext_gws`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `vpn_ext_gws` (
  `id` varchar(255) DEFAULT NULL,
  `router_id` varchar(255) DEFAULT NULL,
  `status` varchar(255) DEFAULT NULL,
  `gw_port_id` varchar(255) DEFAULT NULL,
  `transit_port_id` varchar(255) DEFAULT NULL,
  `transit_network_id` varchar(255) DEFAULT NULL,
  `transit_subnet_id` varchar(255) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `vpn_ext_gws` VALUES
('2b7850fd-4c6d-49e3-aa68-ea88a0854174','e1cff09d-dfc7-40a3-87a7-b09ae2e1a79d',NULL,'4736030a-11be-4c1d-9e08-dc751655d654','b1dcc0a9-dd4a-4982-8de9-1a36ce750c78','e26eac10-6d45-4489-a1a1-838b0b0ca42a',NULL),
('03232d01-858c-4104-ac4a-d437f80f5269','f0c30da0-3ded-4f7b-8e1e-4e212802483d',NULL,'5b4157de-b2e1-469e-89b7-0e9911fb5a1e','42ce026f-451e-41b4-bf13-d4106230dca0','738986bb-6d41-44da-803f-a8679cea656c',NULL);
DROP TABLE IF EXISTS `vpnservices`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `vpnservices` (
  `id` varchar(255) DEFAULT NULL,
  `project_id` varchar(255) DEFAULT NULL,
  `name` varchar(255) DEFAULT NULL,
  `description` varchar(255) DEFAULT NULL,
  `status` varchar(255) DEFAULT NULL,
  `admin_state_up` tinyint(1) DEFAULT NULL,
  `subnet_id` varchar(255) DEFAULT NULL,
  `router_id` varchar(255) DEFAULT NULL,
  `external_v4_ip` varchar(255) DEFAULT NULL,
  `external_v6_ip` varchar(255) DEFAULT NULL,
  `flavor_id` varchar(255) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

INSERT INTO `vpnservices` VALUES
('0ebe2437-55ce-4bde-b6c1-a785643208f4','acme','a name','','ACTIVE',1,NULL,'e1cff09d-dfc7-40a3-87a7-b09ae2e1a79d','203.0.113.1',NULL,NULL),
('57a09aaf-e4f4-4422-a258-964174ed7704','acme','a name','','ACTIVE',1,'e719d6ed-4c86-4a16-934d-82c2f6d5da01','f0c30da0-3ded-4f7b-8e1e-4e212802483d','203.0.113.2',NULL,NULL);
/*!40103 SET TIME_ZONE=@OLD_TIME_ZONE */;

/*!40101 SET SQL_MODE=@OLD_SQL_MODE */;
/*!40014 SET FOREIGN_KEY_CHECKS=@OLD_FOREIGN_KEY_CHECKS */;
/*!40014 SET UNIQUE_CHECKS=@OLD_UNIQUE_CHECKS */;
/*!40101 SET CHARACTER_SET_CLIENT=@OLD_CHARACTER_SET_CLIENT */;
/*!40101 SET CHARACTER_SET_RESULTS=@OLD_CHARACTER_SET_RESULTS */;
/*!40101 SET COLLATION_CONNECTION=@OLD_COLLATION_CONNECTION */;
/*!40111 SET SQL_NOTES=@OLD_SQL_NOTES */;

