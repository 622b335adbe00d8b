global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: printherd
    authorization:
      # A copy of viewer.token from the farm's data directory.
      credentials_file: /run/printherd/viewer.token
    static_configs:
      - targets: [printherd:3977]
