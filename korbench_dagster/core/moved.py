"""Import paths that were released, and whose modules now live elsewhere."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_PACKAGE = "korbench_dagster."
_IN_CORE = (
    "errors",
    "files",
    "hashing",
    "hub",
    "lockfile",
    "records",
    "settings",
    "spreadsheets",
    "thinking",
)
MOVED = {
    **{name: f"core.{name}" for name in _IN_CORE},
    **{name: f"project.{name}" for name in ("config", "pruned", "registry")},
    **{f"export.{name}": f"results.{name}" for name in ("item_text", "marks", "selection")},
    "export": "results.export",
    "report": "results.report",
    "backends.transformers.checkpoints": "backends.local.checkpoints",
    "backends.transformers.devices": "backends.local.devices",
    "benchmarks.choice_scoring": "scorers.choice",
    "benchmarks.kite.checks.judge": "scorers.instructions.scorer",
    "benchmarks.kite.checks": "scorers.instructions",
    "benchmarks.kite.instructions": "scorers.instructions.kinds",
    "defs.history": "defs.internals",
    "warehouse.cache": "models.cache",
}


def present_name(module: str) -> str:
    """The first entry that fits decides, so a module is listed before its package."""
    for old, new in MOVED.items():
        if f"{module}.".startswith(f"{_PACKAGE}{old}."):
            return module.replace(_PACKAGE + old, _PACKAGE + new, 1)
    return module


class _Forwarder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name.startswith(_PACKAGE) and present_name(name) != name else None

    def exec_module(self, module: ModuleType) -> None:
        # The same module under both names, so that its classes are the same too.
        sys.modules[module.__name__] = import_module(present_name(module.__name__))


def keep_old_imports_working() -> None:
    sys.meta_path.insert(0, _Forwarder())
