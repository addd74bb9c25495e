"""The card that goes with an exported set, and says who wrote and reviewed it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.metadata import version

from korbench_dagster.drafts.base import AnyDraft
from korbench_dagster.drafts.review import Standing


def data_card(
    draft: AnyDraft,
    standings: Sequence[Standing],
    feeds: str,
    file_name: str,
    source_hashes: Mapping[str, str],
) -> str:
    taken = [standing for standing in standings if standing.is_taken]
    authors = Counter(
        f"the model {_code(own.drafted.model_id)}" if own.drafted.model_id else _code(own.drafted.written_by)
        for own in taken
    )
    reviewers = Counter(reviewer for standing in taken for reviewer in standing.reviewers)
    left_out = Counter(standing.status for standing in standings if not standing.is_taken)
    unreviewed = sum(not standing.rounds_passed for standing in taken)
    facts = {
        "Items": len(taken),
        "Written by a model": sum(standing.drafted.model_id is not None for standing in taken),
        "Reviewed by nobody": unreviewed,
        "Edited by a reviewer": sum(standing.is_edited for standing in taken),
        "Accepted in spite of a flag": sum(bool(standing.findings) for standing in taken),
        "Left out, as rejected or filtered": left_out["rejected"],
        "Left out, as flagged or still in review": left_out["flagged"] + left_out["drafted"],
        "Rounds of review required": draft.settings.reviews,
    }
    lines = [
        f"# {draft.name}",
        "",
        f"korbench {version('korbench')} made this set with the draft type `{draft.settings.type}`. "
        f"The benchmark type `{feeds}` reads {_code(file_name)}, whose items say who wrote and reviewed "
        "them.",
        *(["", f"**{unreviewed} of its {len(taken)} items are unreviewed.**"] if unreviewed else []),
        "",
        "| | Count |",
        "|---|---|",
        *(f"| {name} | {count} |" for name, count in facts.items()),
        *_section("Authors", [f"Written by {name}: {count}" for name, count in authors.items()]),
        *_section("Reviewers", [f"Reviewed by {_code(name)}: {count}" for name, count in reviewers.items()]),
        *_section("Sources", [f"{_code(name)}, SHA-256 {digest}" for name, digest in source_hashes.items()]),
        "",
        "The licence of the sources, and the terms of any model named here, may apply to this set.",
    ]
    return "\n".join(lines) + "\n"


def _section(title: str, entries: Sequence[str]) -> list[str]:
    return ["", f"## {title}", "", *(f"- {entry}" for entry in entries)] if entries else []


def _code(name: str) -> str:
    """A name that people typed is no Markdown."""
    return f"`{' '.join(name.replace('`', ' ').split())}`"
