"""A table of saved verdicts, in the columns of `judgements`."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import cast

from korbench_dagster.backends.base import Job
from korbench_dagster.backends.replay.reply_file import benchmark_key
from korbench_dagster.backends.replay.saved import whole_number
from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.core.records import SAVED_SCORE, Judged, Response, Status
from korbench_dagster.readers import ReadOptions, Row, compose_hangul, read_table

_OPTIONAL = (
    *("model", "benchmark", "shots", "variant", "repeat", "turn", "judge", "is_swapped"),
    *("prompt", "response", "score", "status"),
)
_KEPT_STATUSES = ("cut_off", "refused", "too_long", "missing", "failed")  # The others come of reading.


class SavedVerdicts:
    def __init__(
        self, paths: Iterable[Path], options: ReadOptions, job: Job, name: str, judge: str | None
    ) -> None:
        rows = [
            row
            for path in paths
            for row in _read(path, options)
            if benchmark_key(_text(row, "benchmark") or job.benchmark) == benchmark_key(job.benchmark)
            and whole_number(row, "shots") in (None, job.shots)
        ]
        self._rows: dict[str, list[Row]] = defaultdict(list)
        for row in _of_one_judge(rows, name, judge):
            item_id = _text(row, "item_id")
            if item_id not in job.items and not job.knows_item(item_id):
                raise row.error(
                    f"'{job.benchmark}' has no item {item_id[:80]!r}. "
                    f"An id is <subset>/<key>, such as '{next(iter(job.items), '')}'."
                )
            self._rows[item_id].append(row)

    def on(self, judged: Judged) -> Response:
        rows = [row for row in self._rows.get(judged.request.item_id, ()) if _is_about(row, judged)]
        rows = [row for row in rows if _text(row, "model")] or rows
        if not rows:
            return Response(status="missing", detail=f"No verdict on {judged.request.item_id} is saved.")
        if len(rows) > 1:
            raise rows[1].error(
                f"the verdict on {judged.request.item_id} is repeated from line {rows[0].line}. "
                "Keep one, or tell them apart by 'model', 'turn', 'repeat' or 'is_swapped'."
            )
        prompt = rows[0].text("prompt")
        if not (prompt or _text(rows[0], "model") or judged.is_only_model):
            raise rows[0].error("the project has several models. Say in 'model' whose reply was judged.")
        if prompt and not all(_shows(prompt, text) for text in judged.replies):
            detail = f"The saved verdict on {judged.request.item_id} is about another reply."
            return Response(status="missing", detail=detail)
        return _response(rows[0])


def _read(path: Path, options: ReadOptions) -> list[Row]:
    aliases = dict.fromkeys(_OPTIONAL, ())
    table = read_table(path, required=("item_id",), aliases=aliases, options=options, verbatim=True)
    if not {"response", "score"} & set(table.columns):
        raise KorbenchError(
            f"{path} has no column 'response' or 'score'. Columns found: {', '.join(table.headers)}. "
            "Rename the one that holds the verdicts."
        )
    return table.rows


def _of_one_judge(rows: Sequence[Row], name: str, chosen: str | None) -> list[Row]:
    judges = sorted({_text(row, "judge") for row in rows} - {""})
    if chosen is None and len(judges) <= 1:
        return list(rows)
    if rows and (chosen or name) not in judges:
        raise KorbenchError(
            f"The saved verdicts are by {', '.join(judges) or 'no named judge'}. Say whose to replay with "
            f"models.{name}.judge. {suggest(chosen, judges) if chosen and judges else ''}".rstrip()
        )
    return [row for row in rows if _text(row, "judge") == (chosen or name)]


def _is_about(row: Row, judged: Judged) -> bool:
    """A row that does not say is about the first repeat and the first turn, of any model."""
    request, variant = judged.request, whole_number(row, "variant")
    place = whole_number(row, "repeat") or 0, whole_number(row, "turn") or 0
    is_placed = place == (request.repeat, request.turn) and variant in (
        None,
        request.variant,
        request.first_variant,
    )
    return (
        _text(row, "model") in ("", judged.model)
        and (is_placed or (variant == request.variant and place == (0, 0)))
        and (_text(row, "is_swapped").lower() in ("true", "1", "1.0", "yes")) == judged.is_swapped
    )


def _shows(prompt: str, reply: str) -> bool:
    """The prompt may be the JSON of chat turns, and a spreadsheet may have changed its line breaks."""
    spellings = (reply, json.dumps(reply, ensure_ascii=False)[1:-1], json.dumps(reply)[1:-1])
    squeezed = "".join(compose_hangul(prompt).split())
    return any("".join(compose_hangul(text).split()) in squeezed for text in spellings)


def _response(row: Row) -> Response:
    text, written, prompt = row.text("response"), _text(row, "score"), row.text("prompt") or None
    if (status := _text(row, "status")) in _KEPT_STATUSES:
        return Response(status=cast(Status, status), text=text or None, prompt=prompt)
    if not written:
        return Response(status="ok" if text else "missing", text=text or None, prompt=prompt)
    try:
        score = float(written)
    except ValueError:
        score = math.inf
    if math.isinf(score):
        raise row.error(f"'score' is {written[:40]!r}, but must be a number, or empty.")
    if text.strip() not in ("", repr(score)):
        return Response(text=text, prompt=prompt)
    if math.isnan(score):
        return Response(status="missing", prompt=prompt)
    return Response(text=repr(score), prompt=prompt, engine=SAVED_SCORE)


def _text(row: Row, column: str) -> str:
    return compose_hangul(row.text(column)).strip()
