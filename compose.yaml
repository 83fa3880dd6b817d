# docker compose run repro run fama2025
# docker compose run repro verify
# docker compose run cpu run smoke        (on a host with no GPU)
name: repro

x-common: &common
  build: .
  image: repro
  init: true  # passes signals on, and reaps what a study's own commands leave behind
  shm_size: 2gb  # for the reference pipeline's loader workers
  stop_grace_period: 60s  # time to write a checkpoint
  volumes:
    - runs:/results
    - data:/data
    - home:/home/repro

services:
  repro:
    <<: *common
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
  cpu:
    <<: *common
    profiles: [cpu]

# The names are fixed, so that `docker run -v repro-runs:/results` sees the same results.
volumes:
  runs:
    name: repro-runs
  data:
    name: repro-data
  home:
    name: repro-home
