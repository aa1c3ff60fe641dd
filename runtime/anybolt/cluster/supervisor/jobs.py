"""A supervisor carries out each request as a job: a generator that yields while it has to wait."""

import math
import traceback
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta, Struct

from anybolt.cluster.control.journal import Journal
from anybolt.cluster.errors import ControlError
from anybolt.cluster.supervisor.epochs import Epochs
from anybolt.cluster.supervisor.letter_desk import LetterDesk
from anybolt.cluster.supervisor.pool import WorkerPool
from anybolt.cluster.supervisor.progress import Progress
from anybolt.cluster.supervisor.rounds import Rounds
from anybolt.cluster.supervisor.slot import Call
from anybolt.core.lifecycle import Change, Lifecycle, Stage
from anybolt.worker.mailbox import Mailbox
from anybolt.worker.poller import Poller

Job = Generator[float | None, None, Any]  # it may yield the time by which to step it again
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
    mailbox: Mailbox
    epochs: Epochs
    progress: Progress = field(default_factory=Progress)
    letters: LetterDesk = field(default_factory=LetterDesk)

    def answers(self, calls: list[Call], seconds: float = math.inf) -> Job:
        deadline = self.poller.now + seconds
        while self.poller.now < deadline and not all(call.over for call in calls):
            yield None

    def await_reports(self, rounds: int = 3) -> Job:
        """After three rounds, reports show the effect of orders that are made now."""
        for _ in range(rounds):
            before = self.rounds.count
            self.rounds.hurry()
            while self.rounds.count == before:
                yield None

    def until(self, condition: Callable[[], bool], seconds: float) -> Job:
        """Return whether the condition came to hold in that time."""
        deadline = self.poller.now + seconds
        yield from self.await_reports()
        while not condition() and self.poller.now < deadline:
            yield None
        return condition()

    def pause(self, seconds: float) -> Job:
        deadline = self.poller.now + seconds
        while self.poller.now < deadline:
            yield deadline

    def aside(self, work: Callable[[], object]) -> Job:
        """Return what it does. It runs on a thread, since a worker may share the loop."""
        with ThreadPoolExecutor(1) as thread:
            (future := thread.submit(work)).add_done_callback(
                lambda _: self.mailbox.post(lambda: None)
            )
            while not future.done():
                yield None
        return future.result()

    def drain(self, seconds: float, is_hopeless: Callable[[], bool] = lambda: False) -> Job:
        """Pause the spouts for a change, and return whether all has settled in that time."""
        lifecycle = self.lifecycle
        self.require_running()
        lifecycle.empty()
        yield from self.until(
            lambda: lifecycle.settled or lifecycle.stopping or is_hopeless(), seconds
        )
        self.require_running()
        return lifecycle.settled

    def require_running(self) -> None:
        stage = self.lifecycle.outward_stage
        if self.lifecycle.stopping or stage is not Stage.RUNNING:
            doing = "starting" if stage is Stage.STARTING else "ending"
            raise ControlError(f"the topology {self.name!r} is {doing}")

    @contextmanager
    def changing(self, change: Change) -> Iterator[None]:
        """One change at a time. A fault of ours in one ends the run, as it may be half made."""
        if other := self.lifecycle.change:
            raise ControlError(f"the topology {self.name!r} is {other}, so nothing was changed")
        self.require_running()
        self.lifecycle.begin_change(change)
        try:
            yield None
        except Exception as error:
            if self.lifecycle.is_disturbed and not isinstance(error, ControlError):
                self.pool.abort(f"{change} failed: {error!r}")
            raise
        finally:
            self.lifecycle.end_change(self.poller.now)
            self.rounds.hurry()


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
