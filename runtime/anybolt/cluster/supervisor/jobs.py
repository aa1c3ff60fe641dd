"""A supervisor carries out each request as a job: a generator that yields while it has to wait."""

import math
import traceback
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta, Struct

from anybolt.cluster.control.journal import Journal
from anybolt.cluster.errors import ControlError
from anybolt.cluster.supervisor.pool import WorkerPool
from anybolt.cluster.supervisor.progress import Progress
from anybolt.cluster.supervisor.rounds import Rounds
from anybolt.cluster.supervisor.slot import Call
from anybolt.core.lifecycle import Lifecycle
from anybolt.worker.poller import Poller

Job = Generator[None, None, Any]
Seconds = Annotated[float, Meta(ge=0)]


@dataclass(frozen=True)
class JobContext:
    """The parts of a running topology that a job may look at or steer, and its ways to wait."""

    name: str
    started_at: float  # in seconds since the epoch
    log: Journal
    lifecycle: Lifecycle
    pool: WorkerPool
    rounds: Rounds
    poller: Poller
    progress: Progress = field(default_factory=Progress)

    def answers(self, calls: list[Call], seconds: float = math.inf) -> Job:
        deadline = self.poller.now + seconds
        while self.poller.now < deadline and not all(call.over for call in calls):
            yield

    def await_reports(self, rounds: int = 3) -> Job:
        """After three rounds, reports show the effect of orders that are made now."""
        for _ in range(rounds):
            before = self.rounds.count
            self.rounds.hurry()
            while self.rounds.count == before:
                yield

    def until(self, condition: Callable[[], bool], seconds: float) -> Job:
        """Return whether the condition came to hold in that time."""
        deadline = self.poller.now + seconds
        yield from self.await_reports()
        while not condition() and self.poller.now < deadline:
            yield
        return condition()


class Verb(Struct, forbid_unknown_fields=True):
    """A request's arguments. Its job returns the answer."""

    def carry_out(self, run: JobContext) -> Job:
        """A request that goes wrong is its sender's problem, and must not end the topology."""
        try:
            return (yield from self._steps(run))
        except ControlError:
            raise
        except Exception as error:
            run.log.write("error", f"a request failed: {traceback.format_exc().strip()}")
            raise ControlError(f"the request failed: {error!r}") from None

    def _steps(self, run: JobContext) -> Job:
        raise NotImplementedError
