"""korbench: Korean language-model benchmarks as Dagster assets, with results in DuckDB."""
