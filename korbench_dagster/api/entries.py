"""From what `evaluate` is given to entries of a project, each under a name that takes nothing over."""

import glob
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from korbench_dagster.benchmarks.detection import type_of
from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.project.config import CONFIG_NAME, Document, config_of, read_benchmark, read_model
from korbench_dagster.project.evaluations import Entry, Evaluations
from korbench_dagster.project.registry import YAML_SUFFIXES, benchmark_class, benchmark_types
from korbench_dagster.project.suites import BUILT_IN
from korbench_dagster.readers import compose_hangul

Source = str | os.PathLike[str] | Mapping[str, Any]
# They decide where, how fast and at what price, so changing one makes no new model.
_INCIDENTAL = {
    *("metadata", "evaluate", "device", "device_map", "gpus", "batch_tokens", "batch_size", "cache_tokens"),
    *("engine", "executable", "concurrency", "timeout", "startup_timeout", "api_key_env", "max_retries"),
    *("requests_per_minute", "tokens_per_minute", "prices", "max_cost", "batch", "step_pattern"),
    "replicas",
}
_LASTING = ("metadata", "api_key_env", "prices", "max_cost", "requests_per_minute", "tokens_per_minute")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


@dataclass
class Entries:
    """korbench.yaml, which is only read, and the evaluations that are being added to."""

    root: Path
    written: Document
    added: Evaluations
    notes: list[str] = field(default_factory=list)  # what was decided on the user's behalf
    outgrown: set[str] = field(default_factory=set)  # trials whose names a run on more items has taken

    def add_model(self, source: Source, settings: Entry, name: str | None = None) -> str:
        """An entry that is given a `name` replaces the one of that name, with its cells."""
        given = _set(source) if isinstance(source, Mapping) else {"model": os.fspath(source)}
        settings = _set(settings)
        own_name, text = given.pop("name", None), str(given.get("model") or given.get("path") or "")
        name, own = name or own_name, compose_hangul(text).partition("@")[0]
        if not isinstance(name, str | None):
            raise KorbenchError(f"A model's name is a text. Put {name!r} in quotes.")
        is_new_source = isinstance(source, Mapping) or {"base_url", "preset"} & settings.keys()
        if not is_new_source and (known := self._model_called(own, text)) is not None:
            if not settings and name in (None, own):
                return compose_hangul(text)
            if "@" in text:
                raise KorbenchError(f"To give {text} another name or other settings, name its folder.")
            entry, names = known | self._with_paths(settings), [own]
            entry.pop("evaluate", None)
        else:
            entry = self._model_entry(given | settings)
            names = _names_for_model(text or str(entry["backend"]))
        read_model(name or names[0], entry)
        name = self._name_for_model(entry, names) if name is None else compose_hangul(name)
        if name in self.written.models:
            if read_model(name, self.written.models[name]) != read_model(name, entry):
                raise KorbenchError(f"{CONFIG_NAME} has another model called '{name}'. Choose another name.")
            return name
        before = self.added.models.get(name)
        if before and _essence(before) != _essence(entry):
            for own in [own for own in self.added.cells if own.partition("@")[0] == name]:
                del self.added.cells[own]
        elif before:  # Its key's name and its cap on spending stay, and so does its place on the leaderboard.
            kept = {key: value for key, value in before.items() if key in _LASTING}
            entry = kept | {key: value for key, value in entry.items() if key != "evaluate" or key in before}
        self.added.models[name] = entry
        return name

    def _model_called(self, name: str, text: str) -> Entry | None:
        """A folder or a Hub name means itself, whatever settings it was once evaluated with."""
        if name in self.written.models:
            return dict(self.written.models[name])
        entry = self.added.models.get(name)
        if entry is None or _exists(text) or (entry.get("model") == text and entry["backend"] != "openai"):
            return None
        listed = ", ".join(f"{key}: {value}" for key, value in entry.items() if key not in _INCIDENTAL)
        self.notes.append(f"{name} is the project's model with {listed}.")
        return entry

    def add_benchmarks(
        self, source: Source, settings: Entry, model: str, judge: str | None
    ) -> Iterator[tuple[str, Sequence[int]]]:
        """Each benchmark that `source` stands for, with its usual shots."""
        text = "" if isinstance(source, Mapping) else compose_hangul(os.fspath(source))
        if text in self.written.suites or (text in self.added.suites and text not in BUILT_IN):
            for member, shots in self._members_of(text):
                yield self._add(member, self._known(member), settings, model, judge), [shots]
            return
        for each in BUILT_IN[text] if text in BUILT_IN and text not in self.written.benchmarks else [source]:
            usual, entry = self._benchmark_entry(each, settings, has_judge=judge is not None)
            name = self._add(usual, entry, settings, model, judge)
            own = read_benchmark(name, self._known(name), self.root).settings.shots
            yield name, self.written.shots if own is None else own

    def _members_of(self, suite: str) -> Sequence[tuple[str, int]]:
        config = config_of(self.written, self.added, self.root)
        if suite in config.suites:
            return [(member.benchmark, member.shots) for member in config.suites[suite]]
        # The project leaves a suite out while no model has its cells, as when `name` replaces the only one.
        listed = self.added.suites[suite]
        members = [pair for member in listed or () if isinstance(member, dict) for pair in member.items()]
        if (
            not members
            or len(members) != len(listed)
            or any(own not in config.benchmarks for own, _ in members)
        ):
            raise KorbenchError(
                f"The project lacks a benchmark of the suite '{suite}'. List them again, with --suite."
            )
        return members

    def _model_entry(self, given: Entry) -> Entry:
        text = str(given.get("model", ""))
        if "backend" not in given:
            is_served = {"base_url", "preset"} & given.keys()
            backend = "openai" if is_served else "llama_cpp" if text.endswith(".gguf") else "transformers"
            given = {"backend": backend} | given
        if given["backend"] == "replay" and "path" not in given:
            given["path"] = given.pop("model", "")
        if given["backend"] in ("openai", "baseline", "loaded"):
            return given
        if text and not (_exists(text) or glob.has_magic(text) or _HUB_NAME.fullmatch(text)):
            if "pretrained=" in text:
                raise KorbenchError("Give the model without `pretrained=`, and its settings as flags.")
            raise KorbenchError(f"There is no {text}, and it is not a Hub name such as org/model.")
        return self._with_paths(given)

    def _name_for_model(self, entry: Entry, names: list[str]) -> str:
        for name, own in self.written.models.items():
            if read_model(name, own) == read_model(name, entry):
                return name
        for name, own in self.added.models.items():
            if name not in self.written.models and _essence(own) == _essence(entry):
                return name
        name = _unused(names, "-", {*self.written.models, *self.added.models}, str.lower)
        if name != names[0]:
            self.notes.append(f"This model is called {name}, since {names[0]} has other weights or settings.")
        return name

    def _benchmark_entry(self, source: Source, settings: Entry, *, has_judge: bool) -> tuple[str, Entry]:
        if isinstance(source, Mapping):
            given = _plain(source)
        else:
            text, types = os.fspath(source), benchmark_types(self.root)
            kind, _, file = text.partition("=")
            if isinstance(source, str) and text in self.written.benchmarks:
                return text, self._known(text)
            if isinstance(source, str) and text in types and (self._has_source(text) or not _exists(text)):
                if not self._has_source(text) and types[text] == "built-in" and "path" not in settings:
                    raise KorbenchError(f"{text} needs your own file. Write it as {text}=FILE.")
                given = {"type": text}
            elif _exists(text):
                given = {"type" if text.endswith(YAML_SUFFIXES) else "path": text}
            elif file and kind in types:
                given = {"type": kind, "path": file}
            elif text in self.added.benchmarks:
                return text, self._known(text)
            else:
                names = {*types, *BUILT_IN, *self.written.benchmarks, *self.added.benchmarks}
                names |= {*self.written.suites, *self.added.suites}
                hint = _subset_hint(text, types) + suggest(text, names)
                raise KorbenchError(f"'{text}' is neither a benchmark nor a file. {hint}")
        name, path = given.pop("name", None), given.get("path")
        if path is not None and not _exists(path):
            raise KorbenchError(f"There is no {path}. Correct the path; it is relative to {Path.cwd()}.")
        if "type" not in given and path is not None:
            place = Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100 (A link keeps its own name.)
            is_makers = place.is_dir() and place.name in benchmark_types() and self._has_source(place.name)
            kind = place.name if is_makers else type_of(place, given | settings, has_judge=has_judge)
            given = {"type": settings.get("type", kind)} | given
            self.notes.append(f"{path} is read as {given['type']}. For another type, write TYPE=PATH.")
        given.setdefault("type", name)
        if given["type"] is None:
            raise KorbenchError("A benchmark's settings need a `type` or a `path`. Add one.")
        return name or self._name_for_source(given), self._with_paths(given)

    def _name_for_source(self, given: Entry) -> str:
        kind = Path(given["type"]).stem
        place = Path(os.path.abspath(given.get("path", kind)))  # noqa: PTH100
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", place.name if place.is_dir() else place.stem).strip("_-")[:48]
        if not re.search("[A-Za-z]", name):
            return f"{kind}_{name}".rstrip("_")
        # A file called kmmlu.csv is not KMMLU.
        return f"{name}_file" if name != kind and name in (*benchmark_types(), *BUILT_IN) else name

    def _add(self, usual: str, entry: Entry, settings: Entry, model: str, judge: str | None) -> str:
        kind = benchmark_class(str(entry["type"]), self.root)
        takes_judge = any(own.name == "judge" for own in fields(kind.settings_type))
        entry = (
            entry | self._with_paths(_plain(settings)) | ({"judge": judge} if judge and takes_judge else {})
        )
        wanted = read_benchmark(usual, entry, self.root).settings
        known = {
            name: read_benchmark(name, self._known(name), self.root).settings
            for name in (*self.written.benchmarks, *self.added.benchmarks)
            if self._known(name)["type"] == entry["type"]
        }
        for name in sorted(known, key=lambda name: name != usual):
            if known[name] == wanted:
                return name
        # After a trial on a few items, the whole benchmark takes its place, unless others are compared on it.
        trial = known.get(usual) if usual not in self.written.benchmarks else None
        is_outgrown = (
            trial is not None
            and trial.limit is not None
            and (wanted.limit is None or wanted.limit > trial.limit)
            and replace(trial, limit=wanted.limit) == wanted
            and self.added.models_on(usual) <= {model}
        )
        taken = {*self.written.benchmarks, *self.added.benchmarks, *self.written.suites, *self.added.suites}
        is_other_limit = usual in known and known[usual].limit != wanted.limit
        names = [
            usual,
            *[f"{usual}_limit{wanted.limit}" if wanted.limit else f"{usual}_whole"] * is_other_limit,
        ]
        name = usual if is_outgrown else _unused(names, "_", taken, lambda own: own.lower().replace("-", "_"))
        if is_outgrown:
            self.outgrown.add(name)
        if name != usual:
            self.notes.append(f"This benchmark is called {name}, since {usual} has other items or settings.")
        self.added.benchmarks[name] = entry
        return name

    def judge_of(self, benchmark: str) -> Any:
        return self._known(benchmark).get("judge")

    def _known(self, benchmark: str) -> Entry:
        return {"type": benchmark} | ((self.added.benchmarks | self.written.benchmarks)[benchmark] or {})

    def _has_source(self, kind: str) -> bool:
        return benchmark_class(kind, self.root).source is not None

    def _with_paths(self, entry: Entry) -> Entry:
        """What was typed starts at the current folder, and what is stored at the project's."""
        stored = dict(entry)
        for key in ("model", "tokenizer", "adapter", "path", "rubric", "executable", "type"):
            text = entry.get(key)
            if not isinstance(text, str) or (key == "type" and not text.endswith(YAML_SUFFIXES)):
                continue
            if (_exists(text) and (key != "executable" or "/" in text)) or glob.has_magic(text):
                path = Path(os.path.abspath(Path(text).expanduser()))  # noqa: PTH100 (A link is followed later.)
                # Near the project it stays relative, so that both can move together.
                is_near = path.is_relative_to(self.root.parent)
                stored[key] = os.path.relpath(path, self.root) if is_near else str(path)
        return stored


