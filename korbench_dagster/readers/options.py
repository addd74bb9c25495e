"""Settings for files that cannot be read by detection alone."""

from dataclasses import dataclass

from korbench_dagster.core.settings import Settings, require


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Settings):
    """Each is detected when it is left out."""

    encoding: str | None = None
    delimiter: str | None = None  # one character, or "tab"
    sheet: str | int | None = None  # a name, or a position from 1
    header_row: int | None = None  # the line or sheet row, from 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.encoding is None or _is_text_encoding(self.encoding),
            f"encoding '{self.encoding}' is unknown. Use a name such as utf-8, cp949 or utf-16",
        )
        require(
            self.separator is None or (len(self.separator) == 1 and self.separator not in '"\r\n'),
            "delimiter must be 'tab' or one character other than a quote or a line break",
        )
        require(self.header_row is None or self.header_row > 0, "header_row counts from 1")

    @property
    def separator(self) -> str | None:
        return "\t" if self.delimiter in ("tab", "\\t") else self.delimiter


def _is_text_encoding(name: str) -> bool:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        return False
    return True
