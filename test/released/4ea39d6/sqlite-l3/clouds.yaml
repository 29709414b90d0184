clouds:
  culvert:
    auth_type: password
    auth:
      auth_url: http://127.0.0.1:9696/identity/v3
      username: admin
      password: e9d8b48797276d667c8e9c74efc153f5942245154dc9a12d7c9139ab6db5bb1c
      user_domain_name: Default
      project_name: admin
      project_domain_name: Default
    region_name: RegionOne
    identity_api_version: "3"
