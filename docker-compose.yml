# A Redis set up to hold checkpoints: `docker compose up -d`, then connect to redis://127.0.0.1:6379.
services:
  redis:
    image: redis:8
    # Every write is logged, and the log reaches the disk each second; `always` closes that gap and slows each turn.
    # Eviction takes single keys, which tears threads, so a full server refuses writes instead.
    command: >-
      redis-server --appendonly yes --appendfsync everysec
      --maxmemory ${REDIS_MAXMEMORY:-1gb} --maxmemory-policy noeviction
    ports:
      # There is no password, so it is published on loopback only.
      - 127.0.0.1:${REDIS_PORT:-6379}:6379
    volumes:
      - checkpoints:/data
    healthcheck:
      # While it loads its log Redis answers, but not with PONG.
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 2s
      timeout: 2s
      retries: 30
    restart: unless-stopped

  # Compacts threads, and removes no history unless it is given --keep-last or --older-than. See docs/worker.md.
  worker:
    build: .
    command: ["worker", "--every", "5m", "--port", "9464"]
    environment:
      REDIS_URL: redis://redis:6379
    depends_on:
      redis:
        condition: service_healthy
    healthcheck:
      test: ["CMD", "node", "-e", "fetch('http://127.0.0.1:9464/health').then(({ ok }) => process.exit(ok ? 0 : 1))"]
      interval: 15s
      timeout: 5s
    # A worker may wait 10 s for Redis before it gives up on handing its jobs back.
    stop_grace_period: 15s
    restart: unless-stopped

volumes:
  checkpoints:
