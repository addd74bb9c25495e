"""Which of a reply's claims stands at its end."""

from collections.abc import Sequence

from korbench_dagster.korean.answers import phrases
from korbench_dagster.korean.answers.claims import Claim, Force

_SOME_REASONING = 30  # characters


def settle(text: str, claims: Sequence[Claim]) -> int | None:
    """A stronger claim or a correction replaces the one before. Two equal claims cancel out.

    Reasoning is allowed to change its mind: the claim that ends it replaces any that it made on the way.
    """
    choice, force, reached = None, Force.WITHDRAWN, 0
    by_label = reconsidered = admitted = False
    last_line = text.rfind("\n") + 1
    answers_first = bool(claims) and _opens_with(claims[0])
    is_on_the_way = False
    for claim in _without_passage_marks(claims):
        mention = claim.mention
        between, reached = text[reached : mention.start], mention.end
        if phrases.RETRACTS.search(between):
            choice, force = None, Force.WITHDRAWN
        reconsidered = reconsidered or bool(phrases.RECONSIDERS.search(between))
        admitted = admitted or bool(phrases.RECONSIDERS.search(phrases.RECHECKS.sub("", between)))
        if claim.force == Force.WITHDRAWN:
            # Where the question asks for the false statement, the answer itself is called false.
            explains = force == Force.DECLARED and phrases.IS_FALSE.match(text, mention.end)
            if mention.choice == choice and (reconsidered or not explains):
                choice, force = None, Force.WITHDRAWN
            continue
        if mention.choice == choice:
            force = max(force, claim.force)
        elif claim.is_rival:
            choice, force = None, max(force, Force.STATED)
        elif is_on_the_way and _is_late(claim, last_line) and _concludes(claim, force, by_label, between):
            choice, force = mention.choice, max(force, claim.force)
        elif reconsidered and not admitted and claim.force <= force and _is_fact(claim):
            if claim.force == force or phrases.FINDS_OUT.search(claim.sentence):
                choice = None  # "다시 확인해 보니 수도는 1번입니다" may or may not be a new answer
            continue
        elif claim.force > force or (reconsidered and _corrects(claim)):
            choice, force = mention.choice, max(force, claim.force)
        elif claim.force == force and not _is_remark(claim, by_label):
            choice = mention.choice if _overrules(claim, between) else None
        if mention.choice == choice:
            by_label = mention.label is not None
        is_on_the_way = not answers_first and (is_on_the_way or mention.start < last_line)
        reconsidered = admitted = False
    return None if phrases.RETRACTS.search(text[reached:]) else choice


def _opens_with(claim: Claim) -> bool:
    start = claim.mention.start
    return start == 0 or (claim.force == Force.DECLARED and start == len(claim.sentence) < _SOME_REASONING)


def _without_passage_marks(claims: Sequence[Claim]) -> Sequence[Claim]:
    """Where a reply answers with other labels, its ㄱ and (가) are things in the question."""
    others = [claim for claim in claims if not (claim.mention.label and claim.mention.label.may_mark_passage)]
    return others if any(c.mention.label and c.force >= Force.CONCLUDED for c in others) else claims


def _is_late(claim: Claim, last_line: int) -> bool:
    """Whether it is on the last line, or is declared in a sentence of its own."""
    is_declared = claim.force == Force.DECLARED and len(claim.sentence) <= len("the answer is ")
    return is_declared or claim.mention.start >= last_line


def _concludes(claim: Claim, standing: Force, by_label: bool, between: str) -> bool:
    """Whether a late claim is the outcome of the reasoning, and no further fact."""
    if claim.mention.label and not by_label and standing < Force.DECLARED:
        return claim.force >= Force.STATED
    return claim.force >= max(standing, Force.CONCLUDED) and len(between) > _SOME_REASONING


def _overrules(claim: Claim, between: str) -> bool:
    """Whether a second '정답: ...' is meant in place of the first."""
    lead_in = claim.sentence.split("답")[0]
    turns = phrases.TURNS.search(claim.sentence) or phrases.SUMS_UP.search(lead_in)
    return claim.force == Force.DECLARED and bool(turns or phrases.DOUBTS.search(between))


def _is_remark(claim: Claim, follows_label: bool) -> bool:
    """Whether it is one more fact after the answer: '임시 수도는 2번입니다. 지금의 수도는 서울입니다'."""
    if claim.force != Force.STATED or claim.mention.label or phrases.TURNS.search(claim.sentence):
        return False
    return follows_label or claim.sentence.startswith("참고로")


def _is_fact(claim: Claim) -> bool:
    """Whether a label is said of a subject of its own: '내륙 도시는 3번입니다'."""
    return claim.force == Force.STATED and bool(
        claim.mention.label and phrases.HAS_SUBJECT.search(claim.sentence)
    )


def _corrects(claim: Claim) -> bool:
    """After 'wait', a label is a new answer, but an option's text may be one more fact."""
    return bool(
        claim.force > Force.STATED or claim.mention.label or phrases.INTRODUCES.search(claim.sentence)
    )
