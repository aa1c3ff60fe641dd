# Prometheus's configuration for one `anybolt ui` on the same machine.
# Paths are relative to this file. anybolt.token holds the value of ANYBOLT_METRICS_TOKEN.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: anybolt
    authorization: {credentials_file: anybolt.token}
    static_configs: [{targets: ["127.0.0.1:8642"]}]
