"""korbench.eval.yaml: what `korbench eval` and `korbench.evaluate` have added to a project.

It is apart from korbench.yaml, so that a person's file is never rewritten, and so that trying one model on
one benchmark does not make the next `korbench run` pay for the rest of the grid.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import write_atomically
from korbench_dagster.core.settings import Settings
from korbench_dagster.project.documents import parse_yaml, validate

EVALUATIONS_NAME = "korbench.eval.yaml"
_HEADER = """\
# Written by `korbench eval` and `korbench.evaluate`, which keep your edits but not your comments.
# `cells` lists each model's benchmarks and shots. Move an entry to korbench.yaml to make it part of the grid.
"""
Entry = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Evaluations(Settings):
    models: dict[str, Entry] = field(default_factory=dict)
    benchmarks: dict[str, Entry] = field(default_factory=dict)
    suites: dict[str, Any] = field(default_factory=dict)
    cells: dict[str, dict[str, list[int]]] = field(default_factory=dict)  # model -> benchmark -> shots
    trainings: dict[str, str] = field(default_factory=dict)  # a callback's curve -> its output folder

    def models_on(self, benchmark: str) -> set[str]:
        return {model for model, own in self.cells.items() if own.get(benchmark)}


def read_evaluations(root: Path) -> Evaluations:
    path = root / EVALUATIONS_NAME
    try:
        document = parse_yaml(path.read_bytes()) if path.is_file() else None
        if not isinstance(document, dict | None):
            raise KorbenchError("it must hold the keys `models`, `benchmarks` and `cells`. Restore it.")
        return validate(Evaluations, {key: own for key, own in (document or {}).items() if own}, "")
    except KorbenchError as error:
        raise KorbenchError(f"{path}: {error}") from None


def write_evaluations(root: Path, evaluations: Evaluations) -> None:
    sections = {name: section for name, section in vars(evaluations).items() if section}
    text = yaml.safe_dump(sections, allow_unicode=True, sort_keys=False, default_flow_style=None, width=110)
    path, content = root / EVALUATIONS_NAME, (_HEADER + text).encode()
    if not path.is_file() or path.read_bytes() != content:  # The UI reloads when its stamp changes.
        write_atomically(path, content)
