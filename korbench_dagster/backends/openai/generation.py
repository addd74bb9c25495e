"""What is sent to have text generated, and how the reply is read."""

from typing import Any

from korbench_dagster.backends.openai.faults import Cause, Fault
from korbench_dagster.backends.openai.keys import ApiKey
from korbench_dagster.backends.openai.settings import OpenAISettings
from korbench_dagster.backends.replies import with_thinking_inline
from korbench_dagster.core.records import RawReply, Request, Response

_THINKING_FIELDS = ("reasoning_content", "reasoning", "thinking_content")


def endpoint(settings: OpenAISettings) -> str:
    return "/chat/completions" if settings.uses_chat else "/completions"


def body_of(request: Request, settings: OpenAISettings) -> dict[str, Any]:
    """Only what is set, since services refuse fields they lack. Stops stay here: they would end thinking."""
    asked: dict[str, Any] = (
        {"messages": request.messages(settings.system_prompt)}
        if settings.uses_chat
        else {"prompt": context_of(request, settings)}
    )
    options = {
        "temperature": settings.temperature_for(request),
        "top_p": settings.top_p,
        "seed": None if settings.seed is None else settings.seed + request.draw,
        "reasoning_effort": settings.reasoning_effort,
    }
    return {
        "model": settings.model,
        **asked,
        settings.cap_field: settings.token_cap(request),
        **{name: value for name, value in options.items() if value is not None},
        **settings.extra_body,
    }


def context_of(request: Request, settings: OpenAISettings) -> str:
    """The plain prompt, or the turns under their roles. The server's chat template is not ours to see."""
    if not settings.uses_chat:
        return f"{settings.system_prompt}\n\n{request.text}" if settings.system_prompt else request.text
    turns = request.messages(settings.system_prompt)
    if len(turns) == 1:
        return request.prompt
    return "\n\n".join(f"[{turn['role']}]\n{turn['content']}" for turn in turns)


def read(reply: dict[str, Any], request: Request, settings: OpenAISettings, key: ApiKey) -> Response:
    choice = reply["choices"][0]
    message = choice.get("message") if settings.uses_chat else {"content": choice.get("text")}
    if not isinstance(message, dict):
        if choice.get("finish_reason") not in ("content_filter", "length"):
            raise Fault(Cause.REJECTED, "The reply holds no message. Check `base_url`.")
        message = {}
    text, refusal = _text(message.get("content"), key), _text(message.get("refusal"), key)
    reasoning = next(filter(None, (_text(message.get(name), key) for name in _THINKING_FIELDS)), None)
    if refusal or choice.get("finish_reason") == "content_filter":
        detail = refusal or "The provider's content filter stopped the reply."
        return Response(status="refused", text=text or refusal, reasoning=reasoning, detail=detail)
    reached_cap = choice.get("finish_reason") == "length"
    raw = RawReply(text=text, reached_cap=reached_cap, is_plain=not settings.uses_chat)
    return with_thinking_inline(request, Response(raw=raw, reasoning=reasoning), settings.stop)


def only_thinks(response: Response) -> bool:
    """Whether the model finished, but everything it wrote was filed as thinking."""
    text = response.raw.text if response.raw else response.text
    return response.status == "ok" and bool(response.reasoning) and not (text or "").strip()


def _text(content: Any, key: ApiKey) -> str | None:
    if isinstance(content, list):
        parts = [part for part in content if isinstance(part, dict) and part.get("type") == "text"]
        content = "".join(part.get("text") or "" for part in parts)
    return key.hide_in_reply(content) if isinstance(content, str) else None
