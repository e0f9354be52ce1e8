# The parts of a Prometheus configuration that concern Settle.
rule_files: [alerts.yaml]

scrape_configs:
  - job_name: settle
    authorization:
      credentials_file: /etc/prometheus/settle-token # holds SETTLE_TOKEN
    # Scrape each replica, not a load balancer: counters are per process.
    dns_sd_configs:
      - {names: [settle], type: A, port: 8470}
