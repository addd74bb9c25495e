"""Where a report or an export may be written."""

from collections.abc import Iterator
from pathlib import Path

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.project import Project
from korbench_dagster.warehouse.publication import DATABASE_NAME, Publisher
from korbench_dagster.warehouse.ratings import FOLDER as RATINGS


def check_destination(project: Project, path: Path) -> None:
    """Refuses a file that the project needs, or one that it would read back as its own input."""
    target = path.resolve()
    for reserved in _reserved(project):
        if target.is_relative_to(reserved) or target.match(str(reserved)):
            raise KorbenchError(
                f"Writing {path} would change {reserved}, which the project reads. Give another --output."
            )
    if path.is_dir():
        raise KorbenchError(f"{path} is a folder, and a file was to be written there. Give another --output.")
    if path.exists() and not path.is_file():
        raise KorbenchError(f"{path} is not a plain file, so it cannot be replaced. Give another --output.")
    if blocker := next((parent for parent in path.parents if parent.is_file()), None):
        raise KorbenchError(f"{blocker} is a file, so nothing can be written in it. Give another --output.")
    if path.with_name(f"{path.name}.wal").exists():
        raise KorbenchError(f"{path} is open, or has unsaved changes. Close it, or give another --output.")


def _reserved(project: Project) -> Iterator[Path]:
    root = project.root
    own = [root / name for name in ("korbench.yaml", "korbench.lock", ".env", DATABASE_NAME, RATINGS)]
    own += [project.store.folder, Publisher(root, project.store).folder]
    yield from (path.resolve() for path in own)
    for settings in (*(b.settings for b in project.benchmarks.values()), *project.config.models.values()):
        if name := getattr(settings, "path", None):
            source = (root / Path(name).expanduser()).resolve()
            if root.is_relative_to(source):  # `path: .` must not rule out report.html and exports/.
                yield from (p for p in source.iterdir() if p.is_file() and p.suffix not in (".html", ".md"))
            else:
                yield source
