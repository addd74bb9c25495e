"""The population's groups, and which of them each participant belongs to."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from korbench_dagster.benchmarks.kornat.distribution import as_fractions
from korbench_dagster.benchmarks.survey.questions import name_in
from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.readers import MissingColumnsError, ReadOptions, Row, column_key, read_table

Population = Mapping[str, Mapping[str, float]]  # variable -> group -> share; a variable's shares add up to 1

PARTICIPANT = {
    "participant": ("participant_id", "respondent", "respondent_id", "응답자", "응답자번호", "참가자")
}
_ALIASES = {
    "variable": ("attribute", "dimension", "변수", "구분"),
    "group": ("value", "level", "집단", "값"),
    "share": ("proportion", "percent", "비율"),
    "count": ("인구", "인구수"),
}


def read_population(path: Path, options: ReadOptions) -> Population:
    table = read_table(path, required=("variable", "group"), aliases=_ALIASES, options=options)
    if not table.rows or not {"share", "count"} & set(table.columns):
        raise KorbenchError(f"{path} needs a row for each group, with its size under 'share' or 'count'.")
    spellings: dict[str, str] = {}
    rows: dict[str, dict[str, Row]] = {}
    for row in table.rows:
        written, group = _joint(name_in(row, "variable")), _joint(name_in(row, "group"))
        variable = spellings.setdefault(column_key(written), written)
        if rows.setdefault(variable, {}).setdefault(group, row) is not row:
            raise row.error(f"the group '{group}' of '{variable}' is listed twice. Remove one.")
    _refuse_overlap(path, list(rows))
    population = {}
    for variable, groups in rows.items():
        sizes = _sizes(path, variable, list(groups.values()))
        total = sum(sizes)
        population[variable] = {group: float(size / total) for group, size in zip(groups, sizes, strict=True)}
    return population


def _refuse_overlap(path: Path, variables: Sequence[str]) -> None:
    owners: dict[str, str] = {}
    for variable in variables:
        for column in variable.split("/"):
            if (other := owners.setdefault(column_key(column), variable)) != variable:
                raise KorbenchError(
                    f"{path}: '{other}' and '{variable}' would weight by {column} twice. Remove one of them."
                )


def _sizes(path: Path, variable: str, rows: Sequence[Row]) -> list[Decimal]:
    if all(row.text("count").strip() for row in rows):
        return [_count(row) for row in rows]
    shares = [row.text("share").strip() for row in rows]
    for row, share in zip(rows, shares, strict=True):
        if not share:
            raise row.error(
                f"the size is empty. Give every group of '{variable}' a share, or every one a count."
            )
    try:
        # A share between 0 and 100 has no thousands, so its comma is a decimal mark.
        return as_fractions([share.replace(",", ".") for share in shares])
    except ValueError as error:
        raise KorbenchError(
            f"{path}, variable '{variable}': {error}. List every group once. Numbers of people go in a "
            "column named 'count'."
        ) from None


def _count(row: Row) -> Decimal:
    written = row.text("count").strip()
    found = re.fullmatch(r"([1-9][0-9]{0,14}|[1-9][0-9]{0,2}(?:[, ][0-9]{3}){1,4})(?:\.0)? ?명?", written)
    if not found:
        raise row.error(
            f"the count {written[:40]!r} is not a whole number above 0. Correct it, or remove the row."
        )
    return Decimal(found[1].replace(",", "").replace(" ", ""))


def _joint(name: str) -> str:
    return "/".join(" ".join(part.split()) for part in name.split("/"))


def strata_of(population: Population, given: str | None, path: Path) -> str:
    """The variable whose groups the questions were handed out in: age/gender in KorNAT."""
    if given is not None:
        for variable in population:
            if column_key(variable) == column_key(given):
                return variable
        raise KorbenchError(
            f"`strata` is '{given}', which {path} does not list. {suggest(given, population)}"
        )
    candidates = [variable for variable in population if "/" in variable] or list(population)
    if len(candidates) > 1:
        raise KorbenchError(
            f"{path} does not tell in which groups the questions were handed out. Set `strata` to one of: "
            f"{', '.join(population)}. For KorNAT's age-and-gender groups, list one variable age/gender, "
            "with groups such as 20s/female."
        )
    return candidates[0]


@dataclass(frozen=True)
class Participants:
    place: str
    rows: Mapping[str, Sequence[Row]]  # several where a file of responses repeats the groups on each line
    population: Population

    def memberships(self, kept: Iterable[str]) -> Iterator[tuple[str, str, str]]:
        """Participant, variable and group. Those who were screened out need no groups."""
        for participant in kept:
            for variable in self.population:
                yield participant, variable, self._group(participant, variable)

    def _group(self, participant: str, variable: str) -> str:
        first, *others = self.rows[participant]
        columns, shares = variable.split("/"), self.population[variable]
        group = _joint("/".join(name_in(first, column) for column in columns))
        for row in others:
            if any(row.text(column).strip() != first.text(column).strip() for column in columns):
                raise row.error(f"'{participant}' had another {variable} before ({group}). Make them agree.")
        if group not in shares:
            raise first.error(
                f"the population has no group '{group}' under '{variable}'. Add it, or correct this row. "
                + suggest(group, shares)
            )
        if not shares[group]:
            raise first.error(f"the population gives '{group}' a share of 0. Give it more decimals there.")
        return group


def read_participants(paths: Sequence[Path], population: Population, options: ReadOptions) -> Participants:
    required = ("participant", *(column for variable in population for column in variable.split("/")))
    rows: dict[str, list[Row]] = {}
    for path in paths:
        try:
            table = read_table(path, required=required, aliases=PARTICIPANT, options=options)
        except MissingColumnsError as error:
            raise KorbenchError(
                f"{error} Each variable of the population is a column of participants.csv or, without that "
                "file, of the responses."
            ) from None
        for row in table.rows:
            rows.setdefault(name_in(row, "participant"), []).append(row)
    return Participants(paths[0].name, rows, population)
