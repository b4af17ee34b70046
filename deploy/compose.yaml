# Prefect, a Dask cluster and an S3 server on one machine. There is no default password; make three secrets first:
#
#   cd deploy
#   (umask 077; for name in PREFECT_PASSWORD S3_KEY S3_SECRET; do echo "$name=$(openssl rand -hex 16)"; done > .env)
#   docker compose up --build --detach
#   docker compose exec flows prefect deployment run demsweep/sweep --watch \
#       -p spec=starter.toml -p cube=s3://cubes/starter.zarr -p scheduler=tcp://scheduler:8786
#   docker compose exec flows demsweep query s3://cubes/starter.zarr
#
# Prefect is at http://127.0.0.1:4200; sign in with admin:PASSWORD. Set SWEEPS to the folder of your own specs.
name: demsweep

x-image: &image
  image: demsweep:0.1.0
  pull_policy: never
  init: true
  restart: unless-stopped

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${S3_KEY:?write it in deploy/.env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?write it in deploy/.env}

x-store: &store
  <<: *keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_REGION: us-east-1

services:
  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 gateway asks for keys, so its other parts stay on the container's loopback.
    entrypoint: [weed, server]
    command:
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -volume.max=100
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment: *keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["cubes:/data"]

  bucket:
    <<: *image
    build: { context: .., dockerfile: deploy/Dockerfile }
    pull_policy: build
    restart: on-failure
    command:
      - python
      - -c
      - |
        import botocore.session
        s3 = botocore.session.Session().create_client("s3")
        if "cubes" not in [bucket["Name"] for bucket in s3.list_buckets().get("Buckets", [])]:
            s3.create_bucket(Bucket="cubes")
    environment: *store
    depends_on: [s3]

  prefect:
    <<: *image
    command: [prefect, server, start, --host, 0.0.0.0]
    environment:
      PREFECT_HOME: /home/demsweep/prefect
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?write it in deploy/.env}
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/demsweep/ui
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      start_period: 3m
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/home/demsweep"]

  # Whoever reaches a scheduler can run code on its workers, so its port is not published.
  scheduler:
    <<: *image
    command: [dask, scheduler, --host, scheduler, --no-dashboard, --dashboard-address, "127.0.0.1:8787"]

  worker:
    <<: *image
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    environment: *store
    scale: 2
    depends_on: [scheduler]

  flows:
    <<: *image
    command:
      - sh
      - -ec
      - |
        prefect work-pool create demsweep --type process --overwrite
        prefect --no-prompt deploy --prefect-file /opt/demsweep/prefect.yaml --all
        exec prefect worker start --pool demsweep
    environment:
      <<: *store
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?write it in deploy/.env}
    volumes: ["${SWEEPS:-../examples}:/sweeps:ro"]
    depends_on:
      bucket: { condition: service_completed_successfully }
      prefect: { condition: service_healthy }

volumes:
  cubes:
  prefect:
