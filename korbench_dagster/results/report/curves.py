"""Scores against shots, training steps and model size. Only current results are drawn."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from korbench_dagster.results.report import parts
from korbench_dagster.results.report.parts import Charts, Limits, Panel, Point, percent, signed, span
from korbench_dagster.results.report.results import Board, Results
from korbench_dagster.results.selection import Row

_MOST_TICKS = 6
_FACTORS = {"parameters": "parameters", "korean_tokens": "Korean pretraining tokens"}


def shot_curves(results: Results, boards: Sequence[Board], limits: Limits) -> Iterator[Charts]:
    """One small chart for each model, all on one scale. A line never joins two protocols."""
    lines: dict[tuple[str, str], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for cell in (cell for board in boards for cell in board.cells if cell["rank"]):
        lines[cell["protocol"], cell["metric"]][cell["model"]].append(cell)
    for (protocol, metric), models in lines.items():
        curves = [cells for cells in models.values() if len(cells) > 1]
        curves = curves[: limits.count("shot curves", len(curves))]
        every = [cell for cells in curves for cell in cells]
        panels = [
            _panel(cells[0]["model"], cells, every, "shots", "shots", list(_shot_effects(results, cells)))
            for cells in curves
        ]
        if panels:
            note = (
                f"Each model's {parts.metric_name(metric)} in percent, with its 95% interval. A change is "
                "paired on the same items, and significant where Holm's adjusted p is below 0.05."
            )
            yield Charts(f"Do shots help? · {protocol}", panels, note)


def _shot_effects(results: Results, cells: Sequence[Row]) -> Iterator[str]:
    for cell in cells[1:]:
        for row in results.of_cell("shot_effects", cell):
            if (row["metric"], row["base_shots"]) == (cell["metric"], cells[0]["shots"]):
                verdict = "significant" if row["is_significant"] else "may be noise"
                yield f"{row['base_shots']} → {row['shots']}: {signed(row['difference'])} points, {verdict}"


def checkpoint_curves(results: Results, board: Board, limits: Limits) -> Iterator[Charts]:
    families: dict[str, list[Row]] = defaultdict(list)
    for row in results.of_benchmark("checkpoint_curves", board.benchmark):
        if (row["shots"], row["protocol"]) == (board.shots, board.protocol):
            families[row["family"] or "checkpoints"].append(row)
    curves = {
        name: sorted(rows, key=lambda row: row["step"]) for name, rows in families.items() if len(rows) > 1
    }
    every = [row for rows in curves.values() for row in rows]
    names = list(curves)[: limits.count("checkpoint curves", len(curves))]
    if panels := [_panel(name, curves[name], every, "step", "training step") for name in names]:
        note = f"Each checkpoint's {parts.metric_name(board.metric)} in percent, with its 95% interval."
        yield Charts(f"Along training · {board.title}", panels, note)


def scaling(results: Results, board: Board) -> Iterator[Charts]:
    points = [row | {"rank": c["rank"]} for c in board.cells for row in results.of_cell("scaling", c)]
    panels = []
    for trend in results.of_board("scaling_trends", board):
        factor = trend["factor"]
        if len(rows := [row for row in points if (row[factor] or 0) > 0]) > 1:
            slope = f"Ten times as many: {_estimate(trend['slope'], trend)}, over {trend['n_models']} models"
            panels.append(
                _panel(f"By {_FACTORS[factor]}", rows, rows, factor, "log scale", [slope], is_log=True)
            )
    notes = ["Numbers are ranks, and orange is a Korean-focused model. A trend shows no cause."] * bool(
        panels
    )
    notes += [
        f"Korean-focused models ({row['n_korean']}) against multilingual ones ({row['n_multilingual']}): "
        f"{_estimate(row['difference'], row)}. Sizes are not allowed for."
        for row in results.of_board("korean_focus", board)
    ]
    if notes:
        yield Charts(f"Size and Korean focus · {board.title}", panels, "\n".join(notes), is_folded=True)


def _estimate(value: float, row: Row) -> str:
    interval = "too few models for an interval"
    if row["ci_low"] is not None:
        interval = f"95% interval {span(row['ci_low'], row['ci_high'], is_signed=True)}"
    return f"{signed(value)} points ({interval})"


def _panel(
    title: str,
    rows: Sequence[Row],
    on_same_axes: Sequence[Row],
    column: str,
    x_label: str,
    notes: Sequence[str] = (),
    *,
    is_log: bool = False,
) -> Panel:
    y, y_ticks = _score_axis(on_same_axes)
    x, x_ticks = _amount_axis([row[column] for row in on_same_axes], math.log10 if is_log else float)
    points = [
        Point(
            x(row[column]),
            y(row["value"]),
            y(row["ci_low"]),
            y(row["ci_high"]),
            f"{row['model']}, {_short(row[column])}: {percent(row['value'])} "
            f"({span(row['ci_low'], row['ci_high'])})",
            str(row["rank"]) if is_log else percent(row["value"]) * (len(rows) <= _MOST_TICKS),
            bool(row.get("korean_focused")),
        )
        for row in rows
    ]
    return Panel(title, points, x_ticks, y_ticks, x_label, not is_log, notes)


def _score_axis(rows: Sequence[Row]) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    lowest, highest = min(row["ci_low"] for row in rows), max(row["ci_high"] for row in rows)
    step = next(step for step in (1, 2, 5, 10, 20, 25) if 100 * (highest - lowest) <= 4.001 * step)
    first: int = math.floor(100 * lowest / step) * step
    last: int = max(math.ceil(100 * highest / step) * step, first + step)

    def place(value: float) -> float:
        return 100 * (last - 100 * value) / (last - first)

    return place, [(place(tick / 100), str(tick)) for tick in range(first, last + 1, step)]


def _amount_axis(
    amounts: Sequence[float], scale: Callable[[float], float]
) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    start, width = scale(min(amounts)), scale(max(amounts)) - scale(min(amounts))

    def place(amount: float) -> float:
        return 8 + 84 * (scale(amount) - start) / width if width else 50

    ticks: list[tuple[float, str]] = []
    for amount in sorted(set(amounts)):
        if not ticks or place(amount) - ticks[-1][0] >= 4 * len(_short(amount)) + 3:
            ticks.append((place(amount), _short(amount)))
    return place, ticks


def _short(amount: float) -> str:
    for size, unit in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if amount >= size:
            return f"{amount / size:.4g}{unit}"
    return f"{amount:.4g}"
