"""Reading and validating korbench.yaml."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from korbench_dagster.backends.base import ModelSettings
from korbench_dagster.backends.placement import JobSettings, SlurmSettings
from korbench_dagster.benchmarks.base import AnyBenchmark
from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.core.settings import Settings
from korbench_dagster.drafts.base import AnyDraft
from korbench_dagster.project.documents import parse_yaml, validate
from korbench_dagster.project.evaluations import EVALUATIONS_NAME, Evaluations, read_evaluations
from korbench_dagster.project.registry import YAML_SUFFIXES, backend_class, benchmark_class, draft_class
from korbench_dagster.project.suites import Member, implied_benchmarks, read_suite
from korbench_dagster.project.trackers import TrackerSettings, read_trackers
from korbench_dagster.readers import compose_hangul

CONFIG_NAME = "korbench.yaml"
# Names become partition keys, asset keys, views and folders.
_MODEL_NAME = r"\w(?:[\w=+-]|\.(?!\.)){0,63}", "letters, digits and _ - . = +"
_BENCHMARK_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", "ASCII letters, digits, _ and -"
_SECTIONS = ("models", "benchmarks", "suites", "drafts", "trackers")


@dataclass(frozen=True, kw_only=True)
class Document(Settings):
    shots: tuple[int, ...] = (0,)
    models: dict[str, Any] = field(default_factory=dict)
    benchmarks: dict[str, Any] = field(default_factory=dict)
    suites: dict[str, Any] = field(default_factory=dict)
    slurm: dict[str, Any] | None = None
    drafts: dict[str, Any] = field(default_factory=dict)
    trackers: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Config:
    models: Mapping[str, ModelSettings]
    benchmarks: Mapping[str, AnyBenchmark]
    shots: Mapping[str, tuple[int, ...]]  # by benchmark
    suites: Mapping[str, tuple[Member, ...]] = field(default_factory=dict)
    # By a model's entry or a checkpoint's name: the shots at which it is evaluated on each benchmark.
    grid: Mapping[str, Mapping[str, Sequence[int]]] = field(default_factory=dict)
    trackers: Mapping[str, TrackerSettings] = field(default_factory=dict)
    slurm: SlurmSettings | None = None
    drafts: Mapping[str, AnyDraft] = field(default_factory=dict)


def require_project(root: Path) -> None:
    if not (root / CONFIG_NAME).is_file():
        raise KorbenchError(
            f"There is no {CONFIG_NAME} in {root}. Create one with `korbench init`, or name the project's "
            "folder with --project or KORBENCH_PROJECT. `korbench eval` scores one model without it."
        )


def load_config(root: Path) -> Config:
    require_project(root)
    document, added = read_document(root), read_evaluations(root)
    try:
        return config_of(document, added, root)
    except KorbenchError as error:
        section, name, *_ = [*re.split("[.: ]", str(error)), ""]
        is_added = (
            section in _SECTIONS and name in vars(added).get(section, {}).keys() - vars(document)[section]
        )
        raise KorbenchError(f"{root / (EVALUATIONS_NAME if is_added else CONFIG_NAME)}: {error}") from None


def read_document(root: Path) -> Document:
    """korbench.yaml with its entries as they are written. It is empty where there is no file."""
    path = root / CONFIG_NAME
    try:
        document = validate(Document, _parse(path.read_bytes()) if path.is_file() else {}, "")
        implied = [name for name in implied_benchmarks(document.suites) if name not in document.benchmarks]
    except KorbenchError as error:
        raise KorbenchError(f"{path}: {error}") from None
    return replace(document, benchmarks=document.benchmarks | {name: {} for name in implied})


def config_of(document: Document, added: Evaluations, root: Path) -> Config:
    """korbench.yaml's models each meet all of its benchmarks. Added ones have only their own cells."""

    def merged(own: dict[str, Any], others: dict[str, Any]) -> dict[str, Any]:
        return own | {name: entry for name, entry in others.items() if name not in own}

    models, benchmarks = merged(document.models, added.models), merged(document.benchmarks, added.benchmarks)
    config = _interpret(replace(document, models=models, benchmarks=benchmarks), root)
    usual = {name: config.shots[name] for name in document.benchmarks}
    grid = dict.fromkeys(document.models, usual)
    shots = {name: set(usual.get(name, ())) for name in benchmarks}
    for model, cells in added.cells.items():
        grid[model] = own = dict(grid.get(model, {}))
        for name in (name for name, counts in cells.items() if counts and name in benchmarks):
            own[name] = _check_shots(f"cells.{model}.{name}", (*own.get(name, ()), *cells[name]))
            shots[name].update(own[name])
    known = {name: tuple(sorted(counts)) or config.shots[name] for name, counts in shots.items()}
    _check_names("suites", merged(document.suites, added.suites), *_MODEL_NAME)
    suites = {name: read_suite(name, listed, known, usual) for name, listed in document.suites.items()}
    for name in (name for name in added.suites if name not in suites):
        with suppress(KorbenchError):  # Its members may have left korbench.yaml since.
            suites[name] = read_suite(name, added.suites[name], known)
    return replace(config, shots=known, suites=suites, grid=grid, trackers=read_trackers(document.trackers))


