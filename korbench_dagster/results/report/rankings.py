"""Leaderboards with their intervals, and the paired tests behind them."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from korbench_dagster.results.report import parts
from korbench_dagster.results.report.parts import (
    Axis,
    Entry,
    Interval,
    Limits,
    Link,
    Table,
    label,
    percent,
    span,
)
from korbench_dagster.results.report.results import Board, Results
from korbench_dagster.results.selection import Row


def overview(results: Results, boards: Sequence[Board], limits: Limits) -> Table:
    """Models are in the order of their names, since nothing is ranked across benchmarks."""
    boards = boards[: limits.count("columns of the overview", len(boards), limits.columns)]
    found = [{cell["model"]: cell for cell in board.cells} for board in boards]
    models = sorted({model for cells in found for model in cells}, key=str.casefold)
    rows = [
        [Entry(model, style="label model"), *(_headline(results, cells.get(model)) for cells in found)]
        for model in models[: limits.count("rows of the overview", len(models))]
    ]
    columns = [f"{board.benchmark}\n{board.title}\n{parts.metric_name(board.metric)}" for board in boards]
    note = "Percent, with 95% intervals. Bold is first in its column. Columns are not comparable."
    marks = {place: results.shared_marks(board.benchmark) for place, board in enumerate(boards, 1)}
    return Table("Every result", ["Model", *columns], rows, note, style="matrix", column_marks=marks)


def _headline(results: Results, cell: Row | None) -> Entry:
    if cell is None:
        return Entry("–")
    return Entry(
        percent(cell["value"]),
        span(cell["ci_low"], cell["ci_high"]),
        f"n = {cell['n']:,}; {cell['n_unanswered']:,} unanswered",
        "unranked" if cell["rank"] is None else parts.heat(cell["value"]) + " best" * (cell["rank"] == 1),
        results.own_marks(cell),
        Link(cell["number"]),
    )


def ranking(results: Results, board: Board, limits: Limits) -> Table:
    cells = board.cells[: limits.count("rows at the foot of leaderboards", len(board.cells))]
    levels = [row for cell in cells for row in results.of_cell("chance_levels", cell)]
    guides = [(row["chance"], "chance") for row in levels if row["metric"] == board.metric][:1]
    guides += survey_guides(results, cells, board.metric)
    # A benchmark's leaderboards share one axis.
    highest = max(row["ci_high"] for row in results.of_benchmark("leaderboard", board.benchmark))
    axis, top = axis_for(highest, guides)
    rows = [
        [
            Entry(str(cell["rank"] or "–"), style="rank"),
            results.name(cell, _remark(results, cell)),
            Entry(percent(cell["value"]), span(cell["ci_low"], cell["ci_high"]), style="score"),
            plotted(cell["value"], cell, top),
            Entry(
                f"{cell['n_unanswered']:,}",
                f"of {cell['n']:,}",
                style="count" + " warn" * (cell["n_unanswered"] > 0.05 * cell["n"]),
                link=Link(cell["number"], verdict="unanswered") if cell["n_unanswered"] else None,
            ),
        ]
        for cell in cells
    ]
    columns = ["#", "Model", f"{parts.metric_name(board.metric)} %", "", "Unanswered"]
    return Table(f"Leaderboard · {board.title}", columns, rows, lead=_lead(board), style="ranking", axis=axis)


def survey_guides(results: Results, cells: Sequence[Row], metric: str) -> list[tuple[float, str]]:
    """KorNAT's baselines. A stale cell has none."""
    rows = [
        row for cell in cells for row in results.of_cell("kornat_summary", cell) if row["metric"] == metric
    ]
    names = {"all_neutral": "always neutral", "best": "best possible", "reference": "KorNAT's pass mark"}
    found = {name: row[column] for row in rows for column, name in names.items() if row[column] is not None}
    return [(value, name) for name, value in found.items()]


