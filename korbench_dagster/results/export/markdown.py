"""The leaderboard as Markdown, for a model card."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from korbench_dagster.results.display import markdown_row, markdown_text
from korbench_dagster.results.marks import MEANINGS, count_marks, marks_of, setting_of, shown_score
from korbench_dagster.results.selection import Row, Selection

_HEADER = (
    "Model",
    "Shots",
    "Protocol",
    "Metric",
    "Score (%)",
    "95% interval",
    "n",
    "Unanswered",
    "Setting",
    "Notes",
)
_ALIGNMENT = ("---", "--:", "---", "---", "--:", "--:", "--:", "--:", "---", "---")


def write_markdown(selection: Selection, tables: Sequence[str], path: Path) -> None:
    path.write_text("\n".join(_lines(selection)) + "\n", encoding="utf-8", newline="\n")


def _lines(selection: Selection) -> Iterator[str]:
    rows = selection.rows("FROM leaderboard")
    yield "## Results on Korean benchmarks"
    yield ""
    yield (
        f"Measured with korbench {selection.about()['korbench_version']}. An unanswered item scores 0. "
        "Compare only scores that share a benchmark, shots and protocol."
    )
    is_one_model = len({row["model"] for row in rows}) == 1
    yield from _one_table(rows) if is_one_model else _rankings(rows)
    yield from legend(rows)
    yield from ("", "<details><summary>What is needed to repeat these results</summary>", "", "```json")
    # In a fence only a line of backticks is special, and JSON keeps a string on one line.
    yield json.dumps(_provenance(rows), ensure_ascii=False, indent=1).replace("<", "\\u003c")
    yield from ("```", "", "</details>")


def _provenance(rows: Iterable[Row]) -> list[Row]:
    """One entry for each benchmark and state of its data, with the results that were made from it."""
    entries: dict[tuple[str, ...], Row] = {}
    for row in rows:
        shared = ("benchmark", "benchmark_settings", "data_revision", "data_hashes")
        entry = entries.setdefault(tuple(row[key] for key in shared), _parsed(row, shared) | {"results": []})
        own = ("model", "shots", "protocol", "model_fingerprint", "model_identity", "versions", "finished_at")
        entry["results"].append(_parsed(row, (*own, "origins") if row["origins"] else own))
    return list(entries.values())


def _parsed(row: Row, keys: Iterable[str]) -> Row:
    as_json = ("benchmark_settings", "data_hashes", "model_identity", "versions")
    return {key: json.loads(row[key]) if key in as_json else row[key] for key in keys}


def _one_table(rows: Sequence[Row]) -> Iterator[str]:
    yield from ("", markdown_row(("Benchmark", *_HEADER)), markdown_row(("---", *_ALIGNMENT)))
    yield from (markdown_row((markdown_text(row["benchmark"]), *_result(row))) for row in rows)


def _rankings(rows: Sequence[Row]) -> Iterator[str]:
    for (benchmark, shots, protocol), group in groupby(rows, itemgetter("benchmark", "shots", "protocol")):
        yield from ("", f"### {markdown_text(benchmark)}, {shots}-shot, {protocol}", "")
        yield from (markdown_row(("Rank", *_HEADER)), markdown_row(("--:", *_ALIGNMENT)))
        board = list(group)
        for row in board:
            is_tied = row["tied_with_next"] and any(other["model"] == row["next_model"] for other in board)
            notes = ["not told apart from the next"] if is_tied else []
            yield markdown_row((str(row["rank"] or "–"), *_result(row, *notes)))


def _result(row: Row, *notes: str) -> list[str]:
    return [
        markdown_text(row["model"]),
        str(row["shots"]),
        row["protocol"],
        markdown_text(row["metric"]),
        *_score(row),
        f"{row['n']:,}",
        f"{row['n_unanswered']:,}",
        markdown_text(", ".join(setting_of(row, with_defaults=True))),
        ", ".join([*(f"**{markdown_text(mark)}**" for mark in marks_of(row)), *notes]),
    ]


def _score(row: Row) -> tuple[str, str]:
    """With its interval, in percent or in the points of a judge's scale."""
    value, top = row["value"], row["scale_top"]
    score = shown_score(value, top) if top or value is None else f"{100 * value:.2f}"
    if row["ci_low"] is None:
        return score, "–"
    factor, digits = (top, 2) if top else (100, 1)
    return score, " to ".join(f"{factor * row[end]:.{digits}f}" for end in ("ci_low", "ci_high"))


def legend(rows: Iterable[Row]) -> list[str]:
    """The lines that explain the marks which these results carry."""
    marks = [mark for mark in count_marks(rows) if mark in MEANINGS]
    return [""] * bool(marks) + [f"- **{mark}**: {MEANINGS[mark]}" for mark in marks]
