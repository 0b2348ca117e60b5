"""The command line that makes a run again, from its manifest."""

import shlex
from collections import defaultdict
from collections.abc import Iterable

from harness.reports.reading import order
from harness.runs.manifest import AgentEntry, Manifest


def commands(manifest: Manifest) -> list[str]:
    """One command, or one for each set of agents that was run with other arms or limits."""
    settings, suite = manifest.settings, manifest.suite.spec
    if manifest.imported:
        options = [*_option("judge", [settings.judge]), *_option("seed", [settings.seed or None])]
        return [shlex.join(["harness", "import", suite, "ANSWERS", "--out", "DIR", *options])]
    sweeps: dict[str, list[AgentEntry]] = defaultdict(list)
    for name in sorted(manifest.agents, key=order):
        sweeps[manifest.agents[name].spec].append(manifest.agents[name])
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for spec, entries in sweeps.items():
        alike[_agent_options(entries)].append(spec)
    return [
        shlex.join(["harness", "run", suite, *_option("agent", specs), *own, *_shared(manifest)])
        for own, specs in alike.items()
    ]


def _agent_options(entries: list[AgentEntry]) -> tuple[str, ...]:
    arms = sorted({arm for entry in entries for arm in entry.arms}, key=lambda arm: order("", arm))
    return (
        *_option("arm", arms),
        *_option("k", sorted({entry.k for entry in entries if entry.k})),
        *_option("budget", sorted({entry.budget for entry in entries if entry.budget})),
    )


def _shared(manifest: Manifest) -> list[str]:
    named = {"model", "judge", "store", "embedder", "shadow", "seed", "limit", "repeats"}
    if any("evidence-removed" in entry.arms for entry in manifest.agents.values()):
        named.add("sample")
    values = manifest.settings.model_dump(include=named, exclude_defaults=True)
    words = [word for name, value in values.items() for word in _option(name, [value])]
    if prices := manifest.prices:
        words += ["--prices", str(prices.input), str(prices.output)]
    switches = {
        "--retrieval-only": manifest.settings.retrieval_only,
        "--until-decided": manifest.stopped == "decided",
    }
    return words + [switch for switch, given in switches.items() if given]


def _option(name: str, values: Iterable[object]) -> list[str]:
    return [word for value in values if value is not None for word in (f"--{name}", str(value))]
