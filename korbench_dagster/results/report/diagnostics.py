"""Signs that a score does not mean what it seems to."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from korbench_dagster.results.marks import scale_of
from korbench_dagster.results.report import parts
from korbench_dagster.results.report.parts import Entry, Limits, Link, Table, decimal, label, percent, prose
from korbench_dagster.results.report.results import Board, Results
from korbench_dagster.results.selection import Row

_CAUSES = {"invalid": "unreadable", "refused": "refused", "cut_off": "cut off", "too_long": "too long"}
_CAUSES |= {"missing": "missing"}


def _chance(rows: Sequence[Row], cell: Row) -> Entry:
    row = next((row for row in rows if row["metric"] == cell["metric"]), rows[0])
    text = {"above": "above", "below": "below", "chance": "at chance"}[row["verdict"]]
    return Entry(text, f"chance is {percent(row['chance'])}%", style="warn" * (row["verdict"] != "above"))


def _places(rows: Sequence[Row], cell: Row) -> Entry:
    rows = sorted(rows, key=lambda row: row["position"])
    top = max(rows, key=lambda row: (row["is_favoured"], row["share"] - row["expected_share"]))
    highest = max(row["share"] for row in rows) or 1
    return Entry(
        f"favours place {top['position'] + 1}" if top["is_favoured"] else "none favoured",
        f"{percent(top['share'])}%, not {percent(top['expected_share'])}%" if top["is_favoured"] else "",
        ", ".join(f"{row['position'] + 1}: {percent(row['share'])}%" for row in rows),
        "warn" * top["is_favoured"],
        bars=[(row["share"] / highest, row["is_favoured"]) for row in rows],
    )


def _unanswered(rows: Sequence[Row], cell: Row) -> Entry:
    (row,) = rows
    return Entry(
        f"{percent(row['share'])}%",
        ", ".join(f"{row[f'n_{cause}']:,} {name}" for cause, name in _CAUSES.items() if row[f"n_{cause}"]),
        style="warn" * bool(row["is_high"]),
        link=Link(cell["number"], verdict="unanswered") if row["n_unanswered"] else None,
    )


def _calibration(rows: Sequence[Row], cell: Row) -> Entry:
    total = sum(row["n"] for row in rows)
    sure, right = (sum(row["n"] * row[key] for row in rows) / total for key in ("confidence", "accuracy"))
    return Entry(f"{percent(rows[0]['ece'])} points", f"{100 * sure:.0f}% sure, {100 * right:.0f}% right")


def _rotation(rows: Sequence[Row], cell: Row) -> Entry:
    (row,) = rows
    always = row["accuracy_every_rotation"]
    return Entry(
        f"{percent(row['consistency'])}%", "" if always is None else f"{percent(always)}% always right"
    )


def _repeats(rows: Sequence[Row], cell: Row) -> Entry:
    row = next((row for row in rows if row["metric"] == cell["metric"]), rows[0])
    spread, lowest, highest = (
        percent(row[key], scale_of(cell, row["metric"])) for key in ("spread", "lowest", "highest")
    )
    return Entry(f"±{spread} points", f"from {lowest} to {highest}")


_SIGNS: dict[str, tuple[str, Callable[[Sequence[Row], Row], Entry]]] = {
    "chance_levels": ("Against guessing", _chance),
    "option_bias": ("Options picked", _places),
    "unanswered": ("Unanswered", _unanswered),
    "calibration": ("Calibration error", _calibration),
    "rotation_consistency": ("Same pick when rotated", _rotation),
    "repeat_spread": ("Spread between repeats", _repeats),
}


def warning_signs(results: Results, board: Board, limits: Limits) -> Iterator[Table]:
    cells = [cell for cell in board.cells[: limits.rows] if cell["rank"]]
    signs = {table: sign for table, sign in _SIGNS.items() if any(results.of_cell(table, c) for c in cells)}
    rows = [
        [
            results.name(cell),
            *(
                show(found, cell) if (found := results.of_cell(table, cell)) else Entry("–")
                for table, (_, show) in signs.items()
            ),
        ]
        for cell in cells
    ]
    if rows:
        count = sum("warn" in entry.style for row in rows for entry in row)
        title = f"Diagnostics · {board.title} · {parts.counted(count, 'warning') if count else 'no warnings'}"
        columns = ["Model", *(name for name, _ in signs.values())]
        yield Table(title, columns, rows, is_folded=len(signs) == 1)


def about_the_benchmark(results: Results, benchmark: str, limits: Limits) -> Iterator[Table]:
    """What is not of one leaderboard."""
    for build in (_protocols, _label_errors, _departures, _ratings, _defects):
        table = build(results, benchmark, limits)
        if table.rows:
            yield table


def _first(results: Results, table: str, benchmark: str, limits: Limits) -> list[Row]:
    rows = results.of_benchmark(table, benchmark)
    return rows[: limits.count(f"rows of {table}", len(rows))]


def _item(row: Row) -> Entry:
    return Entry(
        row["item_id"][:100], style="label", link=Link(benchmark=row["benchmark"], item=row["item_id"])
    )


def _protocols(results: Results, benchmark: str, limits: Limits) -> Table:
    rows = [
        [
            results.name(results.cell(row, benchmark=benchmark), f"{row['shots']}-shot"),
            Entry(
                row["protocol_b"],
                row["benchmark_b"],
                style="label",
                marks=results.cell(row, benchmark=row["benchmark_b"])["marks"],
            ),
            Entry(f"{percent(row['agreement'])}%", f"of {row['n_answered']:,}"),
            Entry(decimal(row["kappa"])),
            Entry(percent(row["accuracy_a"]), row["protocol_a"]),
            Entry(percent(row["accuracy_b"]), row["protocol_b"]),
        ]
        for row in _first(results, "protocol_agreement", benchmark, limits)
    ]
    columns = ["Model", "Against", "Same pick", "Kappa", "Accuracy here", "Accuracy there"]
    note = "Over the items that both entries asked. Nothing is ranked or tested across protocols."
    return Table("Agreement between protocols", columns, rows, note, is_folded=True)


def _label_errors(results: Results, benchmark: str, limits: Limits) -> Table:
    rows = [
        [
            _item(row),
            *([prose(row["question"])] if results.has_item_text else []),
            prose(
                f"{row['gold'] + 1}. {row['gold_text']}" if row["gold_text"] else f"option {row['gold'] + 1}"
            ),
            prose(
                f"{row['answer'] + 1}. {row['answer_text']}"
                if row["answer_text"]
                else f"option {row['answer'] + 1}"
            ),
            Entry(f"{row['n_agreeing']} of {row['n_models']}"),
        ]
        for row in _first(results, "likely_label_errors", benchmark, limits)
    ]
    columns = ["Item", *["Question"] * results.has_item_text, "Marked right", "Models prefer", "Votes"]
    total = len(results.of_benchmark("likely_label_errors", benchmark))
    note = "Nearly all models miss these in the same way. Check their labels; they are scored as marked."
    return Table(f"Likely label errors · {parts.counted(total, 'item')}", columns, rows, note, is_folded=True)


def _departures(results: Results, benchmark: str, limits: Limits) -> Table:
    rows = [
        [
            results.name(results.cell(row), row["protocol"]),
            _item(row),
            *([prose(row["question"])] if results.has_item_text else []),
            *(
                Entry((row[f"{who}_answer"] or "")[:60], f"{percent(row[f'{who}_answer_share'])}% of people")
                for who in ("model", "survey")
            ),
        ]
        for row in _first(results, "survey_departures", benchmark, limits)
    ]
    columns = ["Model", "Item", *["Question"] * results.has_item_text, "Model's pick", "Survey's pick"]
    note = "The three questions on which each model is furthest from the survey."
    return Table("Departures from the survey", columns, rows, note, is_folded=True)


def _ratings(results: Results, benchmark: str, limits: Limits) -> Table:
    rows = [
        [
            label((row["rater"] or "all raters")[:100]),
            label(parts.metric_name(row["metric"])),
            Entry(f"{row['n']:,}", f"{row['n_superseded']:,} superseded" if row["n_superseded"] else ""),
            Entry(f"{percent(row['agreement'])}%"),
            *(Entry(decimal(row[key])) for key in ("kappa", "pearson", "spearman")),
        ]
        for row in _first(results, "rating_agreement", benchmark, limits)
    ]
    columns = ["Rater", "Metric", "Rated", "Agreement", "Kappa", "Pearson", "Spearman"]
    return Table("People against the automatic verdicts", columns, rows, is_folded=True)


def _defects(results: Results, benchmark: str, limits: Limits) -> Table:
    found = results.of_benchmark("errata", benchmark)
    counts = Counter(kind for kind, _ in {(row["kind"], row["item_id"]) for row in found})
    examples = {row["kind"]: row for row in reversed(found)}
    rows = [
        [label(kind), Entry(f"{counts[kind]:,}"), _item(row), *[prose(row["reason"])] * results.has_item_text]
        for kind, row in sorted(examples.items())
    ]
    columns = ["Defect", "Items", "Such as", *["What is wrong"] * results.has_item_text]
    return Table("Known defects in the data", columns, rows, "The text is left as it is.", is_folded=True)
