"""korbench.duckdb: a link to the newest of a series of small database files.

Any open DuckDB connection blocks a writer, so a published file is never written again. Each publication
makes a new one and swaps the link. A file in which someone has made something of their own is kept.
"""

import json
import shutil
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import duckdb

from korbench_dagster.core.files import write_atomically
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.warehouse import database
from korbench_dagster.warehouse.database import View
from korbench_dagster.warehouse.store import Store

DATABASE_NAME = "korbench.duckdb"
_ADOPTED = "adopted"
_OBJECTS = """
    SELECT schema_name, table_name, 'table' FROM duckdb_tables() WHERE NOT internal
    UNION ALL SELECT schema_name, view_name, sql FROM duckdb_views() WHERE NOT internal
    UNION ALL SELECT schema_name, function_name, 'macro' FROM duckdb_functions() WHERE NOT internal
"""


class Publisher:
    """The caller holds the warehouse's lock."""

    def __init__(self, root: Path, store: Store) -> None:
        self.link = root / DATABASE_NAME
        self.folder = root / "korbench-databases"
        self._store = store

    def published_views(self) -> dict[str, View] | None:
        manifest = _manifest(self.link.resolve().parent)
        return {name: View(**view) for name, view in manifest["views"].items()} if manifest else None

    def publish(self, views: Mapping[str, View]) -> list[str]:
        """Returns what the user must be told about their own tables."""
        described = {
            "folder": str(self._store.files_folder),
            "storage": database.STORAGE_VERSION,
            "views": {n: vars(v) for n, v in views.items()},
        }
        previous = self.link.resolve()
        manifest = _manifest(previous.parent)
        is_ours = (
            self.link.is_symlink() and previous.parent.parent == self.folder.resolve() and previous.exists()
        )
        if (
            is_ours
            and all(manifest.get(key) == value for key, value in described.items())
            and _opens(previous)
        ):
            return []
        path = self._new_folder() / DATABASE_NAME
        try:
            is_alike = is_ours and all(manifest.get(key) == described[key] for key in ("folder", "storage"))
            own = self._amend(previous, path, views) if is_alike else None
            if own is None:
                database.create_file(path)
                own = self._write(path, views, [])
            write_atomically(
                path.with_name("views.json"), json.dumps(described | {"own": own, "stamp": _stamp(path)})
            )
        except BaseException:
            shutil.rmtree(path.parent, ignore_errors=True)
            raise
        self._adopt_plain_file()
        staged = path.with_name("link")
        staged.symlink_to(path.relative_to(self.link.parent))
        staged.replace(self.link)
        return self._retire(keep=path, previous=previous)

    def retire_earlier(self) -> list[str]:
        """Removes earlier databases, unless they are open or hold something of the user's."""
        return self._retire(keep=self.link.resolve(), previous=None) if self.link.is_symlink() else []

    def kept(self) -> list[str]:
        """One line for each file that holds something of the user's."""
        return [
            _kept_notice(note.with_name(DATABASE_NAME), note.read_text(encoding="utf-8"))
            for note in sorted(self.folder.glob("*/kept.txt"))
        ]

    def files_in_use(self) -> set[str]:
        """The store's files that the current database reads, or an earlier one that someone has used."""
        current, names = self.link.resolve(), set()
        for path in self.folder.glob(f"*/{DATABASE_NAME}"):
            if path.resolve() == current or not _is_untouched(path) or _is_open(path):
                names |= {
                    name
                    for view in _manifest(path.parent).get("views", {}).values()
                    for name in view["files"]
                }
        return names

    def _amend(self, previous: Path, path: Path, views: Mapping[str, View]) -> list[str] | None:
        """Copies the last database and replaces the views that differ. None if it is not as it was left."""
        before = _manifest(previous.parent)["views"]
        changed = {name: view for name, view in views.items() if before.get(name) != vars(view)}
        with suppress(duckdb.Error, FileNotFoundError):
            if _is_untouched(previous) and shutil.copyfile(previous, path) and _is_untouched(previous):
                return self._write(path, changed, before.keys() - views.keys())
        for leftover in (path, _log_of(path)):
            leftover.unlink(missing_ok=True)
        return None

    def _write(self, path: Path, views: Mapping[str, View], gone: Iterable[str]) -> list[str]:
        """Returns a digest of each view, by which to tell them from what someone adds."""
        with database.connect(path) as connection:
            for name in gone:
                connection.execute(f"DROP VIEW {database.qualified(name)}")
            database.create_views(connection, views, self._store.files_folder)
            found = connection.execute("SELECT sql FROM duckdb_views() WHERE NOT internal").fetchall()
            connection.execute("CHECKPOINT")  # Closing would hide a failure of it.
        return [fingerprint(sql) for (sql,) in found]

    def _new_folder(self) -> Path:
        folder = self.folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}"
        folder.mkdir(parents=True)
        return folder

    def _adopt_plain_file(self) -> None:
        """Copying a project, or opening the database before a run, leaves a file instead of the link."""
        if self.link.exists() and not self.link.is_symlink():
            adopted = self._new_folder() / DATABASE_NAME
            adopted.with_name(_ADOPTED).touch()
            self.link.replace(adopted)
        self._adopt_log()

    def _adopt_log(self) -> None:
        """Someone who opened that file goes on writing its log under the old name."""
        markers = sorted(self.folder.glob(f"*/{_ADOPTED}"))
        if markers and _log_of(self.link).exists():
            _log_of(self.link).replace(_log_of(markers[-1].with_name(DATABASE_NAME)))

    def _retire(self, keep: Path, previous: Path | None) -> list[str]:
        self._adopt_log()
        notices = []
        for path in sorted(self.folder.glob(f"*/{DATABASE_NAME}")):
            if path.resolve() == keep.resolve() or path.with_name("kept.txt").exists():
                continue
            manifest = _manifest(path.parent)
            is_untouched = _is_untouched(path)
            if is_untouched and path.resolve() == previous:
                continue  # Someone may have followed the old link and be about to open it.
            try:
                with duckdb.connect(str(path)) as connection:
                    objects = [] if is_untouched else connection.execute(_OBJECTS).fetchall()
            except duckdb.Error:
                if not is_untouched:
                    notices.append(
                        "An earlier database is open or unreadable. "
                        f"Any tables that you made in it stay in {path}"
                    )
                continue
            names = ", ".join(name for _, name, sql in objects if not _is_own(sql, manifest, keep))
            if names:
                write_atomically(path.with_name("kept.txt"), names)
                notices.append(_kept_notice(path, names))
            else:
                shutil.rmtree(path.parent)
        return notices


