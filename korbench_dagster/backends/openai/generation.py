"""What is sent to have text generated, and how the reply is read."""

from typing import Any

from korbench_dagster.backends.openai.faults import Cause, Fault, reason_in
from korbench_dagster.backends.openai.keys import ApiKey
from korbench_dagster.backends.openai.settings import OpenAISettings
from korbench_dagster.backends.replies import status_of_ending, with_thinking_inline
from korbench_dagster.core.records import RawReply, Request, Response

_THINKING_FIELDS = ("reasoning_content", "reasoning", "thinking_content")
_TEXT_PARTS = ("text", "output_text")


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
        "seed": settings.seed_for(request),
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
    ending = choice.get("finish_reason")
    status = status_of_ending(ending, choice.get("native_finish_reason"))
    reached_cap, is_filtered = status == "cut_off", status == "refused"
    message = choice.get("message") if settings.uses_chat else {"content": choice.get("text")}
    if reached_cap or is_filtered:  # Servers leave out what is empty.
        message = {"content": None} | (message if isinstance(message, dict) else {})
    message = _with_parts_as_fields(message)
    if not _is_well_formed(
        message, may_be_null=reached_cap or is_filtered or (settings.uses_chat and bool(ending))
    ):
        raise Fault(Cause.LOST, f"The reply holds no message: {reason_in(choice, key)}. Check `base_url`.")
    text, refusal = _text(message.get("content"), key), _text(message.get("refusal"), key)
    reasoning = next(filter(None, (_text(message.get(name), key) for name in _THINKING_FIELDS)), None)
    if refusal or is_filtered:
        detail = refusal or "The provider's content filter stopped the reply."
        return Response(status="refused", text=text or refusal, reasoning=reasoning, detail=detail)
    raw = RawReply(text=text, reached_cap=reached_cap, is_plain=not settings.uses_chat)
    return with_thinking_inline(request, Response(raw=raw, reasoning=reasoning), settings.stop)


def only_thinks(response: Response) -> bool:
    """Whether the model finished, but everything it wrote was filed as thinking."""
    text = response.raw.text if response.raw else response.text
    return response.status == "ok" and bool(response.reasoning) and not (text or "").strip()


def _with_parts_as_fields(message: Any) -> Any:
    """Some servers give `content` as a list of typed parts. One that we cannot read is left as it is."""
    parts = message.get("content") if isinstance(message, dict) else None
    if not (isinstance(parts, list) and all(isinstance(part, dict) and "type" in part for part in parts)):
        return message
    texts = [part.get("text") for part in parts if part["type"] in _TEXT_PARTS]
    others = {
        field: "".join(_words(part.get(kind) or part.get("text")) for part in parts if part["type"] == kind)
        for kind, field in (("thinking", "reasoning_content"), ("reasoning", "reasoning"), ("refusal",) * 2)
    }
    others = {field: text for field, text in others.items() if text}
    if not all(isinstance(text, str) for text in texts) or (parts and not texts and not others):
        return message
    return message | others | {"content": "".join(texts) if texts else None}


def _words(value: Any) -> str:
    parts = value if isinstance(value, list) else [{"text": value}]
    return "".join(str(part.get("text") or "") for part in parts if isinstance(part, dict))


def _is_well_formed(message: Any, *, may_be_null: bool) -> bool:
    if not isinstance(message, dict):
        return False
    content = message.get("content")
    if content is None:
        says_more = any(message.get(name) for name in ("refusal", "tool_calls", *_THINKING_FIELDS))
        return says_more or (may_be_null and "content" in message)
    return isinstance(content, str)


def _text(content: Any, key: ApiKey) -> str | None:
    return key.hide_in_reply(content) if isinstance(content, str) else None
