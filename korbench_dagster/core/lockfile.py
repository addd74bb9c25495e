"""korbench.lock: the commits, file hashes and dtypes that a project has settled on."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import write_atomically

LOCK_FORMAT = 1


class LockFile:
    """Pins by section and key. Commands that only look (`persist=False`) keep new pins in memory."""

    def __init__(self, path: Path, guard: Path, *, persist: bool) -> None:
        self.path = path
        self._guard = guard
        self._persist = persist
        self._unsaved: dict[tuple[str, str], Any] = {}

    def get(self, section: str, key: str) -> Any:
        return self._read().get(section, {}).get(key, self._unsaved.get((section, key)))

    def section(self, name: str) -> dict[str, Any]:
        return dict(self._read().get(name, {}))

    def pin(self, section: str, key: str, resolve: Callable[[], Any]) -> Any:
        """The pinned value, resolved now if there is none. Of two racing processes, the first wins."""
        pinned = self.get(section, key)
        if pinned is not None:
            return pinned
        resolved = resolve()
        return self.update(section, key, lambda current: resolved if current is None else current)

    def update(self, section: str, key: str, change: Callable[[Any], Any]) -> Any:
        if not self._persist:
            self._unsaved[section, key] = change(self.get(section, key))
            return self._unsaved[section, key]
        self._guard.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._guard):
            content = self._read()
            entries = content.setdefault(section, {})
            entries[key] = value = change(entries.get(key))
            if value is None:
                del entries[key]
            write_atomically(
                self.path, json.dumps(content, indent=2, sort_keys=True, ensure_ascii=False) + "\n"
            )
        return value

    def _read(self) -> dict[str, Any]:
        try:
            content = json.loads(self.path.read_bytes())
            newer = content["format"] > LOCK_FORMAT
        except FileNotFoundError:
            return {"format": LOCK_FORMAT}
        except (ValueError, KeyError, TypeError) as error:
            raise KorbenchError(
                f"{self.path} is damaged ({error}). Restore it from version control, "
                "or delete it to pin afresh."
            ) from error
        if newer:
            raise KorbenchError(f"{self.path} was written by a newer korbench. Upgrade korbench to use it.")
        return dict(content)