def _essence(entry: Entry) -> Entry:
    return {key: value for key, value in vars(read_model("", entry)).items() if key not in _INCIDENTAL}


def _exists(text: str) -> bool:
    return bool(text) and os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111 (These never raise.)


def _subset_hint(text: str, types: Iterable[str]) -> str:
    """lm_eval names a subset as a task of its own, such as kobest_boolq."""
    kind = max((kind for kind in types if text.startswith(f"{kind}_")), key=len, default=None)
    return f"For a part of {kind}, name {kind} and add --benchmark-set 'subsets=[NAME]'. " if kind else ""


def _set(settings: Mapping[str, Any]) -> Entry:
    """A script's `base_url=None` must not send a checkpoint's questions to a provider."""
    kinds = ("backend", "base_url", "preset")
    return {key: own for key, own in _plain(settings).items() if own is not None or key not in kinds}


def _plain(settings: Mapping[str, Any]) -> Entry:
    try:
        entry: Entry = json.loads(json.dumps(dict(settings), default=_as_in_yaml))
    except TypeError as error:
        raise KorbenchError(f"A setting must be a text, number, path, list or mapping: {error}.") from None
    return entry


def _as_in_yaml(value: Any) -> Any:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.dtype | torch.device):
        return str(value).removeprefix("torch.")
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def _names_for_model(text: str) -> list[str]:
    """Its last part, and then with the folder above, as runs/a/checkpoint-1 and runs/b/checkpoint-1 need."""
    parts = Path(os.path.abspath(text) if _exists(text) or glob.has_magic(text) else text).parts  # noqa: PTH100
    fixed = next((parts[:index] for index, part in enumerate(parts) if glob.has_magic(part)), parts)
    last = re.sub(r"\.(gguf|jsonl?|csv)$", "", fixed[-1]) if fixed else ""
    names = (last, "-".join([*fixed[-2:-1], last]))
    return [as_model_name(name, 58) for name in names]


def as_model_name(text: str, length: int) -> str:
    """Its end, where names differ most, in the characters that a model's name may hold."""
    return re.sub(r"[^\w.=+-]+|\.{2,}", "-", compose_hangul(text))[-length:].strip(".=+-") or "model"


def _unused(names: Sequence[str], joint: str, taken: Iterable[str], key: Callable[[str], str]) -> str:
    used = set(map(key, taken))
    numbered = (f"{names[0][:58]}{joint}{number}" for number in count(2))
    return next(name for name in chain(names, numbered) if key(name) not in used)
