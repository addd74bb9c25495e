"""Taking in the responses that another project has paid for."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import replacing
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.models.answering import cache_of, serves
from korbench_dagster.models.cache import Entry, imported_log, line_of, response_of
from korbench_dagster.models.keys import cache_name
from korbench_dagster.pipeline.estimate import Estimator
from korbench_dagster.pipeline.plan import Planner
from korbench_dagster.pipeline.stages import STAGES
from korbench_dagster.project import RESULTS_FOLDER, Cell, Project, pruned
from korbench_dagster.project.config import CONFIG_NAME
from korbench_dagster.sharing.bundle import FILE_NAME, open_bundle
from korbench_dagster.sharing.matching import Match, Matcher
from korbench_dagster.sharing.offer import Offer
from korbench_dagster.sharing.other_project import read_project
from korbench_dagster.warehouse.schema import as_stored
from korbench_dagster.warehouse.store import STATE_FOLDER

_LONGEST_ORIGIN = 400
_ALREADY_HERE = "this project already has a response to the same request"
_UNFIT = "they ended at a stop string that this model lacks, or were never the model's result"
_DAMAGED = "they are damaged"


@dataclass(frozen=True)
class Left:
    models: str
    responses: int
    reason: str


@dataclass
class ImportSummary:
    origin: str
    taken: dict[str, int] = field(default_factory=dict)  # by the models' names here
    left: list[Left] = field(default_factory=list)
    pins: dict[str, str] = field(default_factory=dict)  # those added to korbench.lock
    absent: list[str] = field(default_factory=list)  # models that are now known without their weights
    # The outdated cells of the matched models, with the calls that each still needs. None where unknown.
    calls: dict[Cell, int | None] = field(default_factory=dict)


def import_responses(project: Project, source: Path) -> ImportSummary:
    """`source` is a project's folder or a bundle. Nothing is added until all of it has been read."""
    project = Project(project.root, pin=True)
    with _opened(project, source.expanduser()) as offer, project.store.locked(("import",)):
        matcher, summary = Matcher(project, offer), ImportSummary(offer.origin)
        left: Counter[tuple[str, str]] = Counter()
        by_cache: dict[str, list[Match]] = defaultdict(list)
        for match in matcher.matches:
            by_cache[cache_name(match.backend, match.kind)].append(match)
        matched = {match.offered.about.cache for match in matcher.matches}
        for offered in (offered for offered in offer.caches if offered.about.cache not in matched):
            models = ", ".join(offered.about.models) or "other models"
            keys = {row[0] for row in offered.read({}) if row}
            left[models, matcher.why_unmatched(offered.about)] += len(keys)
        with ExitStack() as staged:
            for name, matches in by_cache.items():
                models = ", ".join(dict.fromkeys(match.backend.name for match in matches))
                log = _Log(imported_log(project.store.cache_folder / name), staged)
                counts = _copy(project, matches, offer.origin, log)
                if taken := counts.pop(None, 0):
                    summary.taken[models] = summary.taken.get(models, 0) + taken
                left.update({(models, reason): count for reason, count in counts.items() if reason})
            _settle(project, matcher, summary)
    summary.left = [Left(models, count, reason) for (models, reason), count in left.items() if count]
    summary.calls = _calls_still_due(project, {match.backend.name for match in matcher.matches})
    return summary


@contextmanager
def _opened(project: Project, source: Path) -> Iterator[Offer]:
    if not source.exists():
        raise KorbenchError(f"There is no {source}. Name another project's folder, or a bundle.")
    folder = (source.parent if source.name in (CONFIG_NAME, STATE_FOLDER) else source).resolve()
    if not (folder / CONFIG_NAME).exists() and (folder / RESULTS_FOLDER / STATE_FOLDER).is_dir():
        folder /= RESULTS_FOLDER
    if folder == project.root.resolve():
        raise KorbenchError(f"{source} is this project. Name another project's folder, or a bundle.")
    if (folder / STATE_FOLDER).is_dir():
        yield read_project(folder)
    elif (bundle := folder / FILE_NAME if folder.is_dir() else source).is_file():
        with open_bundle(bundle) as offer:
            yield offer
    elif (folder / CONFIG_NAME).exists():
        raise KorbenchError(
            f"{source} has no responses, since it has no {STATE_FOLDER} folder. Copy that too."
        )
    else:
        raise KorbenchError(
            f"{source} is neither a project nor a bundle. Write one with `korbench export --format bundle`."
        )


class _Log:
    """A file of the cache, which appears when `staged` ends well."""

    def __init__(self, path: Path, staged: ExitStack) -> None:
        self._path = path
        self._staged = staged
        self._file: BinaryIO | None = None

    def write(self, line: bytes) -> None:
        if self._file is None:
            self._file = self._staged.enter_context(replacing(self._path)).open("wb")
        self._file.write(line)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


def _copy(project: Project, matches: Sequence[Match], origin: str, log: _Log) -> Counter[str | None]:
    """For the models that share one cache. Counts the requests by why they were left, or under None."""
    backends, kind = {match.backend.name: match.backend for match in matches}, matches[0].kind
    here = {
        name: {
            key
            for key, entry in cache_of(backend, kind, project.store.cache_folder).entries()
            if serves(backend, response_of(entry))
        }
        for name, backend in backends.items()
    }
    fates: dict[str, str | None] = {}
    written, damaged = set(), 0
    try:
        for match in {match.offered.about.cache: match for match in matches}.values():
            for row in match.offered.read(match.spelling):
                if row is None:
                    damaged += 1
                    continue
                key, entry = row
                response = response_of(entry)
                lacking = [backend for name, backend in backends.items() if key not in here[name]]
                if not any(serves(backend, response) for backend in lacking):
                    fates.setdefault(key, _UNFIT if len(lacking) == len(backends) else _ALREADY_HERE)
                elif (own := (key, fingerprint([entry.get("spelling"), response.ended_by]))) not in written:
                    written.add(own)
                    fates[key] = None
                    earlier = f" (there from {response.imported_from})" if response.imported_from else ""
                    # These reach a cell's marks, where half of a surrogate pair would stop every table.
                    notes: Entry = {n: as_stored(entry[n]) for n in ("engine", "detail") if n in entry}
                    chain = as_stored(origin + earlier)[:_LONGEST_ORIGIN]
                    log.write(line_of(key, entry | notes | {"imported_from": chain}))
    finally:
        log.close()
    return Counter(fates.values()) + Counter({_DAMAGED: damaged})


def _settle(project: Project, matcher: Matcher, summary: ImportSummary) -> None:
    for (section, key), value in matcher.pins.items():
        project.lock.update(section, key, lambda pinned, value=value: pinned or value)  # type: ignore[misc]
        summary.pins[f"the dtype of {key}" if section == "dtypes" else key] = value
    for backend in matcher.stand_ins:
        entry = project.config.models[backend.name.partition("@")[0]]
        pruned.remember_checkpoint(project.store, backend, entry)
        summary.absent.append(backend.name)


def _calls_still_due(project: Project, models: set[str]) -> dict[Cell, int | None]:
    planner = Planner(Project(project.root, pin=False))
    estimator, calls = Estimator(planner), {}
    for cell in planner.project.cells():
        named = {model for _, model in planner.project.benchmarks[cell.benchmark].named_models()}
        plan = planner.cell(cell) if models & {cell.model, *named} else None
        if plan and any(STAGES[stage].asks(planner.project, cell) for stage in plan.stages):
            calls[cell] = estimator.of(plan).model_calls
    return calls
