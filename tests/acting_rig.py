"""Task folders and runs for the tests of agents that act."""

import json
import time
from pathlib import Path

import psutil

import harness
from harness.core.episode import Episode

ROOT = Path(__file__).parents[1]
NOTE = "---\nname: staging-port\nid: fact-7\n---\n\nStaging listens on PORT-8443.\n"


def write_task(folder, files=(), **keys):
    """A task that asks for PORT-8443. A key or file given as None is left out."""
    keys = {"prompt": "Which port does staging use?", "answer": "PORT-8443"} | keys
    files = {"memory/project/port.md": NOTE} | dict(files)
    if "verify.sh" in files:
        del keys["answer"]
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in keys.items() if value is not None]
    for name, content in ({"task.toml": "".join(lines)} | files).items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode())
    return folder


def episodes(suite, agent, out, **options):
    """The episodes of a run of one task, by arm."""
    options = {"model": lambda prompt: "unknown", "store": "exact"} | options
    harness.run(suite, agents=[agent], out=out, **options)
    lines = [line for path in out.rglob("*.jsonl") for line in path.read_bytes().splitlines()]
    found = [Episode.model_validate_json(line) for line in lines if "spec" in json.loads(line)]
    return {episode.arm: episode for episode in found}


def alive(pids, patience=0.0):
    """Those of `pids` that still run after `patience` seconds at most."""
    deadline = time.monotonic() + patience
    while (running := list(filter(_runs, pids))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return running


def _runs(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
