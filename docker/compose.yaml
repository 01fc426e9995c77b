# One machine: SQLite and the embedded index.
name: memoryd

services:
  memoryd:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    # Whoever reaches the port can read and write every tenant.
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
