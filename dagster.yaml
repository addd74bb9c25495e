# Dagster's settings for `dagster dev -w workspace.yaml`. `korbench ui` has the same ones built in.
telemetry:
  enabled: false
nux:
  enabled: false
python_logs:
  python_log_level: INFO
# One local model for each GPU at a time. API models do not wait behind them.
run_coordinator:
  module: korbench_dagster.defs.queueing
  class: LaneCoordinator
