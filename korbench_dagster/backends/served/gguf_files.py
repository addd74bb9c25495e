"""A GGUF file's header. The `gguf` package's reader takes seconds for each, and a glob looks at many."""

import math
import mmap
import re
import struct
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from korbench_dagster.core.errors import KorbenchError

_SHARD = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")
_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_CONTROL_TOKEN = 3


@dataclass(frozen=True)
class Header:
    window: int | None
    chat_template: str | None
    special_tokens: tuple[str, ...]
    named_tokens: dict[str, str]


def shards_of(file: Path) -> list[Path]:
    """All the files of the model that this is one of."""
    if (shard := _SHARD.search(file.name)) is None:
        return [file]
    stem, count = file.name[: shard.start()], shard[2]
    return [file.with_name(f"{stem}-{n:05}-of-{count}.gguf") for n in range(1, max(int(count), 1) + 1)]


def header_of(file: Path) -> Header:
    """Raises a KorbenchError unless every shard is whole."""
    headers = []
    for shard in shards_of(file):
        try:
            status = shard.stat()
            headers.append(_read(shard, status.st_size, status.st_mtime_ns))
        except OSError as error:
            raise KorbenchError(f"{shard} cannot be read: {error.strerror}.") from None
        except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError, struct.error):
            raise KorbenchError(f"{shard} is not a whole GGUF file. Convert or download it again.") from None
    return headers[0]


@lru_cache(maxsize=1024)
def _read(file: Path, size: int, changed_at: int) -> Header:
    from gguf import GGML_QUANT_SIZES

    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        cursor = _Cursor(content)
        magic, version, tensors, entries = cursor.take("4sIQQ")
        if magic != b"GGUF" or version < 2:
            raise ValueError
        facts = {cursor.value(_STRING): cursor.value(*cursor.take("I")) for _ in range(entries)}
        data_size = 0
        for _ in range(tensors):
            cursor.value(_STRING)
            *shape, kind, offset = cursor.take(f"{min(*cursor.take('I'), 8)}QIQ")
            block, block_bytes = GGML_QUANT_SIZES.get(kind, (1, 0))  # A newer type is checked only in part.
            data_size = max(data_size, offset + math.prod(shape) // block * block_bytes)
    padding = -cursor.at % facts.get("general.alignment", 32) if tensors else 0
    if size < cursor.at + padding + data_size:
        raise ValueError
    tokens = facts.get("tokenizer.ggml.tokens", [])
    kinds = facts.get("tokenizer.ggml.token_type", [])
    named = {name: facts.get(f"tokenizer.ggml.{name}_id") for name in ("bos_token", "eos_token")}
    return Header(
        window=int(facts.get(f"{facts.get('general.architecture')}.context_length", 0)) or None,
        chat_template=facts.get("tokenizer.chat_template"),
        special_tokens=tuple(
            t for t, kind in zip(tokens, kinds, strict=False) if t and kind == _CONTROL_TOKEN
        ),
        named_tokens={name: tokens[index] for name, index in named.items() if index in range(len(tokens))},
    )


class _Cursor:
    def __init__(self, content: mmap.mmap) -> None:
        self._content = content
        self.at = 0

    def take(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f"<{layout}", self._content, self.at)
        self.at += struct.calcsize(f"<{layout}")
        return values

    def value(self, kind: int) -> Any:
        if kind == _STRING:
            return self.take(f"{self._count()}s")[0].decode(errors="replace")
        if kind == _ARRAY:
            (inner,), count = self.take("I"), self._count()
            if inner in _NUMBERS:
                return self.take(f"{count}{_NUMBERS[inner]}")
            return [self.value(inner) for _ in range(count)]
        return self.take(_NUMBERS[kind])[0]

    def _count(self) -> int:
        (count,) = self.take("Q")
        if count > 2**26:  # far above any vocabulary or template, and a damaged one must not fill memory
            raise ValueError
        return int(count)
