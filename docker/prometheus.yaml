global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: groundplan
    authorization:
      credentials_file: /tmp/metrics-key  # written by the container's command
    static_configs:
      - targets: [gateway:8000]
