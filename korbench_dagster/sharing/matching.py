"""Which of this project's models an offer has responses of. Only identities are compared, never names."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, get_args

from korbench_dagster.backends.base import Backend, Identity, ModelSettings
from korbench_dagster.backends.local.backend import CheckpointBackend
from korbench_dagster.core.errors import KorbenchError, explain
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.lockfile import LockFile
from korbench_dagster.core.records import Kind
from korbench_dagster.models.keys import Spelling, cache_name, former_cache_names
from korbench_dagster.project import Project, pruned
from korbench_dagster.project.registry import backend_class
from korbench_dagster.sharing.offer import Described, Offer, OfferedCache, Weights

PinValues = dict[tuple[str, str], str]  # by section and key of korbench.lock
_NAMES_THE_MODEL = ("model", "weights", "adapter")
_LONGEST_SHOWN = 70


@dataclass(frozen=True)
class Match:
    backend: Backend[Any]
    kind: Kind
    offered: OfferedCache
    spelling: Spelling


class _TrialLock(LockFile):
    """The project's pins and, where it has none yet, those on trial. It writes nothing."""

    def __init__(self, own: LockFile, on_trial: PinValues) -> None:
        super().__init__(own.path, own.path, persist=False)
        self._on_trial = on_trial
        self.used: PinValues = {}

    def get(self, section: str, key: str) -> Any:
        pinned = super().get(section, key)
        if pinned is None and (section, key) in self._on_trial:
            pinned = self.used[section, key] = self._on_trial[section, key]
        return pinned


