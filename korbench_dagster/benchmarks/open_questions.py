"""The shared shape of benchmarks whose answer is written out: a subclass reads files and words the prompt."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from korbench_dagster.benchmarks.base import Benchmark, BenchmarkSettings
from korbench_dagster.benchmarks.fewshot import choose_examples
from korbench_dagster.benchmarks.templates import filled
from korbench_dagster.core.records import Item, Protocol, Request, Shot

S = TypeVar("S", bound=BenchmarkSettings)


class OpenQuestions(Benchmark[S]):
    applies_template = True

    @abstractmethod
    def request(self, item: Item) -> Request:
        """How one question is asked, without shots."""

    def model_answer(self, item: Item) -> str:
        """What a shot shows as the reply."""
        return rf"$\boxed{{{item.gold_text}}}$"

    def requests(
        self, items: Sequence[Item], pool: Sequence[Item], shots: int, protocol: Protocol
    ) -> list[Request]:
        requests = []
        for item, examples in zip(items, choose_examples(items, pool, shots, self.settings), strict=True):
            request = self._worded(item)
            shown = tuple(
                Shot(self._worded(example).prompt, self.model_answer(example)) for example in examples
            )
            cap = self.settings.max_tokens or request.max_tokens
            requests.append(replace(request, shots=shown, max_tokens=cap))
        return requests

    def _worded(self, item: Item) -> Request:
        request, template = self.request(item), self.settings.template
        return (
            replace(request, prompt=filled(template, item), plain_format="{prompt}") if template else request
        )
