"""A run's life cycle: start together, run, drain, clean up in order, finish.

`Lifecycle` sees every worker's Status and gives all of them the same Orders. Both describe a state
and not a change, so either may be sent again, or lost, without harm.
"""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from anybolt.topology.model import Topology
from anybolt_bridge.messages import Timing

Change = Literal["rebalancing", "reloading"]


class Status(Struct, frozen=True):
    """The defaults stand for a worker that has not answered."""

    ready: bool = False  # every executor has finished its set-up
    done: bool = False  # every spout has said so
    blocked: bool = False  # a spout will not emit until something is settled
    still: bool = False  # no spout is emitting
    settled: bool = False  # nothing is pending, queued or held
    idle_secs: float = 0.0  # for how long no spout has emitted and no root has been pending
    activity: int = 0  # changes whenever a tuple moves or a spout is done
    cleaned: str | None = None  # the component that the orders name, once it has cleaned up
    abandoned: int = 0  # the `abandon` of the orders that it has
    frozen: bool = False  # likewise
    lost_tuples: bool = False  # with a link, so all workers must go back to the last checkpoint
    timings: dict[str, Timing] = {}  # of its bolts that have said they are windows or joins


class Orders(Struct, frozen=True):
    starting: bool = False  # no tuple moves yet
    active: bool = False  # spouts are asked for tuples
    flushing: bool = False  # bolts that hold tuples get `flush`
    ending: bool = False  # no new input will come
    bounded: bool = False  # the run is meant to end by itself
    abandon: int = 0  # each increase drops all that is pending, queued or held
    clean: str | None = None
    exhausted: bool = False  # the run is ending because its input has, not because of a stop
    changing: bool = False  # the end is only for a rebalance or a reload, and the run will go on
    frozen: bool = False  # no executor starts work of its own accord, such as on a tick
    finished: bool = False
    keep_open: bool = False  # a later run will go on where the input ends
    timings: dict[str, Timing] = {}  # all that any worker has had


class Stage(StrEnum):
    STARTING = "starting"
    RUNNING = "running"
    REBALANCING = "rebalancing"
    DRAINING = "draining"
    CLEANING = "cleaning up"
    FINISHED = "finished"


