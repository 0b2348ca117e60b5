"""The manifest of a run that is about to start."""

from pathlib import Path
from urllib.parse import quote, urlencode

from harness.arms import Arm
from harness.digest import digest
from harness.engine.plan import Plan
from harness.engine.preflight import Ready
from harness.engine.reader import PROMPT_HASH
from harness.engine.witness import Witness
from harness.options import listed
from harness.runs.manifest import AgentEntry, Manifest, Prices, Settings, SuiteInfo, as_typed
from harness.scenario import Suite
from harness.secrets import redact


def describe_run(ready: Ready) -> Manifest:
    setup, plan = ready.setup, ready.plan
    design, options, judge, shadow = setup.design, setup.options, setup.judge, setup.design.shadow
    settings = Settings(
        data_hash=plan.data_hash,
        prompt_hash=None if options.retrieval_only else PROMPT_HASH,
        answer_tokens=None if options.retrieval_only else design.answer_tokens,
        judge=judge.name if judge else None,
        judge_identity=judge.identity() if judge else {},
        shadow=shadow.label if shadow else None,
        seed=listed(options.seed)[0],
        limit=options.limit if len(plan.selected) < plan.tasks else None,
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
            arms={arm.name: digest(arm.variables) if arm.variables else "" for arm in design.arms},
            arm_specs={arm.name: _typed(arm) for arm in design.arms if arm.variables},
            pass_env=sorted(listed(options.pass_env)) if agent.is_command else [],
            memory_at=options.memory_at if agent.is_command else None,
            memory_limit=agent.options.get("memory_limit") if agent.is_command else None,
        )
        for agent in design.agents
        for setting in design.settings(agent)
    }
    manifest = Manifest(
        suite=describe_suite(options.suite, ready.suite, plan),
        settings=settings,
        agents=agents,
        prices=options.prices and Prices(input=options.prices[0], output=options.prices[1]),
        timeout=options.timeout,
        judge_spec=as_typed(design.judge),
        witness=Witness(setup, ready.out),
    )
    manifest.witness.describe(manifest)
    return manifest


def _typed(arm: Arm) -> str:
    query = urlencode(arm.variables, safe="/:,@", quote_via=quote)
    return as_typed(f"{arm.name}?{query}") or ""


def describe_suite(spec: object, suite: Suite, plan: Plan) -> SuiteInfo:
    return SuiteInfo(
        spec=redact(str(spec)) if isinstance(spec, str | Path) else suite.name,
        name=suite.name,
        tasks=plan.tasks,
        selected=len(plan.selected),
        scenarios=len(plan.contents),
        repairs=plan.repairs,
        licence=suite.licence,
        budget=suite.budget,
    )
