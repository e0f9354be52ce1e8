# A small fleet with its Redis and a sample database.
#
#     export SETTLE_TOKEN=$(openssl rand -hex 16) POSTGRES_PASSWORD=$(openssl rand -hex 16)
#     docker compose up --detach --scale settle=3
#     docker compose exec settle settle get leaderboard 1
name: settle

services:
  settle:
    build: {context: ../.., dockerfile: deployments/Dockerfile}
    deploy: {replicas: 2}
    environment:
      SETTLE_REDIS_URL: redis://redis:6379
      SETTLE_TOKEN: ${SETTLE_TOKEN:?set it to a random string}
      DATABASE_URL: postgres://app:${POSTGRES_PASSWORD:?set it to a random string}@postgres/app?sslmode=disable
    ports: ["127.0.0.1:8470-8479:8470"] # each replica takes one
    volumes: ["./settle.yaml:/etc/settle/settle.yaml:ro"]
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 35s # above SETTLE_SHUTDOWN_GRACE
    restart: unless-stopped
    depends_on:
      redis: {condition: service_healthy}
      postgres: {condition: service_healthy}

  redis:
    image: redis:8
    command: [redis-server, --appendonly, "yes", --maxmemory, 512mb, --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 2s}
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: app
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a random string}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./schema.sql:/docker-entrypoint-initdb.d/schema.sql:ro
    # Over TCP, since the server that loads the schema listens only on its socket.
    healthcheck: {test: [CMD, pg_isready, --host, 127.0.0.1, --username, app], interval: 2s, start_period: 30s}
    restart: unless-stopped

volumes:
  redis:
  postgres:
