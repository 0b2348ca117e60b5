"""`--ray`: the same jobs and scheduler on other machines. Only this process writes the run."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from harness.engine.histories import Assignment
from harness.engine.job import Job
from harness.engine.preflight import Ready
from harness.engine.scheduler import Scheduler
from harness.engine.setup import Design, Setup
from harness.engine.work import assignments
from harness.errors import InputError, RunStopped
from harness.runs.ledger import Ledger
from harness.runs.records import Episode, Ingest
from harness.sources import is_users_file, modules_behind

_JOBS_ON_A_WORKER = 8  # enough to fill a model's batches when scenarios are small
_RESTARTS = 3


class Worker:
    """One on each node. Its models load once, and its cache is the node's own."""

    def __init__(self, design: Design, files: dict[Path, bytes]) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="harness-")
        os.chdir(self._folder.name)
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        self._setup = Setup(design, Path.cwd())

    def run(self, assignment: Assignment) -> tuple[list[Ingest], list[Episode]]:
        ingests, episodes = list[Ingest](), list[Episode]()
        job = Job(self._setup, assignment, ingests.append)
        Scheduler(self._setup, episodes.append).run([job.all_bundles()])
        return ingests, episodes

    def close(self) -> None:
        self._setup.services.close()
        self._folder.cleanup()


def run_on_ray(ready: Ready, ledger: Ledger) -> None:
    running: dict[Any, int] = {}  # each job's worker, by its place in `workers`

    def collect_one() -> None:
        [finished], _ = ray.wait(list(running))
        del running[finished]
        ingests, episodes = ray.get(finished)
        for ingest in ingests:
            ledger.add_ingest(ingest)
        for episode in episodes:
            ledger.add_episode(episode)

    with _workers(ready.setup.design) as workers:
        for assignment in assignments(ready, ledger.settled):
            if len(running) == len(workers) * _JOBS_ON_A_WORKER:
                collect_one()
            idlest = min(range(len(workers)), key=list(running.values()).count)
            running[workers[idlest].run.remote(assignment)] = idlest
        while running:
            collect_one()


@contextmanager
def _workers(design: Design) -> Iterator[list[Any]]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        ray.init(address=design.options.ray, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"cannot reach Ray at {design.options.ray}: {error}") from error
    try:
        _send_by_value(design)
        # Scenarios travel with their jobs, so the suite itself stays here.
        travelling = replace(design, options=replace(design.options, suite=""))
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]  # type: ignore[no-untyped-call]
        if not nodes:
            raise InputError(f"no node of the cluster at {design.options.ray} offers a CPU")
        workers = [_start(node, travelling) for node in nodes]
        yield workers
        ray.get([worker.close.remote() for worker in workers])
    except RayTaskError as error:
        raise RunStopped(f"a worker stopped: {error.cause}") from error
    except RayError as error:
        raise RunStopped(f"the cluster failed: {error}") from error
    finally:
        ray.shutdown()


def _start(node: dict[str, Any], design: Design) -> Any:
    # It reserves next to nothing, so that it can restart on another node if its own is lost.
    worker = ray.remote(Worker).options(
        num_cpus=0,
        num_gpus=0.01 if node["Resources"].get("GPU") else 0,
        max_concurrency=_JOBS_ON_A_WORKER,
        max_restarts=_RESTARTS,
        max_task_retries=_RESTARTS,
        scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True),
    )
    return worker.remote(design, _users_files())


def _send_by_value(design: Design) -> None:
    """Pickle the user's classes and functions with their code, since no disk is shared."""
    agents = [*design.agents, *filter(None, [design.shadow])]
    for definition in (*(agent.cls for agent in agents), design.options.model, design.judge):
        for module in modules_behind(definition):
            if is_users_file(module.__file__ or ""):
                ray.cloudpickle.register_pickle_by_value(module)  # type: ignore[no-untyped-call]


def _users_files() -> dict[Path, bytes]:
    """The loaded Python files under this folder, such as a store that a worker finds by name."""
    loaded = (vars(module).get("__file__") for module in list(sys.modules.values()) if module)
    paths = {Path(file) for file in loaded if file and file.endswith(".py") and is_users_file(file)}
    here = Path.cwd()
    return {path.relative_to(here): path.read_bytes() for path in paths if here in path.parents}
