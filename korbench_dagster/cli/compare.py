"""korbench compare: is the difference between two models real, and which items make it?"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from korbench_dagster.cli.common import (
    BenchmarkOption,
    ProjectOption,
    ShotsOption,
    open_project,
    open_results,
    select_cells,
)
from korbench_dagster.cli.terminal import print_table, say, warn
from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.results.marks import notes_of, scale_of, setting_of

if TYPE_CHECKING:
    import duckdb

Record = dict[str, Any]

# The table holds each pair once, so it is turned round where B comes first.
_TESTS = """
    SELECT
        subset, metric, n_items, test, p_value, p_adjusted, is_significant,
        if(model_a = $a, value_a, value_b) AS a,
        if(model_a = $a, value_b, value_a) AS b,
        if(model_a = $a, difference, 0 - difference) AS gap,
        if(model_a = $a, ci_low, -ci_high) AS low,
        if(model_a = $a, ci_high, -ci_low) AS high
    FROM comparisons
    WHERE benchmark = $benchmark AND shots = $shots AND model_a IN ($a, $b) AND model_b IN ($a, $b)
    ORDER BY metric <> $metric, metric, subset <> $subset, subset <> 'all',
        subset <> 'macro', contains(subset, ':'), subset
"""

_FLIPS = """
    WITH questions AS (
        SELECT
            model, item_id, round(sum(value * weight) / sum(weight), 10) AS value,
            string_agg(DISTINCT said, ' | ' ORDER BY said) AS answers
        FROM (
            SELECT *, if(outcome = 'answered', coalesce(answer_text, ''), '(' || outcome || ')') AS said
            FROM scores
        )
        WHERE benchmark = $benchmark AND shots = $shots AND metric = $metric AND model IN ($a, $b)
        GROUP BY model, item_id
    )
    SELECT item_id, a.value AS a, b.value AS b, a.answers AS answers_a, b.answers AS answers_b, question
    FROM questions a JOIN questions b USING (item_id) JOIN items USING (item_id)
    WHERE a.model = $a AND b.model = $b AND benchmark = $benchmark AND a.value <> b.value
    ORDER BY abs(a.value - b.value) DESC, subset, length(item_id), item_id
"""


def compare(
    model_a: Annotated[str, typer.Argument(metavar="A", help="A model's name in korbench.yaml.")],
    model_b: Annotated[str, typer.Argument(metavar="B", help="The model to set against it.")],
    project: ProjectOption = None,
    benchmark: BenchmarkOption = None,
    shots: ShotsOption = None,
    metric: Annotated[
        str | None, typer.Option(help="Detail this metric instead of the headline one.")
    ] = None,
    items: Annotated[int, typer.Option(min=0, help="Flipped items to list in each direction.")] = 20,
    everything: Annotated[
        bool, typer.Option("--all", help="Every metric, grouping and flipped item.")
    ] = False,
) -> None:
    """Test the difference between two models on the same items, and list the items that flipped."""
    from korbench_dagster.readers import compose_hangul

    names = compose_hangul(model_a), compose_hangul(model_b)
    opened = open_project(project)
    for name in names:
        if name not in opened.models:
            raise KorbenchError(f"korbench.yaml has no model '{name}'. {suggest(name, opened.models)}")
    if names[0] == names[1]:
        raise KorbenchError(
            "Name two different models. The table shot_effects compares a model's shot counts."
        )
    wanted = {(cell.benchmark, cell.shots) for cell in select_cells(opened, None, benchmark, shots)}
    with open_results(project) as results:
        pairs = list(_comparable_cells(results, names, wanted))
        if not pairs:
            raise KorbenchError(
                f"{names[0]} and {names[1]} have no current results under the same benchmark, shots and "
                "protocol. `korbench status` shows what `korbench run` would add."
            )
        sections = []
        for pair in pairs:
            cell = pair[0]
            keys = {"a": names[0], "b": names[1], "metric": metric or cell["headline_metric"]}
            keys |= {"benchmark": cell["benchmark"], "shots": cell["shots"]}
            tests = _records(results, _TESTS, keys | {"subset": cell["headline_subset"] or "all"})
            sections.append((pair, keys, tests))
        known = {test["metric"] for _, _, tests in sections for test in tests}
        if metric is not None and metric not in known:
            raise KorbenchError(f"There is no paired test of the metric '{metric}'. {suggest(metric, known)}")
        for pair, keys, tests in sections:
            if tests and tests[0]["metric"] == keys["metric"]:
                _print_heading(pair)
                _print_tests(pair[0], keys, tests, everything)
                flips, top = _records(results, _FLIPS, keys), scale_of(pair[0], keys["metric"]) or 1
                _print_flips(names, flips, top, None if everything else items)
    unit = ", or points of the judge's scale" * any(pair[0]["scale_top"] for pair in pairs)
    say(f"Values are fractions{unit}. Holm's correction is over all pairs of the project's models.")


def _records(results: "duckdb.DuckDBPyConnection", query: str, parameters: Any) -> list[Record]:
    cursor = results.execute(query, parameters)
    columns = [column[0] for column in cursor.description]
    return [dict(zip(columns, row, strict=True)) for row in cursor.fetchall()]


def _comparable_cells(
    results: "duckdb.DuckDBPyConnection", names: tuple[str, str], wanted: set[tuple[str, int]]
) -> Iterator[list[Record]]:
    """The two models' cells, in pairs. It warns about each that is left out."""
    found = _records(results, "FROM cells WHERE model IN (?, ?)", names)
    cells = {(cell["model"], cell["benchmark"], cell["shots"]): cell for cell in found}
    for benchmark, shots in sorted(wanted):
        pair = {name: cells.get((name, benchmark, shots)) for name in names}
        if any(pair.values()):
            if reason := _obstacle(pair) or _lack_of_scores(results, benchmark):
                warn(f"{benchmark}, {shots}-shot is left out: {reason}.")
            else:
                yield [cells[name, benchmark, shots] for name in names]


