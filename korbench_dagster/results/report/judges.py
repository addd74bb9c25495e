"""How far a benchmark's judges can be trusted."""

from collections.abc import Iterator, Sequence

from korbench_dagster.results.report import parts
from korbench_dagster.results.report.parts import Entry, Limits, Table, decimal, label, percent, span
from korbench_dagster.results.report.results import Board, Results
from korbench_dagster.results.selection import Row


def corrected_scores(results: Results, board: Board, limits: Limits) -> Iterator[Table]:
    rows = [
        [
            results.name(cell),
            Entry(percent(row["value"], board.top), span(row, board.top), style="score"),
            Entry(percent(row["judge_value"], board.top)),
            Entry(
                percent(row["rating_value"], board.top),
                span({end: row[f"rating_{end}"] for end in ("ci_low", "ci_high")}, board.top),
            ),
            Entry(f"{row['n_rated']:,}", f"of {row['n']:,}"),
        ]
        for cell in board.cells[: limits.rows]
        for row in results.of_cell("corrected_scores", cell)
    ]
    if rows:
        columns = ["Model", f"Corrected {parts.unit(board.top)}", "Judge alone", "People alone", "Rated"]
        note = "The score that people would give, with its 95% interval, if they rated a random sample."
        yield Table(f"Corrected by people's ratings · {board.title}", columns, rows, note)


def trust(results: Results, benchmark: str) -> Iterator[Table]:
    agreements = results.of_benchmark("judge_agreement", benchmark)
    rows = [
        [
            label(row["judge"]),
            _agreement(
                [pair for pair in agreements if pair["judge"] == row["judge"] and not pair["other_judge"]]
            ),
            _agreement(
                [p for p in agreements if p["other_judge"] and row["judge"] in (p["judge"], p["other_judge"])]
            ),
            _length(row),
            _position(row),
        ]
        for row in sorted(results.of_benchmark("judge_bias", benchmark), key=lambda row: row["judge"])
    ]
    if rows:
        columns = ["Judge", "Against people", "Against other judges", "Score and length", "Wins shown first"]
        note = (
            "r is Pearson's correlation. Long replies may really be better, so only a correlation beyond "
            "people's ratings shows a preference. A fair judge gives 50% of wins to the reply shown first."
        )
        yield Table("How far the judges can be trusted", columns, rows, note)


def _agreement(pairs: Sequence[Row]) -> Entry:
    """Of several, the worst."""
    if not pairs:
        return Entry("–")
    row = max(pairs, key=lambda pair: pair["mean_distance"])
    note = f"r {decimal(row['pearson'])}, over {parts.counted(row['n'], 'verdict')}"
    return Entry(f"{'up to ' * (len(pairs) > 1)}{decimal(row['mean_distance'])} points apart", note)


def _length(row: Row) -> Entry:
    beyond = row["length_correlation_beyond_people"]
    note = "" if beyond is None else f"{decimal(beyond)} beyond people's ratings"
    return Entry(
        "–" if row["length_correlation"] is None else f"r {decimal(row['length_correlation'])}", note
    )


def _position(row: Row) -> Entry:
    if not row["n_pairs"]:
        return Entry("–")
    note = f"p {parts.p_value(row['p_position'])}; {percent(row['order_consistency'])}% alike in both orders"
    return Entry(f"{percent(row['first_share'])}%", note, style="warn" * (row["p_position"] < 0.05))
