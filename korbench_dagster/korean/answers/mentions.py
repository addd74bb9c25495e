"""The places where a reply names an option, by its label, its text or both."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from korbench_dagster.korean.answers import phrases
from korbench_dagster.korean.answers.labels import Label, find_labels
from korbench_dagster.korean.answers.quotations import Quotation, find_quotations

_PAIRING = re.compile(r" ?(?:[.:)=|–—-]|인|의|,|, 즉,?|즉,?)? ?[(\[]?")
_JOINING = re.compile(
    r"(?:\.|입니다\.(?= (?:아니면|또는|혹은)))? ?"
    r"(?:[,/&~·+→]|->|뿐만? ?아니라"
    r"|,? ?(?:와|과|및|또는|혹은|내지|이나|나|이랑|랑|하고|이거나|거나|아니면|그리고|부터"
    r"|and|or|to|vs\.?|and/or|or maybe|or possibly)|\((?:또는|혹은|or))?,?\s?",
    re.IGNORECASE,
)
_LOOSE_JOINING = re.compile(r"(?:이고|이며|;| ?\|),? ?|,? (?:어쩌면|아마도?) ")
_LIST_ENDS = re.compile(
    r"(?:다른|나머지|오답|other|incorrect|wrong)[^\n]{0,40}\n+$"
    r"|\n(?:해설|이유|설명|풀이|explanation|(?:최종 )?(?:정답|답변?)|(?:final )?answer):?\n+$",
    re.IGNORECASE,
)


@dataclass(slots=True)
class Mention:
    start: int
    end: int
    choice: int | None  # None: several options, one that does not exist, or a label and a text that disagree
    label: Label | None = None
    quoted: frozenset[int] = frozenset()  # the options whose text it is
    paired: bool = False  # both a label and a text
    listed: bool = False  # an entry of a list that goes through the options

    @property
    def is_bare_number(self) -> bool:
        label = self.label
        return label is not None and label.family == "number" and not (label.marked or self.paired)


def find_mentions(text: str, options: Sequence[str], labels: Sequence[str]) -> list[Mention]:
    quotations = find_quotations(text, options)
    mentions: list[Mention] = []
    for mention in _singles(list(find_labels(text, options, labels)), quotations, len(options)):
        if not (mentions and _pair(mentions[-1], mention, text)):
            mentions.append(mention)
    _mark_lists(mentions, text)
    _prefer_result(mentions, quotations, text)
    return _join_alternatives(mentions, text)


def starts_line(text: str, offset: int) -> bool:
    return offset == 0 or text[offset - 1] == "\n"


def _singles(labels: list[Label], quotations: list[Quotation], count: int) -> Iterator[Mention]:
    """Of a label and a text that overlap, the longer. A label wins a tie only in the prompt's family."""
    same_span = {(label.start, label.end): label for label in labels}
    mentions = []
    for start, end, positions in quotations:
        label = same_span.pop((start, end), None)
        choice = min(positions) if len(positions) == 1 else None
        if label and label.native and 0 <= label.position < count:
            choice = label.position
        mentions.append(Mention(start, end, choice, label, positions))
    for label in same_span.values():
        mentions.append(
            Mention(label.start, label.end, label.position if 0 <= label.position < count else None, label)
        )
    reached = 0
    for mention in sorted(mentions, key=lambda mention: (mention.start, -mention.end)):
        if mention.start >= reached:
            reached = mention.end
            yield mention


def _pair(first: Mention, second: Mention, text: str) -> bool:
    """Makes `first` take in `second` where the two name one option, as in '2. 부산' and '부산 (B)'."""
    gap = text[first.end : second.start]
    if not _PAIRING.fullmatch(gap):
        return False
    if first.label and not first.paired and first.label.position in second.quoted and gap.strip() != ",":
        first.choice = first.label.position
    elif second.label and not first.label and second.label.position in first.quoted and gap.strip() != ",":
        first.choice, first.label = second.label.position, second.label
    elif gap == ". " and text[first.start : min(first.end, first.start + 3)] in {
        str(position + 1) for position in second.quoted
    }:
        first.choice = int(text[first.start : first.end]) - 1  # "2. 5", where 2 is an option too
    elif first.choice is None or first.choice != second.choice:
        if not _contradict(first, second, gap, text):
            return False
        first.choice = None
    first.paired = first.paired or bool(second.quoted if first.label else first.quoted) or bool(first.quoted)
    first.label, first.quoted = first.label or second.label, first.quoted or second.quoted
    first.end = second.end + (gap.endswith(("(", "[")) and text[second.end : second.end + 1] in (")", "]"))
    return True