class Matcher:
    def __init__(self, project: Project, offer: Offer) -> None:
        self._project = project
        self._offer = offer
        self._by_name: dict[str, list[tuple[OfferedCache, Spelling | None]]] = defaultdict(list)
        for offered in offer.caches:
            for name, spelling in {offered.about.cache: None, **offered.other_names}.items():
                self._by_name[name].append((offered, spelling))
        self._identified: dict[str, Backend[Any]] = {}
        self._unidentified: dict[str, str] = {}
        self.matches: list[Match] = []
        self.pins: PinValues = {}  # those that the matches rest on, and that korbench.lock lacks
        self.stand_ins: list[Backend[Any]] = []  # models whose weights are not on this machine
        for entry, settings in project.config.models.items():
            if backend_class(settings.backend).cached:
                self._match_entry(entry, settings)

    def _match_entry(self, entry: str, settings: ModelSettings) -> None:
        own = [b for name, b in self._project.backends.items() if name.partition("@")[0] == entry]
        offered = [found for found in self._offer.weights if found.path == getattr(settings, "model", None)]
        if entry in self._project.backends:
            absent = offered if offered and self._is_absent(own[0], offered[0].path) else []
            stand_ins = (self._stand_in(entry, settings, found) for found in absent)
            # An absent folder's path would be looked up on the Hub, and its error would hide the real one.
            if not any(map(self._try_stand_in, stand_ins)) and not absent:
                self._try(own[0])
            return
        matched = [backend for backend in own if self._try(backend)]
        # Two training runs may have the same path. They are one if they have a checkpoint in common.
        theirs = {(found.weights, found.adapter) for found in offered}
        here = (self._identified[backend.name].identity("generate") for backend in matched)
        if not own or any((one.get("weights"), one.get("adapter")) in theirs for one in here):
            for found in (found for found in offered if "@" in found.name and ".." not in found.name):
                name = f"{entry}@{found.name.partition('@')[2]}"
                if name not in self._project.backends and name not in {b.name for b in self.stand_ins}:
                    self._try_stand_in(self._stand_in(name, settings, found))

    def _is_absent(self, backend: Backend[Any], path: str) -> bool:
        """Whether this project has never had anything under that path, neither a folder nor a Hub model."""
        record = self._project.store.load(pruned.checkpoint_key(backend.name))
        return not (
            self._project.workspace.resolve(path).exists()
            or (record and record.facts.get("glob") == path)
            or any(key.partition("@")[0] == path for key in self._project.lock.section("models"))
        )

    def _stand_in(self, name: str, settings: ModelSettings, found: Weights) -> Backend[Any] | None:
        kind, workspace = backend_class(settings.backend), self._project.workspace
        if not issubclass(kind, CheckpointBackend):
            return None
        if "@" in name:
            family = settings.metadata.family or name.partition("@")[0]
            settings = replace(settings, metadata=replace(settings.metadata, family=family))
        known = kind.recall(name, settings, workspace, {"identities": {"generate": found.model_dump()}})
        memento = (known.memento() or {}) | {pruned.IMPORTED_FROM: self._offer.origin}
        return kind.recall(name, settings, workspace, {"memento": memento})

    def _try_stand_in(self, backend: Backend[Any] | None) -> bool:
        if backend is None or not self._try(backend):
            return False
        self.stand_ins.append(backend)
        return True

    def _try(self, backend: Backend[Any]) -> bool:
        for on_trial in self._pins_to_try(backend):
            lock, trial = _TrialLock(self._project.lock, on_trial | self.pins), copy(backend)
            has_former = self._offer.has_format_1_caches
            trial.workspace = replace(backend.workspace, lock=lock, has_format_1_caches=has_former)
            try:
                found = list(self._offered_for(trial))
            except (KorbenchError, OSError) as error:
                self._unidentified[backend.name] = explain(error)
                return False
            trial.workspace = replace(backend.workspace, lock=lock)
            self._identified[backend.name] = trial
            if found:
                self.matches += found
                self.pins |= lock.used
                return True
        return False

    def _pins_to_try(self, backend: Backend[Any]) -> Iterator[PinValues]:
        """A project that has not run a model yet would pin today's commit, and this machine's dtype."""
        # A commit from elsewhere must never choose code that is run here.
        entries = self._project.config.models.values()
        trusted = [vars(entry).values() for entry in entries if getattr(entry, "trust_remote_code", False)]
        commits: PinValues = {}
        if not getattr(backend.settings, "trust_remote_code", False):
            for key, commit in self._offer.pins.models.items():
                repo, _, revision = key.partition("@")
                if not any(repo in values for values in trusted) and (
                    len(revision) != 40 or revision == commit
                ):
                    commits["models", key] = commit
        if isinstance(backend, CheckpointBackend):
            for dtype in self._offer.pins.dtypes:
                yield commits | {("dtypes", backend.name.partition("@")[0]): dtype}
        yield commits

    def _offered_for(self, backend: Backend[Any]) -> Iterator[Match]:
        for kind in get_args(Kind):
            names: dict[str, Spelling] = {cache_name(backend, kind): {}}
            if self._offer.has_format_1_caches:
                names |= former_cache_names(backend, kind)
            found = {
                offered.about.cache: Match(backend, kind, offered, spelling if theirs is None else theirs)
                for name, spelling in names.items()
                for offered, theirs in self._by_name.get(name, ())
                if offered.about.kind in (None, kind)
            }
            yield from found.values()

    def why_unmatched(self, about: Described) -> str:
        """Here a name helps to guess which model was meant."""
        if not about.kind:
            return "no result there uses them, and they are of no model in korbench.yaml"
        for name in (name for name in about.models if name in self._unidentified):
            if name not in self._identified:
                return f"{name} here cannot be identified: {self._unidentified[name].rstrip('.')}"
        near = {}
        for name, backend in self._identified.items():
            with suppress(KeyError, TypeError):  # Theirs has not the shape of this back end's.
                ours = shown_identity(backend, backend.identity(about.kind))
                if name in about.models or _is_akin(ours, about.identity):
                    near[name] = _differences(backend, ours, about)
        if not near:
            return "korbench.yaml has no such model"
        name = min(near, key=lambda name: (len(near[name]), name not in about.models))
        return f"{name} here is not the same model: {'; '.join(near[name][:3]) or 'its identity differs'}"


def shown_identity(backend: Backend[Any], identity: Identity) -> Identity:
    """As the cache knows it, with digests for the settings in which a user could have put a secret."""
    return {
        name: f"digest {fingerprint(value)[:8]}"
        if value and isinstance(value, dict | list | tuple)
        else value
        for name, value in json.loads(json.dumps(backend.as_sent(identity))).items()
    }


def _is_akin(ours: Identity, theirs: Identity) -> bool:
    named = [[identity.get(part) for part in _NAMES_THE_MODEL] for identity in (ours, theirs)]
    return any(named[0]) and named[0] == named[1]


def _differences(backend: Backend[Any], ours: Identity, about: Described) -> list[str]:
    if about.backend not in (None, backend.settings.backend):
        return [f"backend is {about.backend} there and {backend.settings.backend} here"]
    theirs = shown_identity(backend, about.identity)

    def shown(value: Any) -> str:
        return "not set" if value in (None, {}, []) else str(value)[:_LONGEST_SHOWN]

    return [
        f"{name} is {shown(theirs.get(name))} there and {shown(ours.get(name))} here"
        for name in dict.fromkeys([*ours, *theirs])
        if theirs.get(name) != ours.get(name)
    ]
