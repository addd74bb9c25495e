"""Scoring one model, with no config."""

import inspect
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from korbench_dagster.api.entries import Entries, Source
from korbench_dagster.api.process_state import left_as_it_was
from korbench_dagster.api.reporter import LineReporter, Reporter
from korbench_dagster.api.results import Results, listed
from korbench_dagster.core.errors import KorbenchError, explain
from korbench_dagster.core.files import write_atomically
from korbench_dagster.demo import IGNORED
from korbench_dagster.pipeline.estimate import Estimator
from korbench_dagster.pipeline.plan import Planner
from korbench_dagster.project import RESULTS_FOLDER, Cell, Project, root_named
from korbench_dagster.project.config import CONFIG_NAME, config_of, read_document
from korbench_dagster.project.evaluations import Entry, read_evaluations, write_evaluations
from korbench_dagster.project.suites import BUILT_IN
from korbench_dagster.project.trackers import read_trackers
from korbench_dagster.readers import compose_hangul
from korbench_dagster.warehouse.store import STATE_FOLDER

if TYPE_CHECKING:
    import torch

_EMPTY_CONFIG = """\
# `korbench eval` lists what it has evaluated in korbench.eval.yaml.
# `korbench run` also evaluates each model below on each benchmark below.
models: {}
benchmarks: {}
"""
_FIXED_BY_LOADING = ("backend", "revision", "adapter", "dtype", "device", "device_map", "gpus", "replicas")


def evaluate(
    model: "Source | torch.nn.Module",
    benchmarks: Source | Sequence[Source],
    *,
    tokenizer: Any = None,
    project: str | os.PathLike[str] | None = None,
    name: str | None = None,
    shots: int | Sequence[int] | None = None,
    limit: int | None = None,
    repeats: int | None = None,
    protocol: str | None = None,
    benchmark_settings: Mapping[str, Any] | None = None,
    judge: Source | None = None,
    suite: str | None = None,
    track: str | Sequence[str] = (),
    quiet: bool = False,
    reporter: Reporter | None = None,
    **settings: Any,
) -> Results:
    """Scores a model, and keeps every item, reply and metric. What is cached is not asked again.

    Args:
        model: A Hub name, a folder, a glob of folders, a name in the project, a model's settings as a
            mapping, or a loaded transformers model. That is known by its weights, and is not changed.
        benchmarks: Names of benchmarks or suites, files, folders, `type=path`, or mappings of settings.
            A text may hold several, with commas between.
        tokenizer: A tokenizer, or its name or folder. By default it is the model's own.
        project: The folder for the results. By default it is `$KORBENCH_PROJECT`, else `korbench-results`.
        name: What to call the model. Results that have this name already are replaced.
        shots: One count of examples, or several.
        limit: Asks only the first items of each subset.
        repeats: How many replies to sample for each item.
        protocol: How options are scored: `label`, `option_text` or `generate`.
        benchmark_settings: Any other settings for every benchmark, such as `{"prompt": "cot"}`.
        judge: The model that grades the benchmarks that need one.
        suite: Keeps these benchmarks as a suite of this name, for `korbench export --suite`.
        track: `mlflow`, `wandb` or `tensorboard`, to send the scores there too.
        quiet: Writes only errors to standard error.
        reporter: Hears how the run goes, in place of standard error.
        **settings: Any other setting of the model, such as `dtype`, `temperature` or `base_url`.

    Raises:
        EvaluationError: A cell failed. Finished work is kept, and is in the error's `results`.
        KorbenchError: An argument is wrong.
    """
    root, reporter = root_named(project, RESULTS_FOLDER), reporter or LineReporter(quiet=quiet)
    with left_as_it_was(), ExitStack() as lent:
        if not isinstance(model, str | os.PathLike | Mapping):
            model, settings = lent.enter_context(_loaded(model, tokenizer, settings, reporter)), {}
        elif tokenizer is not None:
            settings["tokenizer"] = _tokenizer_folder(tokenizer, root)
        with editing(root) as entries:
            entry = entries.add_model(model, settings, name)
            earlier = {(own, n) for own, counts in entries.added.cells.get(entry, {}).items() for n in counts}
            asked = add_cells(
                *(entries, entry, benchmarks, shots, limit, repeats, protocol),
                *(benchmark_settings, judge, suite, track),
            )
        for note in entries.notes:
            reporter.log(note)
        return _run(root, entry, asked, earlier, reporter, track)


