#!/bin/sh
# Starts a worker:  worker.sh gpu SLOTS  (one slot for each GPU)  or  worker.sh api SLOTS
# Further options go to Celery. Activate korbench's virtual environment and load cluster.env first.
set -eu
usage="give a queue (gpu or api) and a number of slots, as in: worker.sh gpu 2"
queue=${1:?$usage}
slots=${2:?$usage}
shift 2
exec celery --app korbench_dagster.defs.worker worker \
    --queues "$queue" --concurrency "$slots" --hostname "$queue-$$@%h" --loglevel INFO "$@"
