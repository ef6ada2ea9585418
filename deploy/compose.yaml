# A scheduler, two workers and one job: docker compose -f deploy/compose.yaml run --build job
# This cluster has no TLS, so it lives on a network of its own and publishes no port.
x-cvdist: &cvdist
  build: { context: .., dockerfile: deploy/Dockerfile }
  networks: [cluster]

services:
  scheduler:
    <<: *cvdist
    command: [dask, scheduler, --host, scheduler, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
  worker:
    <<: *cvdist
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    depends_on: [scheduler]
    deploy: { replicas: 2 }
  job:
    <<: *cvdist
    command: [cvdist, run, /job/diabetes.toml, --out, /data/diabetes, --scheduler, "tcp://scheduler:8786"]
    depends_on: [scheduler, worker]
    volumes: ["./examples:/job:ro", "runs:/data"]

networks:
  cluster: { internal: true }

volumes:
  runs:
