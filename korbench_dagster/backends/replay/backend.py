"""Answering requests from saved files."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from korbench_dagster.backends.base import Backend, Job, ModelSettings, Workspace
from korbench_dagster.backends.replay.harness_files import is_harness_log, is_results_file
from korbench_dagster.backends.replay.harness_log import HarnessLog
from korbench_dagster.backends.replay.prompts import PromptCheck, under_other_labels
from korbench_dagster.backends.replay.reply_file import ReplyFile
from korbench_dagster.backends.replay.saved import Saved
from korbench_dagster.backends.replay.verdicts import SavedVerdicts
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Kind, Protocol, Request, Response
from korbench_dagster.core.settings import require
from korbench_dagster.readers import TABLE_SUFFIXES, ReadOptions, table_names

_Key = tuple[str, int | None, int, int, Protocol | None]  # item, variant, repeat, turn, protocol


@dataclass(frozen=True, kw_only=True)
class ReplaySettings(ModelSettings, ReadOptions):
    path: str  # a file, a folder or a glob
    shots: int | None = None  # of rows that name none, and of harness logs without their results file
    benchmarks: tuple[str, ...] | None = None  # the only ones that it is evaluated on
    judge: str | None = None  # whose verdicts it replays, where the file has several judges'

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.path.strip()), "path must name a file, a folder or a glob")
        require(self.shots is None or self.shots >= 0, "shots must not be negative")
        require(self.benchmarks != (), "benchmarks must name at least one; leave it out for all of them")


class ReplayBackend(Backend[ReplaySettings]):
    settings_type = ReplaySettings
    lane = "instant"
    cached = False

    def __init__(self, name: str, settings: ReplaySettings, workspace: Workspace) -> None:
        super().__init__(name, settings, workspace)
        self._parsed: dict[Path, tuple[str, ReplyFile]] = {}  # with the hash of what was parsed

    def identity(self, kind: Kind) -> dict[str, Any]:
        files: list[dict[str, Any]] = []
        for path in self._paths():
            files.append({"sha256": self._hash(path)})
            if is_harness_log(path):
                log = HarnessLog(path, self.settings.shots)
                files[-1] |= {"task": log.task, "shots": log.shots}
        reading = {
            name: getattr(self.settings, name)
            for name in ("encoding", "delimiter", "sheet", "header_row", "shots", "judge")
        }
        given = {name: value for name, value in reading.items() if value is not None}
        return {"backend": "replay", "files": sorted(files, key=str), **given}

    def supports(self, kind: Kind, benchmark: str) -> bool:
        if self.settings.benchmarks is not None and benchmark not in self.settings.benchmarks:
            return False
        sources = self._sources()
        if all(isinstance(source, HarnessLog) and source.is_foreign_to(benchmark) for source in sources):
            return False
        held = {held for source in sources for held in source.kinds(benchmark)}
        return kind in (held or {"generate"})

    def answer(self, requests: Sequence[Request], job: Job) -> Iterator[tuple[int, Response]]:
        if judged := [request.judged for request in requests if request.judged]:
            verdicts = SavedVerdicts(self._paths(), self.settings, job, self.name, self.settings.judge)
            yield from enumerate(map(verdicts.on, judged))
            return
        sources = self._sources()
        _refuse_unrelated(sources, job)
        labels = {request.item_id: request.labels for request in requests if not request.rotation}
        found = [saved for source in sources for saved in source.saved_for(job, labels)]
        by_key = _index(found, job)
        chosen = [_choose(by_key, request, job.protocol) for request in requests]
        _refuse_other_prompts(chosen, requests, job)
        responses = [_response(saved, request) for saved, request in zip(chosen, requests, strict=True)]
        if missing := [
            r.item_id for r, response in zip(requests, responses, strict=True) if response.status == "missing"
        ]:
            job.log(
                f"{self.name} has no saved answer to {len(missing)} of {len(requests)} requests, "
                f"such as {missing[0]}. They count as unanswered."
                + ("" if found else f" {self._describe(sources, job)}")
            )
        _warn_of_slips(list(by_key.values()), requests, job)
        _mark_unrotated(chosen, requests, job)
        _mark_other_labels(chosen, requests, job)
        yield from enumerate(responses)

    def close(self) -> None:
        self._parsed.clear()

    def _paths(self) -> list[Path]:
        target = self.workspace.resolve(self.settings.path)
        if target.is_file():
            return [target]
        root, pattern = self.workspace.root, str(Path(self.settings.path).expanduser())
        # Path.glob takes no absolute pattern.
        names = [pattern] if target.exists() else glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
        matches = [root / name for name in names]
        paths = set()
        for match in matches:
            folder, files = (match, match.rglob("*")) if match.is_dir() else (match.parent, iter([match]))
            paths |= {
                folder / name for name in table_names(file.relative_to(folder).as_posix() for file in files)
            }
        tables = sorted(path for path in paths if path.is_file() and not is_results_file(path))
        if not tables:
            problem = (
                f"holds no file of replies ({', '.join(TABLE_SUFFIXES)})" if matches else "does not exist"
            )
            raise KorbenchError(f"{target} {problem}. Correct the `path` of the model '{self.name}'.")
        return tables

    def _hash(self, path: Path) -> str:
        try:
            return self.workspace.hashes.of(path)
        except OSError as error:
            raise KorbenchError(f"{path} cannot be read: {error.strerror}. Check the file.") from None

    def _sources(self) -> list[ReplyFile | HarnessLog]:
        sources: list[ReplyFile | HarnessLog] = []
        for path in self._paths():
            digest = self._hash(path)
            if is_harness_log(path):
                sources.append(HarnessLog(path, self.settings.shots))
                continue
            if path not in self._parsed or self._parsed[path][0] != digest:
                self._parsed[path] = digest, ReplyFile(path, self.settings, self.settings.shots or 0)
            sources.append(self._parsed[path][1])
        return sources

    def _describe(self, sources: Sequence[ReplyFile | HarnessLog], job: Job) -> str:
        held = list(dict.fromkeys(entry for source in sources for entry in source.contents()))
        listed = ", ".join(held[:20]) + (", ..." if len(held) > 20 else "")
        return (
            f"{self.settings.path} has no row for '{job.benchmark}' with {job.shots} shots. "
            f"It has {listed or 'no rows'}."
        )


def _refuse_unrelated(sources: Sequence[ReplyFile | HarnessLog], job: Job) -> None:
    logs = [source for source in sources if isinstance(source, HarnessLog)]
    if len(logs) == len(sources) and not any(log.belongs_to(job) for log in logs):
        tasks = sorted({log.task for log in logs})
        subsets = list(dict.fromkeys(item.subset for item in job.items.values()))
        raise KorbenchError(
            f"{logs[0].path} is an lm-evaluation-harness log, but no logged task ({', '.join(tasks[:10])}) "
            f"names a subset of '{job.benchmark}' ({', '.join(subsets[:10])}). Point `path` at this "
            "benchmark's logs, under the names that the harness gave them, or list the model's `benchmarks` "
            "without this one."
        )


def _index(found: Sequence[Saved], job: Job) -> dict[_Key, Saved]:
    by_key: dict[_Key, Saved] = {}
    for saved in found:
        if not saved.serves(job.protocol):
            continue
        earlier = by_key.setdefault(
            (saved.item_id, saved.variant, saved.repeat or 0, saved.turn or 0, saved.protocol), saved
        )
        # The harness puts some CLIcK documents in two tasks.
        in_two_tasks = saved.task != earlier.task and saved.task and earlier.task and "click" in saved.task
        if earlier is not saved and not in_two_tasks:
            raise saved.row.error(
                f"the item {saved.item_id} is repeated from {earlier.place}. "
                + (
                    "Export one model to a file, with `--model`."
                    if saved.row.text("model") != earlier.row.text("model")
                    else "Keep one, or tell them apart by 'shots', 'variant', 'repeat', 'turn' or 'protocol'."
                )
            )
    if found and not by_key:
        first = found[0]
        usable = first.protocol or ("generate" if first.logprobs is None else "label` or `option_text")
        raise first.row.error(
            f"the rows for '{job.benchmark}' with {job.shots} shots do not answer the protocol "
            f"'{job.protocol}'. Set that benchmark's `protocol` to `{usable}`."
        )
    return by_key


def _choose(by_key: dict[_Key, Saved], request: Request, protocol: Protocol) -> Saved | None:
    """The most specific row. A variant alone names a repeat and a turn; a row with neither is the first."""
    at = request.repeat, request.turn
    for place in ((request.variant, *at), (request.variant, 0, 0), (request.first_variant, *at), (None, *at)):
        for wanted in (protocol, None):
            if saved := by_key.get((request.item_id, *place, wanted)):
                return None if saved.task and request.rotation else saved
    return None


def _refuse_other_prompts(chosen: Sequence[Saved | None], requests: Sequence[Request], job: Job) -> None:
    """Ids are often row numbers, which another exam has too. A log's documents were compared already."""
    check = PromptCheck(job.items.values(), job.protocol)
    for saved, request in zip(chosen, requests, strict=True):
        if saved is None or saved.task or not saved.prompt or (request.rotation and saved.variant is None):
            continue
        item = job.items[request.item_id]
        if part := check.difference(saved.prompt, item, request, is_export=saved.is_export):
            raise saved.row.error(
                f"the row's prompt is not that of the item {item.item_id} in '{job.benchmark}': it differs "
                f"in its {part}. Use the files that the replies were made for. If it is the same item in "
                "other words, remove the column 'prompt'."
            )


