apiVersion: 1
providers:
  - name: Postern
    type: file
    options:
      path: /etc/postern/dashboards
