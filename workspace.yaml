# For `dagster dev -w workspace.yaml`. It loads the project in $KORBENCH_PROJECT, else the one in this folder.
load_from:
  - python_module:
      module_name: korbench_dagster.definitions
      location_name: korbench
