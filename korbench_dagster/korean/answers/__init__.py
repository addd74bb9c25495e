"""Reading which answer a model's reply gives. When in doubt there is none, never a guess."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from korbench_dagster.thinking import split_thinking


class Reading(NamedTuple):
    choice: int | None
    refused: bool = False


def extract_free_text(text: str) -> str:
    answer = unicodedata.normalize("NFC", split_thinking(text).answer).strip()
    return re.sub(r"^(?:정답|답변|답)\s*:\s*", "", answer)


def extract_choice(text: str, choices: Sequence[str], labels: Sequence[str], *, cut_off: bool = False) -> Reading:
    answer = extract_free_text(text).strip("().번")
    for names in ([label.strip("().") for label in labels], list(choices)):
        if names.count(answer) == 1:
            return Reading(names.index(answer))
    return Reading(None)
