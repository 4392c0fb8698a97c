# Merge this into prometheus.yml.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: qlens
    scrape_interval: 30s
    authorization:
      credentials_file: /etc/prometheus/qlens.token
    static_configs:
      - targets: ["127.0.0.1:9466"]
