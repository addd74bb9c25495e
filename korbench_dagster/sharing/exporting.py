"""Choosing the responses that go into a bundle."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import get_args

from korbench_dagster.core.errors import KorbenchError, explain
from korbench_dagster.core.files import replacing
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Kind, Request, Response
from korbench_dagster.models.answering import cache_of
from korbench_dagster.models.ask import Asker
from korbench_dagster.models.cache import Entry
from korbench_dagster.pipeline.estimate import Estimator
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Cell, Project
from korbench_dagster.sharing.bundle import BundleWriter, Manifest
from korbench_dagster.sharing.matching import shown_identity
from korbench_dagster.sharing.offer import FIELDS, Described, Pins, fault_in
from korbench_dagster.sharing.other_project import pins_of, weights_of

_Wanted = dict[tuple[str, Kind], set[str] | None]  # by model and kind: the requests' keys, or None for all


@dataclass(frozen=True)
class WrittenBundle:
    path: Path
    responses: int
    models: list[str]
    left_out: list[str]  # each with its reason


def write_bundle(project: Project, path: Path, cells: Sequence[Cell] | None = None) -> WrittenBundle:
    """The responses behind `cells`, their judges' included, or else all those of the project's models."""
    left_out: dict[str, str] = {}
    wanted: _Wanted = (
        {
            (name, kind): None
            for name, own in project.backends.items()
            if own.cached
            for kind in get_args(Kind)
        }
        if cells is None
        else _asked_by(project, cells, left_out)
    )
    sharers: dict[str, list[tuple[str, Kind]]] = defaultdict(list)
    for name, kind in wanted:
        try:
            sharers[project.cache_name(name, kind)].append((name, kind))
        except (KorbenchError, OSError) as error:
            left_out[name] = explain(error)
    caches, counts = [], []
    with replacing(path.absolute()) as scratch, closing(BundleWriter(scratch)) as writer:
        for cache, users in sharers.items():
            if next(_entries(project, users, wanted), None):
                caches.append(_described(project, cache, users))
                counts.append(writer.add(cache, _entries(project, users, wanted)))
        if not caches:
            causes = "".join(f" {what}: {why}" for what, why in left_out.items())
            raise KorbenchError(
                f"There are no such responses to bundle. Replays and baselines have none.{causes}"
            )
        writer.finish(_manifest(project, caches, counts))
    models = list(dict.fromkeys(name for about in caches for name in about.models))
    return WrittenBundle(path, sum(counts), models, [f"{what}: {why}" for what, why in left_out.items()])


class _NotingAsker(Asker):
    def __init__(self, project: Project) -> None:
        super().__init__(project.backends, project.store.cache_folder, project.store.locks_folder)
        self.looked_up: dict[tuple[str, Kind], set[str]] = defaultdict(set)

    def cached(self, model: str, requests: Sequence[Request]) -> list[Response | None]:
        found = super().cached(model, requests)
        for request in (request for request, response in zip(requests, found, strict=True) if response):
            self.looked_up[model, request.kind].add(self._backends[model].request_key(request))
        return found


def _asked_by(project: Project, cells: Sequence[Cell], left_out: dict[str, str]) -> _Wanted:
    """The cache does not know benchmarks, so the cells are rehearsed."""
    planner, work = Planner(project), Work(project)
    work.asker = asker = _NotingAsker(project)
    estimator = Estimator(planner, work)
    for plan in map(planner.cell, cells):
        if project.store.record_path(plan.cell.key("predictions")).exists() or plan.state == "failed":
            estimate = estimator.of(CellPlan(plan.cell, "missing", stages=("predictions",)))
            if estimate.model_calls is None:
                left_out[str(plan.cell)] = estimate.problem or plan.reason
    return dict(asker.looked_up)


def _entries(
    project: Project, users: Sequence[tuple[str, Kind]], wanted: _Wanted
) -> Iterator[tuple[str, Entry]]:
    seen = set()
    for name, kind in users:
        keys = wanted[name, kind]
        for key, stored in cache_of(project.backends[name], kind, project.store.cache_folder).entries():
            entry = {field: value for field, value in stored.items() if field in FIELDS and value is not None}
            own = key, fingerprint([entry.get("spelling"), entry.get("ended_by")])
            if (keys is None or key in keys) and own not in seen and not fault_in(entry, kind):
                seen.add(own)
                yield key, entry


def _described(project: Project, cache: str, users: Sequence[tuple[str, Kind]]) -> Described:
    backend, kind = project.backends[users[0][0]], users[0][1]
    return Described(
        cache=cache,
        models=[name for name, _ in users],
        backend=backend.settings.backend,
        kind=kind,
        identity=shown_identity(backend, backend.identity(kind)),
    )


def _manifest(project: Project, caches: list[Described], counts: list[int]) -> Manifest:
    """It names no model that the bundle does not hold."""
    models, pins = {name for about in caches for name in about.models}, pins_of(project.lock)
    used = {str(value) for about in caches for value in about.identity.values()}
    commits = {key: sha for key, sha in pins.models.items() if f"{key.partition('@')[0]}@{sha}" in used}
    return Manifest(
        korbench_version=version("korbench"),
        project=project.root.name.encode(errors="replace").decode(),
        made_at=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        caches=caches,
        responses=counts,
        weights=[found for found in weights_of(project.store) if found.name in models],
        pins=Pins(models=commits, dtypes=[dtype for dtype in pins.dtypes if dtype in used]),
    )