def declarations_named_in(root: Path) -> list[str]:
    """The YAML files that korbench.yaml gives as a `type`. Nothing else in it needs to be right."""
    with suppress(KorbenchError, OSError, AttributeError):
        entries = [*_parse((root / CONFIG_NAME).read_bytes()).get("benchmarks", {}).values()]
        entries += read_evaluations(root).benchmarks.values()
        types = [str(entry.get("type")) for entry in entries if isinstance(entry, dict)]
        return [name for name in types if name.endswith(YAML_SUFFIXES)]
    return []


def slurm_named_in(root: Path) -> SlurmSettings | None:
    """Nothing else in korbench.yaml needs to be right."""
    with suppress(KorbenchError, OSError):
        document = read_document(root)
        return _slurm(replace(document, models=read_evaluations(root).models | document.models))
    return None


def _slurm(document: Document) -> SlurmSettings | None:
    if document.slurm is None:
        return None
    settings, models = validate(SlurmSettings, document.slurm, "slurm"), {}
    for written, own in settings.models.items():
        if (name := compose_hangul(written)) not in document.models:
            raise KorbenchError(f"slurm.models: there is no model '{name}'. {suggest(name, document.models)}")
        checked = validate(JobSettings, own, f"slurm.models.{name}")
        models[name] = {key: getattr(checked, key) for key in own}
    return None if os.environ.get("KORBENCH_SLURM") == "0" else replace(settings, models=models)


def _interpret(document: Document, root: Path) -> Config:
    _check_names("models", document.models, *_MODEL_NAME)
    _check_names("benchmarks", document.benchmarks, *_BENCHMARK_NAME)
    models = {name: read_model(name, entry) for name, entry in document.models.items()}
    benchmarks = {name: read_benchmark(name, entry, root) for name, entry in document.benchmarks.items()}
    _check_names("drafts", document.drafts, *_BENCHMARK_NAME)
    drafts = {name: _draft(name, entry, models) for name, entry in document.drafts.items()}
    _check_shots("shots", document.shots)
    shots = {}
    for name, benchmark in benchmarks.items():
        own = benchmark.settings.shots
        shots[name] = _check_shots(f"benchmarks.{name}.shots", document.shots if own is None else own)
        if benchmark.draft is not None and benchmark.draft not in drafts:
            hint = suggest(benchmark.draft, drafts)
            raise KorbenchError(f"benchmarks.{name}.draft: there is no draft '{benchmark.draft}'. {hint}")
        for setting, model in benchmark.named_models():
            entry = _named_model(where := f"benchmarks.{name}.{setting}", model, models)
            is_real = backend_class(entry.backend).cached
            if not is_real and (setting == "answer_matcher" or entry.backend == "baseline"):
                raise KorbenchError(f"{where}: '{model}' cannot read replies. Use a real model.")
    return Config(models, benchmarks, shots, slurm=_slurm(document), drafts=drafts)