def axis_for(highest: float, guides: Sequence[tuple[float, str]]) -> tuple[Axis, float]:
    """An axis from zero, and the value at its end."""
    highest = max([highest, *(value for value, _ in guides)])
    step = 0.2 if highest > 0.5 else 0.1
    steps = max(math.ceil(round(highest / step, 9)), 2)
    top = steps * step
    ticks = [(100 * k / steps, f"{100 * k * step:.0f}") for k in range(steps + 1)]
    return Axis(ticks, [(100 * value / top, f"{name} {percent(value)}") for value, name in guides]), top


def plotted(value: float, row: Row, top: float) -> Entry:
    is_current = row["is_complete"] and not row["is_stale"]
    interval = Interval(*(100 * end / top for end in (value, row["ci_low"], row["ci_high"])))
    return Entry(style="plot" if is_current else "plot unranked", interval=interval)


def _remark(results: Results, cell: Row) -> str:
    remarks = [cell["stale_reason"][:200]] if cell["is_stale"] else []
    if cell["tied_with"]:
        remarks.append(f"not told apart from {_ties(results, cell)}")
    for row in results.of_cell("chance_levels", cell):
        if row["metric"] == cell["metric"] and row["verdict"] != "above":
            remarks.append("below chance" if row["verdict"] == "below" else "at chance")
    if any(row["is_favoured"] for row in results.of_cell("option_bias", cell)):
        remarks.append("favours one option")
    return " · ".join(remarks)


def _ties(results: Results, cell: Row) -> str:
    """By rank, which is short, unless a rank is shared with a model that can be told apart."""
    rivals, tied = results.ranks[cell["benchmark"], cell["shots"], cell["protocol"]], set(cell["tied_with"])
    ranks = {rivals[model] for model in tied}
    if {model for model, rank in rivals.items() if rank in ranks} <= {*tied, cell["model"]}:
        return _ranges(sorted(ranks))
    return parts.counted(len(tied), "other model")


def _ranges(ranks: Sequence[int]) -> str:
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(ranks), lambda pair: pair[1] - pair[0])]
    return ", ".join(f"#{run[0]}" if len(run) == 1 else f"#{run[0]}–{run[-1]}" for run in runs)


def _lead(board: Board) -> str:
    first = board.cells[0]
    if first["rank"] != 1 or first["next_model"] is None or first["is_sample"]:
        return ""
    if first["p_next"] is None:
        return f"No paired test covers {parts.metric_name(board.metric)}, so go by the intervals."
    if ties := first["tied_with"]:
        others = parts.counted(len(ties), "other model")
        return f"No clear leader: {first['model']} cannot be told apart from {others}."
    return f"{first['model']} leads, and the paired tests tell it apart from every other ranked model."


def paired_tests(results: Results, board: Board, limits: Limits) -> Iterator[Table]:
    order = {cell["model"]: place for place, cell in enumerate(board.cells)}
    pairs = [
        row if order[row["model_a"]] < order[row["model_b"]] else _swapped(row)
        for row in results.of_board("comparisons", board)
        if row["metric"] == board.metric
    ]
    # Neighbours come first, since theirs are the differences in doubt.
    pairs.sort(key=lambda row: (order[row["model_b"]] - order[row["model_a"]], order[row["model_a"]]))
    rows = [
        [
            label(row["model_a"]),
            label(row["model_b"]),
            Entry(parts.signed(row["difference"]), style="best" * bool(row["is_significant"])),
            Entry(span(row["ci_low"], row["ci_high"], is_signed=True)),
            Entry(parts.p_value(row["p_adjusted"])),
            label("differs" if row["is_significant"] else "not told apart"),
            label(row["test"]),
        ]
        for row in pairs[: limits.count("paired tests of models far apart", len(pairs))]
    ]
    if rows:
        columns = ["Model", "Against", "Points", "95% interval", "Adjusted p", "At 0.05", "Test"]
        note = "Each pair is tested on the same items. Holm's correction covers p, and not the interval."
        yield Table(f"Paired tests · {board.title}", columns, rows, note, is_folded=True)


def _swapped(row: Row) -> Row:
    ends = {"difference": "difference", "ci_low": "ci_high", "ci_high": "ci_low"}
    negated = {key: None if row[other] is None else 0.0 - row[other] for key, other in ends.items()}
    return row | negated | {"model_a": row["model_b"], "model_b": row["model_a"]}
