"""Datasets that are downloaded, and pinned in korbench.lock."""

import http.client
import os
import shutil
import urllib.error
import urllib.request
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from korbench_dagster.benchmarks.base import HubSource, Listing, UrlSource
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import replacing
from korbench_dagster.core.hashing import sha256_of
from korbench_dagster.core.hub import explaining_hub_errors
from korbench_dagster.project import Project


class HubDownload:
    def __init__(self, project: Project, name: str, source: HubSource) -> None:
        self._project = project
        self._repo = source.repo
        chosen = project.benchmarks[name].settings.revision
        self._revision = chosen or source.branch or source.revision
        self._first_revision = chosen or source.revision
        self._local_fix = f"copy its files to a folder and set benchmarks.{name}.path"
        self.key = f"{self._repo}@{self._revision}"

    def pinned_revision(self) -> str | None:
        pin = self._project.lock.get("datasets", self.key)
        return str(pin["commit"]) if pin else None

    def listing(self) -> Listing:
        pin = self._project.lock.pin("datasets", self.key, lambda: self.look_up(self._first_revision))
        return Listing(pin["files"], self._fetch, f"The dataset {self._repo}", False, False)

    def look_up(self, revision: str | None = None) -> dict[str, Any]:
        from huggingface_hub import HfApi

        revision = revision or self._revision
        with self._explained(revision):
            info = HfApi().dataset_info(self._repo, revision=revision, timeout=30)
        return {
            "commit": info.sha,
            "files": sorted(file.rfilename for file in info.siblings or ()),
            "sha256": {},
        }

    def _fetch(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download

        pin = self._project.lock.get("datasets", self.key)
        for is_retry in (False, True):  # The Hub's cache may hold a damaged copy.
            with self._explained(pin["commit"]):
                path = Path(
                    hf_hub_download(
                        self._repo, name, repo_type="dataset", revision=pin["commit"], force_download=is_retry
                    )
                )
            digest = self._project.hashes.of(path)
            if name not in pin["sha256"]:
                self._remember(name, digest)
            if pin["sha256"].get(name, digest) == digest:
                return path
        raise KorbenchError(
            f"{name} of {self._repo} does not have the SHA-256 that korbench.lock pins. Check HF_ENDPOINT. "
            "If you trust the new content, run `korbench update`."
        )

    def _remember(self, name: str, digest: str) -> None:
        self._project.lock.update(
            "datasets", self.key, lambda pin: pin | {"sha256": pin["sha256"] | {name: digest}}
        )

    def _explained(self, revision: str) -> AbstractContextManager[None]:
        return explaining_hub_errors(self._repo, revision, "dataset", self._local_fix)


class UrlDownload:
    def __init__(self, project: Project, name: str, source: UrlSource) -> None:
        self._project = project
        self._name = name
        self._source = source

    def pinned_revision(self) -> str:
        return self._source.base_url

    def listing(self) -> Listing:
        return Listing(list(self._source.sha256), self._fetch, self._source.base_url, False, False)

    def _fetch(self, name: str) -> Path:
        expected = self._source.sha256[name]
        path = self._project.store.folder / "downloads" / expected[:32] / Path(name).name
        if not path.is_file() or self._project.hashes.of(path) != expected:
            self._download(name, path, expected)
        key = self._source.base_url
        if (self._project.lock.get("urls", key) or {}).get(name) != expected:
            self._project.lock.update("urls", key, lambda pin: (pin or {}) | {name: expected})
        return path

    def _download(self, name: str, path: Path, expected: str) -> None:
        base = os.environ.get("KORBENCH_URL_MIRROR") or self._source.base_url
        url = f"{base.rstrip('/')}/{quote(name)}"
        fix = f"Or copy the files to a folder and set benchmarks.{self._name}.path."
        with replacing(path) as scratch:
            try:
                with urllib.request.urlopen(url, timeout=30) as response, scratch.open("wb") as file:
                    shutil.copyfileobj(response, file)
            except urllib.error.HTTPError as error:
                raise KorbenchError(
                    f"Could not download {url}: HTTP {error.code}. Try again later. {fix}"
                ) from error
            except (urllib.error.URLError, http.client.HTTPException, TimeoutError, ConnectionError) as error:
                reason = getattr(error, "reason", error)
                raise KorbenchError(
                    f"Could not download {url}: {reason}. If you are offline, connect. {fix}"
                ) from error
            if sha256_of(scratch) != expected:
                raise KorbenchError(
                    f"{url} does not have its pinned SHA-256. Check any proxy or mirror. {fix}"
                )


def download_of(project: Project, name: str) -> HubDownload | UrlDownload | None:
    """None for a benchmark that is read from a local path."""
    benchmark = project.benchmarks[name]
    if benchmark.settings.path or benchmark.source is None:
        return None
    if isinstance(benchmark.source, HubSource):
        return HubDownload(project, name, benchmark.source)
    return UrlDownload(project, name, benchmark.source)
