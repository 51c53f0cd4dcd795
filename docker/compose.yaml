# A server and its workers on one host. See docs/docker.md.
name: tuner

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile

x-build-args: &build-args
  EXTRAS: ${TUNER_EXTRAS:-}

x-environment: &environment
  TUNER_TOKEN: ${TUNER_TOKEN:?set it to a long random secret, in the environment or in docker/.env}

x-node: &node
  build:
    <<: *build
    args: *build-args
  # Something must reap the processes that Ray and trials leave behind.
  init: true
  restart: unless-stopped
  # Ray's object store may take 10 GB whatever this is, and moves to disk if that does not fit.
  # It is a limit: only what is stored takes memory.
  shm_size: ${TUNER_SHM_SIZE:-10gb}

# No depends_on: a worker waits for the server by itself, and with it Compose would stop the
# workers first, under sweeps that are still running.
x-worker: &worker
  <<: *node
  command: [tuner, worker, --address, "server:6379", --ready-file, /tmp/ready]
  healthcheck:
    test: [CMD, test, -f, /tmp/ready]
    interval: 10s
    timeout: 5s
    retries: 3
    start_period: 2m

services:
  server:
    <<: *node
    command: [tuner, serve, --host, 0.0.0.0, --cpus, "0"]
    environment: *environment
    # Ray's head, 6379, is for the workers only.
    ports:
      - ${TUNER_BIND:-127.0.0.1}:8000:8000
      - ${TUNER_BIND:-127.0.0.1}:8265:8265
    volumes:
      - sweeps:/srv/tuner/sweeps
    # Stopping its sweeps takes up to about 30 s.
    stop_grace_period: 1m
    healthcheck:
      # The image has no curl, and urllib would follow an http_proxy that Docker passes in.
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client, sys;
          server = http.client.HTTPConnection('127.0.0.1', 8000, timeout=4);
          server.request('GET', '/health');
          sys.exit(server.getresponse().status != 200)
      interval: 10s
      timeout: 5s
      retries: 3
      start_period: 2m

  worker:
    <<: *worker
    environment:
      <<: *environment
      TUNER_CPUS:  # passed on only if it is set

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      <<: *build
      args:
        <<: *build-args
        DEVICE: cuda
    environment:
      <<: *environment
      TUNER_CPUS:
      TUNER_GPUS:
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

volumes:
  sweeps:
