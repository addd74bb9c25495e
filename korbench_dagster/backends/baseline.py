"""Models that know nothing, to show what chance scores."""

import math
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from korbench_dagster.backends.base import Backend, Job, ModelSettings
from korbench_dagster.core.records import Kind, Request, Response
from korbench_dagster.core.settings import require

_WORDS = ("하늘", "바다", "나무", "구름", "바람", "마을", "오늘", "사람", "그리고", "있다")


@dataclass(frozen=True, kw_only=True)
class BaselineSettings(ModelSettings):
    model: str = "random"  # or "constant"
    option: int | None = None  # the position that a constant baseline picks, from 0
    text: str | None = None  # its reply where there are no options
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            re.fullmatch("random|constant", self.model) is not None, "model must be 'random' or 'constant'"
        )
        require(self.option is None or self.option >= 0, "option is numbered from 0")
        is_plain = self.option is None and self.text is None
        require(self.model == "constant" or is_plain, "option and text need `model: constant`")


class BaselineBackend(Backend[BaselineSettings]):
    settings_type = BaselineSettings
    lane = "instant"
    cached = False

    def identity(self, kind: Kind) -> dict[str, Any]:
        return {name: getattr(self.settings, name) for name in ("model", "option", "text", "seed")}

    def answer(self, requests: Sequence[Request], job: Job) -> Iterator[tuple[int, Response]]:
        respond = self._at_random if self.settings.model == "random" else self._constantly
        return enumerate(map(respond, requests))

    def _at_random(self, request: Request) -> Response:
        # Seeded by item, so that an answer does not depend on which other items are asked.
        draws = random.Random(f"{self.settings.seed}/{request.item_id}/{request.variant}")
        options = len(request.continuations or request.labels)
        if options:
            return _picking(request, draws.randrange(options))
        return Response(text=" ".join(draws.choices(_WORDS, k=5)))

    def _constantly(self, request: Request) -> Response:
        if request.continuations or request.labels:
            return _picking(request, self.settings.option or 0)
        return Response(text=self.settings.text or "")


def _picking(request: Request, position: int) -> Response:
    count = len(request.continuations or request.labels)
    if position >= count:
        return Response(status="missing", detail=f"This item has no option {position}.")
    if not request.continuations:
        return Response(text=request.labels[position])
    # The others are so unlikely that the pick also wins after dividing by length.
    unlikely = math.log(1e-30)
    return Response(logprobs=tuple(0.0 if option == position else unlikely for option in range(count)))
