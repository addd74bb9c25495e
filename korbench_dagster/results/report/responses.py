"""The data behind the searchable view: as many responses as fit in a number of bytes.

Items are taken whole, with every model's response. They are drawn evenly from the subsets, in an order that
does not depend on the verdicts. The benchmark that has used the fewest bytes goes next.
"""

import heapq
import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from korbench_dagster.results.selection import Row, Selection

LONGEST_TEXT = 6_000
_MOST_RESPONSES = 100_000  # Beyond this, a phone searches slowly.
_BATCH_RESPONSES = 8_000

_ITEM_ORDER = """
    SELECT item_id, n FROM (
        SELECT item_id, min(subset) AS subset, count(DISTINCT (model, shots, variant)) AS n
        FROM scores WHERE benchmark = $benchmark GROUP BY item_id
    )
    ORDER BY row_number() OVER (PARTITION BY subset ORDER BY md5(item_id)), md5(subset)
"""
_RESPONSES = """
    WITH wanted AS (
        SELECT $benchmark AS benchmark, unnest($items) AS item_id, unnest(range(len($items))) AS place
    ),
    verdicts AS (
        SELECT
            model, benchmark, shots, item_id, variant, place, subset,
            answer, answer_text, outcome, matched_by,
            list(metric ORDER BY metric) AS metrics, list(round(value, 4) ORDER BY metric) AS values,
            list(weight ORDER BY metric) AS weights
        FROM scores JOIN wanted USING (benchmark, item_id)
        WHERE benchmark = $benchmark
        GROUP BY ALL
    ),
    checks AS (
        SELECT
            model, shots, item_id, variant,
            list((instruction_id, strict, loose, corrected, reason[:500], groups) ORDER BY position)
                AS checks
        FROM instruction_checks SEMI JOIN wanted USING (benchmark, item_id)
        WHERE benchmark = $benchmark
        GROUP BY ALL
    ),
    opinions AS (
        SELECT
            model, shots, item_id, variant,
            list((judge, is_swapped, score, status, detail[:500], {opinion}) ORDER BY judge, is_swapped)
                AS opinions
        FROM judgements SEMI JOIN wanted USING (benchmark, item_id)
        WHERE benchmark = $benchmark
        GROUP BY ALL
    )
    SELECT
        verdicts.* EXCLUDE (answer_text), checks, opinions,
        wording, rotation, repeat, turn, status, shots_dropped,
        if(turn > 0, string_split(prompt, '\n\n[user]\n')[2:][-1][:{longest}], NULL) AS last_message,
        detail[:500] AS detail,
        list_transform(choice_logprobs, lambda x: printf('%.3f', x)) AS logprobs,
        {texts}, choices, gold, items.groups,
        list_transform(distribution, lambda x: round(x, 4)) AS distribution
    FROM verdicts
    JOIN (FROM predictions WHERE benchmark = $benchmark) USING (model, benchmark, shots, item_id, variant)
    LEFT JOIN checks USING (model, shots, item_id, variant)
    LEFT JOIN opinions USING (model, shots, item_id, variant)
    LEFT JOIN items USING (benchmark, item_id)
    ORDER BY place, model, shots, variant
"""


def _clipped(column: str) -> str:
    """Keeps both ends, since a prompt ends with its question and a reply often with its answer."""
    half = LONGEST_TEXT // 2
    gap = f"printf('\n[… %d characters left out …]\n', length({column}) - {LONGEST_TEXT})"
    ends = f"left({column}, {half}) || {gap} || right({column}, {half})"
    return f"if(length({column}) > {LONGEST_TEXT}, {ends}, {column})"


_TEXTS = ("prompt", "response", "reasoning", "question", "passage", "gold_text", "answer_text")


