"""What the engine knows of one component process: what it was asked, and what it holds."""

from collections import deque
from dataclasses import dataclass
from enum import Enum, auto

from msgspec.structs import replace

from anybolt.core.arrays import Edges, Refs
from anybolt.core.executors.held import Held, Places
from anybolt.core.executors.inbox import Inbox
from anybolt.core.executors.stats import Stats
from anybolt.core.failure import Failure
from anybolt.core.requests.inbox import CoordinatedInbox
from anybolt.topology.model import Component, Settings
from anybolt_bridge.messages import (
    Ack,
    Activate,
    Cleanup,
    Command,
    Deactivate,
    Fail,
    Flush,
    Heartbeat,
    Next,
    Request,
    Start,
    Tick,
    Tuples,
)

_CALLS: dict[type, str] = {
    Start: "its set-up",
    Tuples: "processing a tuple",
    Tick: "processing a tick",
    Flush: "flush",
    Cleanup: "cleanup",
    Heartbeat: "answering a heartbeat",
    Next: "next",
    Ack: "ack",
    Fail: "fail",
    Activate: "activate",
    Deactivate: "deactivate",
}


class Phase(Enum):
    DOWN = auto()  # there is no process, or it has not answered the handshake
    STARTING = auto()  # user code is being set up
    RUNNING = auto()
    GONE = auto()  # and will not be started again


@dataclass(slots=True)
class Owed:
    """A request that has not been answered."""

    kind: type
    sent_at: float
    task: int = 0
    first: int = 0
    count: int = 0


@dataclass(slots=True)
class Tally:
    """Shared by a bolt's executors in one worker. See `Failure`."""

    delivered: int = 0
    newest_ack: int = -1


class Executor:
    """It outlives its processes. `incarnation` counts them."""

    def __init__(
        self,
        component: Component,
        tasks: tuple[int, ...],
        settings: Settings,
        worker: int,
        tally: Tally,
    ) -> None:
        self.component = component
        self.name = component.name
        self.is_spout = component.role == "spout"
        self.title = f"{component.role} {component.name!r}"  # as messages call it
        self.tasks = tasks
        self.settings = settings
        self.tally = tally
        self.stats = Stats()
        self.inbox = (CoordinatedInbox if component.coordinated else Inbox)(component.name, worker)
        self.outbox: list[Command] = []
        # For each state message not yet committed, the acks that came after it.
        self.uncommitted: deque[list[tuple[Refs, Edges]]] = deque()
        self.incarnation = 0
        self.never_settles = False  # it has let tuples expire, and has never settled one
        self.settles_late = False  # it has settled a tuple after the call that got it
        self.cleaned = False
        self._counted_at = 0.0
        self._forget_process()

    def _forget_process(self) -> None:
        self.phase = Phase.DOWN
        self.held = Held()
        self.owed: deque[Owed] = deque()
        self.outbox.clear()
        self.paused = False  # the worker is not reading from it
        self.heard_at = self.answered_at = 0.0
        self.progressed = False  # since the engine last looked
        self.has_acked = self.had_untracked = self.saved_state = False
        self.overdue_since: float | None = None  # its work has timed out, with no progress since
        self.extended = self.emitted_direct = False
        self.opening = self.is_spout  # it has answered no command yet
        self.cohort = self.cohort_from = 0  # that of its last input, and from which serial
        self.acked_at, self.acked_until = 0.0, 0  # its last ack, and the serial after it
        self.read_until = 0  # it has read the serials below this

    def lose(self, now: float) -> None:
        self._forget_process()
        self.incarnation += 1
        self.inbox.reset(now)

    def ask(
        self, request: Request, now: float, task: int = 0, first: int = 0, count: int = 0
    ) -> None:
        if not self.owed:
            # Only an outstanding request is timed.
            self.heard_at = self.answered_at = self._counted_at = now
        self.owed.append(Owed(type(request), now, task, first, count))
        self.outbox.append(request)

    def count_busy(self, now: float) -> None:
        """Call this before `owed` or `paused` changes. Waiting to be read from is no work."""
        if self.owed and not self.paused and self.phase is Phase.RUNNING:
            self.stats.busy_secs += now - self._counted_at
        self._counted_at = now

    def owes(self, *kinds: type) -> bool:
        return any(owed.kind in kinds for owed in self.owed)

    @property
    def is_excused(self) -> bool:
        """The run does not wait for a process that has ended for good, or that the user starts."""
        return self.phase is Phase.GONE or (
            self.phase is Phase.DOWN and self.component.attach is not None
        )

    @property
    def is_awaited(self) -> bool:
        return self.phase is not Phase.RUNNING and not self.is_excused

    @property
    def is_setting_up(self) -> bool:
        """A classic spout shows that its set-up is over only by answering its first command."""
        return self.phase is Phase.STARTING or (
            self.opening and not self.extended and bool(self.owed)
        )

    @property
    def is_cleaning(self) -> bool:
        return self.owes(Cleanup)

    @property
    def at_rest(self) -> bool:
        """It has no work, though it may hold tuples."""
        return (
            not self.inbox.queued
            and not self.uncommitted
            and all(owed.kind is Heartbeat or owed.kind is Tick for owed in self.owed)
        )

    def blame(self, places: Places, failure: Failure) -> Failure:
        """The failure of these held tuples, with this bolt named as its cause."""
        return replace(
            failure,
            reason=f"{self.title}: {failure.reason}",
            bolt=self.name,
            worker=self.inbox.worker,
            position=self.held.position(places, 0),
            newest_ack=self.tally.newest_ack,
        )

    def hang(self, now: float) -> str | None:
        if self.paused:
            self.heard_at, self.overdue_since = now, None
        # An attached process may be standing at a breakpoint. Its connection shows if it lives.
        if not self.owed or self.component.attach:
            return None
        key, limit = "topology.subprocess.timeout.secs", self.settings.subprocess_timeout_secs
        if self.is_setting_up:
            key = "topology.subprocess.start.timeout.secs"
            limit = self.settings.subprocess_start_timeout_secs
        if self.overdue_since and now - self.overdue_since > limit:
            return f"hung in {self.current_call()}, which timed out over {limit:g} s ago ({key})"
        if now - self.heard_at <= limit:
            return None
        hung = f"hung in {self.current_call()}: it wrote nothing for {limit:g} s ({key})"
        return f"{hung}. {hint}" if (hint := self.quirk_hint()) else hung

    def quirk_hint(self) -> str | None:
        """Existing clients disagree on two points, and stall or crash on the other way."""
        if self.extended:
            return None
        if self.owes(Activate, Deactivate):
            return "If it does not know `activate`, set `send_activate: false` on it"
        if self.emitted_direct:
            return (
                "If it expects no task ids after a direct emit, remove `direct_task_ids`"
                if self.component.direct_task_ids
                else "If it waits for task ids after a direct emit, set `direct_task_ids: true`"
            )
        return None

    def current_call(self) -> str:
        return _CALLS[self.owed[0].kind]
