clouds:
  culvert:
    auth_type: password
    auth:
      auth_url: http://127.0.0.1:9696/identity/v3
      username: admin
      password: 39ce321ea027744c964dd4f2821a078a364f3ed91de86346d0d9d06e561ecb30
      user_domain_name: Default
      project_name: admin
      project_domain_name: Default
    region_name: RegionOne
    identity_api_version: "3"
