"""Token-level inference on a loaded model: picks the fastest path that is right, and survives low memory."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import torch

from korbench_dagster.backends.transformers import batches, cpu_kernels, scorers, verification
from korbench_dagster.backends.transformers.attention import why_unsupported
from korbench_dagster.backends.transformers.budget import size_budget
from korbench_dagster.backends.transformers.generation import Decoding, Generated, Prompt, generate
from korbench_dagster.backends.transformers.memory import free_memory, is_out_of_memory, keep_freed_memory
from korbench_dagster.backends.transformers.tree import Span, Tokens, group_by_prefix
from korbench_dagster.core.errors import KorbenchError

logger = logging.getLogger(__name__)
Task = TypeVar("Task")
Result = TypeVar("Result")
Path = TypeVar("Path", bound=scorers.Scorer | batches.Batch)


class Engine:
    def __init__(
        self,
        model: Any,
        *,
        batch_tokens: int | None = None,
        batch_size: int | None = None,
        plain: bool = False,
    ) -> None:
        self.model = model
        if not plain and model.device.type == "cpu":
            # State-space and T5 layers read their weights directly, which would unpack them on every call.
            cpu_kernels.adopt(model, pack=why_unsupported(model) is None)
            keep_freed_memory()
        self.budget = size_budget(model, batch_tokens, batch_size)
        self._plain = plain
        self._shareable_length = _shareable_length(model.config.get_text_config())

    @cached_property
    def scorer(self) -> scorers.Scorer:
        fast: list[type[scorers.Scorer]] = [
            scorers.TreeScorer,
            scorers.ForkedCacheScorer,
            scorers.SteppedCacheScorer,
        ]
        if self.model.config.is_encoder_decoder:
            fast = [scorers.SharedEncoderScorer]
        probe = verification.probe_sequences(self.model)
        chosen = self._first_right(
            fast,
            scorers.PlainScorer,
            lambda path: verification.scorer_values(path(self.model, self.budget), probe),
        )
        return chosen(self.model, self.budget)

    @cached_property
    def batch_type(self) -> type[batches.Batch]:
        fast: list[type[batches.Batch]] = [batches.PaddedBatch, batches.SingleBatch]
        if not self.model.config.is_encoder_decoder:
            fast.insert(0, batches.TreeBatch)
        probe = verification.probe_sequences(self.model)
        return self._first_right(
            fast,
            batches.PlainBatch,
            lambda path: verification.batch_values(path(self.model, self.budget, len(probe)), probe),
        )

    @torch.inference_mode()
    def score(self, spans: Sequence[Span]) -> Iterator[tuple[int, float, str]]:
        """Yields each span's index, its log-likelihood and the path that ran."""
        self._check_vocabulary(span.tokens for span in spans)
        short, long = self._by_length([len(span.tokens) for span in spans])
        for indices, scorer in ((short, self.scorer), (long, scorers.PlainScorer(self.model, self.budget))):
            for index, values in self._surviving(scorer.score, spans, indices):
                yield index, float(values.sum()), scorer.name

    @torch.inference_mode()
    def generate(self, prompts: Sequence[Prompt], decoding: Decoding) -> Iterator[tuple[int, Generated, str]]:
        """Yields each prompt's index, its result and the path that ran. Neighbours should share prefixes."""
        self._check_vocabulary(prompt.tokens for prompt in prompts)
        short, long = self._by_length([len(prompt.tokens) + prompt.max_tokens for prompt in prompts])
        alone = self.batch_type if self.batch_type.is_single else batches.SingleBatch
        for indices, path in ((short, self.batch_type), (long, alone)):
            for index, result in self._surviving(partial(self._generate, path, decoding), prompts, indices):
                yield index, result, path.name

    def _generate(
        self, path: type[batches.Batch], decoding: Decoding, prompts: Sequence[Prompt]
    ) -> Iterator[tuple[int, Generated]]:
        least = self.budget.least_shared if path is batches.TreeBatch else None
        for shared, places in group_by_prefix([prompt.tokens for prompt in prompts], least):
            group = [prompts[place] for place in places]
            # Few replies reach a generous cap. If too many do, running out of memory shrinks the batch.
            longest = max(len(prompt.tokens) - shared + min(prompt.max_tokens, 2048) for prompt in group)
            rows = max(min(self.budget.rows, len(group), self.budget.held_tokens // longest), 1)
            for index, result in generate(path(self.model, self.budget, rows, shared), group, decoding):
                yield places[index], result

    def _check_vocabulary(self, sequences: Iterable[Tokens]) -> None:
        """On CUDA an unknown token would end the process with a device-side assertion."""
        size = len(self.model.get_input_embeddings().weight)
        if (highest := max((tokens.max(initial=0) for tokens in sequences), default=0)) >= size:
            raise KorbenchError(
                f"The tokenizer gave token {highest}, but the model knows only {size}, so it belongs to "
                "another model. Set `tokenizer` to the one that these weights were trained with."
            )

    def _by_length(self, lengths: list[int]) -> tuple[list[int], list[int]]:
        short = [index for index, length in enumerate(lengths) if length <= self._shareable_length]
        return short, sorted(set(range(len(lengths))) - set(short))

    def _surviving(
        self,
        run: Callable[[Sequence[Task]], Iterator[tuple[int, Result]]],
        tasks: Sequence[Task],
        indices: list[int],
    ) -> Iterator[tuple[int, Result]]:
        """Runs the tasks, and after running out of memory goes on with the rest on a smaller budget."""
        before = vars(self.budget).copy()
        while indices:
            finished = set()
            try:
                for place, result in run([tasks[index] for index in indices]):
                    finished.add(place)
                    yield indices[place], result
                return
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            # Outside the handler, where the traceback no longer holds the failed pass's tensors.
            indices = [index for place, index in enumerate(indices) if place not in finished]
            if "scorer" in vars(self):
                self.scorer.forget()
            free_memory()
            if not self.budget.shrink():
                vars(self.budget).update(before)  # Or this item would slow every later cell to a crawl.
                raise KorbenchError(
                    "The model ran out of memory on a single item, even with the smallest batch. "
                    "Set a smaller `max_length` or `dtype`, or `device_map: auto`. Finished items are kept."
                )
            logger.warning("Out of memory. Going on with %d tokens per pass.", self.budget.tokens)

    def _first_right(
        self,
        fast: list[type[Path]],
        plain: type[Path],
        values_of: Callable[[type[Path]], verification.Values],
    ) -> type[Path]:
        if self._plain:
            return plain
        with torch.inference_mode():
            # Through `_surviving`, since memory can run out here as anywhere else.
            ((_, reference),) = self._surviving(lambda _: enumerate([values_of(plain)]), [plain], [0])
            for path in fast:
                try:
                    if verification.agrees(values_of(path), reference, self.model.dtype):
                        return path
                    logger.info("The %s path disagrees with the plain one on this model.", path.name)
                except Exception as error:  # However an unknown architecture objects, a slower path remains.
                    logger.info("The %s path does not suit this model: %s", path.name, error)
        return plain


def _shareable_length(config: Any) -> float:
    """Beyond this length some rotary embeddings depend on the longest sequence in the pass."""
    rope = getattr(config, "rope_parameters", None) or {}
    limits = [float("inf")]
    for parameters in (rope, *(value for value in rope.values() if isinstance(value, dict))):
        if parameters.get("rope_type") == "longrope":
            limits.append(parameters.get("original_max_position_embeddings") or 0)
        elif parameters.get("rope_type") == "dynamic":
            limits.append(config.max_position_embeddings)
    return min(limits)
