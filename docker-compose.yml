# Postern's monitor, Prometheus and Grafana; see docs/monitoring.md.
#
#   POSTERN_UID=$(id -u) docker compose up
#
# Grafana is then at http://127.0.0.1:3000.
name: postern

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  monitor:
    <<: *confined
    build: .
    command: [monitor, --listen, ":9733", --state, /state/monitor.json, /runs]
    # Records have mode 0700, so only their owner can read them.
    user: "${POSTERN_UID:-1000}"
    read_only: true
    volumes:
      - type: bind
        source: ${POSTERN_RUNS:-${XDG_STATE_HOME:-${HOME}/.local/state}/postern/runs}
        target: /runs
        read_only: true
        # Docker would make it as root, and Postern could then record nothing.
        bind: {create_host_path: false}
      - monitor:/state
    ports: ["127.0.0.1:9733:9733"]
    depends_on:
      state-owner: {condition: service_completed_successfully}

  # A new volume belongs to root. The image is here for its chown.
  state-owner:
    image: &prometheus prom/prometheus:v3.13.7
    entrypoint: [chown, -R, "${POSTERN_UID:-1000}", /state]
    user: "0"
    network_mode: none
    volumes: ["monitor:/state"]

  prometheus:
    <<: *confined
    image: *prometheus
    volumes:
      - ./dashboards/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:13.4.1
    environment:
      # Anyone on this machine may look; there is no account, so no default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      # Each of these stops a call to the outside. The image has the plugin for Prometheus.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_PLUGINS_PLUGIN_ADMIN_ENABLED: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/postern/dashboards/overview.json
    volumes:
      - ./dashboards/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./dashboards/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./dashboards:/etc/postern/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  monitor:
  prometheus:
