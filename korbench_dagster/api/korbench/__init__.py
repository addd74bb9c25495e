"""Evaluate language models on Korean benchmarks.

    results = korbench.evaluate("org/model", ["haerae", "exam.csv"], limit=50)
    results.sql("FROM leaderboard").fetchall()
    korbench.open("my-lab").gate("new", against="old")

This folder is installed as the package `korbench`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from korbench_dagster.api.evaluating import evaluate as evaluate
    from korbench_dagster.api.reporter import Reporter as Reporter
    from korbench_dagster.api.results import EvaluationError as EvaluationError
    from korbench_dagster.api.results import Results as Results
    from korbench_dagster.api.results import open as open
    from korbench_dagster.api.training import KorbenchCallback as KorbenchCallback
    from korbench_dagster.core.errors import KorbenchError as KorbenchError
    from korbench_dagster.results.board import Leaderboard as Leaderboard
    from korbench_dagster.results.comparison import Comparison as Comparison
    from korbench_dagster.results.gate import Gate as Gate

# Each is imported when it is first used, so that `import korbench` costs nothing.
_HOMES = {
    "evaluate": "api.evaluating",
    "open": "api.results",
    "Results": "api.results",
    "Reporter": "api.reporter",
    "KorbenchCallback": "api.training",
    "KorbenchError": "core.errors",
    "EvaluationError": "api.results",
    "Leaderboard": "results.board",
    "Comparison": "results.comparison",
    "Gate": "results.gate",
}
__all__ = [
    "Comparison",
    "EvaluationError",
    "Gate",
    "KorbenchCallback",
    "KorbenchError",
    "Leaderboard",
    "Reporter",
    "Results",
    "evaluate",
    "open",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("korbench")
        if name not in _HOMES:
            raise AttributeError(f"module 'korbench' has no attribute '{name}'")
        return getattr(import_module(f"korbench_dagster.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
