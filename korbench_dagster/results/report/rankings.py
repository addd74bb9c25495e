"""Leaderboards with their intervals, and the paired tests behind them."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from korbench_dagster.results.marks import scale_of, setting_of
from korbench_dagster.results.report import parts
from korbench_dagster.results.report.parts import Axis, Entry, Interval, Limits, Link, Table, percent, span
from korbench_dagster.results.report.results import Board, Results
from korbench_dagster.results.selection import Row


def ranking(results: Results, board: Board, limits: Limits) -> Table:
    cells = board.cells[: limits.count("rows at the foot of leaderboards", len(board.cells))]
    levels = [row for cell in cells for row in results.of_cell("chance_levels", cell)]
    guides = [(row["chance"], "chance") for row in levels if row["metric"] == board.metric][:1]
    guides += survey_guides(results, cells, board.metric)
    # A benchmark's leaderboards share one axis.
    highest = max(row["ci_high"] or 0 for row in results.of_benchmark("leaderboard", board.benchmark))
    axis, top = axis_for(highest, guides, board.top)
    rows = [
        [
            Entry(str(cell["rank"] or "–"), style="rank"),
            results.name(cell, _remark(results, board, cell)),
            _headline(board, cell),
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
    return Table(
        f"Leaderboard · {board.title}",
        ["#", "Model", board.measure, "", "Unanswered"],
        rows,
        note=f"Made with {', '.join(setting_of(board.cells[0], with_defaults=True))}.",
        lead=_lead(results, board),
        style="ranking",
        axis=axis,
    )


def _headline(board: Board, cell: Row) -> Entry:
    """A stale result may be on another scale than its column's."""
    top = scale_of(cell, cell["metric"])
    own_unit = f" {parts.unit(top)}" * (top != board.top)
    return Entry(percent(cell["value"], top) + own_unit, span(cell, top), style="score")


def survey_guides(results: Results, cells: Sequence[Row], metric: str) -> list[tuple[float, str]]:
    """KorNAT's baselines. A stale cell has none."""
    rows = [
        row for cell in cells for row in results.of_cell("kornat_summary", cell) if row["metric"] == metric
    ]
    names = {"all_neutral": "always neutral", "best": "best possible", "reference": "KorNAT's pass mark"}
    found = {name: row[column] for row in rows for column, name in names.items() if row[column] is not None}
    return [(value, name) for name, value in found.items()]


def axis_for(
    highest: float, guides: Sequence[tuple[float, str]], scale_top: float | None = None
) -> tuple[Axis, float]:
    """An axis from zero, and the value at its end."""
    highest = max([highest, *(value for value, _ in guides)])
    step = 0.2 if highest > 0.5 else 0.1
    steps = max(math.ceil(round(highest / step, 9)), 2)
    top = steps * step
    ticks = [(100 * k / steps, f"{(scale_top or 100) * k * step:g}") for k in range(steps + 1)]
    return Axis(ticks, [(100 * value / top, f"{name} {percent(value)}") for value, name in guides]), top


def plotted(value: float, row: Row, top: float) -> Entry:
    is_current = row["is_complete"] and not row["is_stale"]
    ends = value, row["ci_low"], row["ci_high"]
    interval = None if None in ends else Interval(*(100 * end / top for end in ends))
    return Entry(style="plot" if is_current else "plot unranked", interval=interval)


def _remark(results: Results, board: Board, cell: Row) -> str:
    remarks = [cell["stale_reason"][:200]] if cell["is_stale"] else []
    if setting_of(cell) != setting_of(board.cells[0]):
        remarks += setting_of(cell, with_defaults=True)
    remarks += [f"{cell['n_missing']:,} rows missing"] * bool(cell["n_missing"])
    pooled = {
        row["metric"]: row["value"]
        for row in results.of_cell("metrics", cell)
        if row["subset"] == cell["subset"]
    }
    remarks += [
        f"{parts.metric_name(metric)} {percent(pooled[metric])}"
        for metric in (f"pass_at_{cell['repeats']}", "majority")
        if metric in pooled
    ]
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


def top_group(results: Results, board: Board) -> set[str]:
    """The project's first models, and those that cannot be told from the first of them."""
    ranks = results.ranks[board.benchmark, board.shots, board.protocol]
    best = {model for model, rank in ranks.items() if rank == 1}
    first = min(best, default=None)
    for cell in board.cells:
        if cell["model"] == first:
            best |= set(cell["tied_with"])
        elif first in (cell["tied_with"] or ()):
            best.add(cell["model"])
    return best


def _lead(results: Results, board: Board) -> str:
    first = board.cells[0]
    if first["rank"] != 1 or first["next_model"] is None or first["is_sample"]:
        return ""
    if n_tied := len(top_group(results, board)) - 1:
        return f"No clear leader: the first cannot be told apart from {parts.counted(n_tied, 'other model')}."
    if first["p_next"] is None:
        return f"No paired test covers {parts.metric_name(board.metric)}, so go by the intervals."
    return "The first leads: the paired tests tell it apart from every other ranked model."


def pairs_of(results: Results, board: Board) -> list[Row]:
    """The headline's tests, with the better model first: the leader's, neighbours', and then the rest."""
    order = {cell["model"]: place for place, cell in enumerate(board.cells)}
    pairs = [
        row if order[row["model_a"]] < order[row["model_b"]] else _swapped(row)
        for row in results.of_board("comparisons", board)
        if row["metric"] == board.metric
    ]

    def interest(row: Row) -> tuple[bool, int, int]:
        above, below = order[row["model_a"]], order[row["model_b"]]
        return above > 0, below - above, above

    return sorted(pairs, key=interest)


def paired_tests(results: Results, board: Board, limits: Limits) -> Iterator[Table]:
    pairs, rows = pairs_of(results, board), []
    for row in pairs[: limits.count("paired tests of models far apart", len(pairs))]:
        a, b = (results.cell(row, model=row[side]) for side in ("model_a", "model_b"))
        counts = "" if row["n_a_better"] is None else f"{row['n_a_better']:,} won, {row['n_b_better']:,} lost"
        rows.append(
            [
                results.name(a, f"#{a['rank']}"),
                results.name(b, f"#{b['rank']}"),
                Entry(parts.signed(row["difference"], board.top), style="best" * bool(row["is_significant"])),
                Entry(span(row, board.top, is_signed=True)),
                Entry(
                    "differs" if row["is_significant"] else "not told apart",
                    f"corrected p {parts.p_value(row['p_adjusted'])}, {row['test']}",
                    style="label",
                ),
                Entry("side by side", counts, style="label", link=Link(a["number"], rival=b["number"])),
            ]
        )
    if rows:
        columns = ["Model", "Against", "Points", "95% interval", "At 0.05", "Items"]
        note = (
            "The leader's pairs come first, and then neighbours. Each pair is tested on the same items. "
            "Holm's correction covers p, and not the interval. So a pair whose interval excludes 0 "
            "may still not be told apart."
        )
        yield Table(f"Paired tests · {board.title}", columns, rows, note, style="pairs", is_folded=True)


def _swapped(row: Row) -> Row:
    ends = {"difference": "difference", "ci_low": "ci_high", "ci_high": "ci_low"}
    negated = {key: None if row[other] is None else 0.0 - row[other] for key, other in ends.items()}
    sides = {
        "model_a": "model_b",
        "model_b": "model_a",
        "n_a_better": "n_b_better",
        "n_b_better": "n_a_better",
    }
    return row | negated | {key: row[other] for key, other in sides.items()}
