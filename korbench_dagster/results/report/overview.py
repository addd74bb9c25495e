"""The first screen: which model is best where, and which leads are real."""

from collections.abc import Sequence
from dataclasses import replace

from korbench_dagster.results.report import parts
from korbench_dagster.results.report.parts import Entry, Limits, Link, Table
from korbench_dagster.results.report.rankings import pairs_of, top_group
from korbench_dagster.results.report.results import Board, Results
from korbench_dagster.results.selection import Row


def leaders(results: Results, boards: Sequence[Board], limits: Limits) -> Table:
    rows = []
    for board in boards[: limits.count("rows on who leads", len(boards))]:
        first, second, *_ = *(cell for cell in board.cells if cell["rank"]), None, None
        marks = results.shared_marks(board.benchmark)
        rows.append(
            [
                Entry(
                    board.benchmark, board.title, style="label place", marks=marks, section=board.benchmark
                ),
                results.name(first) if first else Entry("–", style="label model"),
                Entry(
                    parts.percent(first["value"] if first else None, board.top), board.measure, style="score"
                ),
                _lead(results, board, first, second),
                results.name(second, parts.percent(second["value"], board.top))
                if second
                else Entry(style="label"),
            ]
        )
    note = (
        "A lead is clear where paired tests tell the first model from every other, at 0.05 after Holm's "
        "correction. Click a verdict to read the two side by side."
    )
    return Table(
        "Who leads where", ["Benchmark", "First", "Score", "Lead", "Second"], rows, note, style="leaders"
    )


def _lead(results: Results, board: Board, first: Row | None, second: Row | None) -> Entry:
    n_ranked = len(results.ranks[board.benchmark, board.shots, board.protocol])
    if first is None:
        return Entry("not ranked", "no result is current", style="label verdict")
    if first["rank"] > 1:
        return Entry(f"#{first['rank']} of {n_ranked}", "the leader was left out", style="label verdict")
    if n_ranked == 1:
        return Entry("no rival", "the only ranked model", style="label verdict")
    link = Link(first["number"], rival=second["number"]) if second else None
    if first["is_sample"]:
        return Entry("says nothing", "on sample data", style="label verdict", link=link)
    if n_tied := len(top_group(results, board)) - 1:
        return Entry(
            "tie", f"with {parts.counted(n_tied, 'other model')}", style="label verdict tie", link=link
        )
    if first["p_next"] is None:
        return Entry("untested", "no paired test covers the metric", style="label verdict", link=link)
    gaps = [
        f"{parts.signed(row['difference'], board.top)} points, "
        for row in pairs_of(results, board)
        if (row["model_a"], row["model_b"]) == (first["model"], first["next_model"])
    ]
    note = f"{''.join(gaps)}p {parts.p_value(first['p_next'])}"
    return Entry("clear lead", note, style="label verdict clear", link=link)


def every_result(results: Results, boards: Sequence[Board], limits: Limits) -> Table:
    """Models are in the order of their names and steps, since nothing is ranked across benchmarks."""
    boards = boards[: limits.count("columns of the overview", len(boards), limits.columns)]
    found = [_headlines(results, board) for board in boards]
    models = sorted({model for entries in found for model in entries}, key=results.in_order)
    rows = [
        [results.model(model), *(entries.get(model, Entry("–")) for entries in found)]
        for model in models[: limits.count("rows of the overview", len(models))]
    ]
    columns = ["\n".join([board.benchmark, board.title, board.measure]) for board in boards]
    note = (
        "With 95% intervals. Bold is a clear lead, and “tie” is a model that cannot be told from the first. "
        "Columns are not comparable."
    )
    marks = {place: results.shared_marks(board.benchmark) for place, board in enumerate(boards, 1)}
    return Table("Every result", ["Model", *columns], rows, note, style="matrix", column_marks=marks)


def _headlines(results: Results, board: Board) -> dict[str, Entry]:
    entries, best = {}, top_group(results, board)
    for cell in board.cells:
        entry = results.score(cell)
        if cell["model"] in best and not cell["is_sample"]:
            if len(best) > 1:
                entry = replace(entry, note=f"tie · {entry.note}", style=f"{entry.style} tied")
            elif cell["p_next"] is not None:
                entry = replace(entry, style=f"{entry.style} best")
        entries[cell["model"]] = entry
    return entries
