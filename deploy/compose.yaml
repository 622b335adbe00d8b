# printherd with Prometheus and Grafana. docs/deployment.md has the steps.
name: printherd

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  printherd:
    <<: *confined
    image: printherd
    pull_policy: build
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [serve, --policy, policy.json, --allowed-host, printherd]
    environment:
      PRINTHERD_PUBLIC_URL: ${PRINTHERD_PUBLIC_URL:-http://127.0.0.1:3977}
    ports: ["127.0.0.1:3977:3977"]
    read_only: true
    tmpfs: [/tmp]
    volumes:
      - data:/data
      - {type: bind, source: ./config, target: /etc/printherd, read_only: true, bind: {create_host_path: false}}

  # Hands Prometheus the viewer's token, and nothing else of the data directory.
  token:
    image: printherd
    pull_policy: never
    user: root
    network_mode: none
    entrypoint: [install, -o, "65534", -m, "400", /data/viewer.token, /run/printherd/viewer.token]
    healthcheck: {disable: true}
    volumes: ["data:/data:ro", "token:/run/printherd"]
    depends_on:
      printherd: {condition: service_healthy}

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus, --storage.tsdb.retention.time=90d]
    volumes: ["./prometheus:/etc/prometheus:ro", "token:/run/printherd:ro", "prometheus:/prometheus"]
    depends_on:
      token: {condition: service_completed_successfully}

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana's admin}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/printherd.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/printherd.yml:ro
      - ../dashboards:/etc/printherd-dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  data:
  token:
  prometheus:
  grafana:
