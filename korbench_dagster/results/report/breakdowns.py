"""A score taken apart by subset, instruction category and metric, and set beside published ones."""

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter

from korbench_dagster.results.marks import scale_of
from korbench_dagster.results.report import parts, rankings
from korbench_dagster.results.report.parts import Entry, Limits, Table, label, metric_name, percent, span
from korbench_dagster.results.report.results import Board, Results, heat_entry
from korbench_dagster.results.selection import Row

_REPEATS_NOTE = (
    "pass@k is the chance that one of k samples is right. The majority vote takes the commonest answer. "
    "The other metrics are means over the repeats."
)
_KITE_NOTE = (
    "Strict and loose are the makers' scorer. Corrected is korbench's reading of what the Korean says."
)
_TOO_SHORT_NOTE = " The items under too_short could not be looked for, and are among the clean ones too."
_GROUPINGS = {"category": "instruction category", "instruction": "instruction type"}


def breakdowns(results: Results, board: Board, limits: Limits) -> Iterator[Table]:
    cells = board.cells[: limits.rows]  # The leaderboard has counted those that are cut.
    found = [{(row["subset"], row["metric"]): row for row in results.of_cell("metrics", c)} for c in cells]
    metrics: dict[str, list[str]] = {}
    for subset, metric in sorted({key for rows in found for key in rows}, key=_in_order):
        metrics.setdefault(subset, []).append(metric)

    def heat_map(title: str, columns: dict[tuple[str, str], str], note: str, folded: bool) -> Table:
        keys = list(columns)[: limits.count("columns of heat maps", len(columns), limits.columns)]
        rows = [
            [results.name(cell), *(heat_entry(cell, own[key]) if key in own else Entry("–") for key in keys)]
            for cell, own in zip(cells, found, strict=True)
        ]
        headings = ["Model", *(columns[key] for key in keys)]
        return Table(f"{title} · {board.title}", headings, rows, note, style="matrix", is_folded=folded)

    def by_subset(subsets: Sequence[str], name: Callable[[str], str]) -> dict[tuple[str, str], str]:
        # A free-text subset has a metric of its own.
        chosen = {s: board.metric if board.metric in metrics[s] else metrics[s][0] for s in subsets}
        return {(s, m): name(s) + f"\n{metric_name(m)}" * (m != board.metric) for s, m in chosen.items()}

    note = f"{metric_name(board.metric)} {parts.unit(board.top)}, with its 95% interval."
    note = note[0].upper() + note[1:]
    tasks = [subset for subset in metrics if subset not in ("all", "macro") and ":" not in subset]
    if len(tasks) > 1:
        pools = {"all": "all\npooled", "macro": "macro\nmean"}
        shown = [*(pool for pool in pools if pool in metrics), *tasks]
        yield heat_map("By subset", by_subset(shown, lambda s: pools.get(s, s)), note, folded=False)
    for prefix in dict.fromkeys(subset.partition(":")[0] for subset in metrics if ":" in subset):
        group = [subset for subset in metrics if subset.startswith(f"{prefix}:")]
        if len(group) > 1:
            columns = by_subset(group, lambda subset: subset.partition(":")[2])
            is_main = prefix == ("category" if board.metric.startswith("instruction") else "overlap")
            title = _GROUPINGS.get(prefix, prefix) if board.metric.startswith("instruction") else prefix
            said = note + _TOO_SHORT_NOTE * ("overlap:too_short" in group)
            yield heat_map(f"By {title}", columns, said, folded=not is_main)
    if len(metrics["all"]) > 1 and board.metric != "sva":
        columns = {("all", metric): _heading(cells[0], metric) for metric in metrics["all"]}
        notes = {"instruction_corrected": _KITE_NOTE, "pass_at_1": _REPEATS_NOTE}
        note = "\n".join(text for metric, text in notes.items() if metric in metrics["all"])
        yield heat_map("Every metric", columns, note, folded=False)


def _in_order(key: tuple[str, str]) -> list[object]:
    return [parts.in_natural_order(part) for part in key]


def _heading(cell: Row, metric: str) -> str:
    top = scale_of(cell, metric)
    return metric_name(metric) + f"\n{parts.unit(top)}" * bool(top)


def survey_baselines(results: Results, board: Board, limits: Limits) -> Iterator[Table]:
    """SVA is the leaderboard's own metric, and is drawn there."""
    cells = board.cells[: limits.rows]
    meanings = {
        "a_sva": "As SVA, with the two agreeing options pooled, and the two disagreeing ones.",
        "n_sva": "As SVA where one side has a majority. Elsewhere the neutral option scores 1, and others 0.",
    }
    for metric, meaning in meanings.items():
        found = [(c, r) for c in cells for r in results.of_cell("kornat_summary", c) if r["metric"] == metric]
        if found:
            guides = rankings.survey_guides(results, cells, metric)
            axis, top = rankings.axis_for(max(row["ci_high"] for _, row in found), guides)
            rows = [
                [
                    Entry(style="rank"),
                    results.name(cell),
                    Entry(percent(row["mean"]), span(row), style="score"),
                    rankings.plotted(row["mean"], row, top),
                    Entry(f"±{percent(row['spread'])}", parts.counted(len(row["by_wording"]), "wording")),
                ]
                for cell, row in found
            ]
            title = f"{metric_name(metric)} against its baselines · {board.title}"
            columns = ["", "Model", f"{metric_name(metric)} %", "", "Spread"]
            yield Table(title, columns, rows, meaning, style="ranking", axis=axis)


def published(results: Results, benchmark: str, limits: Limits) -> Iterator[Table]:
    found = results.of_benchmark("beside_published", benchmark)
    if not any(row["origin"] == "project" for row in found):
        return
    keys = sorted(
        {(row["subset"], row["metric"]) for row in found}, key=lambda k: (k[0] not in ("all", "macro"), k)
    )
    lines: dict[tuple[object, ...], list[Row]] = {}
    for row in found:
        lines.setdefault(itemgetter("origin", "model", "shots", "protocol")(row), []).append(row)
    notes = list(dict.fromkeys(f"{row['source']}. {row['note']}" for row in found if row["source"]))
    own, theirs = (
        sorted(
            (line for key, line in lines.items() if key[0] == origin),
            key=lambda line: results.in_order(line[0]["model"]),
        )
        for origin in ("project", "published")
    )
    rows, any_own = [], results.cell(own[0][0])
    for line in (*own[: limits.count("rows beside published results", len(own))], *theirs):
        first, values = line[0], {(row["subset"], row["metric"]): row["value"] for row in line}
        cited = sorted({notes.index(f"{row['source']}. {row['note']}") + 1 for row in line if row["source"]})
        setting = [f"{first['shots']}-shot" if first["shots"] is not None else "", first["protocol"]]
        below, style = " · ".join(filter(None, setting)), "published" * bool(cited)
        rows.append(
            [
                Entry(first["model"], below, style="label model published")
                if cited
                else results.name(results.cell(first), below),
                label(f"published {cited}" if cited else "this project"),
                *(Entry(percent(values.get(key), scale_of(any_own, key[1])), style=style) for key in keys),
            ]
        )
    columns = ["Model", "Origin", *(f"{subset}\n{metric_name(metric)}" for subset, metric in keys)]
    yield Table(
        "Beside published results",
        columns,
        rows,
        note="\n".join(f"[{number}] {note}" for number, note in enumerate(notes, 1)),
        lead="In the order of names, and never ranked: prompts, decoding and scoring differ.",
        is_folded=True,
    )
