"""A monitor for each running topology that a page has shown, and how the earlier ones ended."""

import threading
import time
from contextlib import suppress
from functools import partial

from msgspec import Struct

from anybolt.cluster.control.journal import LogLine
from anybolt.cluster.errors import ControlError, NotRunningError
from anybolt.ui.actions import Outcome, describe_end
from anybolt.ui.meter import Snapshot
from anybolt.ui.monitor import Monitor, NumberedTree
from anybolt.ui.questions import NoAnswerError, Questions
from anybolt.ui.roster import Roster

_PATIENCE_SECS = 3.0
_TRACE_SECS = 0.3  # a trace that takes longer is shown in a later view
_KEPT_ENDINGS = 100


class View(Struct):
    snapshot: Snapshot
    healthy: bool
    has_state: bool
    trees: list[NumberedTree]
    holders: list[str]
    errors: list[LogLine]
    trace_problem: str | None


class Ending(Struct):
    started_at: float
    time: float
    outcome: Outcome


class Monitors:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._questions = Questions()
        self._running: dict[str, tuple[Monitor, threading.Thread]] = {}
        self._endings: dict[str, Ending] = {}
        self._ending = threading.Lock()

    async def view(self, name: str, after_tree: int) -> View:
        ask = self._questions.ask
        monitor, follower = self._running.get(name) or await ask(
            name, partial(self._open, name), _PATIENCE_SECS
        )
        try:
            snapshot = await ask(monitor.measure, monitor.measure, _PATIENCE_SECS)
        except NotRunningError:
            with suppress(NoAnswerError):  # the page will now ask how it ended
                await ask(follower, follower.join, _PATIENCE_SECS)
            raise
        problem = None
        try:
            with suppress(NoAnswerError):
                await ask(monitor.trace, monitor.trace, _TRACE_SECS)
        except ControlError as error:
            problem = str(error)
        trees = [it for it in monitor.trees if it.number > after_tree]
        healthy, has_state = snapshot.health.ok, monitor.has_state
        return View(snapshot, healthy, has_state, trees, monitor.holders, monitor.errors, problem)

    def ending(self, name: str) -> Ending | None:
        """That of the last run of this name that a page has shown."""
        return self._endings.get(name)

    def expire(self, name: str) -> None:
        if entry := self._running.get(name):
            entry[0].expire()

    def _open(self, name: str) -> tuple[Monitor, threading.Thread]:
        monitor = Monitor(partial(self._roster.connect, name))
        follower = threading.Thread(target=self._follow, args=(name, monitor), daemon=True)
        with self._ending:
            follower.start()
            self._running[name] = monitor, follower
        return monitor, follower

    def _follow(self, name: str, monitor: Monitor) -> None:
        result = None
        try:
            result = monitor.follow()
        finally:
            monitor.close()
            with self._ending:
                self._endings.pop(name, None)
                self._endings[name] = Ending(monitor.started_at, time.time(), describe_end(result))
                if len(self._endings) > _KEPT_ENDINGS:
                    del self._endings[next(iter(self._endings))]
                del self._running[name]
