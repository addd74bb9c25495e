"""Which of a reply's claims stands at its end."""

from collections.abc import Sequence

from korbench_dagster.korean.answers import phrases
from korbench_dagster.korean.answers.claims import Claim, Force

_SOME_REASONING = 30  # characters


def settle(text: str, claims: Sequence[Claim]) -> int | None:
    """A stronger claim, a correction or a later conclusion replaces the one before. Equals cancel out."""
    choice, force, reached = None, Force.WITHDRAWN, 0
    by_label = reconsidered = False
    may_change_mind = bool(claims) and _is_on_the_way(claims[0], text)
    for claim in _without_passage_marks(claims):
        mention = claim.mention
        between, reached = text[reached : mention.start], mention.end
        if phrases.RETRACTS.search(between):
            choice, force = None, Force.WITHDRAWN
        reconsidered = reconsidered or bool(phrases.RECONSIDERS.search(between))
        if claim.force == Force.WITHDRAWN:
            # Where the question asks for the false statement, the answer itself is called false.
            explains = force == Force.DECLARED and phrases.IS_FALSE.match(text, mention.end)
            if mention.choice == choice and (reconsidered or not explains):
                choice, force = None, Force.WITHDRAWN
            continue
        replaces = (
            claim.force > force
            or _overrules(claim, between)
            or (reconsidered and _corrects(claim, between))
            or (may_change_mind and _concludes(claim, force, by_label, between))
        )
        # "다시 확인해 보니 수도는 1번입니다" may or may not be a new answer.
        unsettles = reconsidered and mention.label and phrases.FINDS_OUT.search(claim.sentence)
        if mention.choice == choice or (replaces and not claim.is_rival):
            choice, force, by_label = mention.choice, max(force, claim.force), mention.label is not None
        elif claim.is_rival or unsettles or (claim.force == force and not _is_remark(claim, by_label)):
            choice, force = None, max(force, min(claim.force, Force.STATED))
        reconsidered = reconsidered and choice is None
    return None if phrases.RETRACTS.search(text[reached:]) else choice


def _is_on_the_way(first: Claim, text: str) -> bool:
    """Whether the reply reasons on from its first claim, and did not open with its answer."""
    opens = first.is_firm and first.mention.start == len(first.sentence) < _SOME_REASONING
    return not opens and "\n" in text[first.mention.end :]


def _without_passage_marks(claims: Sequence[Claim]) -> Sequence[Claim]:
    """Where a reply answers with other labels, its ㄱ and (가) are things in the question."""
    others = [claim for claim in claims if not (claim.mention.label and claim.mention.label.may_mark_passage)]
    return others if any(c.mention.label and c.force >= Force.CONCLUDED for c in others) else claims


def _overrules(claim: Claim, between: str) -> bool:
    """Whether a second '정답: ...' is meant in place of the first."""
    turns = phrases.TURNS.search(claim.sentence) or phrases.SUMS_UP.search(claim.sentence.split("답")[0])
    return claim.force == Force.DECLARED and bool(turns or phrases.DOUBTS.search(between))


def _corrects(claim: Claim, between: str) -> bool:
    """After checking again, '내륙 도시는 3번입니다' is one more fact, unless a mistake was admitted."""
    is_fact = claim.force <= Force.STATED and phrases.HAS_SUBJECT.search(claim.sentence)
    return not is_fact or bool(phrases.RECONSIDERS.search(phrases.RECHECKS.sub("", between)))


def _concludes(claim: Claim, standing: Force, by_label: bool, between: str) -> bool:
    """Whether a later claim is the outcome of the reasoning, and no further fact."""
    if claim.mention.label and not by_label and standing < Force.DECLARED:
        return claim.force >= Force.STATED
    return claim.force >= max(standing, Force.CONCLUDED) and len(between) > _SOME_REASONING


def _is_remark(claim: Claim, follows_label: bool) -> bool:
    """Whether it is one more fact after the answer: '임시 수도는 2번입니다. 지금의 수도는 서울입니다'."""
    if claim.force != Force.STATED or claim.mention.label or phrases.TURNS.search(claim.sentence):
        return False
    return follows_label or claim.sentence.startswith("참고로")
