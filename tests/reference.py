"""Real benchmark rows and outside expected values. Their licences keep them out of the repository."""

import os
from pathlib import Path

import pytest

ROOT = Path(os.environ.get("KORBENCH_REFERENCE_DIR") or Path(__file__).resolve().parents[2] / "shared")


def reference(relative):
    """The path of a reference file or folder. Skips the calling test where it is absent."""
    path = ROOT / relative
    if not path.exists():
        pytest.skip(f"{relative} is not in the reference folder; set KORBENCH_REFERENCE_DIR")
    return path
