"""Blind sheets of sampled responses, for people to rate, and the keys that say whose they are."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import duckdb
from openpyxl import Workbook
from openpyxl.styles import Alignment, Font
from openpyxl.worksheet.datavalidation import DataValidation

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import replacing, write_atomically
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.spreadsheets import as_cell_text
from korbench_dagster.core.thinking import split_thinking
from korbench_dagster.warehouse.ratings import FOLDER, KEY_FIELDS, KEY_SUFFIX

Sampled = dict[str, Any]
Scale = tuple[float, float]  # the lowest and the highest points
_WIDTHS = {"id": 15, "question": 60, "reference": 20, "response": 70, "rating": 9, "note": 30}
_GUIDE = (
    "각 응답이 질문에 맞게 답했는지, 지시를 따랐는지 판단해 rating 열에 적어 주세요.",
    "1 = 완전히 맞음, 0.5 = 일부만 맞음, 0 = 틀림. 판단할 수 없으면 비워 두세요.",
    "scale 열에 범위가 적힌 행은 그 범위의 점수로 적어 주세요. 대화에서는 마지막 응답만 평가합니다.",
    "id 열은 고치지 마세요. 파일은 평가자의 이름으로 저장해 주세요.",
    "",
    "In the rating column, say whether each response answers the question and follows its instructions.",
    "1 = fully, 0.5 = partly, 0 = no. Leave it empty if you cannot tell.",
    "Where the scale column gives a range, write points in it. In a conversation, rate the last response.",
    "Do not change the id column. Save the file under your own name.",
)

# The cells take turns, so that each model gets an even share. A survey has no right answer to rate,
# and a win rate is about two replies.
_CANDIDATES = """
    WITH drawn AS (
        SELECT
            *, md5(concat_ws('/', $seed, model, benchmark, shots, item_id, variant)) AS lot,
            row_number() OVER (PARTITION BY model, benchmark, shots ORDER BY lot) AS place
        FROM (SELECT model, benchmark, shots, protocol, item_id, variant, rotation, repeat, turn, response
              FROM predictions WHERE status IN ('ok', 'cut_off') AND trim(response) <> '')
        SEMI JOIN (FROM current_cells WHERE headline_metric <> 'win_rate') USING (model, benchmark, shots)
        WHERE list_contains($cells, [model, benchmark, shots::VARCHAR])
    ),
    verdicts AS (
        SELECT
            model, benchmark, shots, item_id, variant,
            list(metric ORDER BY metric) AS exported_metrics, list(value ORDER BY metric) AS exported_values
        FROM scores
        WHERE protocol = 'generate'
        GROUP BY ALL
    ),
    conversations AS (
        SELECT
            model, benchmark, shots, item_id, repeat, list(coalesce(response, '') ORDER BY turn) AS replies
        FROM predictions
        SEMI JOIN (FROM drawn WHERE turn > 0) USING (model, benchmark, shots)
        GROUP BY ALL
    )
    SELECT
        drawn.*, exported_metrics, exported_values, replies,
        question, passage, choices, gold, gold_text, extra
    FROM drawn
    JOIN verdicts USING (model, benchmark, shots, item_id, variant)
    JOIN items USING (benchmark, item_id)
    LEFT JOIN conversations USING (model, benchmark, shots, item_id, repeat)
    WHERE distribution IS NULL
    ORDER BY place, lot
