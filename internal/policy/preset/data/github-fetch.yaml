# GitHub over HTTPS, for fetching only
#
# Clone, fetch, downloads and reads of the REST API. No push, and no other
# request that sends a body, so neither GraphQL nor Git LFS. TLS is opened.
network:
  allow:
    - {host: github.com, methods: [GET, HEAD]}
    - {host: github.com, methods: [POST], paths: ["/*/*/git-upload-pack"]}
    - {host: api.github.com, methods: [GET, HEAD]}
    - {host: codeload.github.com, methods: [GET, HEAD]}
    - {host: raw.githubusercontent.com, methods: [GET, HEAD]}
    - {host: objects.githubusercontent.com, methods: [GET, HEAD]}
    - {host: release-assets.githubusercontent.com, methods: [GET, HEAD]}
