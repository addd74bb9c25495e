"""Moving the pins in korbench.lock, which otherwise hold a project at the commits that it first saw."""

from collections.abc import Collection, Iterator
from typing import Any

from korbench_dagster.core.hub import explaining_hub_errors
from korbench_dagster.pipeline.downloads import HubDownload, download_of
from korbench_dagster.project import Project


def update_pins(
    project: Project, models: Collection[str], benchmarks: Collection[str]
) -> list[tuple[str, str, str]]:
    """Returns each move as name, old commit, new commit. Nothing moves unless every look-up succeeds."""
    found = [*_newest_models(project, models), *_newest_datasets(project, benchmarks)]
    for section, key, pin, *_ in found:
        project.lock.update(section, key, lambda _, pin=pin: pin)  # type: ignore[misc]
    return [(key, old, new) for _, key, _, old, new in found if old != new]


def _newest_datasets(project: Project, names: Collection[str]) -> Iterator[tuple[str, str, Any, str, str]]:
    downloads = {d.key: d for name in names if isinstance(d := download_of(project, name), HubDownload)}
    for key, download in downloads.items():
        if old := download.pinned_revision():
            pin = download.look_up()
            yield "datasets", key, pin, old, pin["commit"]


def _newest_models(project: Project, names: Collection[str]) -> Iterator[tuple[str, str, Any, str, str]]:
    from huggingface_hub import HfApi

    identities = str([project.backends[name].identity("likelihood") for name in names])
    for key, old in project.lock.section("models").items():
        repo, _, revision = key.partition("@")
        if f"{repo}@{old}" in identities:
            with explaining_hub_errors(repo, revision, "model", "keep the pinned commit"):
                new = str(HfApi().model_info(repo, revision=revision, timeout=30).sha)
            yield "models", key, new, old, new
