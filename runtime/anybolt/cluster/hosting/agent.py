"""A worker as one of a crew: it does what the supervisor asks, and keeps its links."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import convert

from anybolt.cluster.errors import RefusedError
from anybolt.cluster.hosting.messages import Briefing, Peer, Standing
from anybolt.core.executors.executor import Phase
from anybolt.core.lifecycle import Orders
from anybolt.placement.scheduler import Assignment
from anybolt.state.storage import Storage
from anybolt.worker.errors import StartError
from anybolt.worker.log import Log
from anybolt.worker.report import ExecutorReport
from anybolt.worker.worker import Worker
from anybolt_bridge.messages import Cleanup

if TYPE_CHECKING:
    from anybolt.cluster.links.links import Links


class Agent:
    """Call `answer` between turns. Raises StartError."""

    def __init__(self, briefing: Briefing, log: Log, storage: Storage | None = None) -> None:
        self._briefing = briefing
        self._log = log
        self._links: Links | None = None
        self._workers = 0
        self._holding = self.is_closed = False
        state = Path(briefing.state_directory) if briefing.state_directory else None
        self.worker = Worker(
            briefing.topology,
            briefing.assignment,
            log,
            state,
            index=briefing.index,
            incarnation=briefing.incarnation,
            storage=storage,
        )
        try:
            self._link_up(briefing.assignment.workers)
        except StartError:
            self.worker.abort(None)
            self.close()
            raise

    def turn(self, until: float) -> None:
        if self._holding or self.worker.aborted:
            self.worker.poller.wait(until)
        else:
            self.worker.turn(until)

    def answer(self, verb: str, arguments: dict[str, Any]) -> Any:
        action: Callable[..., Any] = getattr(self, f"_on_{verb}")
        return action(**arguments)

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            if self._links:
                self._links.close()
            self.worker.close()

    def _on_review(self, orders: object, with_report: bool, roster: object = None) -> Standing:
        if roster and self._links:
            for peer in convert(roster, list[Peer]):
                self._links.meet(peer)
        self.worker.engine.obey(convert(orders, Orders), self.worker.poller.now)
        return self._standing(with_report or self.worker.aborted)

    def _on_inspect(self, verb: str, arguments: Any) -> Any:
        try:
            return self.worker.inspect(verb, arguments)
        except Exception as error:  # looking on must never stop the work
            return RefusedError(f"cannot inspect with {verb!r}: {error}")

    def _on_clean(self, tasks: list[int]) -> None:
        """These tasks are about to move, so their executors clean up."""
        for executor in self.worker.engine.network.nodes:
            if executor.tasks[0] in tasks and executor.phase is Phase.RUNNING:
                if not executor.cleaned:
                    executor.ask(Cleanup(False), self.worker.poller.now)
                executor.cleaned = True

    def _on_assign(self, assignment: object) -> list[ExecutorReport]:
        """End the executors that leave, and report on them. New ones start at `resume`."""
        nodes = self.worker.engine.network.nodes
        before = {it.tasks: it for it in self.worker.report().executors}
        self._holding = True
        self.worker.assign(new := convert(assignment, Assignment))
        try:
            self._link_up(new.workers)
        except StartError as error:
            self.worker.abort(str(error))
        return [before[it.tasks] for it in nodes if it not in self.worker.engine.network.nodes]

    def _on_resume(self) -> None:
        self._holding = False
        # If anything was still on its way, it may have gone with an executor or a worker.
        for worker in range(self._workers):
            self.worker.engine.peer_lost(worker, self.worker.poller.now)

    def _on_finish(self, abort: bool) -> Standing:
        if abort:
            self.worker.abort(None)
        self.close()
        return self._standing(True)

    def _standing(self, with_report: bool) -> Standing:
        worker = self.worker
        return Standing(
            worker.engine.status(worker.poller.now),
            worker.report() if with_report else None,
            self._links.address if self._links else None,
            self._briefing.host,
            os.getpid(),
            [],
        )

    def _link_up(self, workers: int) -> None:
        self._workers = workers
        if self._links:
            self._links.resize(workers)
        elif workers > 1:
            from anybolt.cluster.links.links import Links  # one worker starts sooner without ZeroMQ

            briefing, worker = self._briefing, self.worker
            host = f"[{briefing.host}]" if ":" in (briefing.host or "") else briefing.host
            address = f"tcp://{host}:*" if host else f"ipc://{worker.scratch}/in"
            me = Peer(briefing.index, briefing.incarnation, address)
            self._links = Links(worker.engine, worker.poller, self._log, me, workers, briefing.keys)
            worker.before_waiting = self._links.exchange
