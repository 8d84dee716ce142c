network:
  allow:
    - example.com
    - db:5432
  publish: [8080]
