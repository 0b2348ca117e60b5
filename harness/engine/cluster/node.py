"""The run's end of a worker: starting it, answering it, and writing it off when it is lost."""

import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from math import ceil
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from harness.core.console import say
from harness.core.errors import InputError, RunStopped
from harness.core.scenario import TaskFolder
from harness.engine.cluster import trees
from harness.engine.cluster.luggage import Luggage
from harness.engine.cluster.orders import Finished, Name, Order, Parcel
from harness.engine.cluster.worker import Worker
from harness.engine.job import Job
from harness.engine.runtime import Runtime
from harness.engine.verifier import read_verifier
from harness.engine.workdir import lay_out, private_folder
from harness.models.allowance import Ticket
from harness.runs.ledger import Ledger

_RESTARTS = 3
_ASKED_AT_ONCE = 4  # for news, to begin, to stop, and to hear a reply


class WorkerLost(Exception):
    """Its process or its machine is gone."""


class Node:
    """One machine, with one worker at a time."""

    def __init__(
        self, found: dict[str, Any], luggage: Luggage, runtime: Runtime, ledger: Ledger
    ) -> None:
        self.name = f"{found['NodeManagerAddress']} ({found['NodeID'][:6]})"
        self.orders: dict[Name, Order] = {}  # dealt to it, and not yet all logged
        self.open_jobs: dict[Name, Job] = {}  # whose histories its worker holds between waves
        self._found, self._luggage, self._runtime, self._ledger = found, luggage, runtime, ledger
        self._worker: Any = None
        self._losses = 0
        self._checked = False

    @property
    def has_worker(self) -> bool:
        return self._worker is not None

    def start(self) -> None:
        while self._losses <= _RESTARTS and not self.has_worker:
            self._worker, self._tab = self._new_worker(), _Tab(self._runtime)
            try:
                # Not checked again, since the run itself may have changed a file, such as a log.
                self._call("open", self._luggage, not self._checked)
                self._checked = True
            except WorkerLost:
                pass
            except (InputError, RunStopped) as error:
                raise type(error)(f"on node {self.name}: {error}") from None

    def work(self, among: Collection[str] | None, next_parcel: Callable[[], Parcel | None]) -> None:
        closed = [name for name, job in self.open_jobs.items() if job.closed]
        self.open_jobs = {name: job for name, job in self.open_jobs.items() if not job.closed}
        self._call("work", among, closed, next_parcel=next_parcel)

    def hand_over(self, order: Order) -> Parcel:
        parcel = order.parcel(is_open_there=order.name in self.open_jobs)
        if order.stays_open:
            self.open_jobs[order.name] = order.job
        return parcel

    def give_back(self) -> list[Order]:
        orders, self.orders = self.orders, {}
        return list(orders.values())

    def stop(self) -> None:
        if worker := self._worker:
            worker.stop.remote()

    def close(self) -> None:
        with suppress(WorkerLost):
            if self.has_worker:
                self._call("close")

    def _new_worker(self) -> Any:
        offered = self._found["Resources"]
        variables = {
            # Ray would give a worker that reserves no CPU a single thread.
            "OMP_NUM_THREADS": str(ceil(offered["CPU"])),
            # It would kill the supervisors, whose job is to outlive the worker and end the rest.
            "RAY_kill_child_processes_on_worker_exit": "false",
        }
        worker = ray.remote(Worker).options(
            num_cpus=0,  # so that it starts whatever else runs there
            num_gpus=0.01 if offered.get("GPU") else 0,
            runtime_env={"env_vars": variables},
            max_concurrency=_ASKED_AT_ONCE,
            scheduling_strategy=NodeAffinitySchedulingStrategy(self._found["NodeID"], soft=False),
        )
        return worker.remote()

    def _call(self, method: str, *arguments: object, **more: Callable[..., object]) -> None:
        """Have the worker do something, and serve it until it has."""
        worker, tab, runtime = self._worker, self._tab, self._runtime
        services: dict[str, Callable[..., object]] = more | {
            "log": self._log,
            "add_ingest": self._ledger.add_ingest,
            "workdir": _packed_workdir,
            "verifier": read_verifier,
            "get": runtime.own_cache.get,
            "put": runtime.own_cache.put,
            "require_some_left": runtime.allowance.require_some_left,
            **{each.__name__: each for each in (tab.admit, tab.settle, tab.reserve, tab.release)},
        }
        failure: Exception | None = None  # of ours. The worker is served on, so that it can end
        try:
            ray.get(worker.begin.remote(method, *arguments))
            while True:
                news = ray.get(worker.news.remote())
                tab.note(news.tokens_spent)
                for service, given, number in news.messages:
                    if service == "done":
                        if error := failure or given[0]:
                            raise error
                        return
                    if number is not None:  # it may have to wait for room under the cap
                        asked = worker, number, services[service], given
                        threading.Thread(target=_answer, args=asked, daemon=True).start()
                        continue
                    try:
                        if self._ledger.witness:
                            self._ledger.witness.heard(news.used, news.served)
                        services[service](*given)
                    except Exception as error:
                        failure = failure or error
                        self.stop()
        except RayTaskError as error:
            raise RunStopped(f"a worker stopped: {error.cause}") from error
        except RayError:
            self._write_off()
            raise failure or WorkerLost from None

    def _log(self, name: Name, finished: list[Finished]) -> None:
        (order := self.orders[name]).log(finished)
        if not order.left:
            del self.orders[name]

    def _write_off(self) -> None:
        ray.kill(self._worker)  # it may only be out of reach
        self._worker, self.open_jobs = None, {}
        self._losses += 1
        if self.orders or self._losses > _RESTARTS:
            then = "The node is left out" if self._losses > _RESTARTS else "Its tasks are run again"
            say(f"The worker on node {self.name} was lost. {then}.")
        if tokens := self._tab.write_off():
            say(
                f"The {tokens:,} tokens that it had reserved count as spent. "
                "Calls that it had under way may have cost more."
            )


