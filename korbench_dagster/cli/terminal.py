"""Printing. Text from models and files is shown as text: it cannot move the cursor or set colours."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from korbench_dagster.results.display import Panel, Shown

# Control characters, and those that reverse the direction of what follows.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
output = Console(markup=False, highlight=False, emoji=False)
messages = Console(markup=False, highlight=False, emoji=False, stderr=True)


def harmless(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(message: str = "", style: str = "") -> None:
    output.print(Text(harmless(message), style), soft_wrap=True)


def warn(message: str) -> None:
    messages.print(Text.assemble(("Warning: ", "yellow"), harmless(message)), soft_wrap=True)


def complain(message: str) -> None:
    messages.print(Text.assemble(("Error: ", "bold red"), harmless(message)), soft_wrap=True)


def note(message: str) -> None:
    """Goes to stderr, so that it stays out of piped results."""
    messages.print(Text(harmless(message)), soft_wrap=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None) -> None:
    """Numbers are aligned right. Only long text wraps, and nothing is cut off."""
    rows = list(rows)
    cells = [[_shown(value) for value in row] for row in rows]
    table = Table(box=None, header_style="bold", pad_edge=False)
    needed = 0
    for index, name in enumerate(map(harmless, columns)):
        values = [row[index] for row in rows if row[index] is not None]
        is_number = all(isinstance(v, int | float | Decimal) and not isinstance(v, bool) for v in values)
        width = max(
            cell_len(line) for text in (name, *(row[index] for row in cells)) for line in text.split("\n")
        )
        table.add_column(
            Text(name), justify="right" if is_number else "left", overflow="fold", no_wrap=width <= 32
        )
        needed += min(width, 32) + 2
    for row in cells:
        table.add_row(*map(Text, row))
    if title:
        say(title, "bold")
    # Piped output has no width to fit, and a table too wide for the terminal is better wrapped than squeezed.
    width = max(output.width, needed) if output.is_terminal else 100_000
    wide = Console(width=width, markup=False, highlight=False, emoji=False)
    with wide.capture() as captured:
        wide.print(table)
    sys.stdout.write("".join(f"{line.rstrip()}\n" for line in captured.get().split("\n")[:-1]))
    sys.stdout.flush()


def print_panels(result: Shown) -> None:
    for place, panel in enumerate(result.panels()):
        if place:
            say()
        if panel.title:
            say(panel.title, "bold")
        for line in panel.above:
            say(line)
        for band, kept in enumerate(_bands(panel) if panel.rows else ()):
            if band:
                say()
            print_table([panel.columns[i] for i in kept], [[row[i] for i in kept] for row in panel.rows])
        for line in panel.below:
            say(line)


def _bands(panel: Panel) -> Iterator[list[int]]:
    """The columns of a grid that is wider than the terminal, a screenful at a time."""
    widths = [
        max(cell_len(line) for cell in column for line in _shown(cell).split("\n")) + 2
        for column in zip(panel.columns, *panel.rows, strict=True)
    ]
    band = [0]
    for index in range(1, len(widths)):
        is_full = len(band) > 1 and sum(widths[i] for i in (*band, index)) > output.width
        if is_full and panel.is_grid and output.is_terminal:
            yield band
            band = [0]
        band.append(index)
    yield band


def print_json(value: Any) -> None:
    print(as_json(value), flush=True)


def as_json(value: Any) -> str:
    text = json.dumps(_jsonable(value), ensure_ascii=False, default=str)
    # JSON leaves these as they are, and a terminal would act on them.
    return re.sub("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda match: f"\\u{ord(match[0]):04x}", text)


def _jsonable(value: Any) -> Any:
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, dict):
        return {str(key): _jsonable(part) for key, part in value.items()}
    return [_jsonable(part) for part in value] if isinstance(value, list | tuple) else value


def _shown(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e6 else f"{value:.0f}"
    return harmless(str(value)).replace("\t", " ")