def as_script_data(value: Any) -> str:
    """JSON that cannot end the element that holds it."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return text.replace("<", "\\u003c")


class Responses:
    """Each value is stored once, in `pool`, and named by its place there. responses.js reads this layout."""

    def __init__(self, selection: Selection, cells: Sequence[Row], budget: int) -> None:
        self._selection = selection
        self._cells = {(cell["model"], cell["benchmark"], cell["shots"]): cell["number"] for cell in cells}
        self._pool = {"null": 0}
        self._rows: list[str] = []
        self._size = 0
        self.n_clipped = 0
        self._fill(sorted({cell["benchmark"] for cell in cells}), budget)

    def __len__(self) -> int:
        return len(self._rows)

    def as_json(self) -> str:
        return f'{{"pool":[{",".join(self._pool)}],"rows":[{",".join(self._rows)}]}}'

    def _fill(self, benchmarks: Sequence[str], budget: int) -> None:
        queue = [(0, name, self._items_of(name)) for name in benchmarks]
        while queue:
            spent, name, items = heapq.heappop(queue)
            before, pooled, item = self._size, len(self._pool), next(items, None)
            if item is None:
                continue
            rows = [as_script_data(self._packed(row)) for row in item]
            self._size += sum(len(row) + 1 for row in rows)
            if self._size > budget or len(self._rows) + len(rows) > _MOST_RESPONSES:
                while len(self._pool) > pooled:
                    self._pool.popitem()
                self._size = before
                continue
            self._rows += rows
            self.n_clipped += sum(row["is_clipped"] for row in item)
            heapq.heappush(queue, (spent + self._size - before, name, items))

    def _items_of(self, benchmark: str) -> Iterator[list[Row]]:
        texts = [f"{_clipped(column)} AS {column}" for column in _TEXTS]
        lengths = ", ".join(f"length({column})" for column in ("prompt", "response", "reasoning"))
        query = _RESPONSES.format(
            texts=", ".join([f"greatest(0, {lengths}) > {LONGEST_TEXT} AS is_clipped", *texts]),
            opinion=f"{_clipped('response')}, {_clipped('reasoning')}",
            longest=LONGEST_TEXT,
        )
        order, batch, count = self._selection.rows(_ITEM_ORDER, {"benchmark": benchmark}), [], 0
        for item in order:
            batch.append(item["item_id"])
            count += item["n"]
            if count >= _BATCH_RESPONSES or item is order[-1]:
                rows = self._selection.rows(query, {"benchmark": benchmark, "items": batch})
                yield from (list(group) for _, group in groupby(rows, itemgetter("place")))
                batch, count = [], 0

    def _packed(self, row: Row) -> list[int]:
        place = self._place
        item = [row[key] for key in ("item_id", "subset", "groups", "gold", "gold_text", "distribution")]
        verdict = [row[key] for key in ("outcome", "answer", "metrics", "values", "weights", "matched_by")]
        request = [
            row[key]
            for key in (
                "variant",
                "wording",
                "rotation",
                "status",
                "detail",
                "shots_dropped",
                "repeat",
                "turn",
            )
        ]
        choices = row["choices"] and [choice[:LONGEST_TEXT] for choice in row["choices"]]
        packed = [
            self._cells[row["model"], row["benchmark"], row["shots"]],
            place([*item, place(row["question"]), place(row["passage"]), place(choices)]),
            place(verdict),
            place(request),
            # By paragraph, so that examples and instructions are stored once.
            place(row["prompt"] and [place(part) for part in row["prompt"].split("\n\n")]),
            place(row["response"]),
            place(row["logprobs"] and " ".join(row["logprobs"])),
            place(row["reasoning"]),
            place(row["checks"] and [place(check) for check in row["checks"]]),
            place(row["answer_text"] if row["answer"] is None else None),
            place(row["opinions"] and [place(opinion) for opinion in row["opinions"]]),
            place(row["last_message"]),
        ]
        while not packed[-1]:
            packed.pop()
        return packed

    def _place(self, value: Any) -> int:
        if value is None:
            return 0
        text = as_script_data(value)
        if text not in self._pool:
            self._pool[text] = len(self._pool)
            self._size += len(text.encode()) + 1
        return self._pool[text]
