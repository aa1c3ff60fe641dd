"""When the outbox is written to the host.

A round handles all the events that have been read, and ends with one write. A background thread
sends in between: during a slow round, and for user threads that emit or ack while none is running.
"""

import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from anybolt_client._emits import Emit
from anybolt_client._journal import Journal
from anybolt_client._outbox import Outbox
from anybolt_client._session import Session
from anybolt_client._spans import Span
from anybolt_client.errors import EmitError, exit_now, traceback_of

_ABORT_SECS = 2


class Feeder(Protocol):
    """What runs user code, and so has work that is not in the outbox yet."""

    def collect(self, everything: bool = False) -> None:
        """Move emits to the outbox. Some may stay until their call ends, unless `everything`."""

    def hurry(self) -> None:
        """The round is slow, and a send is due."""

    def unfinished(self) -> list[Span]:
        """The inputs whose verdicts a call that has not ended may yet bear on."""


class Sender:
    """`lock` guards the outbox, all that feeds it, and writing."""

    def __init__(self, session: Session, outbox: Outbox, journals: Mapping[int, Journal]) -> None:
        self.lock = threading.RLock()
        self.outbox = outbox
        self.overdue = 0  # For how many intervals a send between calls has been due.
        self._session = session
        self._journals = journals
        self._syncs = self._round = 0
        self._in_round = self._asleep = self._nudged = False
        self._wakeups: SimpleQueue[bool] = SimpleQueue()  # each says whether to send

    def start(self, feeder: Feeder, secs: float) -> None:
        """A slow round gets a `hurry` every `secs`."""
        self._feeder = feeder
        threading.Thread(target=self._run, args=(secs,), name="anybolt", daemon=True).start()

    def begin_round(self) -> None:
        with self.lock:
            self._in_round = True
            self._round += 1
            if self._asleep:
                self._asleep = False
                self._wakeups.put(False)

    def end_round(self) -> None:
        with self.lock:
            self.send(between_calls=True)
            self._in_round = False

    def answer(self, requests: int, at_once: bool) -> None:
        """Count the `sync` replies that are due. `at_once` puts them ahead of later emits."""
        with self.lock:
            self._syncs += requests
            if at_once:
                self.encode(between_calls=True)

    def note(self, name: str, task: int, /, **keys: Any) -> None:
        with self.lock:
            self.outbox.note(name, task, **keys)
            self.nudge()

    def nudge(self) -> None:
        """Have what was just queued sent soon. During a round that happens anyway."""
        if not self._in_round and not self._nudged:
            self._nudged = True
            self.send_soon()

    def send_soon(self) -> None:
        """Like `nudge`, for a thread that must not wait for the lock."""
        self._wakeups.put(True)

    def emit_and_wait(self, emit: Emit) -> list[int]:
        """Send a row now, and return the tasks that it went to."""
        reply = emit.reply = []
        with self.lock:
            self._feeder.collect(everything=True)
            self.outbox.add(emit)
            self.outbox.encode_emits()
            self.outbox.flush()
        return self._session.task_ids(reply)

    def encode(self, between_calls: bool) -> None:
        """During a call, state may yet be undone. So the step waits, with its inputs' verdicts."""
        outbox, step = self.outbox, self.outbox.step
        self._feeder.collect()
        outbox.encode_emits()
        # First, since a call may end meanwhile. What it did then shows below.
        unfinished = [] if between_calls else self._feeder.unfinished()
        stateful = [item for item in self._journals.items() if item[1].in_use()]
        waiting = []
        if between_calls:
            changes = {task: new for task, journal in stateful if (new := journal.take_changes())}
            # Where the host keeps no state, windows still use it in memory.
            outbox.encode_step(changes if self._session.has_state else {})
        elif stateful or step.is_marked:
            waiting = unfinished + step.inputs(changed_state=bool(stateful))
        outbox.encode_verdicts(waiting)
        if self._syncs and (between_calls or not (stateful or step.has_emits())):
            outbox.encode_syncs(self._syncs)
            self._syncs = 0

    def send(self, between_calls: bool) -> None:
        if between_calls:
            self.overdue = 0
        self.encode(between_calls)
        self.outbox.flush()

    def send_before_crash(self, with_emits: bool) -> None:
        with self.lock:
            if with_emits and not self.outbox.step.is_marked:
                with suppress(EmitError):
                    self._feeder.collect()
                    self.outbox.encode_emits()
            self.outbox.flush()

    def send_before_abort(self) -> None:
        if self.lock.acquire(timeout=_ABORT_SECS):
            try:
                with suppress(EmitError):
                    self.send(between_calls=not self._in_round)
            finally:
                self.lock.release()

    def _run(self, secs: float) -> None:
        seen = 0
        try:
            while True:
                try:
                    nudged = self._wakeups.get(timeout=None if self._asleep else secs)
                    waited = False
                except Empty:
                    nudged, waited = False, True
                with self.lock:
                    self._nudged &= not nudged
                    if nudged and not self._in_round:
                        self.send(between_calls=True)
                    elif waited and seen == self._round:
                        if self._in_round:
                            self.overdue += 1
                            self._feeder.hurry()
                        else:
                            self._asleep = True
                    seen = self._round
        except BaseException as error:
            print(traceback_of(error), file=sys.stderr)
            exit_now(1)
