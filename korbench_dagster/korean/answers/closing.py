"""A label on a reply's last line, which is its answer whatever the reasoning above it said."""

from collections.abc import Sequence

from korbench_dagster.korean.answers import phrases
from korbench_dagster.korean.answers.mentions import Mention, find_mentions, starts_line

_LONGEST_LINE = 500


def without_afterword(text: str) -> str:
    """Without the rule, note or farewell that may follow an answer."""
    for _round in range(3):
        body, _, line = text.rpartition("\n")
        if body and phrases.AFTERWORD.fullmatch(line):
            text = body.rstrip()
    return text


def find_closing(text: str, options: Sequence[str], labels: Sequence[str]) -> Mention | None:
    """Each line is read by itself, so that nothing in the reasoning can disturb it."""
    body, _, line = text.rpartition("\n")
    closing = _whole_line(line, options, labels) if body else None
    if closing is None or closing.choice is None or closing.label is None:
        return None
    if closing.is_bare_number and not closing.label.native:
        return None
    above = body.rstrip().rpartition("\n")[2]
    near = above[-phrases.CUE_CONTEXT :] + "\n"
    if phrases.AWAITS_MORE.search(near) or (phrases.DENIED_BEFORE.search(near) and not above.endswith(".")):
        return None
    if phrases.ANSWER_CUE.search(near):
        return closing
    if closing.paired and _heads_an_entry(closing, body, options, labels):
        return None
    # After a colon it is whatever that line announced, and after another pick it is one of several.
    rival = _whole_line(above, options, labels, cued=not body.endswith("\n"))
    is_second_pick = rival is not None and rival.choice != closing.choice and not rival.quoted
    return None if above.endswith(":") or is_second_pick else closing


def _whole_line(
    line: str, options: Sequence[str], labels: Sequence[str], *, cued: bool = False
) -> Mention | None:
    """The mention that the line consists of, if need be after a cue such as '정답:'."""
    mentions = find_mentions(line, options, labels) if len(line) <= _LONGEST_LINE else []
    if len(mentions) != 1:
        return None
    (mention,) = mentions
    cue = phrases.ANSWER_CUE.search(line[: mention.start]) if cued else None
    ending = phrases.ENDS_SENTENCE.match(line, mention.end)
    start = cue.start() if cue else mention.start
    return mention if start == 0 and ending and not line[ending.end() :].strip(".!") else None


def _heads_an_entry(closing: Mention, body: str, options: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether it may be the next entry of a walk through the options, or the start of one."""
    entries = [m for m in find_mentions(body, options, labels) if m.label and starts_line(body, m.start)]
    if not entries:
        return closing.choice == 0 and bool(phrases.WALKS_THROUGH.search(body))
    return entries[-1].label is not None and entries[-1].label.position + 1 == closing.choice
