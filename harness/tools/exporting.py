"""A run's answers, as a benchmark's own scorer reads them."""

import json
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from harness.core.console import say
from harness.core.episode import Episode
from harness.core.errors import InputError, unknown
from harness.reports.figures import ON
from harness.reports.wording import natural
from harness.runs.folder import RunFolder
from harness.tasks.benchmarks import locomo


def export_answers(
    run: str | Path, format: str, agent: str | None = None, arm: str | None = None, repeat: int = 0
) -> str:
    """The text of a file with one agent's answers in one arm, which is memory-on if it was run."""
    if format not in _WRITERS:
        raise unknown("format", format, _WRITERS)
    folder = RunFolder(run)
    manifest = folder.manifest()
    agent = _chosen("agent", agent, manifest.agents)
    entry = manifest.agents[agent]
    arm = _chosen("arm", arm or (ON if ON in entry.arms else None), entry.arms)
    answered = [
        episode.model_copy(
            update={"task": entry.in_the_suite(episode.task), "events": [], "prompt": None}
        )
        for episode in folder.latest_episodes()
        if (episode.agent, episode.arm, episode.repeat) == (agent, arm, repeat)
        # An agent that crashed or ran out of time has failed, and must count there too.
        and (episode.answer is not None or episode.status in ("limit", "crashed"))
    ]
    if not answered:
        raise InputError(f"{run} has no answers of {agent} in {arm}, repeat {repeat}")
    text = _WRITERS[format](sorted(answered, key=lambda episode: natural(episode.task)))
    if missing := manifest.suite.tasks - len(answered):
        say(f"No answer to {missing:,} of the suite's {manifest.suite.tasks:,} tasks: left out.")
    return text


def _chosen(kind: str, name: str | None, known: Collection[str]) -> str:
    if name is None and len(known) != 1:
        raise InputError(f"a file holds one {kind}. Choose it with --{kind}: {', '.join(known)}")
    if name is not None and name not in known:
        raise unknown(kind, name, known)
    return name or next(iter(known))


def _longmemeval(episodes: Sequence[Episode]) -> str:
    lines = ({"question_id": each.task, "hypothesis": each.answer or ""} for each in episodes)
    return "".join(json.dumps(line) + "\n" for line in lines)


def _locomo(episodes: Sequence[Episode]) -> str:
    numbers = {name: number for number, name in locomo.CLASSES.items()}
    samples: dict[str, list[dict[str, Any]]] = {}
    unseen = 0
    for episode in episodes:
        if episode.category not in numbers:
            raise InputError(
                f"{episode.task} is no task of LoCoMo: its class is {episode.category}"
            )
        gold, answer = episode.spec.gold, episode.answer or ""
        entry = {
            "question": episode.spec.prompt,
            "answer": gold.answer or "",  # the scorer reads it of adversarial questions too
            **({"adversarial_answer": gold.rivals[0]} if gold.rivals else {}),
            "evidence": gold.evidence,
            "category": numbers[episode.category],
            "prediction": answer,  # the scorer's default key; its scripts name the model
            f"{episode.agent}_prediction": answer,
        }
        samples.setdefault(episode.task.rpartition("/")[0], []).append(entry)
        abstained = gold.unanswerable and bool(episode.grade and episode.grade.passed)
        unseen += abstained and not locomo.abstains_officially(answer)
    if unseen:
        say(
            f"LoCoMo's scorer will fail {unseen:,} of the abstentions that passed here: "
            'it knows only "not mentioned" and "no information available".'
        )
    return (
        json.dumps([{"sample_id": id_, "qa": qa} for id_, qa in samples.items()], indent=2) + "\n"
    )


_WRITERS: dict[str, Callable[[Sequence[Episode]], str]] = {
    "longmemeval": _longmemeval,
    "locomo": _locomo,
}
