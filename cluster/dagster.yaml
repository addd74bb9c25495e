# Runs a project on several machines. Copy this file beside its korbench.yaml; see docs/how-to/cluster.md.
# The addresses come from the environment: see cluster.env.

storage:
  postgres:
    postgres_db:
      scheme: postgresql+psycopg2
      hostname: {env: PGHOST}
      port: {env: PGPORT}
      db_name: {env: PGDATABASE}
      username: {env: PGUSER}
      password: {env: PGPASSWORD}

run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker: {env: KORBENCH_REDIS_URL}
    backend: {env: KORBENCH_REDIS_URL}
    default_queue: api

# How many runs of each lane are handed to the workers at once. The rest wait in Dagster's queue.
concurrency:
  runs:
    tag_concurrency_limits:
      - {key: korbench/lane, value: gpu, limit: 2}      # the number of GPUs on all workers together
      - {key: korbench/lane, value: api, limit: 4}
      - {key: korbench/lane, value: instant, limit: 2}  # baselines, replays, downloads and tables