class _Tab:
    """What one worker has spent, and what it holds of the run's allowance."""

    def __init__(self, runtime: Runtime) -> None:
        self._allowance, self._spent = runtime.allowance, runtime.spent_by_workers
        self._tickets: list[Ticket] = []
        self._tokens = 0  # reserved for single calls
        self._is_lost = False
        self._lock = threading.Lock()

    def note(self, spent: int) -> None:
        self._spent[self] = spent

    def admit(self, estimates: list[int]) -> list[Ticket]:
        tickets = self._allowance.admit(estimates)
        self._hold([ticket for ticket in tickets if ticket.estimate], 0)
        return tickets

    def settle(self, ticket: Ticket, cost: int | None) -> None:
        with self._lock:
            self._tickets.remove(ticket)
        self._allowance.settle(ticket, cost)

    def reserve(self, tokens: int) -> None:
        self._allowance.reserve(tokens)
        self._hold([], tokens)

    def release(self, tokens: int) -> None:
        self._hold([], -tokens)
        self._allowance.release(tokens)

    def write_off(self) -> int:
        """Nobody knows what its last calls cost, so all that it held counts as spent."""
        with self._lock:
            self._is_lost = True
            held = self._tokens + sum(ticket.reserved for ticket in self._tickets)
            self.note(self._spent.get(self, 0) + held)
            self._give_up()
        return held

    def _hold(self, tickets: list[Ticket], tokens: int) -> None:
        with self._lock:
            self._tickets += tickets
            self._tokens += tokens
            if self._is_lost:  # while it was waiting for them
                self._give_up()

    def _give_up(self) -> None:
        while self._tickets:
            self._allowance.settle(self._tickets.pop(), None)
        self._allowance.release(self._tokens)
        self._tokens = 0


def _answer(
    worker: Any, number: int, service: Callable[..., object], given: tuple[object, ...]
) -> None:
    try:
        value, error = service(*given), None
    except Exception as raised:
        value, error = None, raised
    if ray.is_initialized():  # or this call would start a Ray of its own
        worker.hear.remote(number, (value, error))


def _packed_workdir(task: TaskFolder) -> bytes:
    """Just what an agent would find on this machine, so no verifier or solution."""
    with private_folder() as folder:
        lay_out(task, folder / "work")
        return trees.pack(folder / "work")
