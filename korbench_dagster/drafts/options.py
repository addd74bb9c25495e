"""What a writer adds to an option that gives the answer away, or contradicts the benchmark's own labels."""

import re
from collections.abc import Iterator, Sequence

_LABEL = re.compile(r"\(?([A-Ja-j1-9])(?:\) ?|[.:] )(?=\S)|([①-⑩]) ?(?=\w)")
_SERIES = ("abcdefghij", "123456789", "①②③④⑤⑥⑦⑧⑨⑩")
_MARK = re.compile(
    r"[(\[](?:정답|오답|답|correct|incorrect|wrong|(?:correct )?answer)[)\]]|^[정오]답 ?:|[✓✔✅]", re.I
)


def marks_in(options: Sequence[str]) -> Iterator[str]:
    labels = sorted((found[1] or found[2]).lower() for own in options if (found := _LABEL.match(own)))
    if len(labels) == len(options) > 1 and any(series.startswith("".join(labels)) for series in _SERIES):
        yield "The options start with labels, and the benchmark adds its own."
    if any(map(_MARK.search, options)):
        yield "An option is marked as right or wrong."
