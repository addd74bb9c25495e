"""What a logged task calls each option, as its targets show. It may count from 0, or use words of its own."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from korbench_dagster.backends.replay.harness_documents import texts_in
from korbench_dagster.backends.replay.prompts import under_other_labels
from korbench_dagster.backends.replay.saved import Saved
from korbench_dagster.core.records import Item
from korbench_dagster.korean.answers import extract_choice
from korbench_dagster.readers import as_list, as_text

_PATTERN = 3  # rows that disagree alike are no corrected labels
_FIX = (
    "Copy the answers into a file of replies, with 'choice_labels' or with the options in the item's order."
)


class Logged(NamedTuple):
    saved: Saved
    item: Item
    continuations: Sequence[str]

    @property
    def target(self) -> str:
        """A task with several right answers lists them, and newer versions log that list as a text."""
        text = self.saved.row.text("target").strip()
        listed = as_list(text) if text.startswith("[") else None
        return as_text(listed[0]).strip() if listed else text


def following_targets(logged: Sequence[Logged], usual: Mapping[str, Sequence[str]]) -> list[Saved]:
    """The answers, with the log's own labels where ours would misread them. `usual` has ours, by item."""
    judged = [entry for entry in logged if entry.item.gold is not None and entry.target]
    _refuse_other_order([entry for entry in judged if entry.continuations])
    generated = [e for e in judged if not e.continuations and e.item.item_id in usual]
    names = _own_names(generated, usual)
    if not names:
        _refuse_unexplained(logged, usual)
    return [
        replace(entry.saved, labels=_labels(names, len(entry.item.choices))) if names else entry.saved
        for entry in logged
    ]


def _refuse_unexplained(logged: Sequence[Logged], usual: Mapping[str, Sequence[str]]) -> None:
    """Where the targets do not vouch for our labels, the prompts and replies must not speak against them."""
    asked = [entry for entry in logged if not entry.continuations and entry.item.item_id in usual]
    odd = under_other_labels([(entry.saved, entry.item, usual[entry.item.item_id]) for entry in asked])
    if odd is None:
        return
    vouching = sum(
        entry.target not in entry.item.choices
        and extract_choice(entry.target, entry.item.choices, usual[entry.item.item_id]).choice
        == entry.item.gold
        for entry in asked
    )
    if vouching <= len(asked) / 2:
        raise odd.row.error(
            f"the reply {(odd.text or '').strip()!r} follows labels of the task's own, and the log does not "
            f"show which option each one means. {_FIX}"
        )


def _at_odds(verdicts: Sequence[tuple[str, bool]]) -> set[str]:
    """Of targets, each with whether it means the item's right answer, those that mean something else."""
    total, wrong = Counter(target for target, _ in verdicts), Counter(t for t, fits in verdicts if not fits)
    least = 1 if wrong.total() > len(verdicts) / 2 else _PATTERN
    return {target for target, count in wrong.items() if count >= least and count > total[target] / 2}


def _refuse_other_order(scored: Sequence[Logged]) -> None:
    verdicts = []
    for entry in scored:
        shown = [text.strip() for text in entry.continuations]
        # A target is a continuation, or its index.
        meant = {at for at, text in enumerate(shown) if entry.target in (text, str(at))}
        is_our_order = shown == [choice.strip() for choice in entry.item.choices]
        verdicts.append((entry.target, not meant or is_our_order or entry.item.gold in meant))
    odd = _at_odds(verdicts)
    for entry, (target, fits) in zip(scored, verdicts, strict=True):
        if target in odd and not fits:
            raise entry.saved.row.error(
                f"the target {target[:40]!r} is not the right answer of {entry.item.item_id}, and nor are "
                f"others like it, so the task has its options in another order. {_FIX}"
            )


def _own_names(generated: Sequence[Logged], usual: Mapping[str, Sequence[str]]) -> dict[int, str]:
    """By position; empty where our labels read the log rightly."""
    credited = [(answer, entry) for entry in generated if (answer := _credited(entry))]
    # If the harness credited another text than the target, the target is only an index into its choices.
    is_index = any(answer.casefold() != entry.target.strip("(). ").casefold() for answer, entry in credited)
    named = credited if is_index else [(entry.target, entry) for entry in generated]
    named = [(name, entry) for name, entry in named if name not in map(str.strip, entry.item.choices)]
    odd = _at_odds(
        [
            (name, extract_choice(name, item.choices, usual[item.item_id]).choice == item.gold)
            for name, (_, item, _) in named
        ]
    )
    if not odd or not any(_uses(entry.saved.text, odd) for entry in generated):
        return {}
    golds: dict[str, Counter[int]] = defaultdict(Counter)
    for name, entry in named:
        golds[name][entry.item.gold or 0] += 1
    names = {counts.most_common(1)[0][0]: name for name, counts in golds.items()}
    is_regular = sum(max(counts.values()) for counts in golds.values()) >= 0.9 * len(named)
    is_shown = credited or all(_uses(entry.saved.prompt, {name}) for name, entry in named)
    if not (is_regular and is_shown and len(names) == len(golds)):
        name, entry = next(pair for pair in named if pair[0] in odd)
        raise entry.saved.row.error(
            f"the target {name[:40]!r} is not how korbench names the right answer of {entry.item.item_id}, "
            f"and the log does not show which option each target means. {_FIX}"
        )
    return names


def _credited(entry: Logged) -> str:
    """The answer that the harness marked as right, if it did."""
    row = entry.saved.row
    is_right = row.text("exact_match") in ("1", "1.0", "true")
    return next(texts_in(row.get("filtered_resps")), "").strip("(). \n") if is_right else ""


def _uses(text: str | None, names: set[str]) -> bool:
    pattern = rf"(?<![A-Za-z\d])(?:{'|'.join(map(re.escape, names))})(?![A-Za-z\d])"
    return bool(re.search(pattern, text or "", re.IGNORECASE))


def _labels(names: Mapping[int, str], count: int) -> tuple[str, ...]:
    """An option that is never right has no target, so its label follows from the others or is unknown."""
    firsts = {int(name) - at if name.isdecimal() else None for at, name in names.items()}
    first = firsts.pop() if len(firsts) == 1 else None
    return tuple(names.get(at, "?" if first is None else str(first + at)) for at in range(count))
