"""A run's manifest: what is known before it starts, and what it turns out to use."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from harness import stores
from harness.agents import Agent
from harness.cache import cache_folder
from harness.core.arms import Arm
from harness.core.errors import RunStopped
from harness.core.options import listed
from harness.core.scenario import Suite
from harness.core.secrets import redact
from harness.core.text import digest
from harness.engine.plan import Plan
from harness.engine.runtime import Runtime
from harness.engine.solvers.reader import PROMPT_HASH
from harness.engine.survey import Survey
from harness.plugins.sources import FILE, PACKAGE, Sources
from harness.plugins.specs import find_plugin, import_object, split_options
from harness.runs.manifest import (
    AgentEntry,
    Manifest,
    Prices,
    Settings,
    SuiteInfo,
    as_typed,
    installed_versions,
)


def describe_run(plans: Sequence[Plan], runtime: Runtime) -> Manifest:
    plan, judge = plans[0], runtime.judge
    options, shadow, hashes = plan.options, plan.shadow, [each.survey.data_hash for each in plans]
    settings = Settings(
        data_hash=digest(hashes) if plan.seed_tag else hashes[0],
        prompt_hash=None if options.retrieval_only else PROMPT_HASH,
        answer_tokens=None if options.retrieval_only else plan.suite.answer_tokens,
        judge=judge.name if judge else None,
        judge_identity=judge.identity() if judge else {},
        shadow=shadow.label if shadow else None,
        seed=plan.seed,
        limit=options.limit if len(plan.survey.selected) < plan.survey.tasks else None,
        repeats=options.repeats,
        sample=options.sample,
        retrieval_only=options.retrieval_only,
    )
    agents = {
        setting.label: AgentEntry(
            spec=agent.label,
            source_hash=digest(sorted(agent.sources.digests.values())),
            sources=agent.sources.digests,
            acts=agent.acts,
            k=setting.k,
            budget=setting.budget,
            arms={arm.name: digest(arm.variables) if arm.variables else "" for arm in plan.arms},
            arm_specs={arm.name: _typed(arm) for arm in plan.arms if arm.variables},
            seed=each.seed if each.seed_tag else None,
            **_command_options(agent),
        )
        for each in plans
        for agent in each.agents
        for setting in each.settings(agent)
    }
    manifest = Manifest(
        suite=describe_suite(options.suite, plan.suite, plan.survey),
        settings=settings,
        agents=agents,
        prices=options.prices and Prices(input=options.prices[0], output=options.prices[1]),
        timeout=options.timeout,
        judge_spec=as_typed(plan.judge),
        witness=Witness(plan, runtime),
    )
    manifest.witness.describe(manifest)
    return manifest


def _command_options(agent: Agent) -> dict[str, Any]:
    names = ("pass_env", "memory_at", "memory_limit") if agent.solver == "command" else ()
    return {name: agent.options[name] for name in names}


def _typed(arm: Arm) -> str:
    query = urlencode(arm.variables, safe="/:,@", quote_via=quote)
    return as_typed(f"{arm.name}?{query}") or ""


def describe_suite(spec: object, suite: Suite, survey: Survey) -> SuiteInfo:
    return SuiteInfo(
        spec=redact(str(spec)) if isinstance(spec, str | Path) else suite.name,
        name=suite.name,
        tasks=survey.tasks,
        selected=len(survey.selected),
        scenarios=len(survey.contents),
        repairs=survey.repairs,
        licence=suite.licence,
        budget=suite.budget,
    )


_LOCAL_MODELS = ("ctranslate2", "sentence-transformers", "torch", "transformers")
_IN_A_FILE = re.compile(r"[^+,?&=\s][^+,?&=]*\.py:\w+")


class Witness:
    def __init__(self, plan: Plan, runtime: Runtime) -> None:
        self._plan, self._runtime, options = plan, runtime, plan.options
        self._agents = {agent.label: agent.sources for agent in plan.agents}
        self._others = {"shadow": plan.shadow.sources} if plan.shadow else {}
        if callable(options.model):
            self._others["model"] = Sources.of_object(options.model)
        if graders := list(_functions(plan.judge)):
            self._others["judge"] = Sources.of_object(graders)
        self._used: set[str] = set()
        self._served: str | None = None
        own_folders = (plan.out, cache_folder(), Path.home() / ".cache")
        self._not_inputs = tuple(f"{folder.resolve()}/" for folder in own_folders)

    def describe(self, manifest: Manifest) -> None:
        """Add what is known before the run."""
        for role, sources in self._others.items():
            # A function's code and values are in its identity already.
            manifest.sources[role] = dict(sources.digests) if role == "shadow" else {}
        for sources in (*self._agents.values(), *self._others.values()):
            manifest.versions |= _packages(sources)
        if self._plan.uses_model:
            self._use("model", manifest)

    def recheck(self, found: Manifest, wanted: Manifest) -> None:
        """Add the present state of all that an earlier run turned out to depend on."""
        if any(agent.solver != "command" for agent in self._plan.agents):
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
        runtime, news = self._runtime, False
        self.heard(runtime.used, runtime.calls.served)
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
        runtime, settings = self._runtime, manifest.settings
        options, versions = runtime.options, {}
        if service == "model":
            settings.model, settings.model_identity = (
                runtime.backend.name,
                runtime.backend.identity(),
            )
            manifest.model_spec = as_typed(options.model)
            if settings.model.startswith("hf:"):
                versions = installed_versions(*_LOCAL_MODELS)
        elif service == "embedder":
            settings.embedder = options.embedder
            settings.embedder_identity = runtime.embedder.identity()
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
