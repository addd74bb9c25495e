"""Scores as people read them. Tables and plain text only: Markdown would let a model's words load images."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import dagster as dg

from korbench_dagster.pipeline.facts import MetricFacts
from korbench_dagster.pipeline.tables import Publication
from korbench_dagster.results.marks import notes_of, setting_of, shown_score
from korbench_dagster.results.names import stems_of
from korbench_dagster.warehouse.schema import DEFAULTS
from korbench_dagster.warehouse.store import Store

Row = Mapping[str, Any]
_MOST_ROWS, _NAMES_WIDTH = 200, 50


def table(rows: Sequence[Row]) -> dg.TableMetadataValue:
    """Without the columns that are empty, since the page is narrow."""
    columns = [name for name in rows[0] if any(row[name] not in (None, "") for row in rows)]
    records = [dg.TableRecord({name: row[name] for name in columns}) for row in rows[:_MOST_ROWS]]
    if len(rows) > _MOST_ROWS:
        records.append(
            dg.TableRecord(dict.fromkeys(columns) | {columns[0]: f"{len(rows) - _MOST_ROWS} more"})
        )
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(name) for name in columns]))


def some_of(names: Iterable[str]) -> str:
    """As many as fit in a line or two."""
    first, *rest = dict.fromkeys(names)
    while rest and len(first) + len(rest[0]) < _NAMES_WIDTH:
        first += f", {rest.pop(0)}"
    return f"{first} and {len(rest)} more" if rest else first


def result_line(facts: MetricFacts, stale_reason: str | None = None) -> str:
    """A cell's score with its interval, and all that a reader must know of it."""
    cell = {**DEFAULTS, **facts["cell"], **facts["headline"]}
    cell |= {
        "is_complete": not cell["n_failed"],
        "is_stale": bool(stale_reason),
        "stale_reason": stale_reason,
    }
    # The page cuts a long line off, so the marks come before the interval.
    interval = [f"95% interval {_interval(cell)}"] if _interval(cell) else []
    return "; ".join([_score(cell), *notes_of(cell), *interval, *setting_of(cell)])


def headline_figures(facts: MetricFacts) -> dict[str, float | None]:
    """As numbers, which Dagster plots."""
    headline, top = facts["headline"], facts["cell"].get("scale_top")
    scores = {"score": headline["value"], "ci_low": headline["ci_low"], "ci_high": headline["ci_high"]}
    return {
        name: value and (round(value * top, 2) if top else round(value, 4)) for name, value in scores.items()
    } | {"n": headline["n"], "n_unanswered": headline["n_unanswered"]}


def rankings(store: Store, publication: Publication) -> dict[str, list[Row]]:
    """The rows of `leaderboard` that compete with each other, best first, under a title."""
    if "leaderboard" not in publication.views:
        return {}
    rows = [row for file in publication.views["leaderboard"].files for row in store.get(file).to_pylist()]
    rows.sort(key=lambda row: (_contest(row), row["rank"] is None, row["rank"] or 0, -(row["value"] or 0)))
    return {
        f"{benchmark}, {shots}-shot, {protocol}": list(rivals)
        for (benchmark, shots, protocol), rivals in groupby(rows, _contest)
    }


def ranked_tables(ranked: Mapping[str, list[Row]]) -> dict[str, Any]:
    """The table is too narrow for a long name, so the start that a family's names share is given once."""
    stems = stems_of({row["model"] for rows in ranked.values() for row in rows})
    starts = dict.fromkeys(name[:stem] for name, stem in stems.items())
    signs = {start: f"[{number}]…" for number, start in enumerate(starts, 1)}
    short = {name: signs[name[:stem]] + name[stem:] for name, stem in stems.items()}

    def line(row: Row, metric: str) -> Row:
        # A stale cell may have another metric than its rivals.
        notes = [f"this is {row['metric']}"] if row["metric"] != metric else []
        notes += [*_notes(row), *(["tied with the next"] if row["tied_with_next"] else [])]
        return {
            "rank": row["rank"],
            "model": short.get(row["model"], row["model"]),
            metric: _score(row),
            "95%": _interval(row),
            "notes": "; ".join(notes),
        }

    tables = {title: table([line(row, rows[0]["metric"]) for row in rows]) for title, rows in ranked.items()}
    return {f"{sign} stands for": start for start, sign in signs.items()} | tables


def leader_of(rows: Sequence[Row]) -> str:
    """One sentence, since a table's columns would cut a long name into syllables."""
    first = [row for row in rows if row["rank"] == 1]
    unranked = sum(row["rank"] is None for row in rows)
    left_out = [f"{unranked} stale or incomplete, and not ranked"] if unranked else []
    if not first:
        return f"No leader: {left_out[0]}"
    names = [row["model"] for row in first]
    close = set(first[0]["tied_with"]) - set(names)
    notes = [
        *dict.fromkeys(note for row in first for note in _notes(row)),
        *([f"not told apart from {len(close)} below"] if close else []),
        *left_out,
    ]
    verb = "tie" if len(names) > 1 else "leads"
    return "; ".join([f"{some_of(names)} {verb} with {_score(first[0])}", *notes])


def _contest(row: Row) -> tuple[str, int, str]:
    return row["benchmark"], row["shots"], row["protocol"]


def _notes(row: Row) -> list[str]:
    unanswered = [f"{row['n_unanswered']:g} of {row['n']:g} unanswered"] if row["n_unanswered"] else []
    return [*notes_of(row), *unanswered, *setting_of(row)]


def _score(row: Row) -> str:
    return shown_score(row["value"], row["scale_top"])


def _interval(row: Row) -> str:
    if row["ci_low"] is None or row["ci_high"] is None:
        return ""
    top, digits = (row["scale_top"], 2) if row["scale_top"] else (1, 3)
    return f"{row['ci_low'] * top:.{digits}f}–{row['ci_high'] * top:.{digits}f}"