def _is_own(sql: str, manifest: Mapping[str, Any], present: Path) -> bool:
    if "own" in manifest:
        return fingerprint(sql) in manifest["own"] or sql in manifest["own"]
    reads_the_store = "read_parquet(" in sql and ".korbench/files/" in sql
    return reads_the_store or fingerprint(sql) in _manifest(present.parent).get("own", ())


def _kept_notice(path: Path, names: str) -> str:
    return f"What you created in {DATABASE_NAME} ({names}) is kept in {path}"


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


def _stamp(path: Path) -> list[int]:
    stat = path.stat()
    return [stat.st_size, stat.st_mtime_ns]


def _is_untouched(path: Path) -> bool:
    return _manifest(path.parent).get("stamp") == _stamp(path) and not _log_of(path).exists()


def _is_open(path: Path) -> bool:
    try:
        duckdb.connect(str(path)).close()
    except duckdb.Error:
        return True
    return False


def _opens(path: Path) -> bool:
    """Judged by the header, since really opening it would lock out a person who is about to."""
    with path.open("rb") as file:
        return file.read(12)[8:] == b"DUCK" and path.stat().st_size >= _manifest(path.parent)["stamp"][0] // 2


def _manifest(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        manifest = dict(json.loads((folder / "views.json").read_bytes()))
        if {"views", "own", "stamp"} <= set(manifest):
            return manifest
    return {}