def _response(saved: Saved | None, request: Request) -> Response:
    if saved is None:
        return Response(status="missing", detail="The replay file has no row for it.")
    response = Response(
        status=saved.status,
        detail=None if saved.status == "ok" else f"So it says in {saved.place}.",
        prompt=saved.prompt,
        reasoning=saved.reasoning,
        shots_dropped=saved.shots_dropped,
    )
    if saved.status not in ("ok", "cut_off"):
        return replace(response, text=saved.text if saved.status == "refused" else None)
    if (saved.logprobs if request.continuations else saved.text) is None and saved.status == "ok":
        return Response(status="missing", detail=f"The answer is null in {saved.place}.")
    if not request.continuations:
        if saved.labels and len(saved.labels) != len(request.labels):
            raise _miscounted(saved, f"{len(saved.labels)} labels", len(request.labels))
        return replace(response, text=saved.text or "", choice_labels=saved.labels)
    if len(saved.logprobs or ()) != len(request.continuations):
        raise _miscounted(saved, f"{len(saved.logprobs or ())} log-probabilities", len(request.continuations))
    return replace(response, logprobs=saved.logprobs)


def _miscounted(saved: Saved, given: str, options: int) -> KorbenchError:
    return saved.row.error(
        f"there are {given}, but {saved.item_id} has {options} options. Give one for each option, in order."
    )


