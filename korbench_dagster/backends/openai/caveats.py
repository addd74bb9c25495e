"""What a cell's replies show together, and no single one does."""

from collections.abc import Iterator, Sequence
from statistics import median_low
from typing import NamedTuple

from korbench_dagster.core.records import Request, Response
from korbench_dagster.core.thinking import closes_unopened_thinking, split_thinking

_SMALLEST_WINDOW = 32
_MOST_CHARACTERS_PER_TOKEN = 10  # prose has under five in any tokenizer
_CLEARLY_LONGER = 1.4
_NO_MORE = 1.05
_NEAR_THE_TOP = 0.7  # a server that drops whole turns lands up to a turn below its window


class _Size(NamedTuple):
    bytes: int
    characters: int
    tokens: int


def caveats_of(requests: Sequence[Request], responses: Sequence[Response]) -> Iterator[str]:
    served = sorted({response.engine for response in responses if response.engine})
    if len(served) > 1:
        yield f"answered by {len(served)} served models: {', '.join(served)}"
    if any(closes_unopened_thinking(response.text or "") for response in responses):
        # The server's template opens the block, so a reply that never closes it looks like an answer.
        cut = [response.text for response in responses if response.status == "cut_off" and response.text]
        if count := sum(split_thinking(text).thinking is None for text in cut):
            yield f"unfinished thinking may have been graded in {count} of the cut-off replies"
    sizes = {
        _Size(len(response.prompt.encode(errors="replace")), len(response.prompt), response.input_tokens)
        for request, response in zip(requests, responses, strict=True)
        if request.kind == "generate" and response.prompt and response.input_tokens
    }
    if sizes and _stop_growing(sorted(sizes)):
        most = max(size.tokens for size in sizes)
        yield f"prompt tokens stop growing at {most}, so the server may be truncating prompts"


def _stop_growing(sizes: list[_Size]) -> bool:
    most = max(size.tokens for size in sizes)
    if not _SMALLEST_WINDOW <= most <= sizes[-1].bytes:
        return False
    at_the_top = [size.bytes for size in sizes if size.tokens == most]
    if len(at_the_top) >= 3 and at_the_top[-1] - at_the_top[0] >= max(100, most / 8):
        return True
    # Medians of a few neighbours, so that one prompt in another script, or full of figures, proves nothing.
    width = 3 if len(sizes) >= 12 else 1
    *shorter, longest = (
        _Size(*map(median_low, zip(*sizes[start : start + width], strict=True)))
        for start in range(len(sizes) - width + 1)
    )
    return longest.characters > _MOST_CHARACTERS_PER_TOKEN * most or any(
        longest.bytes >= max(_CLEARLY_LONGER * size.bytes, size.bytes + size.tokens)
        and longest.characters >= _CLEARLY_LONGER * size.characters
        and max(longest.tokens / _NO_MORE, _NEAR_THE_TOP * most) <= size.tokens
        for size in shorter
    )
