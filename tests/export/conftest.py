from tests.report.conftest import lab  # noqa: F401
