"""Runs one worker for a supervisor: it does what that asks, and keeps the worker's links."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import convert

from anybolt.cluster.errors import RefusedError
from anybolt.cluster.hosting.messages import WorkerConfig, WorkerStatus
from anybolt.cluster.links.peer import Peer
from anybolt.core.checkpoints.redrive import RedriveStatus
from anybolt.core.lifecycle import Orders
from anybolt.core.records import Checkpoint, InFlight
from anybolt.placement.scheduler import Assignment
from anybolt.state.dead_letters import dead_letter_path
from anybolt.state.storage import LocalStorage, Storage
from anybolt.worker.errors import StartError
from anybolt.worker.log import Log
from anybolt.worker.report import ExecutorReport
from anybolt.worker.site import Site
from anybolt.worker.worker import Worker

if TYPE_CHECKING:
    from anybolt.cluster.links.links import Links


class Agent:
    """Call `answer` between turns. Raises StartError."""

    def __init__(
        self, config: WorkerConfig, log: Log, site: Site, storage: Storage | None = None
    ) -> None:
        self._config = config
        self._log = log
        self._links: Links | None = None
        self._workers = self._doubts = 0
        self._moving = self.is_closed = False
        self._scratch, topology = site.scratch, config.topology
        storage = storage or LocalStorage(
            Path(config.state_directory), topology.state is not None, dead_letter_path(topology)
        )
        self.worker = Worker(
            topology,
            config.assignment,
            log,
            site,
            storage,
            config.start,
            config.state_directory,
            index=config.index,
            incarnation=config.incarnation,
            spouts=config.spouts,
        )
        try:
            self._link_up(config.assignment.workers)
        except StartError:
            self.close()
            raise

    def turn(self, until: float) -> None:
        if self._moving or self.worker.aborted:
            self.worker.poller.wait(until)
        else:
            self.worker.turn(until, self._links.exchange if self._links else None)

    def answer(self, verb: str, arguments: dict[str, Any]) -> Any:
        action: Callable[..., Any] = getattr(self, f"_on_{verb}")
        return action(**arguments)

    def ask(self, verb: str, arguments: dict[str, Any], then: Callable[[Any], None]) -> None:
        """Implements `WorkerHandle`, for a worker in the supervisor's process."""
        then(self.answer(verb, arguments))

    def close(self) -> None:
        """Unless it was asked to finish, its processes are ended at once."""
        if not self.is_closed:
            self.worker.abort(None)
            self._finish()

    def _finish(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            if self._links:
                self._links.close()
            self.worker.close()

    def _on_review(self, orders: object, with_report: bool, roster: object = None) -> WorkerStatus:
        if roster and self._links:
            for peer in convert(roster, list[Peer]):
                self._links.meet(peer)
        self.worker.engine.obey(convert(orders, Orders), self.worker.poller.now)
        # A later report might never come, if this worker is lost.
        before, self._doubts = self._doubts, len(self.worker.engine.broken_promises)
        return self._status(with_report or self.worker.aborted or self._doubts != before)

    def _on_inspect(self, verb: str, arguments: Any) -> Any:
        try:
            return self.worker.inspect(verb, arguments)
        except Exception as error:  # a viewer's request must never end the run
            return RefusedError(f"cannot inspect with {verb!r}: {error}")

    def _on_redrive(self, number: int, epoch: int, tuples: object, marks: bytes) -> bool:
        worker = self.worker
        flights = convert(tuples, list[InFlight])
        return worker.engine.redrive(number, epoch, flights, marks, worker.poller.read_clock())

    def _on_redrive_status(self, numbers: list[int]) -> RedriveStatus:
        return self.worker.engine.redrive_status(numbers)

    def _on_clean(self, tasks: list[int]) -> None:
        """These tasks are about to move, so their executors clean up."""
        for executor in self.worker.engine.graph.executors:
            if executor.tasks[0] in tasks:
                executor.clean_up(False, self.worker.poller.now)

    def _on_assign(self, assignment: object, start: object) -> list[ExecutorReport]:
        """End the executors that leave, and report on them. New ones start at `resume`."""
        executors = self.worker.engine.graph.executors
        before = {it.tasks: it for it in self.worker.report().executors}
        self._moving = True
        self.worker.assign(new := convert(assignment, Assignment), convert(start, Checkpoint))
        try:
            self._link_up(new.workers)
        except StartError as error:
            self.worker.abort(str(error))
        staying = set(self.worker.engine.graph.executors)
        return [before[it.tasks] for it in executors if it not in staying]

    def _on_resume(self) -> None:
        self._moving = False
        if self._config.topology.state is not None:  # nothing was in flight
            return
        # If anything was still on its way, it may have gone with an executor or a worker.
        for worker in range(self._workers):
            self.worker.engine.peer_lost(worker, self.worker.poller.now)

    def _on_finish(self, abort: bool) -> WorkerStatus:
        if abort:
            self.worker.abort(None)
        self._finish()
        return self._status(True)

    def _status(self, with_report: bool) -> WorkerStatus:
        worker = self.worker
        return WorkerStatus(
            worker.engine.status(worker.poller.now),
            worker.report() if with_report else None,
            self._links.address if self._links else None,
            self._config.host,
            os.getpid(),
            [],
        )

    def _link_up(self, workers: int) -> None:
        self._workers = workers
        if self._links:
            self._links.resize(workers)
        elif workers > 1:
            from anybolt.cluster.links.links import Links  # one worker starts sooner without ZeroMQ

            config, worker = self._config, self.worker
            host = f"[{config.host}]" if ":" in (config.host or "") else config.host
            address = f"tcp://{host}:*" if host else f"ipc://{self._scratch}/in"
            me = Peer(config.index, config.incarnation, address)
            self._links = Links(worker.engine, worker.poller, self._log, me, workers, config.keys)
