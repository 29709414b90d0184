clouds:
  culvert:
    auth_type: password
    auth:
      auth_url: http://127.0.0.1:9696/identity/v3
      username: admin
      password: 87d548079a08222e8a6baa2c69ab2152a5af331dd4e298b912f49a5196ceafe6
      user_domain_name: Default
      project_name: admin
      project_domain_name: Default
    region_name: RegionOne
    identity_api_version: "3"
