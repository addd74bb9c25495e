"""Scores against shots, training steps and model size. A line joins only current results."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from operator import itemgetter

from korbench_dagster.results.marks import scale_of
from korbench_dagster.results.report import parts
from korbench_dagster.results.report.parts import (
    Charts,
    Entry,
    Limits,
    Link,
    Panel,
    Point,
    percent,
    signed,
    span,
)
from korbench_dagster.results.report.results import Board, Results
from korbench_dagster.results.selection import Row

_MOST_TICKS = 6
_MOST_OPEN = 9  # With more charts than this, their block starts folded.
_FACTORS = {
    "parameters": "parameters",
    "training_tokens": "training tokens",
    "korean_tokens": "Korean pretraining tokens",
}


def shot_curves(results: Results, boards: Sequence[Board], limits: Limits) -> Iterator[Charts]:
    """One small chart for each model, all on one scale. A line never joins two protocols."""
    lines: dict[tuple[str, str, float | None], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for cell in (cell for board in boards for cell in board.cells):
        lines[cell["protocol"], cell["metric"], scale_of(cell, cell["metric"])][cell["model"]].append(cell)
    for (protocol, metric, top), models in lines.items():
        curves = [models[name] for name in sorted(models, key=results.in_order) if _is_a_curve(models[name])]
        curves = curves[: limits.count("shot curves", len(curves))]
        every = [cell for cells in curves for cell in cells]
        panels = [
            _panel(results, cells[0]["model"], cells, every, "shots", list(_shot_effects(results, cells)))
            for cells in curves
        ]
        if panels:
            note = (
                f"Each model's {parts.metric_name(metric)} {parts.unit(top)}, with its 95% interval. "
                "A change is paired on the same items, and significant where Holm's adjusted p is below 0.05."
            )
            yield Charts(f"Do shots help? · {protocol}", panels, note, is_folded=len(panels) > _MOST_OPEN)


def _is_a_curve(cells: Sequence[Row]) -> bool:
    return len(cells) > 1 and any(cell["value"] is not None for cell in cells)


def _shot_effects(results: Results, cells: Sequence[Row]) -> Iterator[Entry]:
    current = [cell for cell in cells if cell["rank"]]
    for base, cell in product(current[:1], current[1:]):
        for row in results.of_cell("shot_effects", cell):
            if (row["metric"], row["base_shots"]) == (cell["metric"], base["shots"]):
                change = signed(row["difference"], scale_of(cell, cell["metric"]))
                verdict = "significant" if row["is_significant"] else "may be noise"
                text = f"{row['base_shots']} → {row['shots']}: {change} points, {verdict}"
                yield Entry(text, link=Link(cell["number"], rival=base["number"]))


def checkpoint_curves(results: Results, board: Board, limits: Limits) -> Iterator[Charts]:
    families: dict[str, list[Row]] = defaultdict(list)
    for cell in board.cells:
        for row in results.of_cell("checkpoint_curves", cell):
            families[row["family"] or "checkpoints"].append(cell | {"step": row["step"]})
    curves = {
        name: sorted(rows, key=itemgetter("step")) for name, rows in families.items() if _is_a_curve(rows)
    }
    every = [row for rows in curves.values() for row in rows]
    names = sorted(curves, key=parts.in_natural_order)[: limits.count("checkpoint curves", len(curves))]
    if panels := [_panel(results, name, curves[name], every, "step") for name in names]:
        note = f"Each checkpoint's {board.measure}, with its 95% interval."
        yield Charts(f"Along training · {board.title}", panels, note)


def scaling(results: Results, board: Board) -> Iterator[Charts]:
    points = [row | cell for cell in board.cells for row in results.of_cell("scaling", cell)]
    panels = []
    for trend in results.of_board("scaling_trends", board):
        factor = trend["factor"]
        if len(rows := [row for row in points if (row[factor] or 0) > 0]) > 1:
            slope = _estimate(trend["slope"], trend, board.top)
            told = Entry(f"Ten times as many: {slope}, over {trend['n_models']} models")
            panels.append(_panel(results, f"By {_FACTORS[factor]}", rows, rows, factor, [told]))
    notes = ["Numbers are ranks, and orange is a Korean-focused model. A trend shows no cause."] * bool(
        panels
    )
    notes += [
        f"Ten times the {_FACTORS[row['factor']]}, at the same "
        f"{'training tokens' if row['factor'] == 'parameters' else 'size'}: "
        f"{_estimate(row['slope'], row, board.top)}, over {row['n_models']} models."
        for row in results.of_board("size_against_tokens", board)
    ]
    notes += [
        f"Korean-focused models ({row['n_korean']}) against multilingual ones ({row['n_multilingual']}): "
        f"{_estimate(row['difference'], row, board.top)}. Sizes are not allowed for."
        for row in results.of_board("korean_focus", board)
    ]
    if notes:
        yield Charts(f"Size and Korean focus · {board.title}", panels, "\n".join(notes), is_folded=True)


def _estimate(value: float, row: Row, top: float | None) -> str:
    interval = "too few models for an interval"
    if row["ci_low"] is not None:
        interval = f"95% interval {span(row, top, is_signed=True)}"
    return f"{signed(value, top)} points ({interval})"


def _panel(
    results: Results,
    title: str,
    cells: Sequence[Row],
    on_same_axes: Sequence[Row],
    column: str,
    notes: Sequence[Entry] = (),
) -> Panel:
    """Every chart is drawn here, from results, so that each point has its marks."""
    is_log, top = column in _FACTORS, scale_of(cells[0], cells[0]["metric"])
    y, y_ticks = _score_axis([cell for cell in on_same_axes if cell["value"] is not None], top or 100)
    x, x_ticks = _amount_axis([cell[column] for cell in on_same_axes], math.log10 if is_log else float)
    points, marked = [], defaultdict(list)
    for cell in cells:
        marks, amount, score = results.own_marks(cell), _short(cell[column]), percent(cell["value"], top)
        for mark in marks:
            marked[mark].append(f"#{cell['rank']}" if is_log else str(cell[column]))
        if cell["value"] is None:
            continue
        styles = {"accented": cell.get("korean_focused"), "marked": marks, "unranked": not cell["rank"]}
        points.append(
            Point(
                x(cell[column]),
                y(cell["value"]),
                y(cell["ci_low"]),
                y(cell["ci_high"]),
                title=", ".join([cell["model"], f"{amount}: {score} ({span(cell, top)})", *cell["marks"]]),
                label=str(cell["rank"]) if is_log else score * (len(cells) <= _MOST_TICKS),
                style=" ".join(style for style, applies in styles.items() if applies),
                is_joined=bool(cell["rank"]) and not is_log,
            )
        )
    x_label = {"shots": "shots", "step": "training step"}.get(column, "log scale")
    where = {mark: f"{column} " * (not is_log) + ", ".join(places) for mark, places in marked.items()}
    return Panel(title, points, x_ticks, y_ticks, x_label, where, notes, results.model(title).stem)


def _score_axis(rows: Sequence[Row], top: float) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    lowest, highest = min(row["ci_low"] for row in rows), max(row["ci_high"] for row in rows)
    step = next(step for step in (1, 2, 5, 10, 20, 25) if 100 * (highest - lowest) <= 4.001 * step)
    first: int = math.floor(100 * lowest / step) * step
    last: int = max(math.ceil(100 * highest / step) * step, first + step)

    def place(value: float) -> float:
        return 100 * (last - 100 * value) / (last - first)

    return place, [(place(tick / 100), f"{tick * top / 100:g}") for tick in range(first, last + 1, step)]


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
