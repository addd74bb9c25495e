"""How a chat template is filled in, whichever engine applies it."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any

from korbench_dagster.backends.local.settings import CheckpointSettings
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Request
from korbench_dagster.core.thinking import THINKING_SWITCHES, opens_thinking

Apply = Callable[[list[dict[str, str]], Mapping[str, Any]], str]  # messages and variables to a context

_TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
_TEMPLATE_DATE = datetime(2025, 1, 1)


def with_fixed_date(template: str) -> str:
    """Some templates print today's date, which would change the prompt, and the answers, every day."""
    return _TODAY.sub(lambda call: repr(_TEMPLATE_DATE.strftime(call[2])), template)


def plain_context(request: Request, settings: CheckpointSettings) -> str:
    if settings.thinking and request.kind == "generate":
        raise KorbenchError(
            f"`thinking: true` has no effect on {settings.model}, which is asked without a chat "
            "template. Remove `thinking`."
        )
    has_preface = settings.system_prompt and request.kind == "generate"
    return f"{settings.system_prompt}\n\n{request.text}" if has_preface else request.text


class Chat:
    def __init__(self, settings: CheckpointSettings, apply: Apply) -> None:
        self._settings = settings
        self._apply = apply

    def variables(self, thinking: bool | None) -> dict[str, Any]:
        switch = None if thinking is None else self._thinking_switch
        return {**(switch[bool(thinking)] if switch else {}), **self._settings.chat_template_kwargs}

    def context(self, request: Request) -> str:
        """Refuses a `thinking` that would have no effect."""
        settings = self._settings
        thinking = False if request.kind == "likelihood" else settings.thinking
        text = self._apply(request.messages(settings.system_prompt), self.variables(thinking))
        if thinking is False and opens_thinking(text):
            purpose = (
                "options cannot be scored there"
                if request.continuations
                else "`thinking: false` has no effect"
            )
            raise KorbenchError(
                f"The chat template of {settings.model} always opens a thinking block, so {purpose}. "
                "Use `protocol: generate` with thinking on, or set `chat_template: false`."
            )
        is_set = request.kind == "generate" and thinking is not None
        if is_set and not self._thinking_switch and not opens_thinking(text):
            raise KorbenchError(
                f"The chat template of {settings.model} has no switch for thinking, so `thinking: "
                f"{str(thinking).lower()}` has no effect. Remove `thinking`, and put any variables that "
                "the template does have in `chat_template_kwargs`."
            )
        return text

    @cached_property
    def _thinking_switch(self) -> Mapping[bool, Mapping[str, bool]] | None:
        """The variables with which this template turns thinking on and off."""
        turn = Request(item_id="", prompt="?").messages(self._settings.system_prompt)
        others = self._settings.chat_template_kwargs
        for switch in THINKING_SWITCHES:
            if len({self._apply(turn, others | switch[is_on]) for is_on in (True, False)}) > 1:
                return switch
        return None
