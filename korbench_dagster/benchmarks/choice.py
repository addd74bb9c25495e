"""The shared shape of multiple-choice benchmarks: a subclass reads files and words the prompt."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from string import ascii_uppercase
from typing import ClassVar, TypeVar

from korbench_dagster.benchmarks.base import Benchmark, BenchmarkSettings
from korbench_dagster.benchmarks.fewshot import choose_examples
from korbench_dagster.benchmarks.option_lists import PLAIN_OPENINGS, plain_question
from korbench_dagster.benchmarks.templates import fields_of, filled, listed_labels, next_question
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Defect, Item, Protocol, Request, Response, Shot, rotated
from korbench_dagster.core.settings import require, setting
from korbench_dagster.scorers.base import Scorer
from korbench_dagster.scorers.choice import ChoiceScorer, matcher_request


@dataclass(frozen=True, kw_only=True)
class ChoiceSettings(BenchmarkSettings):
    rotate_options: bool = setting(False, affects="prompts")
    # A model that matches unreadable replies to options.
    answer_matcher: str | None = setting(None, affects="scores", names="models")

    def __post_init__(self) -> None:
        super().__post_init__()
        template = self.common("template")
        require(
            template is None or "options" in fields_of(template) or self.protocol == "option_text",
            "template must hold {options}, unless protocol is option_text",
        )


S = TypeVar("S", bound=ChoiceSettings)
# For the `defect_kinds` of a published benchmark, whose users cannot fill the gap.
EMPTY_TEXT = {"empty_text": "No question or option is empty."}
EXPLANATION = "explanation"  # in an example's `extra`: the reasoning that leads to its answer
_COT_MAX_TOKENS = 4096
_ASK_FOR_REASONING = (
    "먼저 단계별로 차근차근 생각하고, 그 과정을 쓰세요. "
    '마지막 줄에는 "{cue}: X" 형식으로 최종 답을 쓰세요. X는 {labels} 중 하나입니다.\n풀이:'
)
_ASK_IN_ENGLISH = (
    'Think step by step, and write your reasoning. End with the line "Answer: X", '
    "where X is one of {labels}.\nReasoning:"
)


class ChoiceBenchmark(Benchmark[S]):
    settings_type: ClassVar[type[BenchmarkSettings]] = ChoiceSettings
    defect_kinds: ClassVar[Mapping[str, str]] = {
        "repeated_options": "No item lists the same option twice.",
        "repeated_gold": "No item lists its right answer twice.",
    }
    has_options = True
    applies_template = True
    wordings: int = 1
    default_max_tokens: ClassVar[int] = 256

    def __init__(self, name: str, settings: S) -> None:
        super().__init__(name, settings)
        if settings.common("template") and type(self).worded is ChoiceBenchmark.worded:
            self.wordings = 1

    def usual_protocols(self) -> tuple[Protocol, ...]:
        return ("label", "option_text", "generate")

    @abstractmethod
    def prompt(self, item: Item, protocol: Protocol, wording: int) -> str:
        """The text that asks one question, with `item.choices` in the order given."""

    def labels(self, item: Item, protocol: Protocol) -> tuple[str, ...]:
        """What the prompt calls each option."""
        if (given := self.settings.common("labels")) is None:
            return self.usual_labels(item, protocol)
        return self.enough_of(listed_labels(given), item)

    def enough_of(self, labels: tuple[str, ...], item: Item) -> tuple[str, ...]:
        if len(labels) < len(item.choices):
            raise KorbenchError(
                f"{item.item_id} has {len(item.choices)} options, but {self.name} has only "
                f"{len(labels)} `labels`. List more."
            )
        return labels[: len(item.choices)]

    def usual_labels(self, item: Item, protocol: Protocol) -> tuple[str, ...]:
        return tuple(ascii_uppercase[: len(item.choices)])

    def standalone(self, item: Item) -> Item:
        """With a question that makes sense outside the benchmark's own prompt."""
        return item

    def worded(self, item: Item, protocol: Protocol, wording: int) -> str:
        """`prompt`, or the user's template in its place."""
        if template := self.settings.common("template"):
            return filled(template, self.standalone(item), self.labels(item, protocol))
        return self.prompt(item, protocol, wording)

    def uncued(self, item: Item, wording: int) -> str:
        """The question and its options, to which `prompt: cot` adds a request for reasoning."""
        return plain_question(self.standalone(item), self.labels(item, "generate"))

    def cot_prompt(self, item: Item, wording: int) -> str:
        has_template = self.settings.common("template")
        question = self.worded(item, "generate", wording) if has_template else self.uncued(item, wording)
        request = _ASK_FOR_REASONING if re.search("[가-힣]", question) else _ASK_IN_ENGLISH
        cue, labels = "답변" if item.gold is None else "정답", ", ".join(self.labels(item, "generate"))
        if "X" in self.labels(item, "generate"):
            request = request.replace("X", "N")
        return f"{question}\n\n{request.format(cue=cue, labels=labels)}"

    def request_for(self, item: Item, protocol: Protocol, wording: int) -> Request:
        """One question as it is shown, without shots."""
        if self.settings.is_cot and item.choices:
            # Reasoning has blank lines, so only the start of another question ends it.
            template = self.settings.common("template")
            stop = next_question(template) if template else PLAIN_OPENINGS
            prompt, cap = self.cot_prompt(item, wording), _COT_MAX_TOKENS
            return Request(item_id=item.item_id, prompt=prompt, max_tokens=cap, plain_stop=stop)
        prompt, cap = self.worded(item, protocol, wording), self.default_max_tokens
        return Request(item_id=item.item_id, prompt=prompt, max_tokens=cap, plain_stop=("\n\n",))

    def answers(self, item: Item, protocol: Protocol) -> tuple[str, ...]:
        """What a model would write to pick each option."""
        return item.choices if protocol == "option_text" else self.labels(item, protocol)

    def requests(
        self, items: Sequence[Item], pool: Sequence[Item], shots: int, protocol: Protocol
    ) -> list[Request]:
        requests = []
        shots_by_id: dict[tuple[str, int], Shot] = {}

        def shot(example: Item, wording: int) -> Shot:
            if (example.item_id, wording) not in shots_by_id:
                shots_by_id[example.item_id, wording] = self.shot(example, protocol, wording)
            return shots_by_id[example.item_id, wording]

        for item, examples in zip(items, choose_examples(items, pool, shots, self.settings), strict=True):
            # Without an option list in the prompt, every rotation would be the same request.
            rotates = self.settings.rotate_options and protocol != "option_text"
            for rotation in range(max(len(item.choices), 1) if rotates else 1):
                shown = replace(item, choices=rotated(item.choices, rotation)) if rotation else item
                answers = () if protocol == "generate" else self.answers(shown, protocol)
                for wording in range(self.wordings):
                    request = self.request_for(shown, protocol, wording)
                    requests.append(
                        replace(
                            request,
                            shots=tuple(shot(example, wording) for example in examples),
                            continuations=tuple(f" {answer}" for answer in answers),
                            max_tokens=self.settings.max_tokens or request.max_tokens,
                            variant=rotation * self.wordings + wording,
                            wording=wording,
                            rotation=rotation,
                            labels=self.labels(shown, protocol),
                        )
                    )
        if (labels := self.settings.common("labels")) is not None and protocol != "option_text":
            self._check_labels(listed_labels(labels), requests)
        return requests

    def _check_labels(self, labels: tuple[str, ...], requests: Sequence[Request]) -> None:
        for request in requests:
            used = labels[: len(request.labels)]
            # A plug-in's prompt may have labels of its own written into it.
            if not all(label in request.prompt for label in used):
                raise KorbenchError(f"The prompt of {self.name} does not show `labels`. Set `template` too.")
            for short, long in permutations(used if request.continuations else (), 2):
                if long.startswith(short):
                    raise KorbenchError(
                        f"In {self.name}, the label {long} begins like {short}, so it could never be the "
                        "likelier one. Use other `labels`, or `protocol: generate`."
                    )

    def shot(self, example: Item, protocol: Protocol, wording: int) -> Shot:
        answer = example.gold_text if example.gold is None else self.answers(example, protocol)[example.gold]
        if self.settings.is_cot and example.choices:
            if explanation := example.extra.get(EXPLANATION):
                return Shot(self.cot_prompt(example, wording), f"{explanation}\n정답: {answer}")
            # A bare answer to a request for reasoning would teach the model to skip it, so none is made.
            if not self.settings.common("template"):
                return Shot(f"{self.uncued(example, wording)}\n정답:", answer or "")
        return Shot(self.worded(example, protocol, wording), answer or "")

    @cached_property
    def scorer(self) -> Scorer:
        return ChoiceScorer()

    def matcher_request(self, item: Item, request: Request, response: Response) -> Request | None:
        return matcher_request(item, request, response)

    def defects(self, items: Sequence[Item]) -> Iterable[Defect]:
        for item in items:
            # Options that differ by one space are distinct on purpose, so nothing is folded.
            if len(set(item.choices)) < len(item.choices):
                yield Defect(item.item_id, "repeated_options", "Two options have the same text.")
            if item.gold is not None and item.choices.count(item.choices[item.gold]) > 1:
                yield Defect(item.item_id, "repeated_gold", "The right answer is listed more than once.")
            if "empty_text" in self.defect_kinds and not all(map(str.strip, (item.question, *item.choices))):
                yield Defect(item.item_id, "empty_text", "The question or an option is empty.")
