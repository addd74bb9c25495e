"""Suites: named lists of benchmarks, whose headlines are averaged."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from korbench_dagster.core.errors import KorbenchError, suggest

# Those that recent Korean model cards report most, less the ones that need a judge.
BUILT_IN = {"korean_card": ("kmmlu", "kmmlu_pro", "click", "haerae", "kobalt", "hrm8k", "ifeval_ko")}


class Member(NamedTuple):
    benchmark: str
    shots: int


def implied_benchmarks(suites: Mapping[str, Any]) -> list[str]:
    """A built-in suite brings its benchmarks, for which an entry of the same name may give settings."""
    entries = (entry for name, listed in suites.items() for entry in _entries(name, listed))
    return [member for entry in entries if isinstance(entry, str) for member in BUILT_IN.get(entry, ())]


def read_suite(
    name: str, listed: Any, shots: Mapping[str, tuple[int, ...]], usual: Mapping[str, tuple[int, ...]] = {}
) -> tuple[Member, ...]:
    """`shots` are all that each benchmark has. A member has the fewest `usual`, unless written `name: 5`."""
    if name in shots:
        raise KorbenchError(f"suites.{name}: a benchmark has that name too. Rename one.")
    members = []
    for benchmark, count in _chosen(name, listed, shots):
        if benchmark not in shots:
            raise KorbenchError(
                f"suites.{name}: there is no benchmark '{benchmark}' under `benchmarks`. "
                f"{suggest(benchmark, [*shots, *BUILT_IN])}"
            )
        if count is not None and (isinstance(count, bool) or count not in shots[benchmark]):
            raise KorbenchError(
                f"suites.{name}: {benchmark} is not configured for {count} shots. "
                f"Add them to its `shots`, or use one of {list(shots[benchmark])}."
            )
        member = Member(benchmark, usual.get(benchmark, shots[benchmark])[0] if count is None else int(count))
        if member in members:
            raise KorbenchError(
                f"suites.{name} lists {benchmark} twice, which would weigh it double. Remove one."
            )
        members.append(member)
    return tuple(members)


def _entries(name: str, listed: Any) -> list[Any]:
    if not listed and name in BUILT_IN:
        return [name]
    if not listed or not isinstance(listed, list | dict | str):
        raise KorbenchError(
            f"suites.{name} must list benchmarks, as in [kmmlu, hrm8k], or name a built-in suite: "
            f"{', '.join(BUILT_IN)}."
        )
    return listed if isinstance(listed, list) else [listed]


def _chosen(name: str, listed: Any, configured: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for entry in _entries(name, listed):
        if isinstance(entry, dict):
            yield from entry.items()
        elif str(entry) in configured:
            yield str(entry), None
        else:
            yield from ((member, None) for member in BUILT_IN.get(str(entry), [str(entry)]))