def add_cells(
    entries: Entries,
    model: str,
    benchmarks: Source | Sequence[Source],
    shots: int | Sequence[int] | None = None,
    limit: int | None = None,
    repeats: int | None = None,
    protocol: str | None = None,
    benchmark_settings: Mapping[str, Any] | None = None,
    judge: Source | None = None,
    suite: str | None = None,
    track: str | Sequence[str] = (),
) -> list[tuple[str, int]]:
    """Checks these arguments of `evaluate`, and returns each benchmark and shot count that they ask for."""
    sources = [part for source in listed(benchmarks) for part in _sources_in(source)]
    if not sources:
        raise KorbenchError("Name at least one benchmark. `korbench benchmarks` lists them.")
    read_trackers(dict.fromkeys(listed(track)))
    usual_settings = {"limit": limit, "repeats": repeats, "protocol": protocol}
    common = dict(benchmark_settings or {})
    common |= {key: value for key, value in usual_settings.items() if value is not None}
    counts = list(map(_shot_count, listed(shots)))
    grader = entries.add_model(*_as_judge(judge, entries)) if judge else None
    asked = [
        (benchmark, count)
        for source in sources
        for benchmark, usual in entries.add_benchmarks(source, common, model, grader)
        for count in counts or usual
    ]
    if not (asked := list(dict.fromkeys(asked))):
        raise KorbenchError("These benchmarks have no shot count to be evaluated at. Give one as --shots.")
    if grader and not any(entries.judge_of(benchmark) for benchmark, _ in asked):
        entries.notes.append(f"None of these benchmarks needs the judge {grader}.")
    _record(entries, model, asked)
    if suite is not None:
        _record_suite(entries, compose_hangul(suite), asked)
    elif len(sources) == 1 and (built_in := str(sources[0])) in BUILT_IN:
        members = [name for member in entries.added.suites.get(built_in, ()) for name in member]
        # One model's trial must not change what the suite means for the others.
        is_shared = any(entries.added.models_on(name) - {model} for name in members)
        if not (is_shared or built_in in entries.written.suites):
            _record_suite(entries, built_in, asked)
    return asked


def _sources_in(source: Any) -> list[Source]:
    if not isinstance(source, str | os.PathLike | Mapping):
        raise KorbenchError(f"A benchmark is a name, a file or a mapping of settings, and not {source!r}.")
    # A file's name may hold a comma.
    if not isinstance(source, str) or any(map(os.path.exists, (source, source.partition("=")[2]))):
        return [source]
    return [part.strip() for part in source.split(",") if part.strip()]


def _shot_count(count: Any) -> int:
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 0:
        raise KorbenchError(f"shots must be a count from 0 up, not {count!r}.")
    return int(count)


def refuse_settings_of_loading(settings: Entry) -> None:
    for key in (key for key in _FIXED_BY_LOADING if settings.get(key) is not None):
        raise KorbenchError(f"A loaded model is evaluated as it is, where it is. Leave out `{key}`.")


OWN_ARGUMENTS = frozenset(inspect.signature(evaluate).parameters)  # Any other is a setting of the model.


@contextmanager
def editing(root: Path) -> Iterator[Entries]:
    """Nothing is written unless the block succeeds and leaves a valid project."""
    is_new, state = not root.exists(), root / STATE_FOLDER
    lock = state / "locks" / "evaluations.lock"
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise KorbenchError(f"The results cannot be kept in {root}. {explain(error)}") from None
    try:
        with FileLock(lock):
            entries = Entries(root, read_document(root), read_evaluations(root))
            yield entries
            config_of(entries.written, entries.added, root)
            write_evaluations(root, entries.added)
            if not (root / CONFIG_NAME).exists():
                write_atomically(root / CONFIG_NAME, _EMPTY_CONFIG)
            if is_new:
                write_atomically(root / ".gitignore", IGNORED)
    except KorbenchError:
        if is_new and not (root / CONFIG_NAME).exists():
            with suppress(OSError):  # Another evaluation may have begun there.
                lock.unlink(missing_ok=True)
                for folder in (lock.parent, state, root):
                    folder.rmdir()
        raise


@contextmanager
def _loaded(model: Any, tokenizer: Any, settings: Entry, reporter: Reporter) -> Iterator[Entry]:
    from korbench_dagster.backends.transformers.borrowing import Borrowed
    from korbench_dagster.backends.transformers.loaded import lending

    borrowed = Borrowed(model, tokenizer)
    refuse_settings_of_loading(settings)
    if borrowed.has_own_hooks:
        reporter.warn("This model has forward hooks. They are not run: the scores are of its weights alone.")
    digests = {"weights_digest": borrowed.weights_digest(), "tokenizer_digest": borrowed.tokenizer_digest()}
    with lending(**digests, lend=borrowed.twins):
        own = {
            "backend": "loaded",
            "model": Path(borrowed.name).name or borrowed.kind,
            "dtype": borrowed.dtype,
        }
        yield own | digests | {key: value for key, value in settings.items() if key not in _FIXED_BY_LOADING}


