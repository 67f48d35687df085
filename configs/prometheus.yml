global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: edged
    static_configs:
      # One entry a line PC. The dashboard and the alerts tell lines apart by `line`.
      - targets: ["127.0.0.1:9464"]
        labels:
          line: line1
