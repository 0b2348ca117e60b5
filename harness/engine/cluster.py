"""`--ray`: the same jobs and scheduler on other machines. Only this process writes the run."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import AuthenticationError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from harness import reads
from harness.agents.loading import Agent, load_agent
from harness.definitions import Definition, is_users_module
from harness.engine.histories import Assignment
from harness.engine.job import Job
from harness.engine.preflight import Ready
from harness.engine.scheduler import Scheduler
from harness.engine.setup import Design, Setup
from harness.engine.work import assignments
from harness.errors import InputError, RunStopped
from harness.options import listed
from harness.runs.ledger import Ledger
from harness.runs.records import Episode, Ingest
from harness.scopes import scope_of

_JOBS_ON_A_WORKER = 8  # enough to fill a model's batches when scenarios are small
_RESTARTS = 3


@dataclass(frozen=True)
class _Luggage:
    """All that a worker needs, since no disk is shared."""

    design: Design  # an agent from a file is its spec here, and is loaded again there
    files: dict[Path, bytes]
    folder: Path
    search_path: list[Path]


class Worker:
    """One on each node. Its models load once, and its cache is the node's own."""

    def __init__(self, luggage: _Luggage) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="harness-")

        def here(path: Path) -> Path:
            return Path(self._folder.name, *path.parts[1:])

        for path, content in luggage.files.items():
            here(path).parent.mkdir(parents=True, exist_ok=True)
            here(path).write_bytes(content)
        here(luggage.folder).mkdir(parents=True, exist_ok=True)
        os.chdir(here(luggage.folder))
        sys.path += [str(here(folder)) for folder in luggage.search_path]
        design = luggage.design
        agents, shadow = list(map(_unpacked, design.agents)), design.shadow
        design = replace(design, agents=agents, shadow=shadow and _unpacked(shadow))
        self._setup = Setup(design, Path(self._folder.name))

    def run(
        self, assignment: Assignment
    ) -> tuple[list[Ingest], list[Episode], set[str], str | None]:
        agent = next(a for a in self._setup.design.agents if a.label == assignment.agent.label)
        ingests, episodes, services = list[Ingest](), list[Episode](), self._setup.services
        job = Job(self._setup, replace(assignment, agent=agent), ingests.append)
        Scheduler(self._setup, episodes.append).run([job.all_bundles()])
        return ingests, episodes, services.used, services.calls.served

    def close(self) -> None:
        self._setup.services.close()
        self._folder.cleanup()


def run_on_ray(ready: Ready, ledger: Ledger) -> None:
    running: dict[Any, int] = {}  # each job's worker, by its place in `workers`

    def collect_one() -> None:
        [finished], _ = ray.wait(list(running))
        del running[finished]
        ingests, episodes, used, served = ray.get(finished)
        ledger.manifest.witness.heard(used, served)
        for ingest in ingests:
            ledger.add_ingest(ingest)
        for episode in episodes:
            ledger.add_episode(episode)

    with _workers(ready.setup.design) as workers:
        for assignment in assignments(ready, ledger.settled):
            if len(running) == len(workers) * _JOBS_ON_A_WORKER:
                collect_one()
            idlest = min(range(len(workers)), key=list(running.values()).count)
            # The worker has its own copy of the agent.
            travelling = replace(assignment, agent=replace(assignment.agent, cls=None, options={}))
            running[workers[idlest].run.remote(travelling)] = idlest
        while running:
            collect_one()


@contextmanager
def _workers(design: Design) -> Iterator[list[Any]]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        ray.init(address=design.options.ray, logging_level=logging.ERROR)
    except (AuthenticationError, ConnectionError, ValueError) as error:
        raise InputError(f"cannot reach Ray at {design.options.ray}: {error}") from error
    try:
        luggage = _pack(design)
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]  # type: ignore[no-untyped-call]
        if not nodes:
            raise InputError(f"no node of the cluster at {design.options.ray} offers a CPU")
        workers = [_start(node, luggage) for node in nodes]
        yield workers
        ray.get([worker.close.remote() for worker in workers])
    except RayTaskError as error:
        raise RunStopped(f"a worker stopped: {error.cause}") from error
    except RayError as error:
        raise RunStopped(f"the cluster failed: {error}") from error
    finally:
        ray.shutdown()


def _start(node: dict[str, Any], luggage: _Luggage) -> Any:
    # It reserves next to nothing, so that it can restart on another node if its own is lost.
    worker = ray.remote(Worker).options(
        num_cpus=0,
        num_gpus=0.01 if node["Resources"].get("GPU") else 0,
        # Ray would otherwise give a worker that reserves no CPU a single thread.
        runtime_env={"env_vars": {"OMP_NUM_THREADS": str(ceil(node["Resources"]["CPU"]))}},
        max_concurrency=_JOBS_ON_A_WORKER,
        max_restarts=_RESTARTS,
        max_task_retries=_RESTARTS,
        scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True),
    )
    return worker.remote(luggage)


def _pack(design: Design) -> _Luggage:
    options = design.options
    agents = [_packed(*each) for each in zip(design.agents, listed(options.agents), strict=True)]
    shadow = design.shadow and _packed(design.shadow, options.shadow)
    everyone = [*agents, *filter(None, [shadow])]
    for definition in (*(agent.cls for agent in everyone), options.model, design.judge):
        for module in map(sys.modules.get, Definition(definition).modules):
            if is_users_module(module):
                ray.cloudpickle.register_pickle_by_value(module)  # type: ignore[no-untyped-call]
    # Scenarios travel with their jobs, so the suite itself stays here.
    options = replace(options, suite="")
    return _Luggage(
        replace(design, options=options, agents=agents, shadow=shadow),
        {path: path.read_bytes() for path in _users_files(everyone) if path.is_file()},
        Path.cwd(),
        [Path(folder).resolve() for folder in sys.path if reads.is_users_file(f"{folder}/")],
    )


def _packed(agent: Agent, spec: Any) -> Agent:
    if not (isinstance(spec, str) and scope_of(agent.cls.__module__)):
        return agent
    name, mark, query = spec.partition("?")
    name = os.path.relpath(name) if Path(name).is_absolute() else name
    return replace(agent, cls=name + mark + query, options={})


def _unpacked(agent: Agent) -> Agent:
    return replace(load_agent(agent.cls), label=agent.label) if type(agent.cls) is str else agent


def _users_files(agents: list[Agent]) -> set[Path]:
    """The agents' code, what was loaded from this folder, such as a store, and what they read."""
    code = {file for agent in agents for file in agent.sources.files}
    loaded = (vars(module).get("__file__") for module in list(sys.modules.values()) if module)
    own = (file for file in loaded if file and file.endswith(".py") and reads.is_users_file(file))
    code |= {file for file in own if Path(file).is_relative_to(Path.cwd())}
    read = {each.path for each in reads.log if each.reader[0] in code and not each.writes}
    return set(map(Path, code | read))