def _mark_unrotated(chosen: Sequence[Saved | None], requests: Sequence[Request], job: Job) -> None:
    rotated = (saved for saved, request in zip(chosen, requests, strict=True) if saved and request.rotation)
    if places := list(dict.fromkeys(saved.place for saved in rotated if saved.variant is None)):
        job.mark("replies not rotated")
        job.log(
            f"Warning: {len(places)} rows, such as {places[0]}, answer one order of the options, but "
            f"'{job.benchmark}' rotates them. Give a row for each `variant`, or remove `rotate_options`."
        )


def _mark_other_labels(chosen: Sequence[Saved | None], requests: Sequence[Request], job: Job) -> None:
    rows = [
        (saved, job.items[request.item_id], request.labels)
        for saved, request in zip(chosen, requests, strict=True)
        if saved and not (saved.task or request.rotation or request.continuations)
    ]
    if odd := under_other_labels(rows):
        job.mark("labels may be misread")
        job.log(
            f"Warning: replies such as that in {odd.place} seem to count the options from 0, or in another "
            """order. Say what their prompt called each option in 'choice_labels', such as ["0", "1"]."""
        )


def _warn_of_slips(rows: Sequence[Saved], requests: Sequence[Request], job: Job) -> None:
    """Rows that are well formed, yet probably not what their writer meant."""
    variants: dict[str, set[int | None]] = {}
    for request in requests:
        variants.setdefault(request.item_id, {None}).add(request.variant)
        variants[request.item_id].add(request.first_variant)
    turns = {request.turn for request in requests}
    used = [saved for saved in rows if saved.item_id in variants and (saved.turn or 0) in turns]
    if unasked := [
        saved for saved in used if not saved.repeat and saved.variant not in variants[saved.item_id]
    ]:
        job.log(
            f"{len(unasked)} rows, such as {unasked[0].place}, have a variant that '{job.benchmark}' "
            "does not ask. Variants count from 0."
        )
    positive = [saved for saved in used if saved.logprobs and max(saved.logprobs) > 1e-3]
    if positive and job.protocol != "generate":
        job.log(
            f"{len(positive)} rows, such as {positive[0].place}, have log-probabilities above 0. "
            "If they are probabilities, confidence and accuracy_norm are wrong: take their logarithm."
        )
