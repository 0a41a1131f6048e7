# groundplan on one machine. See docs/how-to/deploy.md.
#
#   scripts/compose-env                         once: writes random keys to .env
#   docker compose up -d                        the planner, with no language model
#   COMPOSE_PROFILES=cpu docker compose up -d   with models; or gpu. GROUNDPLAN_VISION=true adds one for frames.
#
# No key or password has a default. This file can be read, built and taken down without them, but a
# container that lacks its own exits at once and names it.
name: groundplan

x-container: &container
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}  # it rotates

x-settings: &settings
  GROUNDPLAN_PROFILE: ${COMPOSE_PROFILES:-}
  GROUNDPLAN_CONFIG: /config/serve.yaml
  GROUNDPLAN_VISION:

x-config: &config ${GROUNDPLAN_CONFIG_DIR:-./docker/config}:/config:ro

x-models: &models
  <<: *container
  pull_policy: build
  command: [serve-models]
  environment:
    <<: *settings
    HF_TOKEN:
  volumes: [*config, "weights:/weights"]
  # They ask for no key, so only the gateway shares their network.
  networks: {models: {aliases: [models]}}
  shm_size: 4gb

services:
  gateway:
    <<: *container
    image: groundplan-gateway:0.1.0
    pull_policy: build
    build:
      context: .
      dockerfile: docker/Dockerfile.gateway
      args: {EXTRAS: "${GROUNDPLAN_EXTRAS:-}"}
    command: [groundplan, serve]
    environment:
      <<: *settings
      GROUNDPLAN_API_KEYS: ${GROUNDPLAN_API_KEYS:+${GROUNDPLAN_API_KEYS},${METRICS_KEY:-}}
      GROUNDPLAN_REDIS_URL: redis://:${REDIS_PASSWORD:-}@redis:6379/0
      GROUNDPLAN_HOSTED_URL: http://models:8000/v1
      # These are passed on if .env or the shell sets them.
      GROUNDPLAN_WORKERS:
      GROUNDPLAN_RATE_LIMIT:
      GROUNDPLAN_MAX_IN_FLIGHT:
      GROUNDPLAN_CACHE_TTL_S:
      GROUNDPLAN_MODEL_URL:
      GROUNDPLAN_MODEL:
      GROUNDPLAN_MODEL_API_KEY:
      OTEL_EXPORTER_OTLP_ENDPOINT:
    ports: ["127.0.0.1:${GATEWAY_PORT:-8000}:8000"]
    volumes: [*config, "memory:/data"]  # The bank of won episodes.
    networks: [default, cache, models]
    read_only: true
    tmpfs: [/tmp]
    stop_grace_period: 310s  # a request in flight has 60, or 300 with a remote model
    # Not the models: the planner answers while they load.
    depends_on: [redis]

  redis:
    <<: *container
    image: redis:7.4.7-alpine
    user: redis
    entrypoint: [sh, -c]
    command:
      - >-
        exec redis-server --requirepass "$${REDIS_PASSWORD:?run scripts/compose-env}"
        --maxmemory 512mb --maxmemory-policy volatile-lru --save "" --appendonly yes
    environment:
      REDIS_PASSWORD: ${REDIS_PASSWORD:-}
    healthcheck:
      test: [CMD-SHELL, 'REDISCLI_AUTH="$$REDIS_PASSWORD" redis-cli -e ping']
      interval: 10s
    volumes: ["redis:/data"]  # Episodes outlast a restart.
    networks: [cache]
    read_only: true

  models-cpu:
    <<: *models
    profiles: [cpu]
    image: groundplan-models:0.1.0-cpu
    build:
      context: .
      dockerfile: docker/Dockerfile.models
      target: cpu
      args: {TORCH_INDEX: "${TORCH_INDEX:-}"}

  models-gpu:
    <<: *models
    profiles: [gpu]
    image: groundplan-models:0.1.0-gpu
    build: {context: ., dockerfile: docker/Dockerfile.models, target: gpu}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  prometheus:
    <<: *container
    image: prom/prometheus:v3.5.0
    entrypoint: [sh, -c]
    command:
      - >-
        printf %s "$${METRICS_KEY:?run scripts/compose-env}" > /tmp/metrics-key &&
        exec prometheus --config.file=/etc/prometheus/prometheus.yml --storage.tsdb.path=/prometheus
    environment:
      METRICS_KEY: ${METRICS_KEY:-}
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./docker/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./helm/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    read_only: true
    tmpfs: [/tmp]

  grafana:
    <<: *container
    image: grafana/grafana:12.2.1
    entrypoint: [sh, -c]
    # Given an empty password, Grafana would take `admin`.
    command: [': "$${GF_SECURITY_ADMIN_PASSWORD:?run scripts/compose-env}" && exec /run.sh']
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/groundplan.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./docker/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./docker/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./helm/files/dashboard.json:/etc/grafana/dashboards/groundplan.json:ro
      - grafana:/var/lib/grafana
    read_only: true
    tmpfs: [/tmp]
    depends_on: [prometheus]

networks:
  cache: {internal: true}
  models:

volumes:
  weights:
  memory:
  redis:
  prometheus:
  grafana:
