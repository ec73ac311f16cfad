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

  # Compacts threads, and removes no history unless it is given a rule such as --keep-turns. See docs/maintenance.md.
  worker:
    build: .
    # As process 1, Node would ignore a SIGTERM that comes before the worker listens for it.
    init: true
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

  # Three shards to develop against: `docker compose up -d cluster`, then redis://127.0.0.1:7001 with the cluster option.
  # They share a container, so that 127.0.0.1, which they announce, is right both among them and from the host.
  cluster:
    profiles: [cluster]
    image: redis:8
    init: true
    command:
      - sh
      - -ec
      - |
        trap 'for port in 7001 7002 7003; do redis-cli -p $$port shutdown; done' TERM
        for port in 7001 7002 7003; do
          mkdir -p $$port
          redis-server --port $$port --dir $$port --protected-mode no \
            --cluster-enabled yes --cluster-announce-ip 127.0.0.1 \
            --appendonly yes --maxmemory ${REDIS_MAXMEMORY:-1gb} --maxmemory-policy noeviction &
          until redis-cli -p $$port ping 2>&1 | grep -q PONG; do kill -0 $$!; sleep 0.2; done
        done
        if redis-cli -p 7001 cluster info | grep -q cluster_slots_assigned:0; then
          redis-cli --cluster create 127.0.0.1:7001 127.0.0.1:7002 127.0.0.1:7003 --cluster-yes
        fi
        wait
    ports:
      - 127.0.0.1:7001-7003:7001-7003
    volumes:
      - shards:/data
    healthcheck:
      test: ["CMD-SHELL", "redis-cli -p 7001 cluster info | grep -q cluster_state:ok"]
      interval: 2s
      timeout: 2s
      retries: 30
    restart: unless-stopped

  # An S3 server to offload to while developing: `docker compose --profile s3 up -d`. See docs/offloading.md.
  # The offload URL is s3://threads?endpoint=http://127.0.0.1:8333&region=us-east-1, or http://seaweedfs:8333 for a
  # container. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY as they are here.
  seaweedfs:
    profiles: [s3]
    image: chrislusf/seaweedfs:4.18
    command: server -dir=/data -s3 -ip=127.0.0.1 -s3.ip.bind=0.0.0.0 -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=0
    environment:
      AWS_ACCESS_KEY_ID: development
      AWS_SECRET_ACCESS_KEY: development
    ports:
      # The credentials are no secret, so it is published on loopback only.
      - 127.0.0.1:${S3_PORT:-8333}:8333
    volumes:
      - objects:/data
    healthcheck:
      # It also makes the bucket, as soon as the server can.
      test:
        [
          "CMD-SHELL",
          "echo s3.bucket.list | weed shell -master=127.0.0.1:9333 | grep -q threads || echo s3.bucket.create -name threads | weed shell -master=127.0.0.1:9333",
        ]
      interval: 10s
      timeout: 10s
      retries: 12
    restart: unless-stopped

volumes:
  checkpoints:
  shards:
  objects:
