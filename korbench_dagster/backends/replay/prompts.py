"""Whether the prompt that was saved with an answer asks the item that its row names."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from korbench_dagster.backends.replay.harness_documents import in_order, squeezed, texts_in
from korbench_dagster.backends.replay.saved import Saved
from korbench_dagster.core.records import Item, Protocol, Request
from korbench_dagster.readers import compose_hangul

_SHORTEST_PROMPT = 4  # Anything shorter is a note, and holds no question to compare.
_ENOUGH = 0.6  # of an item's own words, in a prompt that is worded by someone else
_BARE_LABEL = re.compile(r"\s*\(?([0-9A-J])[).번]?\s*")
_A_HABIT = 0.1  # of the replies: fewer may be a weak model's slips


def turns_in(context: Any) -> list[tuple[str, str]] | None:
    """The roles and texts of chat messages, also where they are JSON in a text or in a list of one."""
    if isinstance(context, list) and len(context) == 1 and isinstance(context[0], str | list):
        context = context[0]
    if isinstance(context, str) and context.lstrip().startswith("["):
        try:
            context = json.loads(context)
        except (ValueError, RecursionError):
            return None
    if not (context and isinstance(context, list) and all(_is_message(turn) for turn in context)):
        return None
    return [(str(turn["role"]), "".join(_parts(turn["content"]))) for turn in context]


def _is_message(turn: Any) -> bool:
    return isinstance(turn, dict) and turn.keys() >= {"role", "content"}


def _parts(content: Any) -> Iterable[str]:
    parts = content if isinstance(content, list) else [content]
    return texts_in([part.get("text") if isinstance(part, dict) else part for part in parts])


class PromptCheck:
    def __init__(self, items: Iterable[Item], protocol: Protocol) -> None:
        self._items = list(items)
        self._protocol = protocol

    @cached_property
    def _boilerplate(self) -> set[tuple[str, str]]:
        """The words that most items of a subset share, as where each question begins with an instruction."""
        sizes = Counter(item.subset for item in self._items)
        counts = Counter((item.subset, word) for item in self._items for word in _asked_words(item))
        return {key for key, count in counts.items() if count > max(sizes[key[0]] / 2, 1)}

    def difference(self, prompt: str, item: Item, request: Request, *, is_export: bool) -> str | None:
        """The part of the item that the prompt does not ask, or None."""
        turns = turns_in(prompt)
        text, own = (
            squeezed("".join(text for _, text in turns) if turns else prompt),
            squeezed(request.prompt),
        )
        if len(text) < _SHORTEST_PROMPT:
            return None
        # korbench's own prompts end on a cue. Where it comes again, this item was only an example.
        if own in text and not (request.shots and own[-3:] in text.rpartition(own)[2]):
            return None
        if is_export and own[:3] in text and own[-3:] in text:
            return "question or options"
        words = _asked_words(item)
        if not _holds(
            text, {word for word in words if (item.subset, word) not in self._boilerplate} or words
        ):
            return "question"
        if len(item.choices) <= 2 or self._protocol == "option_text":
            return None  # A prompt need not list these.
        shown = [squeezed(choice) for choice in item.choices]
        shown = shown[request.rotation :] + shown[: request.rotation]
        is_reordered = all(choice in text for choice in shown) and not in_order(shown, text)
        return "options" if is_reordered or not _holds(text, _words(" ".join(item.choices))) else None


def under_other_labels(rows: Sequence[tuple[Saved, Item, Sequence[str]]]) -> Saved | None:
    """A reply that shows its prompt to have labelled the options otherwise. Each row has our labels."""
    odd = []
    for saved, item, labels in rows:
        bare = _BARE_LABEL.fullmatch(saved.text or "")
        if not (bare and labels) or saved.labels or saved.is_export or bare[1] in item.choices:
            continue
        prompt, shown = squeezed(saved.prompt or ""), [squeezed(choice) for choice in item.choices]
        is_reordered = all(choice in prompt for choice in shown) and not in_order(shown, prompt)
        if is_reordered or (bare[1] == "0" and "0" not in labels):
            odd.append(saved)
    return odd[0] if len(odd) > _A_HABIT * len(rows) else None


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", compose_hangul(text)))


def _asked_words(item: Item) -> set[str]:
    return _words(f"{item.passage or ''} {item.question}")


def _holds(text: str, words: set[str]) -> bool:
    return sum(word in text for word in words) >= _ENOUGH * len(words)
