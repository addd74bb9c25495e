"""The shared shape of multiple-choice benchmarks: a subclass reads files and words the prompt."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import ClassVar, TypeVar

from korbench_dagster.benchmarks.base import Benchmark, BenchmarkSettings
from korbench_dagster.benchmarks.fewshot import choose_examples
from korbench_dagster.core.records import Defect, Item, Protocol, Request, Response, Shot, rotated
from korbench_dagster.core.settings import setting
from korbench_dagster.scorers.base import Scorer
from korbench_dagster.scorers.choice import ChoiceScorer, matcher_request


@dataclass(frozen=True, kw_only=True)
class ChoiceSettings(BenchmarkSettings):
    rotate_options: bool = setting(False, affects="prompts")
    # A model that matches unreadable replies to options.
    answer_matcher: str | None = setting(None, affects="scores", names="models")


S = TypeVar("S", bound=ChoiceSettings)
# For the `defect_kinds` of a published benchmark, whose users cannot fill the gap.
EMPTY_TEXT = {"empty_text": "No question or option is empty."}


class ChoiceBenchmark(Benchmark[S]):
    settings_type: ClassVar[type[BenchmarkSettings]] = ChoiceSettings
    defect_kinds: ClassVar[Mapping[str, str]] = {
        "repeated_options": "No item lists the same option twice.",
        "repeated_gold": "No item lists its right answer twice.",
    }
    wordings: int = 1
    default_max_tokens: ClassVar[int] = 256

    def usual_protocols(self) -> tuple[Protocol, ...]:
        return ("label", "option_text", "generate")

    @abstractmethod
    def prompt(self, item: Item, protocol: Protocol, wording: int) -> str:
        """The text that asks one question, with `item.choices` in the order given."""

    def labels(self, item: Item, protocol: Protocol) -> tuple[str, ...]:
        """What the prompt calls each option."""
        return tuple(ascii_uppercase[: len(item.choices)])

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
                shots_by_id[example.item_id, wording] = self._shot(example, protocol, wording)
            return shots_by_id[example.item_id, wording]

        for item, examples in zip(items, choose_examples(items, pool, shots, self.settings), strict=True):
            # Without an option list in the prompt, every rotation would be the same request.
            rotates = self.settings.rotate_options and protocol != "option_text"
            for rotation in range(max(len(item.choices), 1) if rotates else 1):
                shown = replace(item, choices=rotated(item.choices, rotation)) if rotation else item
                answers = () if protocol == "generate" else self.answers(shown, protocol)
                requests += [
                    Request(
                        item_id=item.item_id,
                        prompt=self.prompt(shown, protocol, wording),
                        shots=tuple(shot(example, wording) for example in examples),
                        continuations=tuple(f" {answer}" for answer in answers),
                        max_tokens=self.settings.max_tokens or self.default_max_tokens,
                        plain_stop=("\n\n",),
                        variant=rotation * self.wordings + wording,
                        wording=wording,
                        rotation=rotation,
                        labels=self.labels(shown, protocol),
                    )
                    for wording in range(self.wordings)
                ]
        return requests

    def _shot(self, example: Item, protocol: Protocol, wording: int) -> Shot:
        answer = example.gold_text if example.gold is None else self.answers(example, protocol)[example.gold]
        return Shot(self.prompt(example, protocol, wording), answer or "")

    @property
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