class Lifecycle:
    """Without `spouts`, the run only settles the tuples that it starts with."""

    def __init__(
        self,
        topology: Topology,
        until_idle: float | None = None,
        spouts: bool = True,
        keep_open: bool = False,
    ) -> None:
        self._keep_open = keep_open
        self.spouts = spouts
        self._until_idle = until_idle
        self._deferred_stops: list[float | None] = []
        self._active_since = self._still_since = 0.0
        self._exhausted = self.is_handing_over = False
        self.change: Change | None = None  # that is under way
        self.deactivated = self.stopping = self.never_ran = False
        self.start_again(topology)

    @property
    def outward_stage(self) -> Stage:
        """To its users, a topology is running all through a rebalance or a reload."""
        is_changing = self.stage is Stage.REBALANCING or self.is_handing_over
        return Stage.RUNNING if is_changing else self.stage

    @property
    def is_disturbed(self) -> bool:
        """A change has gone beyond its checks."""
        return self._emptying or self.is_handing_over

    def start_again(self, topology: Topology) -> None:
        """With new workers, which start together."""
        self._timings: dict[str, Timing] = {}
        self._drain_secs = topology.drain_secs()
        self._cleanup_secs = max(self._drain_secs, topology.settings().subprocess_timeout_secs)
        self._to_clean = list(topology.components)
        self._activity: list[int] | None = None
        self._deadline = math.inf
        self._emptying = self._frozen = self._holding = False
        self._abandon = 0
        self.stage = Stage.STARTING
        self.ready = self.settled = False  # as of the last review

    def set_active(self, active: bool) -> None:
        self.deactivated = not active

    def begin_change(self, change: Change) -> None:
        """The run does not begin to end until `end_change`, even if it is told to stop."""
        self.stage, self.change = Stage.REBALANCING, change

    def empty(self) -> None:
        """Pause the spouts, and have the bolts settle all that they hold."""
        self._emptying = True

    def hold(self) -> None:
        """Give the bolts nothing more, whether or not it is settled."""
        self._holding = True

    def hand_over(self, now: float, wait: float) -> None:
        """End as a stopped run does, but at FINISHED wait for `start_again`."""
        self.stage, self._deadline = Stage.DRAINING, now + wait
        self.is_handing_over, self._holding = True, False

    def await_successors(self) -> None:
        """The workers are going, however far they have come."""
        self.stage = Stage.FINISHED

    def freeze(self) -> None:
        """Once it is settled after this, nothing moves until the end of the rebalance."""
        self._frozen, self.settled = True, False

    def roll_back(self) -> None:
        """Every worker starts again from the last checkpoint, so the input has not ended."""
        self._activity, self.settled, self.ready = None, False, False
        if self.stage is Stage.DRAINING and self._exhausted and not self.stopping:
            self.stage, self._exhausted = Stage.RUNNING, False

    def end_change(self, now: float) -> None:
        if self.stage is Stage.REBALANCING:
            self.stage = Stage.RUNNING
        self.change = None
        self.is_handing_over = self._emptying = self._frozen = self._holding = False
        while self._deferred_stops:
            self.stop(now, self._deferred_stops.pop())

    def stop(self, now: float, wait: float | None = None) -> None:
        """Drain for at most `wait`, by default one message time-out, and then clean up."""
        self.stopping = True
        if self.stage is Stage.STARTING:
            self.stage, self.never_ran = Stage.FINISHED, True
        elif self.change:
            self._deferred_stops.append(wait)
        elif self.stage in (Stage.RUNNING, Stage.DRAINING):
            self.stage = Stage.DRAINING
            wait = self._drain_secs if wait is None else wait
            self._deadline = min(self._deadline, now + wait)
        elif self.stage is Stage.CLEANING:
            self._deadline = min(self._deadline, now + self._cleanup_secs)

    def review(self, statuses: Sequence[Status], now: float) -> Orders:
        """Take one fresh status from each worker."""
        self._judge_settled(statuses)
        for status in statuses:
            self._timings = self._timings | status.timings
        self.ready = all(status.ready for status in statuses)
        done = all(status.done for status in statuses) and not self.change
        paused = self.deactivated or self._emptying
        if paused or self.stage is Stage.STARTING:
            self._active_since = now
        if self.stage is Stage.STARTING:
            if self.ready:
                self.stage = Stage.RUNNING if self.spouts else Stage.DRAINING
        elif self.stage is Stage.RUNNING and not self.change:
            idle_secs = min(now - self._active_since, *(status.idle_secs for status in statuses))
            if (done and self.settled) or (
                self._until_idle is not None and idle_secs > self._until_idle
            ):
                self.stage, self._exhausted = Stage.DRAINING, True
        elif self.stage is Stage.DRAINING:
            self._advance_if(self.settled, now)
        elif self.stage is Stage.CLEANING:
            cleaned = all(status.cleaned == self._to_clean[0] for status in statuses)
            self._advance_if(cleaned and self.settled, now)
        running = self.stage in (Stage.RUNNING, Stage.REBALANCING)
        over = not running and self.stage is not Stage.STARTING
        if not (still := running and all(it.still for it in statuses)):
            self._still_since = now
        blocked = still and any(it.blocked for it in statuses)
        # A spout is not idle while a bolt holds its last tuples.
        dry = self._until_idle is not None and now - self._still_since > self._until_idle
        return Orders(
            starting=self.stage is Stage.STARTING or self._holding,
            active=running and not paused,
            flushing=(over or paused or done or blocked or dry) and not self._holding,
            ending=over or done or self._emptying,
            bounded=over or self._until_idle is not None,
            abandon=self._abandon,
            clean=self._to_clean[0] if self.stage is Stage.CLEANING else None,
            exhausted=self._exhausted and not self._keep_open,
            changing=self.change is not None,
            frozen=self._frozen,
            finished=self.stage is Stage.FINISHED and not self.is_handing_over,
            keep_open=self._keep_open,
            timings=self._timings,
        )

    def _judge_settled(self, statuses: Sequence[Status]) -> None:
        # Workers report at different moments, so a tuple on a link may be in no report. It would
        # change some worker's activity, so two rounds in a row have to agree.
        obeying = (self._abandon, self._frozen)
        quiet = all(it.settled and (it.abandoned, it.frozen) == obeying for it in statuses)
        activity = [status.activity for status in statuses] if quiet else None
        self.settled = quiet and (len(statuses) == 1 or activity == self._activity)
        self._activity = activity

    def _advance_if(self, complete: bool, now: float) -> None:
        if not complete:
            if now < self._deadline:
                return
            self._abandon += 1
        if self.stage is Stage.CLEANING:
            del self._to_clean[0]
        self.stage = Stage.CLEANING if self._to_clean else Stage.FINISHED
        if self.stopping or self.is_handing_over:
            self._deadline = now + self._cleanup_secs
