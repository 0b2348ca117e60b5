"""A run's manifest: what is known before it starts, and what it turns out to use."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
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
from harness.engine.places import PLACES
from harness.engine.plan import Plan
from harness.engine.pool import acting_at_once, histories_at_once
from harness.engine.runtime import Runtime
from harness.engine.solvers import tool_loop
from harness.engine.survey import Survey
from harness.plugins.sources import FileWatch, Sources, built_in_digest, packages_in
from harness.plugins.specs import import_object
from harness.runs.manifest import (
    SERVICES,
    AgentEntry,
    Load,
    Manifest,
    Prices,
    Settings,
    SuiteInfo,
    as_typed,
    installed_versions,
)
from harness.runs.stamp import Stamp

_LOCAL_MODELS = ("ctranslate2", "onnxruntime", "sentence-transformers", "torch", "transformers")
_GRADER_IN_A_FILE = re.compile(r"[^+,?&=\s][^+,?&=]*\.py:\w+")
_COMMAND_OPTIONS = ("memory_at", "memory_limit")


class Witness:
    """`wanted` is the manifest of the plans. A ledger calls the methods, to keep it true."""

    def __init__(self, plans: Sequence[Plan], runtime: Runtime) -> None:
        plan, self._runtime = plans[0], runtime
        self.wanted = wanted = _manifest(plans, runtime)
        self._watches: dict[str, FileWatch] = {}  # of each agent, and each of `Manifest.sources`
        self._used: set[str] = set()
        self._served: str | None = None
        commands_only = all(agent.solver == "command" for agent in plan.agents)
        self._needs_no_service = commands_only and not plan.options.gateway
        own_folders = (plan.out, cache_folder(), Path.home() / ".cache")
        self._not_inputs = tuple(f"{folder.resolve()}/" for folder in own_folders)
        for agent in plan.agents:
            self._watch(f"agent {agent.label}", agent.sources, wanted)
        if plan.shadow:
            wanted.sources["shadow"] = dict(plan.shadow.sources.digests)
            self._watch("shadow", plan.shadow.sources, wanted)
        options = plan.options
        writers = [options.writer_model] * (runtime.writer is not runtime.calls)
        roles: dict[str, Iterable[object]] = {
            "model": [options.model],
            "writer": writers,
            "judge": _graders(plan.judge),
        }
        for role, members in roles.items():
            if functions := list(filter(callable, members)):
                wanted.sources[role] = {}  # their code and values are in their identity already
                self._watch(role, Sources.of_object(functions), wanted)
        if plan.uses_model:
            self._describe("model", wanted)

    def recheck(self, found: Manifest) -> None:
        """Add to `wanted` the present state of all that an earlier run turned out to use."""
        for service in SERVICES:
            if found.uses(service) and not self._needs_no_service:
                self._describe(service, self.wanted)
        for owner, watch in self._watches.items():
            names = {name for digests in _digests_of(owner, found) for name in digests}
            for digests in _digests_of(owner, self.wanted):
                digests |= watch.sources.files_now(names - digests.keys())

    def heard(self, used: set[str], served: str | None) -> None:
        """Take note of the services that this process, or a worker, has used."""
        if served and self._served and served != self._served:
            raise RunStopped(f"two models answered under one name: {self._served} and {served}")
        self._used, self._served = self._used | used, self._served or served

    def record(self, manifest: Manifest) -> bool:
        """Add what has come to light since the last call. Whether there was anything."""
        self.heard(self._runtime.used, self._runtime.calls.served)
        self.heard(set(), manifest.model_served)
        news, manifest.model_served = self._served != manifest.model_served, self._served
        for service in self._used:
            if not manifest.uses(service):
                self._describe(service, manifest)
                news = True
        for owner, watch in self._watches.items():
            inputs, outputs = watch.news()
            for digests in _digests_of(owner, manifest) if inputs or outputs else ():
                news |= bool(inputs.keys() - digests.keys() or outputs & digests.keys())
                digests |= inputs | digests  # a file counts as it was first found
                for name in outputs:
                    digests.pop(name, None)
        return news

    def _watch(self, owner: str, sources: Sources, manifest: Manifest) -> None:
        self._watches[owner] = FileWatch(sources, self._not_inputs)
        manifest.versions = packages_in(sources.digests) | manifest.versions

    def _describe(self, service: str, manifest: Manifest) -> None:
        runtime, settings = self._runtime, manifest.settings
        options, backend, versions = runtime.options, runtime.backend, {}
        if service == "model":
            settings.model, settings.model_identity = backend.name, backend.identity()
            manifest.model_spec = as_typed(options.model)
            if settings.model.startswith("hf:"):
                versions = installed_versions(*_LOCAL_MODELS)
        elif service == "embedder":
            settings.embedder = options.embedder
            settings.embedder_identity = runtime.embedder.identity()
            versions = installed_versions(*_LOCAL_MODELS)
        else:
            settings.store = redact(options.store)
            if kind := stores.index_class(options.store):
                sources = Sources.of_files(kind)
                manifest.sources["store"] = dict(sources.digests)
                self._watch("store", sources, manifest)
        manifest.versions = versions | manifest.versions


def _digests_of(owner: str, manifest: Manifest) -> list[dict[str, str]]:
    """A sweep has several entries for one agent."""
    if owner in manifest.sources:
        return [manifest.sources[owner]]
    return [entry.sources for entry in manifest.agents.values() if owner == f"agent {entry.spec}"]


def _manifest(plans: Sequence[Plan], runtime: Runtime) -> Manifest:
    plan, judge = plans[0], runtime.judge
    options, hashes = plan.options, [each.survey.data_hash for each in plans]
    writer = None if runtime.writer is runtime.calls else runtime.writer.backend
    settings = Settings(
        data_hash=digest(hashes) if plan.seed_tag else hashes[0],
        prompt_hash=None if options.retrieval_only else digest(plan.prompt),
        feedback=options.feedback if plan.survey.has_streams else None,
        answer_tokens=None if options.retrieval_only else plan.suite.answer_tokens,
        judge=judge.name if judge else None,
        judge_identity=judge.identity() if judge else {},
        shadow=plan.shadow.label if plan.shadow else None,
        seed=plan.seed,
        limit=options.limit if len(plan.survey.selected) < plan.survey.tasks else None,
        repeats=options.repeats,
        sample=options.sample,
        retrieval_only=options.retrieval_only,
        writer_model=writer.name if writer else None,
        writer_identity=writer.identity() if writer else {},
    )
    return Manifest(
        stamp=Stamp.now(options.label),
        prompt_file=str(options.prompt) if options.prompt else None,
        prompt=plan.prompt if options.prompt else None,
        suite=describe_suite(options.suite, plan.suite, plan.survey),
        settings=settings,
        agents=dict(e for each in plans for agent in each.agents for e in _entries(agent, each)),
        prices=_prices(options.prices),
        writer_prices=_prices(options.writer_prices),
        writer_spec=as_typed(options.writer_model) if writer else None,
        timeout=options.timeout,
        load=_load(plan, runtime),
        judge_spec=as_typed(plan.judge),
    )


def _load(plan: Plan, runtime: Runtime) -> Load:
    readers = [agent for agent in plan.agents if not agent.acts or agent.acts_through_recall]
    jobs = len(readers) * len(plan.survey.contents) * plan.options.repeats
    histories = min(jobs, histories_at_once(runtime))
    if all(agent.own_process for agent in readers):
        histories = min(histories, PLACES.most_for(readers))
    if len(readers) < len(plan.agents):  # each episode of another agent has a memory of its own
        histories += acting_at_once(runtime, plan.agents)
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return Load(histories=histories, cores=cores or 1)


def _prices(given: tuple[float, float] | None) -> Prices | None:
    return given and Prices(input=given[0], output=given[1])


def _entries(agent: Agent, plan: Plan) -> Iterator[tuple[str, AgentEntry]]:
    digests = dict(agent.sources.digests)
    if agent.solver == "tool-loop":  # its instructions and tools are as much the agent as its class
        digests["the tool loop"] = built_in_digest([Path(tool_loop.__file__)])
    for setting in plan.settings(agent):
        entry = AgentEntry(
            spec=agent.label,
            source_hash=digest(sorted(digests.values())),
            sources=digests,
            acts=agent.acts,
            pass_env=list(agent.pass_env),
            about=agent.cls.about(**agent.options) if "about" in agent.offers else None,
            k=setting.k,
            budget=setting.budget,
            arms={arm.name: digest(arm.variables) if arm.variables else "" for arm in plan.arms},
            arm_specs={arm.name: _typed(arm) for arm in plan.arms if arm.variables},
            seed=plan.seed if plan.seed_tag else None,
            gateway=plan.options.gateway and agent.solver == "command",
            **{name: agent.options[name] for name in _COMMAND_OPTIONS if agent.solver == "command"},
        )
        yield setting.label, entry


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


def _graders(judge: object) -> Iterator[object]:
    for member in listed(judge):
        if callable(member):
            yield member
        elif member:
            yield from map(import_object, _GRADER_IN_A_FILE.findall(member))
