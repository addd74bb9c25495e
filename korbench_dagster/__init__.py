"""korbench: Korean language-model benchmarks as Dagster assets, with results in DuckDB."""

from korbench_dagster.core.moved import keep_old_imports_working

keep_old_imports_working()
