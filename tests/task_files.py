"""Small task files for the loaders' tests."""

import json
from dataclasses import replace

import pytest

from harness.core.errors import InputError
from harness.tasks import load_suite


def ops(memory=None, task=None, **scenario):
    """A scenario in the own format, with changes to its last memory, its task or itself."""
    moved = {"id": "m1", "text": "Staging moved to port 8443.", "time": "2026-03-21T09:00:00"}
    port = {"id": "port", "prompt": "Which port does staging use?", "answer": "8443"}
    port |= {"stale": ["8080"], "evidence": ["m1"], "class": "update", "time": "2026-04-15"}
    first = {"id": "m0", "text": "Staging uses port 8080, says Zoë.", "time": "2026-02-14"}
    memories = [first, moved | (memory or {})]
    return {"id": "ops", "memories": memories, "tasks": [port | (task or {})]} | scenario


def write(path, content):
    """Text as it is, a list as JSONL where the suffix says so, and anything else as JSON."""
    if path.suffix == ".jsonl" and isinstance(content, list):
        content = "".join(json.dumps(item) + "\n" for item in content)
    elif not isinstance(content, str):
        content = json.dumps(content, indent=1, ensure_ascii=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode())
    return path


def scenarios(spec, **options):
    return [replace(one, origin="") for one in load_suite(spec, **options).scenarios()]


def refusal(spec):
    with pytest.raises(InputError) as raised:
        scenarios(spec)
    return str(raised.value)


def visible(scenario):
    """All of a scenario that can reach an agent."""
    told = [memory.line for memory in scenario.memories]
    return "\n".join(told + [task.question for task in scenario.tasks])
