"""Reading a file in KITE's format."""

import ast
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from korbench_dagster.benchmarks.groups import groups_in
from korbench_dagster.benchmarks.item_ids import with_item_ids
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Item
from korbench_dagster.readers import ReadOptions, Row, as_list, read_table
from korbench_dagster.scorers.instructions.kinds import Instruction, request_in, validated

_COLUMNS = ("instruction", "instruction_id_list", "kwargs")
_ALIASES = {"instruction": ("prompt",)}  # as IFEval, which KITE translates, calls it


class Prompt(NamedTuple):
    key: str  # empty where the row has none
    text: str
    instructions: list[Instruction]
    groups: Mapping[str, str] = {}


def read_prompts(path: Path, options: ReadOptions, *, infer_repeat: bool) -> list[Prompt]:
    """`infer_repeat` fills in the `prompt_to_repeat` that 41 published rows lack."""
    rows = read_table(path, required=_COLUMNS, aliases=_ALIASES, options=options).rows
    if not rows:
        raise KorbenchError(f"{path} has no rows. Add a prompt, or remove the file.")
    columns = getattr(options, "group_by", None) or ()
    return [_prompt(row, infer_repeat)._replace(groups=groups_in(row, columns)) for row in rows]


def items_of(subset: str, prompts: Sequence[Prompt]) -> list[Item]:
    items = [
        Item(
            item_id=prompt.key,
            subset=subset,
            question=prompt.text,
            groups=prompt.groups,
            extra={"instructions": [instruction._asdict() for instruction in prompt.instructions]},
        )
        for prompt in prompts
    ]
    return with_item_ids(items)


def _prompt(row: Row, infer_repeat: bool) -> Prompt:
    text = row.get("instruction")
    if not isinstance(text, str) or not text.strip():
        raise row.error("'instruction' is blank or is not text. Put the prompt there.")
    ids = _list(row, "instruction_id_list", str, '["punctuation:no_comma"]')
    kwargs = _list(row, "kwargs", dict, '[{}, {"num_bullets": 3}]')
    if len(ids) != len(kwargs):
        raise row.error(
            f"instruction_id_list has {len(ids)} entries and kwargs has {len(kwargs)}. "
            "Give each instruction one object, {} if it takes no arguments."
        )
    instructions = []
    for instruction_id, arguments in zip(ids, kwargs, strict=True):
        # Parquet gives every object the keys of all the others, as nulls.
        given = {name: value for name, value in arguments.items() if value is not None}
        if infer_repeat and instruction_id == "combination:repeat_prompt":
            given.setdefault("prompt_to_repeat", request_in(text))
        try:
            instructions.append(validated(instruction_id.strip(), given))
        except ValueError as error:
            raise row.error(str(error)) from None
    return Prompt(row.text("key").strip(), text, instructions)


def _list(row: Row, column: str, kind: type, example: str) -> list[Any]:
    value = row.get(column)
    if isinstance(value, str):  # a cell of a CSV file or a workbook
        value = _parsed(value.strip())
    if not isinstance(value, list) or not value or not all(isinstance(entry, kind) for entry in value):
        raise row.error(f"'{column}' must be a JSON list with one or more entries, such as {example}.")
    return value


def _parsed(cell: str) -> Any:
    """What a cell spells in JSON or, as pandas saves it, in Python. None if it is neither."""
    if (flat := as_list(cell)) is not None:
        return flat
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(cell)
    return None
