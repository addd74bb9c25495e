"""Which file of a survey's folder holds what."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath

from korbench_dagster.core.errors import KorbenchError, WaitingError
from korbench_dagster.readers import column_key, find_by_stem, table_names
from korbench_dagster.readers.formats import sheet_names

_STEMS = {
    "questions": ("questions", "문항"),
    "responses": ("responses", "응답"),
    "population": ("population", "모집단"),
    "participants": ("participants", "respondents", "응답자"),
}
_OPTIONAL = "participants"  # Their groups may be columns of the responses.
_NUMBERED = re.compile(r"(?:responses|응답)\(?\d+\)?")
_LIKE_ANSWERS = re.compile(r"response(?!sneeded)|answer|응답(?!자)|답변|^form\d")


def locate(names: Collection[str], location: str, draft: str | None = None) -> dict[str, list[str]]:
    """The files for each role. Only the responses may be several. A draft gives the questions."""
    located = {}
    for role, stems in _STEMS.items():
        found = [name for stem in stems if (name := find_by_stem(names, stem))]
        if draft and role == "questions":
            if found:
                raise KorbenchError(
                    f"{location} has {found[0]}, but the draft {draft} gives the questions. Keep one of them."
                )
            continue
        if len(found) > 1:
            raise KorbenchError(f"{location}: {' and '.join(found)} could each be the {role}. Keep one.")
        # Without a draft, what lies beside the one file has always been passed over. See `passed_over`.
        if role == "responses" and (draft or not found):
            found += _forms(names)
            if draft and not found:
                fix = "Put the survey's answers there"
                if others := passed_over(names, {}):
                    fix = f"If {others[0]} holds answers, move it into responses/"
                raise WaitingError(f"{location} has no responses.csv yet. {fix}.")
        if found:
            located[role] = found
        elif role != _OPTIONAL:
            raise KorbenchError(
                f"{location} has no {role}.csv (or {stems[-1]}.csv, in any table format). Tables found: "
                f"{', '.join(sorted(table_names(names))[:20]) or 'none'}. A survey's `path` is a folder with "
                "questions, responses, population and, optionally, participants."
            )
    return located


def passed_over(names: Collection[str], located: Mapping[str, Sequence[str]]) -> list[str]:
    """The sheets that are not read, though their names suggest answers."""
    read = {name for own in located.values() for name in own}
    # An exported set has its questions beside its blank forms.
    blank = "forms/" if "questions.jsonl" in read else "/"
    return [
        name
        for name in sorted(sheet_names(names, ".txt"))
        if name not in read
        and not name.startswith(blank)
        and column_key(PurePosixPath(name).stem) != "readme"
        and any(_LIKE_ANSWERS.search(column_key(part)) for part in PurePosixPath(name).parts)
    ]


def _forms(names: Collection[str]) -> list[str]:
    """The sheets in a folder of responses, and those such as responses-2.csv.

    One that cannot be read is among them, so that it is refused.
    """
    others = {"readme", *(stem for stems in _STEMS.values() for stem in stems)}
    return [
        name
        for name in sorted(sheet_names(names, ".txt"))
        if column_key((path := PurePosixPath(name)).stem) not in others
        and (
            column_key(path.parts[0]) in _STEMS["responses"]
            or _NUMBERED.fullmatch(column_key(str(path.with_suffix(""))))
        )
    ]