def _obstacle(pair: dict[str, Record | None]) -> str | None:
    protocols = {}
    for name, cell in pair.items():
        if cell is None:
            return f"{name} has no result"
        if cell["is_stale"]:
            return f"the result of {name} is stale ({cell['stale_reason']})"
        if not cell["is_complete"]:
            return f"the result of {name} is incomplete"
        protocols[cell["protocol"]] = name
    if len(protocols) > 1:
        used = " and ".join(f"{name} under {protocol}" for protocol, name in protocols.items())
        return f"nothing is tested across protocols, and it has {used}. Set the benchmark's `protocol`"
    return None


def _lack_of_scores(results: "duckdb.DuckDBPyConnection", benchmark: str) -> str | None:
    scored = _records(results, "FROM metrics WHERE benchmark = ? AND value IS NOT NULL LIMIT 1", [benchmark])
    return None if scored else "it has no `judge`, and so no scores"


def _print_heading(pair: list[Record]) -> None:
    cell, shared = pair[0], [note for note in notes_of(pair[0]) if note in notes_of(pair[1])]
    title = [cell["benchmark"], f"{cell['shots']}-shot", f"protocol {cell['protocol']}", *shared]
    say(", ".join([*title, *setting_of(cell, with_defaults=True)]), "bold")
    for cell in pair:
        if own := [note for note in notes_of(cell) if note not in shared]:
            say(f"{cell['model']}: {'; '.join(own)}", "yellow")


def _print_tests(cell: Record, keys: Record, tests: list[Record], everything: bool) -> None:
    def shown(test: Record, column: str, sign: str = "") -> str:
        if test[column] is None:
            return "–"
        top = scale_of(cell, test["metric"])
        return f"{test[column] * top:{sign}.2f}" if top else f"{test[column]:{sign}.4f}"

    main = tests[0]
    if main["is_significant"]:
        say(f"{keys['a'] if main['gap'] > 0 else keys['b']} is ahead on {main['metric']}.")
    else:
        say(f"{keys['a']} and {keys['b']} cannot be told apart on {main['metric']}.")
    rows = [
        [
            *(test[name] for name in ("metric", "subset", "n_items")),
            *(shown(test, name) for name in ("a", "b")),
            shown(test, "gap", "+"),
            f"{shown(test, 'low', '+')} to {shown(test, 'high', '+')}",
            *(f"{test[name]:.3g}" for name in ("p_value", "p_adjusted")),
            test["test"],
        ]
        for test in tests
        if everything
        or test["subset"] == "all"
        or (test["metric"] == main["metric"] and ":" not in test["subset"])
    ]
    print_table(
        [
            "metric",
            "subset",
            "items",
            keys["a"],
            keys["b"],
            "difference",
            "95% interval",
            "p",
            "Holm p",
            "test",
        ],
        rows,
    )
    say()


def _print_flips(names: tuple[str, str], flips: list[Record], top: float, limit: int | None) -> None:
    for name, sign in zip(names, (1, -1), strict=True):
        won = [flip for flip in flips if sign * (flip["a"] - flip["b"]) > 0]
        shown = won[:limit]
        rest = f"; {len(won) - len(shown)} not listed (see --all)" if len(shown) < len(won) else ""
        say(f"Items where {name} did better: {len(won)}{rest}")
        if shown:
            rows = [
                [
                    flip["item_id"],
                    *_result(flip, "a", top),
                    *_result(flip, "b", top),
                    _excerpt(flip["question"], 40),
                ]
                for flip in shown
            ]
            print_table(["item", names[0], "answer", names[1], "answer", "question"], rows)
        say()


def _result(flip: Record, side: str, top: float) -> tuple[float, str]:
    return round(flip[side] * top, 3), _excerpt(flip[f"answers_{side}"], 14)


def _excerpt(text: str, length: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else f"{line[: length - 1]}…"
