"""A suite, a reader and adapters whose every outcome is known in advance."""

import json
import re

import harness
from harness.runs.folder import RunFolder


def lockers(scenarios=3, tasks=4):
    """Each history gives the codes of some lockers, and each task asks for one."""
    return [
        {
            "id": f"site{s}",
            "memories": [
                {
                    "id": f"gold-{t}",
                    "text": f"Locker L{s}x{t} opens with {code(s, t)}.",
                    "time": f"2023-05-{t % 28 + 1:02}T09:00:00",
                    "session": f"answer_{t // 2}",
                }
                for t in range(tasks)
            ],
            "tasks": [
                {
                    "id": f"q{t}",
                    "prompt": f"What opens locker L{s}x{t}?",
                    "answer": code(s, t),
                    "evidence": [f"gold-{t}"],
                    "markers": [code(s, t)],
                    "class": "secret-class",
                }
                for t in range(tasks)
            ],
        }
        for s in range(scenarios)
    ]


def code(scenario, task):
    return f"key{scenario}z{task}"


def save(path, scenarios):
    path.write_text("".join(json.dumps(scenario) + "\n" for scenario in scenarios))
    return path


def reader(prompt):
    """Copies the first code that the notes give for the locker in the question."""
    locker = re.findall(r"L\d+x\d+", prompt.rpartition("Question:")[2])
    found = locker and re.search(rf"{locker[0]} opens with (\w+)", prompt)
    return found[1] if found else "unknown"


class KeepEverything:
    def __init__(self, env):
        self.env = env
        self.kept = []

    def remember(self, memories):
        self.kept += memories

    def recall(self, query):
        return self.kept


class Lookup(KeepEverything):
    """Recalls what is known of the locker in the question."""

    def recall(self, query):
        locker = re.search(r"L\d+x\d+", query.text)
        return [memory for memory in self.kept if locker and f"{locker[0]} " in memory.text]

    def dump(self):
        return self.kept


def run(out, suite=None, **options):
    return harness.run(suite or lockers(), out=out, **{"agents": Lookup, "model": reader} | options)


def episodes(out, **wanted):
    found = RunFolder(out).latest_episodes()
    chosen = [e for e in found if all(getattr(e, name) == value for name, value in wanted.items())]
    return sorted(chosen, key=lambda episode: episode.key)
