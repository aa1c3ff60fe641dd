"""An executor's current process: what it has been asked, and whether it still answers."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from anybolt.core.batch import Choice
from anybolt.core.executors.choices import Choices
from anybolt.core.executors.stats import Stats
from anybolt.topology.model import Component, Settings, config_key
from anybolt_bridge import messages as m

_CALLS: dict[type, str] = {
    m.Start: "its set-up",
    m.Tuples: "processing a tuple",
    m.Tick: "processing a tick",
    m.Flush: "flush",
    m.Cleanup: "cleanup",
    m.Heartbeat: "answering a heartbeat",
    m.Next: "next",
    m.Ack: "ack",
    m.Fail: "fail",
    m.Saved: "saved",
    m.Activate: "activate",
    m.Deactivate: "deactivate",
    m.Watermark: "closing windows",
    m.ListOrigins: "listing its origins",
    m.CatchUp: "looking for the end of its input",
    m.Behind: "choosing what to read",
}
_PROGRESS = (m.Emit, m.Ack, m.Sync, m.Fail, m.Extend)
_VERDICTS = (m.Ack, m.Fail)


class Phase(Enum):
    DOWN = auto()  # there is no process, or it has not answered the handshake
    STARTING = auto()  # user code is being set up
    RUNNING = auto()
    GONE = auto()  # and will not be started again


@dataclass(slots=True)
class Owed:
    """A command that has not been answered. A client answers each, in order, with a sync."""

    kind: type
    sent_at: float
    task: int = 0
    first: int = 0
    count: int = 0


class Process:
    def __init__(self, component: Component, settings: Settings, stats: Stats) -> None:
        self.component = component
        self.settings = settings
        self.stats = stats
        self.outbox: list[m.Command] = []  # not yet written to the process
        self.owed: deque[Owed] = deque()
        self.choices = Choices()
        self.incarnation = -1  # how many processes came before this one
        self.dialect: str | None = None  # that of the latest to answer the handshake
        self._counted_at = 0.0
        self.reset(Phase.DOWN)

    def reset(self, phase: Phase) -> None:
        self.phase = phase
        self.incarnation += 1
        self.outbox.clear()
        self.owed.clear()
        self.choices.clear()
        self.paused = False  # the worker is not reading from it
        self.heard_at = self.answered_at = 0.0
        self.extended = False  # it speaks anybolt's extensions to Storm's protocol
        self.marks_steps = False
        self.condemned = False  # it is about to be ended, so nothing that it says counts
        self.is_cut_off = False  # some emits of its were dropped, so its position must not move
        self.had_state = self.saved_state = self._progressed = False
        self.emitted_direct = self._emit_unanswered = False  # both are about its last emit
        # For each kind of command, when the last one that it has answered was sent.
        self._last_answered: dict[type, float] = {}
        self._owes_since = 0.0
        self._task_ids_at = math.inf  # when it was first sent any
        self.opening = self.component.role == "spout"  # it has not been seen to run user code
        self._overdue_since: float | None = None  # its work has timed out, with no progress since

    def greeted(self, greeting: m.Greeted) -> None:
        self.extended, self.marks_steps = greeting.extended, greeting.steps
        self.dialect = greeting.dialect

    def cut_off(self) -> None:
        self.is_cut_off = True

    def condemn(self) -> None:
        self.condemned = True

    def start(self, stored: Iterable[m.State], now: float) -> None:
        self.phase = Phase.STARTING
        self.outbox += (states := list(stored))
        self.had_state = bool(states)
        self.ask(m.Start(), now)

    def hang_up(self) -> None:
        """It is on its way out, so nothing more is sent to it."""
        self.phase = Phase.DOWN

    def ask(
        self, request: m.Request, now: float, task: int = 0, first: int = 0, count: int = 0
    ) -> None:
        if not self.owed:  # a process is timed only while it owes an answer
            self.heard_at = self.answered_at = self._counted_at = self._owes_since = now
        self.owed.append(Owed(type(request), now, task, first, count))
        self.outbox.append(request)

    def reply(self, asked: m.Emit, choice: Choice) -> None:
        self.outbox += map(
            m.TaskIds, self.choices.add(asked.task, asked.stream, choice, asked.count)
        )
        if self._task_ids_at == math.inf:
            self._task_ids_at = self.heard_at

    def take_outbox(self) -> list[m.Command]:
        commands = self.outbox.copy()
        self.outbox.clear()
        return commands

    def heard(self, now: float) -> None:
        self.heard_at = now

    def said(self, event: m.Event) -> None:
        if isinstance(event, _PROGRESS):
            self._progressed, self._overdue_since = True, None
        if type(event) is m.Emit:
            self.emitted_direct = event.direct is not None
            self._emit_unanswered = not event.need_task_ids
        elif type(event) is m.State:
            self.saved_state = True

    def answered(self, now: float) -> None:
        """It has answered the oldest command that it owed."""
        self._count_busy(now)
        owed, self.answered_at = self.owed.popleft(), now
        self._last_answered[kind := owed.kind] = owed.sent_at
        if kind is m.Start:
            self.phase = Phase.RUNNING
        elif kind is m.Next or (kind is m.Activate and self.component.send_activate):
            self.opening = False

    def pause(self, paused: bool, now: float) -> None:
        self._count_busy(now)
        self.paused = paused and self.phase is Phase.RUNNING

    def take_progress(self) -> bool:
        """Whether it has done any work since the last call."""
        progressed, self._progressed = self._progressed, False
        return progressed

    def mark_overdue(self, now: float) -> None:
        self._overdue_since = self._overdue_since or now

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
    def patience(self) -> tuple[float, str]:
        """How long it may owe an answer in silence, and the setting that says so."""
        name = "subprocess_start_timeout_secs" if self.is_setting_up else "subprocess_timeout_secs"
        return getattr(self.settings, name), config_key(name)

    def check_for_hang(self, now: float) -> str | None:
        """Why it counts as hung, if it does."""
        if self.paused:
            self.heard_at, self._overdue_since = now, None
        # An attached process may be standing at a breakpoint. Its connection shows if it lives.
        if not self.owed or self.component.attach:
            return None
        limit, key = self.patience
        if self._overdue_since and now - self._overdue_since > limit:
            return f"its work timed out over {limit:g} s ago ({key})"
        return f"it wrote nothing for {limit:g} s ({key})" if now - self.heard_at > limit else None

    def silent_secs(self, now: float) -> float:
        """For how long it has owed an answer and written nothing."""
        is_timed = self.owed and not (self.paused or self.is_setting_up or self.component.attach)
        return max(now - self.heard_at, 0.0) if is_timed else 0.0

    def has_answered(self, *kinds: type) -> bool:
        return not self._last_answered.keys().isdisjoint(kinds)

    def may_ask(self, kind: type) -> bool:
        """A classic spout's first ack and first fail each go alone, as all do under Storm.

        Syncs are only counted, so among other commands a missing one would be blamed on those.
        """
        if self.extended or not self.owed:
            return True
        return all(
            it in self._last_answered or it not in _VERDICTS for it in (kind, self.owed[0].kind)
        )

    def answers_in_doubt(self) -> set[type]:
        """The kinds of command that may have been credited with the sync for a later one."""
        return {
            kind for kind, sent_at in self._last_answered.items() if sent_at >= self._owes_since
        }

    @property
    def is_new_to_task_ids(self) -> bool:
        """It has been sent some, and has answered no command that was sent after them."""
        return max(self._last_answered.values(), default=0.0) <= self._task_ids_at < math.inf

    @property
    def may_await_task_ids(self) -> bool:
        """Its last emit got none, and clients are known to wait for them all the same."""
        is_new = not self.has_answered(m.Tuples, m.Next)
        return self._emit_unanswered and not self.extended and (self.emitted_direct or is_new)

    def current_call(self) -> str:
        kind = self.owed[0].kind
        if not self.extended and self.component.role == "bolt" and kind in (m.Flush, m.Cleanup):
            # It knows neither, and was sent what it does know.
            is_tick = kind is m.Flush and self.settings.tick_tuple_freq_secs
            kind = m.Tick if is_tick else m.Heartbeat
        return _CALLS[kind]

    def _count_busy(self, now: float) -> None:
        """Call this before `owed` or `paused` changes. Waiting to be read from is no work."""
        if self.owed and not self.paused and self.phase is Phase.RUNNING:
            self.stats.busy_secs += now - self._counted_at
        self._counted_at = now
