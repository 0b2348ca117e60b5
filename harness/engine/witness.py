"""Keeping a manifest true to what its run really opens and uses."""

import re
from collections.abc import Iterator
from pathlib import Path

from harness import stores
from harness.cache import cache_folder
from harness.engine.setup import Setup
from harness.errors import RunStopped
from harness.options import listed
from harness.runs.manifest import Manifest, as_typed, installed_versions
from harness.secrets import redact
from harness.sources import FILE, PACKAGE, Sources
from harness.specs import find_plugin, import_object, split_options

_LOCAL_MODELS = ("ctranslate2", "sentence-transformers", "torch", "transformers")
_IN_A_FILE = re.compile(r"[^+,?&=\s][^+,?&=]*\.py:\w+")


class Witness:
    def __init__(self, setup: Setup, out: Path) -> None:
        self._setup = setup
        design, options = setup.design, setup.options
        self._agents = {agent.label: agent.sources for agent in design.agents}
        self._others = {"shadow": design.shadow.sources} if design.shadow else {}
        if callable(options.model):
            self._others["model"] = Sources.of_object(options.model)
        if graders := list(_functions(design.judge)):
            self._others["judge"] = Sources.of_object(graders)
        self._used: set[str] = set()
        self._served: str | None = None
        own_folders = (out, cache_folder(), Path.home() / ".cache")
        self._not_inputs = tuple(f"{folder.resolve()}/" for folder in own_folders)

    def describe(self, manifest: Manifest) -> None:
        """Add what is known before the run."""
        for role, sources in self._others.items():
            # A function's code and values are in its identity already.
            manifest.sources[role] = dict(sources.digests) if role == "shadow" else {}
        for sources in (*self._agents.values(), *self._others.values()):
            manifest.versions |= _packages(sources)
        if self._setup.uses_model:
            self._use("model", manifest)

    def recheck(self, found: Manifest, wanted: Manifest) -> None:
        """Add the present state of all that an earlier run turned out to depend on."""
        if not all(agent.is_command for agent in self._setup.design.agents):
            for service in ("model", "embedder", "store"):
                if getattr(found.settings, service):
                    self._use(service, wanted)
        earlier = [*found.sources.items(), *((a.spec, a.sources) for a in found.agents.values())]
        for owner, names in earlier:
            for sources, digests in self._places(wanted).get(owner, ()):
                files = (name for name in names if name.startswith(FILE) and name not in digests)
                digests |= {name: sources.now(name) for name in files}

    def heard(self, used: set[str], served: str | None) -> None:
        """Take note of the services that this process, or a worker, has used."""
        if served and self._served and served != self._served:
            raise RunStopped(f"two models answered under one name: {self._served} and {served}")
        self._used, self._served = self._used | used, self._served or served

    def record(self, manifest: Manifest) -> bool:
        """Add what has come to light since the last call. Whether there was anything."""
        services, news = self._setup.services, False
        self.heard(services.used, services.calls.served)
        self.heard(set(), manifest.model_served)
        for service in self._used:
            if not getattr(manifest.settings, service):
                self._use(service, manifest)
                news = True
        if self._served and not manifest.model_served:
            manifest.model_served, news = self._served, True
        for owner, sources in (self._agents | self._others).items():
            inputs, outputs = sources.newly_opened(self._not_inputs)
            for _, digests in self._places(manifest).get(owner, ()) if inputs or outputs else ():
                kept = {k: v for k, v in (inputs | digests).items() if k not in outputs}
                if kept != digests:
                    digests.clear()
                    digests |= kept
                    news = True
        return news

    def _places(self, manifest: Manifest) -> dict[str, list[tuple[Sources, dict[str, str]]]]:
        """Where the manifest keeps the digests of each role, and of each agent in a sweep."""
        places = {role: [(each, manifest.sources[role])] for role, each in self._others.items()}
        for entry in manifest.agents.values():
            if entry.spec in self._agents:
                places.setdefault(entry.spec, []).append((self._agents[entry.spec], entry.sources))
        return places

    def _use(self, service: str, manifest: Manifest) -> None:
        setup, settings = self._setup, manifest.settings
        options, versions = setup.options, {}
        if service == "model":
            settings.model, settings.model_identity = setup.backend.name, setup.backend.identity()
            manifest.model_spec = as_typed(options.model)
            if settings.model.startswith("hf:"):
                versions = installed_versions(*_LOCAL_MODELS)
        elif service == "embedder":
            settings.embedder = options.embedder
            settings.embedder_identity = setup.services.embedder.identity()
            versions = installed_versions(*_LOCAL_MODELS)
        else:
            settings.store = redact(options.store)
            if not options.store.startswith(("http://", "https://")):
                name, _ = split_options(options.store)
                sources = Sources.of_files(find_plugin("store", name, stores.BUILT_IN, "search"))
                self._others["store"], manifest.sources["store"] = sources, dict(sources.digests)
                versions = _packages(sources)
        manifest.versions = versions | manifest.versions


def _functions(judge: object) -> Iterator[object]:
    for member in listed(judge):
        if callable(member):
            yield member
        elif member:
            yield from map(import_object, _IN_A_FILE.findall(member))


def _packages(sources: Sources) -> dict[str, str]:
    named = sources.digests.items()
    return {name.removeprefix(PACKAGE): each for name, each in named if name.startswith(PACKAGE)}
