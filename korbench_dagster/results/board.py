"""The leaderboard as people read it: models against benchmarks, with every mark."""

from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from typing import Any, overload

from korbench_dagster.results.display import Panel, Shown
from korbench_dagster.results.marks import marks_of, notes_of, setting_of, shown_score
from korbench_dagster.results.selection import Row

_MOST_REASONS = 3


class Leaderboard(Shown, Sequence[Row]):
    """Rows of the table `leaderboard`, in its order. `models` is the order in which they are shown."""

    def __init__(
        self, columns: Sequence[str], rows: Sequence[Row], models: Sequence[str], *, in_detail: bool = False
    ) -> None:
        self.columns = list(columns)
        self._rows = list(rows)
        present = {row["model"] for row in rows}
        self._models = [model for model in models if model in present]
        self._in_detail = in_detail

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        return self._rows[index]

    def __len__(self) -> int:
        return len(self._rows)

    def panels(self) -> Iterator[Panel]:
        rivals = groupby(self._rows, lambda row: (row["benchmark"], row["shots"], row["protocol"]))
        rankings = [list(rows) for _, rows in rivals]
        if not rankings:
            yield Panel(above=["There is nothing to rank. `korbench status` says what is missing."])
        elif self._in_detail or len(rankings) == 1:
            yield from map(_ranking, rankings)
        elif len(self._models) == 1:
            yield _one_model(self._rows)
        else:
            yield _grid(rankings, self._models)
        if any(row["is_sample"] for row in self._rows):
            yield Panel(
                above=["Sample data is a few model-written items. Its scores say nothing about a model."]
            )


_SCORE_COLUMNS = ("metric", "value", "95% interval", "n", "unanswered", "notes")


def _score(row: Row, notes: Sequence[str]) -> list[Any]:
    value = shown_score(row["value"], row["scale_top"])
    return [row["metric"], value, _interval(row, " to ", 3), row["n"], row["n_unanswered"], "; ".join(notes)]


def _ranking(rows: Sequence[Row]) -> Panel:
    first = rows[0]
    title = [first["benchmark"], f"{first['shots']}-shot", f"protocol {first['protocol']}"]
    lines = []
    for row, below in zip_longest(rows, rows[1:]):
        # The row below is not the table's next where models are left out.
        tie = ["not told apart from the next"] * bool(below and below["model"] in (row["tied_with"] or ()))
        lines.append(
            [row["rank"], row["model"], *_score(row, [*notes_of(row), *_own_setting(row, first), *tie])]
        )
    heading = ", ".join([*title, *setting_of(first, with_defaults=True)])
    return Panel(heading, columns=("rank", "model", *_SCORE_COLUMNS), rows=lines)


def _one_model(rows: Sequence[Row]) -> Panel:
    lines = [
        [row["benchmark"], row["shots"], row["protocol"], *_score(row, [*notes_of(row), *setting_of(row)])]
        for row in rows
    ]
    return Panel(rows[0]["model"], columns=("benchmark", "shots", "protocol", *_SCORE_COLUMNS), rows=lines)


def _grid(rankings: Sequence[Sequence[Row]], models: Sequence[str]) -> Panel:
    """Each protocol has a column of its own, since scores compare only within one."""
    headings, columns = [], []
    for rows in rankings:
        first = rows[0]
        shared = [mark for mark in marks_of(first) if all(mark in marks_of(row) for row in rows)]
        shared = [mark for mark in shared if mark in ("sample", "limited", "partial")]
        heading = [
            f"{first['benchmark']}, {first['shots']}-shot",
            f"{first['metric']}, {first['protocol']}",
            ", ".join([f"n={first['n']}", *shared, *setting_of(first)]),
        ]
        headings.append("\n".join(heading))
        ranked = [row for row in rows if row["rank"] is not None]
        best = ranked[0] if len(ranked) > 1 else None
        columns.append({row["model"]: _grid_cell(row, first, best, shared) for row in rows})
    below = [
        "Scores are followed by their 95% intervals. * is the best of its column, or not told apart from it."
    ]
    reasons = list(dict.fromkeys(row["stale_reason"] for rows in rankings for row in rows if row["is_stale"]))
    if reasons:
        more = "; `korbench status` has the rest" * (len(reasons) > _MOST_REASONS)
        below.append(f"STALE: {'; '.join(reasons[:_MOST_REASONS])}{more}.")
    lines = [[model, *(column.get(model, "") for column in columns)] for model in models]
    return Panel(columns=("model", *headings), rows=lines, below=below, is_grid=True)


def _grid_cell(row: Row, first: Row, best: Row | None, shared: Sequence[str]) -> str:
    is_top = best is not None and (row["rank"] == best["rank"] or best["model"] in (row["tied_with"] or ()))
    parts = [shown_score(row["value"], row["scale_top"], 4 if row["scale_top"] else 3) + "*" * is_top]
    parts += [f"[{interval}]"] if (interval := _interval(row, ", ", 2)) else []
    notes = [mark.upper() if mark in ("stale", "incomplete") else mark for mark in marks_of(row)]
    notes = [note for note in notes if note not in shared] + _own_setting(row, first)
    notes += [f"n={row['n']}"] * (row["n"] != first["n"])
    notes += [f"{row['n_unanswered']} unanswered"] * bool(row["n_unanswered"])
    return " ".join([*parts, ", ".join(notes)]).strip()


def _interval(row: Row, joint: str, digits: int) -> str:
    if row["ci_low"] is None:
        return ""
    top, digits = (row["scale_top"], digits - 1) if row["scale_top"] else (1, digits)
    return f"{row['ci_low'] * top:.{digits}f}{joint}{row['ci_high'] * top:.{digits}f}"


def _own_setting(row: Row, first: Row) -> list[str]:
    """A stale result may have had another prompt or judge than the one in the heading."""
    return setting_of(row, with_defaults=True) if setting_of(row) != setting_of(first) else []
