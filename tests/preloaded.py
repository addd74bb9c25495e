"""What the commands of tests/forks.py find done. Nothing here may read a setting, or open a database."""

import gc
from importlib import import_module
from pathlib import Path

from korbench_dagster.core.code_versions import code_version
from korbench_dagster.warehouse.sql_assets import sql_assets

for name in (
    *("pytest", "openai.resources", "pandas", "pyarrow.parquet", "pyarrow.dataset", "scipy.special"),
    *("korbench_dagster.cli.main", "korbench_dagster.api.running", "korbench_dagster.korean.answers"),
    "dagster._core.storage.legacy_storage",
):
    import_module(name)
sql_assets(Path(__file__).parent)
code_version(modules=("korbench_dagster.pipeline",))
gc.freeze()
