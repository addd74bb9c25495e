"""Grading a short answer in words, blind to spacing, particles and endings."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from korbench_dagster.core.records import Score
from korbench_dagster.korean.morphology import HANGUL, NOUN_TAIL, Morpheme, analyse, normalise
from korbench_dagster.scorers.base import Case, reply_of
from korbench_dagster.scorers.short import ShortAnswerScorer, accepted_answers, score_of
from korbench_dagster.scorers.statements import CONCLUSION, CORRECTION, sentences, statements, visible_text

_LONGEST = 400  # characters of one answer
_MARKUP = re.compile(
    r"\\(?:text\w{0,6}|math(?:rm|bf))\b|\\[()\[\]]|[*`$\"“”‘’「」『』《》〈〉<>{}]|(?<![a-z])'|'(?![a-z])"
)
_ASIDE = re.compile(r" ?[(\[][^()\[\]]{0,200}[)\]]")
_GLOSS = re.compile(r"^[가-힣 ]{1,30}\(([a-z一-龥 ]{2,40})\)")  # the same name in another script
# The marks that tell C++ from C, 3.14 from 314 and -5 from 5 are kept.
_IGNORED = re.compile(r"[\s,!?;·ㆍ・…_'()\[\]]|(?<!\d)[.:~]|[.:~](?!\d)|(?<=[^\W\d])-|-(?!\d)|\bthe\b")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_SURE_ENDINGS = ("이다", "예요", "은", "는", "을", "를")
_HEDGE = re.compile(r"또는|혹은|아니면|거나 |\S이나 |\bor\b|일 수도|중 하나|인지 ")
_ALTERNATIVE = re.compile(r"\W*(?:또는|혹은|아니면|or\b)|.{0,60}(?:일 수도|일지도)", re.I)
_DENIAL = re.compile(r"[이가은는도] 아[니닙닌님]|않|못[했합하]|\bnot\b|n't\b")
_INSTEAD = re.compile(r".*(?:[이가] 아니(?:라|고|며)|[이가] 아닌|\bbut\b),? ")
_GIVES_UP = re.compile(
    r"모르겠|모릅니다|몰라|알 수 없|알지 못|(?:드릴|답변할|답할) 수 없|don't know|do not know"
)
_OPENER = re.compile(
    r"(?:(?:네|예|음|아니요|아뇨|아니|아)[,.!] "
    r"|(?:따라서|그러므로|그래서|즉|바로|아마도?|결론적으로),? |[-•#>]+ ){1,4}(?=\S)"
)
_GUESS = re.compile(
    r"(?:이?라고 (?:합니다|한다|해요|불립니다|부릅니다|생각합니다)|[인일] 것(?:입니다| 같습니다| 같아요))$"
)
_CLAUSE_END = re.compile(r"(?<=[가-힣])(?:이며|이고|인데|으로|입니다),? (?=\S)| [-–—] |: ")


class TextVerdict(NamedTuple):
    is_right: bool
    f1: float  # over characters, against the nearest accepted answer
    answer: str | None  # None where the reply gives none, or hedges


class TextScorer(ShortAnswerScorer):
    def score(self, case: Case) -> Score:
        reply, cut_off = reply_of(case.response).text, case.response.status == "cut_off"
        verdict = grade_text(reply, accepted_answers(case.item), case.item.question, cut_off=cut_off)
        return score_of(case, {"accuracy": float(verdict.is_right), "char_f1": verdict.f1}, verdict.answer)


def grade_text(
    reply: str, accepted: Sequence[str], question: str = "", *, cut_off: bool = False
) -> TextVerdict:
    golds = [_clean(gold) for gold in accepted]
    text = visible_text(reply)
    phrase = _clean(text) if len(text) <= _LONGEST else ""
    if not any(_is_same(gold, phrase) for gold in golds):
        phrase = _final_phrase(text, cut_off=cut_off)
    if not phrase:
        return TextVerdict(False, 0.0, None)
    if any(_is_same(gold, phrase) for gold in golds):
        return TextVerdict(True, 1.0, accepted[0])
    if _GIVES_UP.search(phrase):
        return TextVerdict(False, 0.0, None)
    if _HEDGE.search(phrase):
        # Two names of the one answer are no hedge.
        names = _HEDGE.split(_predicates(phrase)[0].replace("(", " ").replace(")", ""))
        is_right = all(any(_is_same(gold, name.strip(" ,")) for gold in golds) for name in names)
        return TextVerdict(is_right, float(is_right), accepted[0] if is_right else None)
    glosses = _GLOSS.findall(phrase)
    phrase = _INSTEAD.sub("", _ASIDE.sub("", phrase)) or phrase
    readings = _predicates(phrase)
    glosses = glosses if readings[0] == phrase and not _DENIAL.search(phrase) else []
    if any(_is_same(gold, reading) for gold in golds for reading in [phrase, *readings, *glosses[:1]]):
        return TextVerdict(True, 1.0, accepted[0])
    if _DENIAL.search(phrase):
        return TextVerdict(False, 0.0, None)
    if any(_adds_only(gold, phrase, question) for gold in golds):
        return TextVerdict(True, 1.0, accepted[0])
    answer = _squeezed(_without_ending(readings[0])) or _squeezed(phrase)
    return TextVerdict(False, max(_f1(_squeezed(gold), answer) for gold in golds), answer or None)


def _final_phrase(text: str, *, cut_off: bool) -> str:
    """The last answer that is stated; or else the conclusion; or else the opening sentence."""
    stated = [found for found in statements(text) if found.text]
    if stated:
        last = stated[-1]
        if cut_off and last.kind != "box" and last.end == len(text) and not last.text.endswith("다"):
            return ""
        phrase, rest = last.text, sentences(text[last.end : last.end + 10 * _LONGEST].lstrip(".!"))
        if len(stated) > 1 and _HEDGE.search(text[stated[-2].end : last.start][:20]):
            phrase = f"{stated[-2].text} 또는 {phrase}" if last.start - stated[-2].end < 20 else phrase
    else:
        unlabelled = re.sub(r"^(?:1[.)]|A:) (?!.*\n2[.)] )", "", text[: 50 * _LONGEST])
        found = [line for line in sentences(unlabelled) if re.search(r"\w", line)]
        found = [line for line in found if not line.endswith(("?", ":"))] or found
        if len(found) > 1 and re.search(r"[이가은는] 아(?:닙니다|니다|니에요)\W*$", found[0]):
            del found[0]
        if not found or (cut_off and (len(found) == 1 or len(found[0]) > 60)):
            return ""
        if len(found) > 1 and re.fullmatch(
            r"(?:네|예|물론입니다|알겠습니다|좋은 질문입니다|sure)\W*", found[0], re.I
        ):
            del found[0]
        index = len(found) - 1 if CONCLUSION.match(found[-1]) and not cut_off else 0
        phrase, rest = found[index], found[index + 1 :]
    if rest and _ALTERNATIVE.match(rest[0]):
        return _clean(f"{phrase[:_LONGEST]} 또는 {_HEDGE.sub('', rest[0], 1)}")
    if rest and any(CORRECTION.search(line) for line in rest) and not cut_off:
        corrected = CORRECTION.split(rest[-1])[-1]
        phrase = corrected if re.search(r"\w(?:입니다|이다|예요|이에요)\W*$", corrected) else phrase
    return _clean(phrase)


def _clean(text: str) -> str:
    # NFKC would turn the letter ㄱ into a part of a syllable.
    folded = re.sub(
        "[^ㄱ-ㅣ]+", lambda run: unicodedata.normalize("NFKC", run[0]), normalise(text[:_LONGEST])
    )
    spaced = " ".join(folded.casefold().split())
    return (" ".join(_MARKUP.sub("", spaced).split()).rstrip(".!。 ") or spaced)[:_LONGEST]


def _squeezed(text: str) -> str:
    return _IGNORED.sub("", text) or text.replace(" ", "")


def _is_grammar(found: Morpheme) -> bool:
    return found.tag.startswith(("J", "E", "VCP", "SF", "SP", "SS"))


def _stems(text: str) -> str:
    return _squeezed(
        "".join(found.form for found in analyse(text) if not _is_grammar(found) or found.tag == "ETN")
    )


def _is_same(gold: str, answer: str) -> bool:
    wanted, said = _squeezed(gold), _squeezed(answer)
    if not said or wanted == said:
        return bool(said)
    if (bare := _ASIDE.sub("", gold)) and bare != gold and _is_same(bare, answer):
        return True
    if not HANGUL.search(gold + answer) or (wanted[:1] != said[:1] and not HANGUL.match(wanted)):
        return False
    ending = said.removeprefix(wanted)
    if ending != said and NOUN_TAIL.fullmatch(ending):
        # One syllable may belong to the word: 고양이 is not 고양, nor 경기도 경기.
        last = analyse(answer)[-1]
        return len(ending) > 2 or ending in _SURE_ENDINGS or last.end - last.start <= len(ending)
    if re.findall(r"[^가-힣]", wanted) != re.findall(r"[^가-힣]", said):
        return False
    # The analyser takes the end of many a name for a particle, so a gold loses only a sure one.
    ends = [found for found in analyse(gold) if not found.tag.startswith("S")][-1:]
    if ends and _is_grammar(ends[0]) and not (gold.endswith(("다", "요")) or said.startswith(wanted)):
        return ends[0].form in ("을", "를", "에서", "에게", "으로") and _stems(gold) == _stems(answer)
    return bool(_stems(gold)) and _stems(gold) == _stems(answer)


def _predicates(phrase: str) -> list[str]:
    """What a sentence says of its subject, and then that without each modifier before the noun."""
    opener = _OPENER.match(phrase)
    whole = _GUESS.sub("", phrase[opener.end() if opener else 0 :]) or phrase
    clause = _CLAUSE_END.split(whole)[0] or whole
    if english := re.fullmatch(r"(?:.*\b(?:is|was|are|were)|it's) (.+)", clause):
        return [english[1]]
    if whole != phrase and (named := re.fullmatch(r".+[을를] (.+?)이?라고 \S+", phrase)):
        return [named[1], whole]  # 이것을 광합성이라고 합니다
    cuts = list(_cuts(clause))
    subject = max(
        (end for end, is_subject in cuts[:1] + [cut for cut in cuts if cut[1]][:1] if is_subject), default=0
    )
    later = [clause[end:].strip() for end, _ in cuts if end > subject]
    return [clause[subject:].strip(), *later, clause, whole]


def _cuts(clause: str) -> Iterator[tuple[int, bool]]:
    """Where a subject (True) or a modifier (False) ends."""
    for found in analyse(clause):
        if clause.startswith(" ", found.end):
            if found.tag == "JX" and clause[found.end - 1] in "은는란":
                yield found.end, True
            elif found.tag in ("JKS", "JKG", "ETM") or found.form == "바로":
                yield found.end, False


def _without_ending(text: str) -> str:
    found = list(analyse(text)) if HANGUL.search(text) else []
    end = len(text)
    while len(found) > 1 and _is_grammar(found[-1]):
        end = found.pop().start
    # Where the ending has fused with a verb's stem, the dictionary form stands for all of them.
    is_verb = found and end < len(text) and found[-1].tag.startswith(("VV", "VA", "VX", "XSV", "XSA"))
    return f"{text[: found[-1].start]}{found[-1].form}다" if is_verb else text[:end]


def _adds_only(gold: str, sentence: str, question: str) -> bool:
    """Whether the gold is all that a sentence adds to the question's nouns: 세종이 한글을 만들었습니다."""
    if not question or not HANGUL.search(sentence) or not analyse(sentence)[-1].tag.startswith("E"):
        return False
    asked = _squeezed(_clean(question[-_LONGEST:]))
    added = "".join(
        found.form
        for found in analyse(sentence)
        if found.tag.startswith(("NN", "NR", "SL", "SH", "SN", "XSN", "XPN"))
        and (found.form not in asked or found.form in gold)
        and (found.form not in ("것", "때") or found.form in gold)
    )
    wanted = _squeezed(gold)
    has_its_numbers = {*_NUMBER.findall(gold)} <= {*_NUMBER.findall(sentence)}
    return has_its_numbers and wanted not in asked and _squeezed(added) == wanted


def _f1(gold: str, answer: str) -> float:
    shared = (Counter(gold) & Counter(answer)).total()
    return 2 * shared / (len(gold) + len(answer)) if shared else 0.0
