"""What each stage's result depends on. The names are the causes that `korbench status` shows."""

import sys
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache, lru_cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from korbench_dagster.backends.base import Backend
from korbench_dagster.benchmarks.base import AnyBenchmark, Benchmark
from korbench_dagster.core.files import SQL_FOLDER
from korbench_dagster.core.hashing import code_fingerprint, fingerprint, sha256_of

Inputs = dict[str, str]
_PROMPT_SETTINGS = {"protocol", "fewshot", "fewshot_seed", "max_tokens", "rotate_options", "template"}
_NOT_FOR_READING = {*_PROMPT_SETTINGS, "shots", "answer_matcher", "revision"}


def changes(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [name for name in {**now, **before} if before.get(name) != now.get(name)]


def reading_settings(benchmark: AnyBenchmark) -> dict[str, Any]:
    return {key: value for key, value in asdict(benchmark.settings).items() if key not in _NOT_FOR_READING}


def of_downloading(benchmark: AnyBenchmark) -> Inputs:
    names = () if benchmark.settings.path else ("type", "revision", "subsets")
    return _named("the setting", {name: getattr(benchmark.settings, name) for name in names})


@lru_cache(maxsize=256)
def of_reading(benchmark: AnyBenchmark) -> Inputs:
    code = [
        _own_code(benchmark),
        code_fingerprint(*benchmark.reading_code, "korbench_dagster.pipeline.curation"),
    ]
    code += [_sql_fingerprint(f"{name}.sql") for name in benchmark.reading_sql]
    return _named("the setting", reading_settings(benchmark)) | {"the benchmark's code": fingerprint(code)}


@lru_cache(maxsize=256)
def of_prompting(benchmark: AnyBenchmark) -> Inputs:
    # A benchmark's own settings could reach its prompts without changing its items, so all of them count.
    elsewhere = {"shots", "answer_matcher", "revision", "path", "subsets", "limit"}
    settings = {key: value for key, value in asdict(benchmark.settings).items() if key not in elsewhere}
    code = [_own_code(benchmark), code_fingerprint(*benchmark.prompt_code, "korbench_dagster.core.records")]
    return _named("the setting", settings) | {"the prompt code": fingerprint(code)}


@lru_cache(maxsize=256)
def of_scoring(benchmark: AnyBenchmark) -> Inputs:
    shared = ("korbench_dagster.core.thinking", "korbench_dagster.pipeline.scoring")
    inputs = {
        "the scoring code": fingerprint(
            [_own_code(benchmark), code_fingerprint(*benchmark.scoring_code, *shared)]
        )
    }
    if benchmark.scoring_sql:
        inputs["the scoring SQL"] = _sql_fingerprint(f"steps/{benchmark.scoring_sql}.sql")
    inputs |= {f"the version of {name}": str(installed_version(name)) for name in benchmark.scoring_libraries}
    return inputs | _named(
        "the setting", {"answer_matcher": getattr(benchmark.settings, "answer_matcher", None)}
    )


@cache
def of_aggregating() -> Inputs:
    return {"the metrics' SQL": _sql_fingerprint("metrics.sql")}


def of_model(backend: Backend[Any]) -> Inputs:
    """Covers both kinds of request, since Dagster knows one version for each model."""
    likelihood, generate = backend.identity("likelihood"), backend.identity("generate")
    identity = {
        key: [likelihood.get(key), generate.get(key)]
        for key in {**likelihood, **generate}
        if (likelihood.get(key), generate.get(key)) != (None, None)
    }
    return _named("the model's", identity | {"backend": backend.settings.backend})


@cache
def installed_version(distribution: str) -> str | None:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return None


def _named(prefix: str, values: Mapping[str, Any]) -> Inputs:
    # Unset ones are left out, so that a release that adds a setting makes nothing stale.
    return {f"{prefix} {key}": fingerprint(value) for key, value in values.items() if value is not None}


def _own_code(benchmark: AnyBenchmark) -> str:
    modules = [
        sys.modules[kind.__module__] for kind in type(benchmark).__mro__ if issubclass(kind, Benchmark)
    ]
    return fingerprint([_source_hash(module.__file__) for module in modules if module.__file__])


@cache
def _source_hash(file: str) -> str:
    return sha256_of(Path(file))


@cache
def _sql_fingerprint(relative: str) -> str:
    """Of the file and the macros that it calls. This avoids importing the SQL parser."""
    text = (SQL_FOLDER / relative).read_text(encoding="utf-8")
    macros = [
        f"macros/{path.name}" for path in sorted(SQL_FOLDER.glob("macros/*.sql")) if f"{path.stem}(" in text
    ]
    return fingerprint([text, *(_sql_fingerprint(macro) for macro in macros if macro != relative)])