def _named_model(where: str, name: str, models: Mapping[str, ModelSettings]) -> ModelSettings:
    if (entry := models.get(name.partition("@")[0])) is None:
        raise KorbenchError(f"{where}: there is no model '{name}'. {suggest(name, models)}")
    return entry


def _draft(name: str, entry: Any, models: Mapping[str, ModelSettings]) -> AnyDraft:
    where = f"drafts.{name}"
    if not isinstance(entry, dict) or "type" not in entry:
        raise KorbenchError(f"{where} needs the key 'type', as in {{type: translation, path: set.jsonl}}.")
    try:
        kind = draft_class(str(entry["type"]))
    except KorbenchError as error:
        raise KorbenchError(f"{where}.type: {error}") from None
    settings = validate(kind.settings_type, entry, where)
    model = settings.model
    if model is not None and not backend_class(_named_model(f"{where}.model", model, models).backend).cached:
        raise KorbenchError(f"{where}.model: '{model}' cannot write drafts. Use a real model.")
    try:
        return kind(name, settings)
    except ValueError as error:
        raise KorbenchError(f"{where}: {str(error).rstrip('.')}.") from None


def read_model(name: str, entry: Any) -> ModelSettings:
    where = f"models.{name}"
    if not isinstance(entry, dict) or "backend" not in entry:
        strays = (
            [key for key in entry if "'backend'?" in suggest(key, ["backend"])]
            if isinstance(entry, dict)
            else []
        )
        found = f" ('{strays[0]}' is not a key)" if strays else ""
        raise KorbenchError(
            f"{where} needs the key 'backend'{found}, as in {{backend: transformers, model: org/name}}."
        )
    try:
        settings_type = backend_class(str(entry["backend"])).settings_type
    except KorbenchError as error:
        raise KorbenchError(f"{where}.backend: {error}") from None
    return validate(settings_type, entry, where)


def read_benchmark(name: str, entry: Any, root: Path | None = None) -> AnyBenchmark:
    where = f"benchmarks.{name}"
    if not isinstance(entry, dict | None):
        raise KorbenchError(f"{where} must be a mapping, such as {{}} or {{path: data/{name}}}.")
    is_typed = "type" in (entry or {})
    entry = {"type": name} | (entry or {})
    try:
        kind = benchmark_class(str(entry["type"]), root)
    except KorbenchError as error:
        hint = "" if is_typed else " To keep this name, add a `type`."
        raise KorbenchError(f"{where}{'.type' if is_typed else ''}: {error}{hint}") from None
    settings = validate(kind.settings_type, entry, where)
    try:
        return kind(name, settings)
    except ValueError as error:
        raise KorbenchError(f"{where}: {str(error).rstrip('.')}.") from None


def _check_names(section: str, names: Iterable[str], pattern: str, allowed: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not re.fullmatch(pattern, name):
            usable = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-")[:64] or "my_name"
            raise KorbenchError(
                f"{section}: {name!r} is not a usable name. Use up to 64 {allowed}, for example '{usable}'."
            )
        # SQL ignores case in names, and Dagster turns a benchmark's hyphens into underscores.
        other = seen.setdefault(
            name.lower().replace("-", "_") if section in ("benchmarks", "drafts") else name.lower(), name
        )
        if other != name:
            raise KorbenchError(f"{section}: '{name}' and '{other}' are too alike to tell apart. Rename one.")


def _check_shots(where: str, shots: tuple[int, ...]) -> tuple[int, ...]:
    if not shots or min(shots) < 0:
        raise KorbenchError(f"{where} must list at least one count, and none below 0, as in [0, 5].")
    return tuple(sorted(set(shots)))


def _parse(content: bytes) -> Any:
    document = parse_yaml(content)
    if not isinstance(document, dict):
        raise KorbenchError(
            "the file must hold the keys `models` and `benchmarks`. `korbench init` writes an example."
        )
    for section in _SECTIONS:
        if isinstance(document.get(section), dict):
            document[section] = {compose_hangul(name): entry for name, entry in document[section].items()}
    if document.get("slurm", {}) is None:  # The key alone asks for the cluster's defaults.
        document["slurm"] = {}
    return {key: value for key, value in document.items() if value is not None or key not in _SECTIONS}
