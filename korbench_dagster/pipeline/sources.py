"""raw/<benchmark>: finding a benchmark's source files, and hashing them."""

from pathlib import Path
from typing import TYPE_CHECKING

from korbench_dagster import demo
from korbench_dagster.benchmarks.base import AnyBenchmark, Listing
from korbench_dagster.core.errors import KorbenchError, WaitingError
from korbench_dagster.core.files import files_below
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.pipeline import inputs
from korbench_dagster.pipeline.downloads import download_of
from korbench_dagster.pipeline.facts import SourceFacts
from korbench_dagster.project import Project
from korbench_dagster.readers import limits
from korbench_dagster.warehouse.store import Result

if TYPE_CHECKING:
    from korbench_dagster.pipeline.work import Step, Work


def listing_of(project: Project, name: str) -> Listing:
    if download := download_of(project, name):
        return download.listing()
    benchmark = project.benchmarks[name]
    path = project.workspace.resolve(benchmark.settings.path)
    if path.is_dir():
        return Listing(files_below(path), path.joinpath, str(path), True, False)
    if path.exists():
        return Listing([path.name], lambda _: path, str(path), True, True)
    if benchmark.draft:
        raise WaitingError(f"{path} does not exist yet. Put the files that go with the draft there.")
    raise KorbenchError(
        f"{path} does not exist. Correct benchmarks.{name}.path; it is relative to {project.root}."
    )


def files_of(project: Project, name: str, benchmark: AnyBenchmark | None = None) -> dict[str, Path]:
    """Downloads them where necessary. A draft's rows are not among them."""
    if project.benchmarks[name].draft and project.benchmarks[name].draft_replaces_path:
        return {}
    listing = listing_of(project, name)
    return {
        file: listing.fetch(file) for file in (benchmark or project.benchmarks[name]).select_files(listing)
    }


def observe(project: Project, name: str) -> Result[SourceFacts] | None:
    """The source as it is now, without a download: None where one may be needed."""
    if download_of(project, name) is None:
        return describe(project, name, files_of(project, name))
    stored = project.store.load(("raw", name))
    return stored if stored and stored.inputs == source_inputs(project, name) else None


def fetch(work: "Work", step: "Step") -> Result[SourceFacts]:
    project, name = work.project, step.cell.benchmark
    return observe(project, name) or describe(project, name, files_of(project, name))


def describe(project: Project, name: str, files: dict[str, Path]) -> Result[SourceFacts]:
    hashes = {}
    for file, path in files.items():
        try:
            if not path.is_file():
                raise KorbenchError(f"{path} is not a regular file. Correct benchmarks.{name}.path.")
            limits.check_bytes(path, path.stat().st_size)
            hashes[file] = project.hashes.of(path)
        except OSError as error:
            raise KorbenchError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from None
    download = download_of(project, name)
    facts: SourceFacts = {
        "sha256": hashes,
        "revision": download.pinned_revision() if download else None,
        "is_sample": any(demo.is_sample(files[file], digest) for file, digest in hashes.items()),
    }
    return Result(source_inputs(project, name), fingerprint(facts), {}, facts)


def download_settings(benchmark: AnyBenchmark) -> inputs.Inputs:
    names = () if benchmark.settings.path else ("type", "revision", "subsets")
    declared = {"source": benchmark.declared("selection").get("source") if names else None}
    settings = {name: getattr(benchmark.settings, name) for name in names}
    return inputs.named("the setting", settings) | inputs.named("the declared", declared)


def source_inputs(project: Project, name: str) -> inputs.Inputs:
    download = download_of(project, name)
    if download is None:
        return {}
    revision = {"the source's revision": str(download.pinned_revision())}
    return download_settings(project.benchmarks[name]) | revision