"""


def sample_responses(
    results: duckdb.DuckDBPyConnection, cells: Sequence[tuple[str, str, int]], size: int, seed: int
) -> list[Sampled]:
    """Up to `size` generated responses of those cells that are current. Only those with final text count."""
    cursor = results.execute(_CANDIDATES, {"seed": seed, "cells": [list(map(str, cell)) for cell in cells]})
    columns = [column[0] for column in cursor.description]
    sample: list[Sampled] = []
    while len(sample) < size and (values := cursor.fetchone()):
        row = dict(zip(columns, values, strict=True))
        if split_thinking(row["response"]).answer.strip():
            sample.append(row)
    return sample


def write_sheet(
    root: Path,
    name: str | None,
    sample: Sequence[Sampled],
    scales: Mapping[str, Scale] = {},
    rubrics: Mapping[str, str] = {},
) -> tuple[Path, Path]:
    """The new sheet and its key. Nothing is overwritten, since it may hold someone's work.

    The scales and rubrics are by benchmark.
    """
    folder = root / FOLDER
    if name is not None and not re.fullmatch(r"\w[\w .-]{0,79}", name):
        raise KorbenchError(
            f"{name!r} is not a usable name for a sheet. Use letters, digits, spaces and _ - ."
        )
    names = [name.removesuffix(".xlsx")] if name else (f"sheet-{number}" for number in range(1, 10_000))
    paths = ((folder / f"{stem}.xlsx", folder / "keys" / f"{stem}{KEY_SUFFIX}") for stem in names)
    free = next(((sheet, key) for sheet, key in paths if not sheet.exists() and not key.exists()), None)
    if free is None:
        raise KorbenchError(f"{folder} already has a sheet or a key called '{name}'. Choose another --name.")
    sheet, key = free
    entries = [{field: row[field] for field in KEY_FIELDS} for row in sample]
    for entry in (entry for entry in entries if entry["benchmark"] in scales):
        entry["scale"] = scales[entry["benchmark"]]
    # The letter keeps a spreadsheet from reading a code as a number. Sorting by code shuffles the rows.
    codes = [f"R{fingerprint([sheet.stem, entry])[:12].upper()}" for entry in entries]
    write_atomically(key, json.dumps(dict(zip(codes, entries, strict=True)), ensure_ascii=False, indent=1))
    with replacing(sheet) as scratch:
        workbook = _workbook(sorted(map(_blind_row, codes, sample)))
        benchmarks = [
            benchmark for _, benchmark in sorted(zip(codes, (r["benchmark"] for r in sample), strict=True))
        ]
        _add_scales(workbook, [scales.get(benchmark) for benchmark in benchmarks])
        _add_column(workbook, "rubric", 40, [rubrics.get(benchmark, "") for benchmark in benchmarks])
        workbook.save(scratch)
    return sheet, key


def _blind_row(code: str, row: Sampled) -> list[str]:
    """The stored prompt is not shown, since its chat template would give the model away. Nor is thinking."""
    choices, rotation = row["choices"] or [], row["rotation"] or 0
    shown = [*choices[rotation:], *choices[:rotation]]
    options = [f"{place + 1}/{ascii_uppercase[place % 26]}. {text}" for place, text in enumerate(shown)]
    question = "\n\n".join(filter(None, [row["passage"], row["question"], "\n".join(options)]))
    reference = row["gold_text"] if row["gold"] is None else options[(row["gold"] - rotation) % len(options)]
    if row["turn"] and "turns" in (extra := json.loads(row["extra"] or "{}")):
        question = _conversation([question, *extra["turns"][1 : row["turn"] + 1]], row["replies"])
        reference = dict(enumerate(extra.get("references", ()))).get(row["turn"])
    return [code, question, reference or "", split_thinking(row["response"]).answer]


def _conversation(questions: Sequence[str], replies: Sequence[str]) -> str:
    """Up to the question that the rated response answers."""
    turns = [
        f"[사용자 user]\n{question}\n\n[응답 response]\n{split_thinking(reply).answer}"
        for question, reply in zip(questions[:-1], replies, strict=False)
    ]
    return "\n\n".join([*turns, f"[사용자 user]\n{questions[-1]}"])


def _workbook(rows: Sequence[Sequence[str]]) -> Workbook:
    workbook = Workbook()
    sheet = workbook.worksheets[0]
    sheet.title = "ratings"
    sheet.freeze_panes = "A2"
    for column, (header, width) in enumerate(_WIDTHS.items(), 1):
        sheet.cell(1, column, header).font = Font(bold=True)
        sheet.column_dimensions[ascii_uppercase[column - 1]].width = width
    for number, row in enumerate(rows, 2):
        for column, text in enumerate(row, 1):
            cell = sheet.cell(number, column, as_cell_text(text))
            cell.data_type = "s"  # openpyxl would store #N/A as an error
            cell.alignment = Alignment(wrap_text=True, vertical="top")
    guide = workbook.create_sheet("안내 guide")
    for line in _GUIDE:
        guide.append([line])
    return workbook


def _add_scales(workbook: Workbook, scales: Sequence[Scale | None]) -> None:
    """Each row's rating is held to its own scale, which a further column shows."""
    first = 2
    for scale, rows in groupby(scales):
        rule = DataValidation(type="list", formula1='"1,0.5,0"', allow_blank=True)
        if scale:
            rule = DataValidation(type="decimal", formula1=scale[0], formula2=scale[1], allow_blank=True)
        last = first + len(list(rows)) - 1
        rule.add(f"E{first}:E{last}")
        workbook.worksheets[0].add_data_validation(rule)
        first = last + 1
    _add_column(workbook, "scale", 12, [f"{own[0]:g} ~ {own[1]:g}" if own else "" for own in scales])


def _add_column(workbook: Workbook, header: str, width: int, texts: Sequence[str]) -> None:
    """Only where some row has a text for it."""
    if any(texts):
        sheet = workbook.worksheets[0]
        column = sheet.max_column + 1
        sheet.cell(1, column, header).font = Font(bold=True)
        sheet.column_dimensions[ascii_uppercase[column - 1]].width = width
        for number, text in enumerate(texts, 2):
            sheet.cell(number, column, as_cell_text(text)).alignment = Alignment(
                wrap_text=True, vertical="top"
            )
