apiVersion: 1
providers:
  - name: groundplan
    type: file
    options: {path: /etc/grafana/dashboards}
