import pytest

from tests.report.lab import lab_project

_BUILT = []


@pytest.fixture
def lab(tmp_path, tmp_path_factory):
    """A copy of its own for each test. The project is run once, also where another folder imports this."""
    if not _BUILT:
        _BUILT.append(lab_project(tmp_path_factory.mktemp("lab")))
    return _BUILT[0].copy(tmp_path / "lab")
