clouds:
  culvert:
    auth_type: password
    auth:
      auth_url: http://127.0.0.1:9696/identity/v3
      username: admin
      password: 30f7b3d4c5724b9783b5f69b6be0798a2135061d284c390469a62fa962a233e7
      user_domain_name: Default
      project_name: admin
      project_domain_name: Default
    region_name: RegionOne
    identity_api_version: "3"
