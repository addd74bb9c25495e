"""Naming what a result depends on. The names are the causes that `korbench status` shows."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from korbench_dagster.backends.base import Backend
from korbench_dagster.benchmarks.base import AnyBenchmark
from korbench_dagster.core.code_versions import CodeVersion, code_version, installed_version
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Kind
from korbench_dagster.core.settings import Effect, settings_that
from korbench_dagster.drafts.base import AnyDraft

Inputs = dict[str, str]


def changes(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [name for name in {**now, **before} if before.get(name) != now.get(name)]


def plain_settings(benchmark: AnyBenchmark, *effects: Effect) -> dict[str, Any]:
    chosen = settings_that(benchmark.settings, affect=effects)
    return {name: value for name, value in dataclasses.asdict(benchmark.settings).items() if name in chosen}


def of_settings(benchmark: AnyBenchmark, *effects: Effect) -> Inputs:
    files = {f"the file of {name}": digest for name, digest in benchmark.file_hashes(*effects).items()}
    declared = {part: value for effect in effects for part, value in benchmark.declared(effect).items()}
    return named("the setting", plain_settings(benchmark, *effects)) | files | named("the declared", declared)


def code_of(
    subject: AnyBenchmark | AnyDraft, *functions: Callable[..., Any], also: tuple[str, ...] = ()
) -> CodeVersion:
    classes: tuple[type, ...] = (type(subject), type(subject.settings))
    return code_version(*functions, classes=classes, modules=tuple(also))


def of_code(name: str, code: CodeVersion, *libraries: str) -> Inputs:
    versions = code.libraries | {library: str(installed_version(library)) for library in libraries}
    return {name: code.digest} | {
        f"the version of {library}": version for library, version in versions.items()
    }


def of_model(backend: Backend[Any], kind: Kind, role: str = "model") -> Inputs:
    # The code that asks is left to a back end's own identity, since what it has asked is cached.
    members = ("finish", "trusts", "caveats") if backend.cached else ("answer",)
    code = code_version(classes=(type(backend),), members=members)
    identity = backend.identity(kind) | {"backend": backend.settings.backend}
    return named(f"the {role}'s", identity) | {f"the code that reads the {role}'s replies": fingerprint(code)}


def named(prefix: str, values: Mapping[str, Any]) -> Inputs:
    # Unset ones are left out, so that a release that adds a setting makes nothing stale.
    return {f"{prefix} {key}": fingerprint(value) for key, value in values.items() if value is not None}
