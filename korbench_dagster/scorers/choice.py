"""Judging a response to a multiple-choice or short-answer question."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

from korbench_dagster.core.records import Item, Outcome, Protocol, Request, Response, Score, rotated
from korbench_dagster.korean.answers import extract_choice, extract_free_text
from korbench_dagster.scorers.base import Case, Scorer, reply_of

_MATCHER_PROMPT = (
    "아래 응답이 어느 선택지를 골랐는지 판단하세요. 문제를 직접 풀지 마세요. "
    "고른 선택지의 기호만 쓰고, 고른 것이 없거나 둘 이상이면 '없음'이라고 쓰세요.\n\n"
    "### 질문:\n{question}\n\n### 선택지:\n{options}\n\n### 응답:\n{reply}\n\n### 응답이 고른 선택지:"
)


def _read_as_kobalt(reply: str) -> str | None:
    """The one capital in all its statements of an answer, so that a change of mind is no answer."""
    stated = re.findall(r"정답은\s*(.*?)\s*입니다", "".join(reply.rpartition("입니다")[:2]))
    letters = set(re.findall("[A-Z]", "".join(stated)))
    return letters.pop() if len(letters) == 1 else None


def _read_as_kmmlu_pro(reply: str) -> str | None:
    """The last match of `(?i)정답[^A-E]*:[^A-E]*([A-E])`, which itself can take hours on a looping reply."""
    parts = re.split("([A-Ea-e])", reply)
    pairs = zip(parts[::2], parts[1::2], strict=False)
    found = [letter for before, letter in pairs if ":" in before.partition("정답")[2]]
    return found[-1].upper() if found else None


OFFICIAL_RULES = {"kobalt": _read_as_kobalt, "kmmlu_pro": _read_as_kmmlu_pro}


@dataclass
class ChoiceScorer(Scorer):
    official: str | None = None  # the makers' rule, which gives `accuracy_official` for a written reply

    def score(self, case: Case) -> Score:
        item, request = case.item, case.request
        score = score_choice(item, request, case.response, case.protocol)
        if self.official is None or case.protocol != "generate" or item.gold is None:
            return score
        gold = request.labels[(item.gold - request.rotation) % len(item.choices)]
        is_right = OFFICIAL_RULES[self.official](case.response.text or "") == gold
        return replace(score, values={**score.values, "accuracy_official": float(is_right)})


def score_choice(item: Item, request: Request, response: Response, protocol: Protocol) -> Score:
    if not item.choices:
        return _score_free_text(item, response)
    shown = rotated(item.choices, request.rotation)
    picks: dict[str, int | None] = {"accuracy": None}
    if protocol == "option_text":
        picks["accuracy_norm"] = None
    confidence = None
    outcome: Outcome = "answered"
    if request.continuations and response.logprobs is not None:
        picks["accuracy"] = best = _first_best(response.logprobs)
        confidence = 1 / sum(math.exp(value - response.logprobs[best]) for value in response.logprobs)
        if protocol == "option_text":
            lengths = [max(len(text) - 1, 1) for text in request.continuations]  # without the leading space
            picks["accuracy_norm"] = _first_best(
                [v / n for v, n in zip(response.logprobs, lengths, strict=True)]
            )
    else:
        picks["accuracy"], outcome = _read_reply(response, shown, request.labels)

    def source_index(position: int | None) -> int | None:
        return None if position is None else (position + request.rotation) % len(shown)

    answer = source_index(picks["accuracy"])
    has_gold = item.gold is not None
    return Score(
        values={metric: float(source_index(pick) == item.gold) for metric, pick in picks.items() if has_gold},
        outcome=outcome,
        answer=answer,
        answer_text=None if answer is None else item.choices[answer],
        position=picks["accuracy"],
        confidence=confidence,
    )


def matcher_request(item: Item, request: Request, response: Response) -> Request | None:
    reply = reply_of(response).text
    if not item.choices or not reply.strip():
        return None
    shown = rotated(item.choices, request.rotation)
    options = "\n".join(f"{label} {choice}" for label, choice in zip(request.labels, shown, strict=True))
    prompt = _MATCHER_PROMPT.format(question=item.question, options=options, reply=reply)
    return Request(
        item_id=item.item_id, prompt=prompt, max_tokens=32, plain_stop=("\n",), labels=request.labels
    )


def _first_best(values: Sequence[float]) -> int:
    return max(range(len(values)), key=values.__getitem__)


def _read_reply(
    response: Response, shown: Sequence[str], labels: Sequence[str]
) -> tuple[int | None, Outcome]:
    reply = reply_of(response)
    if reply.problem:
        return None, reply.problem
    reading = extract_choice(reply.text, shown, labels, cut_off=response.status == "cut_off")
    if reading.choice is not None:
        return reading.choice, "answered"
    if reading.refused:
        return None, "refused"
    return None, "cut_off" if response.status == "cut_off" else "invalid"


def _score_free_text(item: Item, response: Response) -> Score:
    reply = reply_of(response)
    answer = extract_free_text(reply.text)
    if not answer:
        return Score(values={"exact_match": 0.0}, outcome=reply.problem or "invalid")
    gold = unicodedata.normalize("NFC", item.gold_text or "").strip()
    as_written = unicodedata.normalize("NFC", reply.text).strip()
    return Score(values={"exact_match": float(gold in (answer, as_written))}, answer_text=answer)