def _contradict(first: Mention, second: Mention, gap: str, text: str) -> bool:
    """Whether the second is given as the first's label or text, and does not just begin the next sentence."""
    if first.paired or gap.strip() == "," or not phrases.ENDS_CLAIM.match(text, second.end):
        return False
    if first.label and (second.quoted or gap.strip() == ":"):
        return True
    return bool(second.label) and (text[second.start] in "([" or gap.endswith(("(", "[")))


def _prefer_result(mentions: list[Mention], quotations: list[Quotation], text: str) -> None:
    """A number that is both a label and the value which the working came to is that value."""
    results = [found.positions for found in quotations if text.endswith(("=", "= "), 0, found.start)]
    for mention in mentions if results and len(results[-1]) == 1 else ():
        if mention.is_bare_number and not mention.listed and mention.quoted == results[-1]:
            mention.choice, mention.label = min(mention.quoted), None


def _mark_lists(mentions: list[Mention], text: str) -> None:
    """Finds runs of entries that name one option after another in the same style."""
    entries = [mention for mention in mentions if starts_line(text, mention.start)]
    if entries and _begins_walk(entries[0], text):
        entries[0].listed = True
    for first, second in pairwise(entries):
        between = text[max(first.end, second.start - 60) : second.start]
        if _follows(first, second, text) and not _LIST_ENDS.search(between):
            first.listed = second.listed = True


def _begins_walk(entry: Mention, text: str) -> bool:
    """Whether the first option heads a list that the reply announced, or broke off in."""
    before = text[max(entry.start - 2 * phrases.CUE_CONTEXT, 0) : entry.start]
    if entry.choice != 0 or not before or phrases.ANSWER_CUE.search(before):
        return False
    is_heading = entry.paired or not phrases.ENDS_SENTENCE.match(text, entry.end)
    breaks_off = text.find("\n", entry.end) > 0 and phrases.BREAKS_OFF.search(text[-20:])
    return is_heading and bool(phrases.WALKS_THROUGH.search(before) or breaks_off)


def _follows(first: Mention, second: Mention, text: str) -> bool:
    if first.label and second.label:
        alone = [not m.paired and bool(phrases.ENDS_LINE.match(text, m.end)) for m in (first, second)]
        same_style = first.label.family == second.label.family and (alone[1] or not alone[0])
        declares = phrases.ENDS_SENTENCE.match(text, first.end) and text[first.end : first.end + 1].isalpha()
        return same_style and not declares and second.label.position == first.label.position + 1
    if first.label or second.label or first.choice is None:
        return False
    alike = text[first.end : first.end + 1] == text[second.end : second.end + 1] or second.end == len(text)
    return second.choice == first.choice + 1 and alike


def _join_alternatives(mentions: list[Mention], text: str) -> list[Mention]:
    """Makes one mention, of no option, of '2번 또는 4번' and 'A, C'."""
    joined: list[Mention] = []
    for mention in mentions:
        if not (joined and _is_alternative(joined[-1], mention, text)):
            joined.append(mention)
            continue
        last = joined[-1]
        last.choice = last.choice if last.choice == mention.choice else None
        last.end, last.listed = mention.end, last.listed or mention.listed
    return joined


def _is_alternative(first: Mention, second: Mention, text: str) -> bool:
    gap = text[first.end : second.start]
    if _LOOSE_JOINING.fullmatch(gap):
        return bool(phrases.ENDS_SENTENCE.match(text, second.end))
    if gap in ("\n", ".\n", "\n\n"):  # One pick below another, in the same style.
        before = text[max(first.start - phrases.CUE_CONTEXT, 0) : first.start]
        is_pick = starts_line(text, first.start) or (gap == "\n" and phrases.ANSWER_CUE.search(before))
        is_other = (
            first.choice != second.choice and len({(not m.label, not m.quoted) for m in (first, second)}) == 1
        )
        return bool(is_pick and is_other and phrases.ENDS_LINE.match(text, second.end))
    if not _JOINING.fullmatch(gap) or (gap == ". " and not (first.paired and second.paired)):
        return False
    if gap.strip(" .,") or not phrases.BEGINS_CLAUSE.match(text, second.end):
        return True
    # "1번, 3번은 틀렸다" is about both, but in "정답은 B, A는 수도다" the second begins a clause of its own.
    return "," in gap and starts_line(text, first.start) and not first.paired
