# One machine: SQLite and the embedded index. The server does not start before it has a key:
#   docker compose -f docker/compose.yaml run --rm memoryd keys create --all-tenants --role admin
name: memoryd

services:
  memoryd:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    # Set up TLS before you publish it further.
    ports: ["127.0.0.1:50051:50051"]
    volumes: ["data:/data"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # Longer than --drain-seconds.
    stop_grace_period: 30s

volumes:
  data:
