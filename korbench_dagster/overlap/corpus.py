"""A corpus file as blocks of bounded size, whatever its lines or records are."""

import bz2
import codecs
import gzip
import lzma
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain
from json import loads
from pathlib import Path
from typing import IO, Any

import numpy as np

from korbench_dagster.core.errors import KorbenchError

BLOCK = 2**20  # bytes
MARGIN = 2**16  # A block repeats the end of the last, so that an item on the border is whole in one of them.
_RECORD, _QUOTE = "\x1e", "\b"  # They stand in for a line's end and a quotation mark of JSON.
_WIDE_MARKS = {
    **dict.fromkeys((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    **dict.fromkeys((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
}
_CONTROLS = bytes([*range(8), *range(14, 27)])
_CONTINUATIONS = bytes(range(0x80, 0xC0))
_ESCAPE = re.compile(r"(\\(?:u[0-9a-fA-F]{4}|[\\/bfnrt]))|\\")
_FIELD_NAME = re.compile(r'"\w{1,30}+":')
_CUT_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{0,3})?\Z")
_ESCAPED_HANGUL = re.compile(r"\\u(?:[a-dA-D][0-9a-fA-F]|11)[0-9a-fA-F]{2}")
_ESCAPED_LETTERS = re.compile(r"(?:\\u(?!00[01])[0-9a-fA-F]{4})+")
_ESCAPED_SPACE = re.compile(r"\\(?:[nrt]|u00[01][0-9a-fA-F])")
_MOST_ROWS = 1024  # at once, since a Parquet file's sizes say little of a column with a dictionary
_FIX = "Name only files of text, JSON Lines or Parquet, which may be compressed with gzip, zstd, bzip2 or xz."


@dataclass(frozen=True)
class Block:
    content: bytes
    first_line: int
    is_json: bool = False
    separator: str = "\n"  # between the lines or rows of what `readings` gives

    def readings(self) -> Iterator[str]:
        """Where it is not all UTF-8 it is searched as cp949 too, since one file may hold both."""
        try:
            texts = [codecs.utf_8_decode(self.content.lstrip(_CONTINUATIONS), "strict", False)[0]]
        except UnicodeDecodeError:
            texts = [self.content.decode(encoding, "ignore") for encoding in ("utf-8", "cp949")]
        for text in map(_unescaped, texts) if self.is_json else texts:
            yield text
            if "\\" in text and _ESCAPED_HANGUL.search(text):
                yield _with_inner_json_read(text)

    def legible(self, text: str) -> str:
        return " ".join(text.replace(_QUOTE, '"').split())


def _unescaped(text: str) -> str:
    """JSON is read as one long string. So no field needs naming, and a line may be huge or malformed."""
    # A field's name would cut a short question from its options.
    text = _FIELD_NAME.sub("", text).replace("\n", _RECORD)
    if "\\" not in text:
        return text
    text = text.replace('\\"', "\\b").replace('"', _QUOTE)
    # The block may end inside an escape, which the next has whole.
    end = _CUT_ESCAPE.search(text, max(len(text) - 5, 0))
    whole = text[: end.start()].rstrip("\\") if end else text
    try:
        return str(loads(f'"{whole}"', strict=False))
    except ValueError:
        return str(loads('"' + _ESCAPE.sub(r"\1", text) + '"', strict=False))


def _with_inner_json_read(text: str) -> str:
    """A field, a Parquet cell or a line of CSV may hold JSON of its own. No line break is added."""
    text = _ESCAPED_SPACE.sub(" ", _FIELD_NAME.sub("", text.replace(_QUOTE, '"')))
    return _ESCAPED_LETTERS.sub(lambda escapes: loads(f'"{escapes[0]}"'), text)


def blocks_of(path: Path) -> Iterator[Block]:
    """Formats are told by their content, since `part-0.gz` says little."""
    try:
        with ExitStack() as stack:
            raw = stack.enter_context(path.open("rb"))
            stream = stack.enter_context(_decompressed(raw))
            head = stream.read(BLOCK)
            if head.startswith(b"PAR1"):
                yield from _overlapping(_rows(path, _seekable(raw, stream, head, stack)), _RECORD)
                return
            chunks: Iterator[bytes] = chain([head], iter(partial(stream.read, BLOCK), b""))
            if wide := next((name for mark, name in _WIDE_MARKS.items() if head.startswith(mark)), None):
                chunks = map(str.encode, codecs.iterdecode(chunks, wide, "ignore"))
                chunks = chain([head := next(chunks, b"")], chunks)
            _refuse_other_than_text(path, head)
            yield from _overlapping(chunks, "\n", is_json=_is_json(path, head))
    except (OSError, EOFError, ValueError, NotImplementedError, zlib.error, lzma.LZMAError) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise KorbenchError(f"{path} cannot be read: {cause}. Check that it is whole.") from None


def _decompressed(raw: Any) -> Any:
    magic = raw.peek(10)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.open(raw)
    if re.match(rb"BZh\d(1AY&SY|\x17rE8P\x90)", magic):
        return bz2.open(raw)
    if magic.startswith(b"\xfd7zXZ\0"):
        return lzma.open(raw)
    if re.match(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", magic):
        import pyarrow as pa

        return pa.CompressedInputStream(raw, "zstd")
    return raw


def _seekable(raw: IO[bytes], stream: IO[bytes], head: bytes, stack: ExitStack) -> IO[bytes]:
    if stream is raw:
        return raw
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    copy.write(head)
    shutil.copyfileobj(stream, copy)
    return copy


def _refuse_other_than_text(path: Path, head: bytes) -> None:
    """Nothing would be found in it, and that would pass for a clean corpus."""
    if head.startswith(b"version https://git-lfs"):
        raise KorbenchError(
            f"{path} is a Git LFS pointer, not the data. Run `git lfs pull` in its repository."
        )
    if head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar":
        raise KorbenchError(f"{path} is an archive. Unpack it. {_FIX}")
    sample = head[:MARGIN]
    if (len(sample) - len(sample.translate(None, _CONTROLS))) * 50 > len(sample):
        raise KorbenchError(f"{path} is not text, or is UTF-16 with no byte-order mark. {_FIX}")


def _is_json(path: Path, head: bytes) -> bool:
    is_named = any("json" in suffix.lower() for suffix in path.suffixes)
    return is_named or re.match(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"', head) is not None


def _overlapping(chunks: Iterable[bytes], separator: str, is_json: bool = False) -> Iterator[Block]:
    content, line = b"", 1
    for chunk in filter(None, chunks):
        passed = np.frombuffer(content, np.uint8)[:-MARGIN]
        line += int(np.count_nonzero(passed == ord(separator)))
        content = content[-MARGIN:] + chunk
        yield Block(content, line, is_json, _RECORD if is_json else separator)


def _rows(path: Path, file: IO[bytes]) -> Iterator[bytes]:
    """The text in each row, in lists and records too."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=BLOCK)
    leaves = [leaf for leaf in parquet.schema if leaf.physical_type == "BYTE_ARRAY"]
    # Bytes beside text are images or sound. Alone, they are text from a writer that did not say so.
    texts = [leaf for leaf in leaves if leaf.logical_type.type in ("STRING", "JSON")]
    if not leaves:
        raise KorbenchError(f"{path} has no column of text. If it holds tokens, scan the text behind them.")
    pending = bytearray()
    for group in range(parquet.num_row_groups):
        about = parquet.metadata.row_group(group)
        rows = min(max(BLOCK * about.num_rows // max(about.total_byte_size, 1), 1), _MOST_ROWS)
        columns = [leaf.path for leaf in texts or leaves]
        for batch in parquet.iter_batches(rows, [group], columns, use_threads=False):
            joined = pc.binary_join_element_wise(
                _flat(batch.to_struct_array()),
                *(pa.scalar(s.encode(), pa.large_binary()) for s in ("", _RECORD)),
            )
            pending += joined.buffers()[2][: pc.sum(pc.binary_length(joined)).as_py()]
            while len(pending) >= BLOCK:
                yield bytes(pending[:BLOCK])
                del pending[:BLOCK]
    yield bytes(pending)


def _flat(column: Any) -> Any:
    """One string of bytes for each row."""
    import pyarrow as pa
    import pyarrow.compute as pc

    kind, space = column.type, pa.scalar(b" ", pa.large_binary())
    if isinstance(column, pa.ExtensionArray):
        return _flat(column.storage)
    if pa.types.is_struct(kind):
        return pc.binary_join_element_wise(*map(_flat, column.flatten()), space)
    if pa.types.is_nested(kind):
        if pa.types.is_map(kind):
            column = column.cast(pa.list_(kind.field(0)))
        ends = np.cumsum(pc.list_value_length(column).fill_null(0).to_numpy())
        return pc.binary_join(
            pa.LargeListArray.from_arrays(np.append(0, ends), _flat(column.flatten())), space
        )
    if pa.types.is_dictionary(kind):
        return _flat(column.dictionary_decode())
    if pa.types.is_primitive(kind):  # the key of a map
        column = column.cast(pa.string())
    return column.cast(pa.large_binary()).fill_null(b"")