def _tokenizer_folder(tokenizer: Any, root: Path) -> str:
    if isinstance(tokenizer, str | os.PathLike):
        return str(tokenizer)
    from korbench_dagster.backends.transformers.borrowing import tokenizer_digest, tokenizer_from

    tokenizer = tokenizer_from(tokenizer)
    folder = root / STATE_FOLDER / "tokenizers" / tokenizer_digest(tokenizer)
    if not folder.exists():
        scratch = folder.with_suffix(f".{os.getpid()}")
        tokenizer.save_pretrained(scratch)
        scratch.replace(folder)
    return str(folder)


def _as_judge(judge: Source, entries: Entries) -> tuple[Source, Entry]:
    is_known = isinstance(judge, str) and judge in (entries.written.models | entries.added.models)
    return judge, {} if is_known else {"evaluate": False}


def _record(entries: Entries, model: str, asked: Sequence[tuple[str, int]]) -> None:
    written, added = entries.written, entries.added
    if (written.models.get(model.partition("@")[0]) or {}).get("evaluate") is False:
        raise KorbenchError(f"{CONFIG_NAME} sets `evaluate: false` for {model}. Remove that to evaluate it.")
    added.models.get(model, {}).pop("evaluate", None)
    for benchmark in sorted(entries.outgrown):
        # Or the next `korbench run` would ask every item at the trial's other shots too.
        counts = added.cells.get(model, {}).get(benchmark, [])
        for count in list(counts):
            is_in_a_suite = any({benchmark: count} in (members or ()) for members in added.suites.values())
            if not ((benchmark, count) in asked or is_in_a_suite):
                counts.remove(count)
                entries.notes.append(f"The {count}-shot trial of {benchmark} is dropped.")
    usual = config_of(written, replace(added, cells={}), entries.root).grid.get(model.partition("@")[0], {})
    for benchmark, count in asked:
        if count not in usual.get(benchmark, ()):
            counts = added.cells.setdefault(model, {}).setdefault(benchmark, [])
            counts[:] = sorted({*counts, count})


def _record_suite(entries: Entries, name: str, asked: Sequence[tuple[str, int]]) -> None:
    written, added = entries.written, entries.added
    if name in (*written.suites, *written.benchmarks, *added.benchmarks):
        raise KorbenchError(f"The project has a suite or a benchmark called '{name}'. Choose another name.")
    added.suites[name] = [{benchmark: count} for benchmark, count in asked]


def _run(
    root: Path,
    model: str,
    asked: Sequence[tuple[str, int]],
    earlier: Collection[tuple[str, int]],
    reporter: Reporter,
    track: str | Sequence[str],
) -> Results:
    try:
        project = Project(root)
        models = [name for name in project.models if model in (name, name.partition("@")[0])]
        if not models:
            source = getattr(project.config.models[model.partition("@")[0]], "model", model)
            raise KorbenchError(f"{source} matches no completely written checkpoint called {model}.")
        cells = [Cell(name, *pair) for name in models for pair in asked]
        results = Results(root, cells, reporter)
        summary = results.run(track=track)
        if not (summary.evaluated or summary.fresh or summary.waiting):
            raise KorbenchError(f"Nothing was evaluated: {Planner(project).cell(cells[0]).reason}.")
    except KorbenchError:
        _forget_what_never_began(root, model, asked, earlier)
        raise
    return results


def _forget_what_never_began(
    root: Path, model: str, asked: Sequence[tuple[str, int]], earlier: Collection[tuple[str, int]]
) -> None:
    """Or a mistyped name would fail every later `korbench run`."""
    with suppress(KorbenchError), editing(root) as entries:
        added, begun = entries.added, set()
        with suppress(KorbenchError):
            project = Project(root, pin=False)
            begun = {
                (cell.benchmark, cell.shots)
                for cell in project.cells()
                if model in (cell.model, cell.model.partition("@")[0])
                and cell[1:] in asked
                and _has_begun(project, cell, is_new=cell[1:] not in earlier)
            }
        own = added.cells.get(model, {})
        for benchmark, count in set(asked) - begun:
            own[benchmark] = [other for other in own.get(benchmark, ()) if other != count]
            if not own[benchmark]:
                del own[benchmark]
            if not added.models_on(benchmark):
                added.benchmarks.pop(benchmark, None)
        if not own:
            added.cells.pop(model, None)
            if not any(entry.get("judge") == model for entry in added.benchmarks.values()):
                added.models.pop(model, None)


def _has_begun(project: Project, cell: Cell, *, is_new: bool) -> bool:
    """Whether it has a result, or its items and some responses, which `gc` must not take for leftovers."""
    store = project.store
    if store.record_path(cell.key("predictions")).exists():
        return True
    with suppress(KorbenchError, OSError):
        planner = Planner(project)
        if is_new and Estimator(planner).of(planner.cell(cell)).problem:  # It cannot be asked at all.
            return False
        caches = (
            store.cache_folder / project.cache_name(cell.model, kind) for kind in ("likelihood", "generate")
        )
        return store.load(("curated", cell.benchmark)) is not None and any(
            any(own.glob("*")) for own in caches
        )
    return False
