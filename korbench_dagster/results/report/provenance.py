"""What is needed to repeat a benchmark's results."""

import json
from collections.abc import Iterator, Sequence

from korbench_dagster.results.marks import setting_of
from korbench_dagster.results.report.parts import Entry, Limits, Table, label
from korbench_dagster.results.report.results import Results
from korbench_dagster.results.selection import Row

_LONGEST_VALUE = 200


def provenance(results: Results, cells: Sequence[Row], limits: Limits) -> Iterator[Table]:
    # A stale result may be of other data than its neighbours.
    states: dict[tuple[str, ...], int] = {}
    for cell in cells:
        states.setdefault(_data_of(cell), len(states) + 1)
    has_imports = any(cell["n_imported"] for cell in cells)
    rows = [
        [
            results.name(
                cell,
                " · ".join(
                    [f"{cell['shots']}-shot", cell["protocol"], *setting_of(cell, with_defaults=True)]
                ),
            ),
            Entry(f"{cell['model_fingerprint']}", _listed(cell["model_identity"]), style="prose code"),
            Entry((cell["engine"] or "")[:_LONGEST_VALUE], _listed(cell["versions"]), style="prose code"),
            Entry(f"data {states[_data_of(cell)]}", f"{cell['finished_at'][:16].replace('T', ' ')} UTC"),
            *([_origin_of(cell)] if has_imports else []),
        ]
        for cell in sorted(cells, key=lambda cell: results.in_order(cell["model"]))[
            : limits.count("rows on how a result was made", len(cells))
        ]
    ]
    columns = ["Model", "Fingerprint", "Engine and versions", "Made", *(["Origin"] * has_imports)]
    yield Table("To repeat: models", columns, rows, is_folded=True)
    files = []
    for (settings, revision, hashes), number in states.items():
        facts = {"settings": _listed(settings), "revision": revision, **json.loads(hashes)}
        files += [
            [label(f"data {number}"), label(name), Entry(value, style="prose code")]
            for name, value in facts.items()
            if value
        ]
    files = files[: limits.count("data hashes", len(files))]
    yield Table("To repeat: data", ["State", "Setting or file", "Value or SHA-256"], files, is_folded=True)


def _origin_of(cell: Row) -> Entry:
    if not cell["n_imported"]:
        return Entry("made here", style="prose")
    origins = "; ".join(cell["origins"])[: 2 * _LONGEST_VALUE]
    return Entry(f"{cell['n_imported']:,} imported", f"from {origins}", style="prose")


def _data_of(cell: Row) -> tuple[str, ...]:
    return cell["benchmark_settings"], cell["data_revision"], cell["data_hashes"]


def _listed(text: str) -> str:
    values = {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in json.loads(text).items()
        if value not in (None, {}, [])
    }
    return ", ".join(
        f"{key}: {value[:_LONGEST_VALUE]}{'…' * (len(value) > _LONGEST_VALUE)}"
        for key, value in values.items()
    )
