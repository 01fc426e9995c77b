# Two replicas on one PostgreSQL and one Qdrant. Set POSTGRES_PASSWORD and QDRANT_API_KEY first,
# and make a key as compose.yaml shows, with the service `first`.
name: memoryd-replicas

x-replica: &replica
  extends:
    file: compose.yaml
    service: memoryd
  environment:
    MEMORYD_STORE: postgresql://memoryd@postgres/memoryd
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
    MEMORYD_INDEX: qdrant://qdrant:6334
    MEMORYD_INDEX_API_KEY: &key ${QDRANT_API_KEY:?choose an API key for Qdrant}
  depends_on:
    postgres:
      condition: service_healthy
    qdrant:
      condition: service_healthy

services:
  first:
    <<: *replica
    volumes: ["first:/data"]

  second:
    <<: *replica
    ports: !override ["127.0.0.1:50052:50051"]
    volumes: ["second:/data"]

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: memoryd
      POSTGRES_PASSWORD: *password
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, which the image's temporary server for the first start does not listen on.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=memoryd]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  qdrant:
    image: qdrant/qdrant:v1.19.0
    environment:
      QDRANT__SERVICE__API_KEY: *key
      QDRANT__TELEMETRY_DISABLED: "true"
    volumes: ["qdrant:/qdrant/storage"]
    healthcheck:
      # The image has no HTTP client.
      test: [CMD, bash, -c, ": > /dev/tcp/127.0.0.1/6334"]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

volumes:
  first:
  second:
  postgres:
  qdrant:
