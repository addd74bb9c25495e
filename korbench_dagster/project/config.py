"""Reading and validating korbench.yaml."""

import codecs
import dataclasses
import re
import typing
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import TypeAdapter, ValidationError

from korbench_dagster.backends.base import ModelSettings
from korbench_dagster.benchmarks.base import AnyBenchmark
from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.core.settings import Settings
from korbench_dagster.project.registry import backend_class, benchmark_class
from korbench_dagster.project.suites import Member, implied_benchmarks, read_suite
from korbench_dagster.readers import compose_hangul

CONFIG_NAME = "korbench.yaml"
# Names become partition keys, asset keys, views and folders.
_MODEL_NAME = r"\w(?:[\w=+-]|\.(?!\.)){0,63}", "letters, digits and _ - . = +"
_BENCHMARK_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", "ASCII letters, digits, _ and -"
_SECTIONS = ("models", "benchmarks", "suites")
T = TypeVar("T", bound=Settings)


@dataclass(frozen=True, kw_only=True)
class _Document(Settings):
    shots: tuple[int, ...] = (0,)
    models: dict[str, Any] = field(default_factory=dict)
    benchmarks: dict[str, Any] = field(default_factory=dict)
    suites: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Config:
    models: Mapping[str, ModelSettings]
    benchmarks: Mapping[str, AnyBenchmark]
    shots: Mapping[str, tuple[int, ...]]  # by benchmark
    suites: Mapping[str, tuple[Member, ...]] = field(default_factory=dict)


def load_config(root: Path) -> Config:
    path = root / CONFIG_NAME
    if not path.is_file():
        raise KorbenchError(
            f"There is no {CONFIG_NAME} in {root}. Create one with `korbench init`, or name the project's "
            "folder with --project or KORBENCH_PROJECT."
        )
    try:
        return _interpret(_validate(_Document, _parse(path.read_bytes()), ""))
    except KorbenchError as error:
        raise KorbenchError(f"{path}: {error}") from None


def _interpret(document: _Document) -> Config:
    _check_names("models", document.models, *_MODEL_NAME)
    document.benchmarks.update(
        {name: {} for name in implied_benchmarks(document.suites) if name not in document.benchmarks}
    )
    _check_names("suites", document.suites, *_MODEL_NAME)
    _check_names("benchmarks", document.benchmarks, *_BENCHMARK_NAME)
    models = {name: _model(name, entry) for name, entry in document.models.items()}
    benchmarks = {name: _benchmark(name, entry) for name, entry in document.benchmarks.items()}
    _check_shots("shots", document.shots)
    shots = {}
    for name, benchmark in benchmarks.items():
        own = benchmark.settings.shots
        shots[name] = _check_shots(f"benchmarks.{name}.shots", document.shots if own is None else own)
        for setting, model in benchmark.named_models():
            where, entry = f"benchmarks.{name}.{setting}", models.get(model.partition("@")[0])
            if entry is None:
                raise KorbenchError(f"{where}: there is no model '{model}'. {suggest(model, models)}")
            is_real = backend_class(entry.backend).cached
            if not is_real and (setting == "answer_matcher" or entry.backend == "baseline"):
                raise KorbenchError(f"{where}: '{model}' cannot read replies. Use a real model.")
    suites = {name: read_suite(name, listed, shots) for name, listed in document.suites.items()}
    return Config(models, benchmarks, shots, suites)


def _model(name: str, entry: Any) -> ModelSettings:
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
    return _validate(settings_type, entry, where)


def _benchmark(name: str, entry: Any) -> AnyBenchmark:
    where = f"benchmarks.{name}"
    if not isinstance(entry, dict | None):
        raise KorbenchError(f"{where} must be a mapping, such as {{}} or {{path: data/{name}}}.")
    is_typed = "type" in (entry or {})
    entry = {"type": name} | (entry or {})
    try:
        kind = benchmark_class(str(entry["type"]))
    except KorbenchError as error:
        hint = "" if is_typed else " To keep this name, add a `type`."
        raise KorbenchError(f"{where}{'.type' if is_typed else ''}: {error}{hint}") from None
    settings = _validate(kind.settings_type, entry, where)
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
            name.lower().replace("-", "_") if section == "benchmarks" else name.lower(), name
        )
        if other != name:
            raise KorbenchError(f"{section}: '{name}' and '{other}' are too alike to tell apart. Rename one.")


