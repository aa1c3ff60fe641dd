"""A worker's place in the pool, which one process after another fills, and the calls to it."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from anybolt.cluster.control.overview import WorkerPlace
from anybolt.cluster.hosting.hosting import WorkerHandle
from anybolt.cluster.hosting.messages import WorkerStatus
from anybolt.cluster.links.peer import Peer
from anybolt.core.executors.restarts import Restarts
from anybolt.core.lifecycle import Status
from anybolt.worker.report import WorkerReport


@dataclass(slots=True)
class Call:
    sent_at: float
    over: bool = False
    answered: bool = False  # one that is over and not answered was lost with its worker
    value: Any = None


@dataclass(eq=False)
class WorkerSlot:
    index: int
    incarnation: int
    restarts: Restarts
    handle: WorkerHandle | None = None
    start_at: float = 0.0
    calls: deque[Call] = field(default_factory=deque)
    review: Call | None = None
    latest: WorkerStatus | None = None
    status: Status | None = None  # that the life cycle has not seen yet
    report: WorkerReport | None = None
    roster_sent: int = -1
    losses: int = 0
    dismissed: bool = False

    @property
    def peer(self) -> Peer:
        return Peer(self.index, self.incarnation, self.latest.address if self.latest else None)

    @property
    def place(self) -> WorkerPlace:
        pid, host = (self.latest.pid, self.latest.host) if self.latest else (None, None)
        return WorkerPlace(self.index, pid, host, self.losses)

    def silent_secs(self, now: float) -> float:
        return now - self.calls[0].sent_at if self.calls and not self.dismissed else 0.0

    def ask(
        self,
        verb: str,
        arguments: dict[str, Any],
        now: float,
        then: Callable[[Any], None] | None = None,
    ) -> Call:
        def answered(value: Any) -> None:
            if not call.over:
                self.calls.popleft()
                call.over, call.answered, call.value = True, True, value
                if then:
                    then(value)

        call = Call(now, over=self.handle is None)
        if self.handle:
            self.calls.append(call)
            self.handle.ask(verb, arguments, answered)
        return call

    def vacate(self) -> WorkerReport | None:
        """End its worker, and return that one's last report."""
        if self.handle:
            self.handle.close()
        for call in self.calls:
            call.over = True
        self.calls.clear()
        report, self.roster_sent = self.report, -1
        self.handle = self.latest = self.status = self.report = None
        return report
