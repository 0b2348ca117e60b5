"""`--ray`: the same jobs on other machines, with which no disk is shared.

This process deals out the jobs. It alone writes the run, keeps the replies and holds the token cap,
and a worker asks it for each. So a lost worker takes nothing with it but the tasks under way.
"""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from math import ceil

import ray
from ray.exceptions import AuthenticationError

from harness.core.console import say
from harness.core.errors import InputError, RunStopped
from harness.engine.cluster.luggage import RunJobs, pack_luggage
from harness.engine.cluster.node import Node, WorkerLost
from harness.engine.cluster.orders import Order, Parcel
from harness.engine.job import Job
from harness.engine.plan import Plan
from harness.engine.pool import Halt
from harness.engine.runtime import Runtime
from harness.runs.ledger import Ledger


@contextmanager
def open_cluster(
    plans: Sequence[Plan], runtime: Runtime, ledger: Ledger, run_jobs: RunJobs
) -> Iterator[Callable[..., None]]:
    """Refuses what cannot travel, and any node on which results could differ."""
    address, luggage = runtime.options.ray, pack_luggage(plans, runtime, run_jobs)
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        ray.init(address=address, logging_level=logging.ERROR)
    except (AuthenticationError, ConnectionError, ValueError) as error:
        raise InputError(f"cannot reach Ray at {address}: {error}") from error
    try:
        found = [each for each in ray.nodes() if each["Alive"] and each["Resources"].get("CPU")]  # type: ignore[no-untyped-call]
        if not found:
            raise InputError(f"no node of the cluster at {address} offers a CPU")
        if load := ledger.manifest.load:  # each node takes as many histories as one process would
            load.cores = min(ceil(each["Resources"]["CPU"]) for each in found)
        cluster = Cluster(nodes := [Node(each, luggage, runtime, ledger) for each in found])
        say(f"Starting a worker on each node: {', '.join(node.name for node in nodes)}.")
        try:
            cluster.on_each(Node.start)
            yield cluster.run_jobs
        finally:
            cluster.on_each(Node.close)
    finally:
        ray.shutdown()


class Cluster:
    def __init__(self, nodes: list[Node]) -> None:
        self._nodes = nodes
        self._halt = Halt(self._stop)
        self._lock = threading.Lock()
        self._new: Iterator[Order] = iter(())
        self._returned: deque[Order] = deque()  # by workers that were lost
        self._waiting: dict[Node, deque[Order]] = {}  # for each node that still takes any

    def run_jobs(self, jobs: Iterable[Job], among: Collection[str] | None = None) -> None:
        """As `runner.run_jobs` does in one process."""
        self._new = (order for job in jobs if (order := Order(job, among)).left)
        while True:
            self._waiting = {node: deque() for node in self._nodes if node.has_worker}
            if not self._waiting:
                raise RunStopped("every worker of the cluster was lost")
            self.on_each(partial(self._work, among))
            if not self._returned and any(node.has_worker for node in self._nodes):
                return

    def on_each(self, work: Callable[[Node], None]) -> None:
        """Wait for all the nodes, and raise the first reason to stop."""

        def guarded(node: Node) -> None:
            try:
                work(node)
            except BaseException as error:
                self._halt.note(error)

        self._halt = Halt(self._stop)
        with ThreadPoolExecutor(len(self._nodes)) as threads:
            try:
                list(threads.map(guarded, self._nodes))
            except KeyboardInterrupt as interrupt:
                self._halt.note(interrupt)
        if self._halt.reason:
            raise self._halt.reason

    def _work(self, among: Collection[str] | None, node: Node) -> None:
        while node.has_worker and not self._halt.reason:
            with self._lock:
                self._waiting.setdefault(node, deque())
            try:
                node.work(among, partial(self._next_for, node))
                return
            except WorkerLost:
                with self._lock:
                    self._waiting.pop(node, None)
                    self._returned += node.give_back()
            node.start()

    def _next_for(self, asking: Node) -> Parcel | None:
        """A job goes where its history is written already, or else to the node with the fewest."""
        with self._lock:
            if (own := self._waiting.get(asking)) is None or self._halt.reason:
                return None
            while not own:
                order = self._returned.popleft() if self._returned else next(self._new, None)
                if order is None:
                    del self._waiting[asking]
                    return None
                holders = (node for node in self._waiting if order.name in node.open_jobs)
                node = next(holders, None) or min(self._waiting, key=lambda it: len(it.orders))
                node.orders[order.name] = order
                self._waiting[node].append(order)
            return asking.hand_over(own.popleft())

    def _stop(self) -> None:
        for node in self._nodes:
            node.stop()
