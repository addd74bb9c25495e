"""IFEval's language detector, made to give the same answer on every run and thread."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

_READ = 20_000  # characters; it keeps 10,000 once addresses are removed


def detected(text: str, among: Sequence[str] = ()) -> str | None:
    """A language's code, or None for a text with no letter that the detector knows."""
    from langdetect import LangDetectException

    detector = _factory().create()  # It has a random generator of its own.
    if among:
        detector.set_prior_map(dict.fromkeys(among, 1.0))
    detector.append(text[:_READ])
    try:
        return str(detector.detect())
    except LangDetectException:
        return None


@cache
def _factory() -> Any:
    """The library's shared one is unseeded, and other threads can see it half loaded."""
    from langdetect.detector_factory import PROFILES_DIRECTORY, DetectorFactory

    factory = DetectorFactory()
    factory.set_seed(0)
    profiles = sorted(Path(PROFILES_DIRECTORY).glob("[a-z]*"))
    factory.load_json_profile([path.read_text(encoding="utf-8") for path in profiles])
    return factory