def _check_shots(where: str, shots: tuple[int, ...]) -> tuple[int, ...]:
    if not shots or min(shots) < 0:
        raise KorbenchError(f"{where} must list at least one count, and none below 0, as in [0, 5].")
    return tuple(sorted(set(shots)))


class _Loader(yaml.SafeLoader):
    """Keeps keys as written (a model may be called `no` or `1.10`), and refuses one that is repeated."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise KorbenchError(
                    f"line {key.start_mark.line + 1}: a key must be plain text. Put it in quotes."
                )
            if key.value in seen:
                raise KorbenchError(
                    f"line {key.start_mark.line + 1}: '{key.value}' appears twice. Rename or remove one."
                )
            seen.add(key.value)
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep=True) for key, value in node.value}


def _parse(content: bytes) -> Any:
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if is_wide else ("utf-8-sig", "cp949"):
        with suppress(UnicodeDecodeError):
            text = content.decode(encoding)
            break
    else:
        raise KorbenchError("the file is not UTF-8. Save it as UTF-8.")
    try:
        document = yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}: " if mark else ""
        raise KorbenchError(
            f"{where}this is not valid YAML: {getattr(error, 'problem', None) or error}. "
            "Check the indentation "
            "(spaces, not tabs), and put quotes around values that hold : * or {."
        ) from None
    if not isinstance(document, dict):
        raise KorbenchError(
            "the file must hold the keys `models` and `benchmarks`. `korbench init` writes an example."
        )
    for section in _SECTIONS:
        if isinstance(document.get(section), dict):
            document[section] = {compose_hangul(name): entry for name, entry in document[section].items()}
    return {key: value for key, value in document.items() if value is not None or key not in _SECTIONS}


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _validate(kind: type[T], entry: dict[str, Any], where: str) -> T:
    hints = typing.get_type_hints(kind)
    for key, value in entry.items():  # YAML reads `yes` and `on` as true, which pydantic would take for 1.
        kinds = str(hints.get(key, "bool"))
        values = value if isinstance(value, list) else [value]
        if any(isinstance(part, bool) for part in values) and not re.search("bool|Any", kinds):
            path = ".".join(filter(None, [where, key]))
            raise KorbenchError(f"{path} cannot be true or false. Give a number, or put text in quotes.")
    # `shots: 5` and `subsets: history` can only mean a list of one.
    listed = {
        key: [value] if isinstance(value, str | int) and _is_only_a_list(hints.get(key)) else value
        for key, value in entry.items()
    }
    try:
        settings: T = _adapter(typing.cast(type, kind)).validate_python(listed)
    except ValidationError as error:
        problems = dict.fromkeys(_describe(kind, where, problem) for problem in error.errors())
        raise KorbenchError("\n".join(problems)) from None
    return settings


def _is_only_a_list(hint: Any) -> bool:
    options = [hint] if typing.get_origin(hint) is tuple else typing.get_args(hint)
    return {typing.get_origin(option) for option in options if option is not type(None)} == {tuple}


def _describe(kind: type, where: str, problem: Any) -> str:
    """Values are not repeated, unless from a fixed set: a misplaced one may be a secret."""
    location = [str(part) for part in problem["loc"]]
    path = ".".join(filter(None, [where, *location]))
    if problem["type"] == "unexpected_keyword_argument":
        return f"{path}: unknown key '{location[-1]}'. {suggest(location[-1], _keys_at(kind, location[:-1]))}"
    if problem["type"] == "missing":
        return f"{path} is required. Add it."
    if problem["type"] == "literal_error":
        valid = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
        return (
            f"{path}: '{problem['input']}' is not one of its values. {suggest(str(problem['input']), valid)}"
        )
    message = (
        problem["msg"]
        .removeprefix("Value error, ")
        .replace("Input should", "it must")
        .replace("tuple", "list")
    )
    return f"{path}: {message.rstrip('.')}."


def _keys_at(kind: type, location: list[str]) -> list[str]:
    for name in location:
        hint = typing.get_type_hints(kind).get(name)
        kind = next(
            (k for k in (hint, *typing.get_args(hint)) if isinstance(k, type) and issubclass(k, Settings)),
            kind,
        )
    return [item.name for item in dataclasses.fields(kind)]
