"""Small tables for people, made once and shown in a terminal, a notebook or a pull request."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

# An underscore inside a word starts no emphasis, and most names have one.
_MARKUP = re.compile(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")
_LEFT = '"text-align: left"'


@dataclass(frozen=True)
class Panel:
    """Any part may be absent."""

    title: str = ""
    above: Sequence[str] = ()
    columns: Sequence[str] = ()  # A line break starts a second line of the heading.
    rows: Sequence[Sequence[Any]] = field(default_factory=list)
    below: Sequence[str] = ()
    is_grid: bool = False  # its columns may be dealt into several tables, each with the first


class Shown(ABC):
    """A result that shows itself as tables."""

    @abstractmethod
    def panels(self) -> Iterable[Panel]: ...

    def to_markdown(self) -> str:
        return "\n\n".join(block for panel in self.panels() for block in _markdown(panel)) + "\n"

    def _repr_html_(self) -> str:
        return "\n".join(part for panel in self.panels() for part in _html(panel))

    def __repr__(self) -> str:
        return "\n\n".join("\n".join(_plain(panel)) for panel in self.panels())


def markdown_text(text: str) -> str:
    plain = _printable(text)
    return _MARKUP.sub(r"\\\g<0>", plain).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _printable(value: Any) -> str:
    text = "" if value is None else str(value)
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def _markdown(panel: Panel) -> Iterable[str]:
    if panel.title:
        yield f"### {markdown_text(panel.title)}"
    yield from map(markdown_text, panel.above)
    if panel.rows:
        lines = [[markdown_text(_printable(cell)) for cell in row] for row in (panel.columns, *panel.rows)]
        yield "\n".join(map(markdown_row, (lines[0], ["---"] * len(panel.columns), *lines[1:])))
    yield from map(markdown_text, panel.below)


def _html(panel: Panel) -> Iterable[str]:
    def row(tag: str, cells: Sequence[Any]) -> str:
        texts = ("" if cell is None else escape(str(cell)).replace("\n", "<br>") for cell in cells)
        return f"<tr>{''.join(f'<{tag} style={_LEFT}>{text}</{tag}>' for text in texts)}</tr>"

    if panel.title:
        yield f"<p><b>{escape(panel.title)}</b></p>"
    yield from (f"<p>{escape(line)}</p>" for line in panel.above)
    if panel.rows:
        body = "".join(row("td", cells) for cells in panel.rows)
        yield f"<table><thead>{row('th', panel.columns)}</thead><tbody>{body}</tbody></table>"
    yield from (f"<p><small>{escape(line)}</small></p>" for line in panel.below)


def _plain(panel: Panel) -> Iterable[str]:
    from rich.cells import cell_len, set_cell_size

    yield from map(_printable, filter(None, (panel.title, *panel.above)))
    if panel.rows:
        lines = [list(map(_printable, row)) for row in (panel.columns, *panel.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        yield from ("  ".join(map(set_cell_size, line, widths)).rstrip() for line in lines)
    yield from map(_printable, panel.below)
