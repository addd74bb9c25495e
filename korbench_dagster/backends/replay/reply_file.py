"""A table of saved replies, one row for each item."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import cast, get_args

from korbench_dagster.backends.base import Job
from korbench_dagster.backends.replay.saved import Saved, finite_numbers, whole_number
from korbench_dagster.backends.replies import status_of_ending
from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.core.records import Kind, Protocol, Status
from korbench_dagster.core.spreadsheets import as_plain_text
from korbench_dagster.readers import ReadOptions, Row, as_list, as_text, compose_hangul, read_table

_OPTIONAL = ("response", "choice_logprobs", "shots", "variant", "repeat", "turn", "protocol", "prompt")
_EXPORTED = ("model", "protocol", "variant", "status", "prompt")
_ENDINGS = ("status", "finish_reason", "native_finish_reason", "stop_reason", "done_reason")
_OWN_STATUSES: dict[str, Status] = {
    **dict.fromkeys(("cut_off", "cutoff", "cut off", "cut-off", "truncated", "incomplete"), "cut_off"),
    "refused": "refused",
    "missing": "missing",
    "too_long": "too_long",
}


class ReplyFile:
    def __init__(self, path: Path, options: ReadOptions, usual_shots: int) -> None:
        self.path = path
        self._usual_shots = usual_shots
        table = read_table(
            path,
            required=("benchmark", "item_id"),
            aliases=dict.fromkeys(_OPTIONAL, ()),
            options=options,
            verbatim=True,
        )
        if not {"response", "choice_logprobs"} & set(table.columns):
            raise KorbenchError(
                f"{path} has no column 'response' or 'choice_logprobs'. "
                f"Columns found: {', '.join(table.headers)}. Rename the one that holds the replies."
            )
        self._is_export = {*_EXPORTED} <= {*table.columns}
        self._kinds: dict[str, set[Kind]] = {}
        self._rows: dict[str, list[Row]] = defaultdict(list)
        for row in table.rows:
            self._rows[benchmark_key(_name(row, "benchmark"))].append(row)

    def kinds(self, benchmark: str) -> set[Kind]:
        """The kinds of request that this benchmark's rows answer."""
        if benchmark not in self._kinds:
            rows = self._rows.get(benchmark_key(benchmark), ())
            kinds = self._kinds[benchmark] = set()
            if any(row.text("choice_logprobs").strip() for row in rows):
                kinds.add("likelihood")
            if any(row.text("response") for row in rows):
                kinds.add("generate")
        return self._kinds[benchmark]

    def contents(self) -> Iterator[str]:
        for benchmark, rows in self._rows.items():
            for shots in sorted({row.text("shots").strip() or str(self._usual_shots) for row in rows}):
                yield f"'{benchmark}' with {shots} shots"

    def saved_for(self, job: Job, usual_labels: Mapping[str, Sequence[str]]) -> Iterator[Saved]:
        for row in self._rows.get(benchmark_key(job.benchmark), ()):
            shots = whole_number(row, "shots")
            if (self._usual_shots if shots is None else shots) != job.shots:
                continue
            item_id = _name(row, "item_id")
            if item_id not in job.items and not job.knows_item(item_id):
                example = next(iter(job.items), "history/0")
                raise row.error(
                    f"'{job.benchmark}' has no item {item_id[:80]!r}. "
                    f"An id is <subset>/<key>, such as '{example}', and row numbers count from 0."
                )
            if not (row.has("response") or row.has("choice_logprobs")):
                raise row.error("the row has no 'response'. Write null for an item that got no reply.")
            logprobs = _logprobs(row)
            # In CSV a row of log-probabilities has an empty response, not a null one.
            silent = row.get("response") is None or (logprobs is not None and not row.text("response"))
            yield Saved(
                row=row,
                place=f"{self.path.name}, line {row.line}",
                item_id=item_id,
                variant=whole_number(row, "variant"),
                repeat=whole_number(row, "repeat"),
                turn=whole_number(row, "turn"),
                protocol=_protocol(row, logprobs is not None, silent),
                text=None if silent else self._text(row, "response"),
                logprobs=logprobs,
                prompt=self._text(row, "prompt") or None,
                labels=_labels(row),
                reasoning=self._text(row, "reasoning") or None,
                status=_status(row),
                shots_dropped=whole_number(row, "shots_dropped") or 0,
                is_export=self._is_export,
            )

    def _text(self, row: Row, column: str) -> str:
        """Without the apostrophe that our CSV export puts before what looks like a formula."""
        text = row.text(column)
        is_defused = (
            self._is_export and self.path.suffix == ".csv" and text and as_plain_text(text[1:]) == text
        )
        return text[1:] if is_defused else text


def _status(row: Row) -> Status:
    flag = row.text("cut_off").strip().lower().removesuffix(".0")
    if flag not in ("", "true", "false", "1", "0"):
        raise row.error(f"'cut_off' is {flag[:40]!r}, but must be true or false.")
    words = [row.text(column).strip().lower() for column in _ENDINGS]
    status = next((_OWN_STATUSES[word] for word in words if word in _OWN_STATUSES), status_of_ending(*words))
    if status == "ok" and flag in ("true", "1"):
        return "cut_off"
    return "missing" if status == "failed" else status


def _labels(row: Row) -> tuple[str, ...] | None:
    if not row.text("choice_labels").strip():
        return None
    labels = tuple(as_text(label).strip() for label in as_list(row.get("choice_labels")) or ())
    if not (labels and all(labels)):
        raise row.error(
            """'choice_labels' must list what the prompt called the options, such as ["0", "1"]."""
        )
    return labels


def benchmark_key(name: str) -> str:
    """The config allows no two names that differ only in these ways."""
    return unicodedata.normalize("NFKC", name).lower().replace("-", "_")


def _name(row: Row, column: str) -> str:
    name = compose_hangul(row.text(column)).strip()
    if not name:
        raise row.error(f"'{column}' is empty. Every row needs one.")
    return name


def _logprobs(row: Row) -> tuple[float, ...] | None:
    if not row.text("choice_logprobs").strip():
        return None
    values = as_list(row.get("choice_logprobs"))
    if values is None:
        raise row.error("'choice_logprobs' must be a list of finite numbers, such as [-1.5, -0.2, -3.0].")
    return finite_numbers(values, row, "choice_logprobs")


def _protocol(row: Row, has_logprobs: bool, silent: bool) -> Protocol | None:
    name = row.text("protocol").strip().lower()
    if not name:
        return None
    if name not in get_args(Protocol):
        raise row.error(f"the protocol {name[:40]!r} is unknown. {suggest(name, get_args(Protocol))}")
    if name != "generate" and not has_logprobs and not silent:
        raise row.error(f"a row for '{name}' needs 'choice_logprobs'. A reply in text is for 'generate'.")
    return cast(Protocol, name)
