"""Putting the report together, within its size."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import write_atomically
from korbench_dagster.pipeline.plan import Planner
from korbench_dagster.project import Project
from korbench_dagster.results.export.destination import check_destination
from korbench_dagster.results.marks import MEANINGS, count_marks, setting_of
from korbench_dagster.results.report import (
    DEFAULT_MAX_MB,
    breakdowns,
    curves,
    diagnostics,
    judges,
    overview,
    parts,
    rankings,
)
from korbench_dagster.results.report.parts import Block, Charts, Group, Limits, Table
from korbench_dagster.results.report.provenance import provenance
from korbench_dagster.results.report.responses import LONGEST_TEXT, Responses, as_script_data
from korbench_dagster.results.report.results import Board, Results
from korbench_dagster.results.report.suites import model_cards
from korbench_dagster.results.selection import Selection

_TEMPLATES = Path(__file__).with_name("templates")
_SUMMARY_SHARE = 0.6  # of the size, beyond which the tables are shortened to leave room for responses
_NOTES_BYTES = 2_000  # kept free for saying which responses were left out
_SHORTER = ((60, 64), (30, 64), (15, 32), (8, 16), (4, 8))


@dataclass(frozen=True)
class Written:
    path: Path
    size: int
    left_out: list[str]


@dataclass(frozen=True)
class Section:
    benchmark: str
    title: str
    marks: Sequence[str]
    blocks: Sequence[Block]


def write_report(
    project: Project,
    selection: Selection,
    path: Path,
    title: str | None = None,
    max_mb: float = DEFAULT_MAX_MB,
) -> Written:
    check_destination(project, path)
    results, budget = Results(selection), int(max_mb * 1e6)
    total = selection.rows("SELECT sum(n_requests)::BIGINT AS n FROM cells")[0]["n"]
    template, fixed = _template(), _heading(project, selection, results, title) | _assets()
    for rows, columns in _SHORTER:
        limits = Limits(rows, columns)
        context = fixed | _summary(project, selection, results, limits)
        left_out = [*_not_selected(project, selection), *_cut(limits)]
        size = len(template.render(context, left_out=left_out, responses="").encode()) + _NOTES_BYTES
        if size <= _SUMMARY_SHARE * budget:
            break
    if size > budget:
        raise KorbenchError(
            f"Even the shortest report of these results takes {size / 1e6:.2f} MB. "
            "Raise --max-mb, or narrow it with --benchmark, --model or --shots."
        )
    responses = Responses(selection, results.cells, budget - size)
    left_out += _responses_left_out(responses, total, max_mb)
    page = template.render(context, left_out=left_out, responses=Markup(responses.as_json())).encode()
    write_atomically(path, page)
    return Written(path, len(page), left_out)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["at"] = lambda position: f"{position:.2f}%"
    environment.globals["meanings"] = MEANINGS
    return environment.get_template("report.html")


def _assets() -> dict[str, Any]:
    """The page may run its own script and style, known by their digests, and load nothing."""
    style, script = (
        "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in names)
        for names in (["report.css"], ["responses.js", "entries.js", "explorer.js"])
    )
    digests = [base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (style, script)]
    policy = (
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    return {"style": Markup(style), "script": Markup(script), "policy": Markup(policy.format(*digests))}


def _heading(project: Project, selection: Selection, results: Results, title: str | None) -> dict[str, Any]:
    cells = results.cells
    requests = {
        (row["model"], row["benchmark"], row["shots"]): row["n_requests"]
        for row in selection.rows("FROM cells")
    }
    shown = (
        "model",
        "benchmark",
        "shots",
        "protocol",
        "metric",
        "marks",
        "repeats",
        "scale_top",
        "judged_by",
    )
    described = [
        {key: cell[key] for key in shown}
        | {"requests": requests[cell["model"], cell["benchmark"], cell["shots"]]}
        | {"setting": setting_of(cell)}
        for cell in cells
    ]
    models = sorted({cell["model"] for cell in cells}, key=results.in_order)
    counts = [parts.counted(len({cell[key] for cell in cells}), key) for key in ("model", "benchmark")]
    return selection.about() | {
        "title": title or "Korean benchmark results",
        "facts": [
            *counts,
            parts.counted(sum(requests.values()), "response"),
            f"{selection.made_at:%Y-%m-%d}",
        ],
        "marked": count_marks(cells),
        "models": [results.model(name) for name in models],
        "n_cells": len(cells),
        "cells": Markup(as_script_data(described)),
    }


def _summary(project: Project, selection: Selection, results: Results, limits: Limits) -> dict[str, Any]:
    boards = {
        name: [board for board in results.boards if board.benchmark == name] for name in project.benchmarks
    }
    sections = [
        Section(
            name,
            project.benchmarks[name].title,
            results.shared_marks(name),
            list(_blocks(results, own, limits)),
        )
        for name, own in boards.items()
        if own
    ]
    every = [board for own in boards.values() for board in own]
    return {
        "sections": sections,
        "leaders": overview.leaders(results, every, limits),
        "overview": [
            *model_cards(selection, results, limits),
            *([overview.every_result(results, every, limits)] if len(every) > 1 else []),
        ],
    }


def _blocks(results: Results, boards: Sequence[Board], limits: Limits) -> Iterator[Block]:
    """Every leaderboard is open. The detail is open for the fewest shots, and folded for the rest."""
    benchmark = boards[0].benchmark
    yield from (rankings.ranking(results, board, limits) for board in boards)
    blocks: list[Block] = [*curves.shot_curves(results, boards, limits)]
    for board in boards:
        detail: list[Table | Charts] = [
            *judges.corrected_scores(results, board, limits),
            *breakdowns.survey_baselines(results, board, limits),
            *breakdowns.breakdowns(results, board, limits),
            *curves.checkpoint_curves(results, board, limits),
            *diagnostics.warning_signs(results, board, limits),
            *rankings.paired_tests(results, board, limits),
            *curves.scaling(results, board),
        ]
        if board.shots == boards[0].shots:
            blocks += detail
        elif detail:
            blocks.append(Group(f"More shots in detail · {board.title}", detail))
    blocks += judges.trust(results, benchmark)
    blocks += breakdowns.published(results, benchmark, limits)
    blocks += diagnostics.about_the_benchmark(results, benchmark, limits)
    blocks += provenance(results, [cell for board in boards for cell in board.cells], limits)
    yield from sorted(blocks, key=lambda block: block.is_folded)


def _not_selected(project: Project, selection: Selection) -> Iterator[str]:
    if not selection.item_text:
        yield "Item text: prompts, questions, options, and the responses, which may quote them."
    if selection.cells is not None:
        yield "Results that were not selected. Ranks, tests and trends still count every model."
    planner = Planner(project)
    made = {tuple(row.values()) for row in selection.rows("SELECT model, benchmark, shots FROM cells")}
    wanted = project.cells() if selection.cells is None else selection.cells
    plans = [planner.cell(cell) for cell in wanted if cell not in made]
    if absent := [f"{plan.cell} ({plan.state})" for plan in plans if plan.state != "not applicable"]:
        listed = "; ".join(absent[:8]) + "; and more" * (len(absent) > 8)
        yield f"{parts.counted(len(absent), 'configured cell')} with no result yet: {listed}."


def _cut(limits: Limits) -> Iterator[str]:
    if limits.cut:
        listed = "; ".join(f"{count:,} {what}" for what, count in limits.cut.items())
        yield f"To keep tables short: {listed}. `korbench export` writes them all."


def _responses_left_out(responses: Responses, total: int, max_mb: float) -> Iterator[str]:
    if len(responses) < total:
        yield (
            f"{total - len(responses):,} of {total:,} responses, to keep the page quick and within "
            f"{max_mb:g} MB. Those shown are whole items, drawn evenly from the subsets whatever their "
            "verdicts. Scores count every response. For others, narrow the report with --benchmark, "
            "--model or --shots."
        )
    if responses.n_clipped:
        yield (
            f"The middle of texts over {LONGEST_TEXT:,} characters, in "
            f"{parts.counted(responses.n_clipped, 'response')}."
        )
