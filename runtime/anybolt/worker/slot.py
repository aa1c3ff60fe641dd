"""An executor's place in the worker, which one client after another fills."""

import math
from functools import partial

from anybolt.core.executors.executor import Executor, Phase
from anybolt.state.store import Change
from anybolt.worker.context import Site
from anybolt.worker.conversation import Conversation
from anybolt.worker.handshake import terms_for
from anybolt_bridge.channel import Channel
from anybolt_bridge.messages import Greeted

_SLOW_START_SECS = 5.0


class Seat:
    """Subclasses say where clients come from, and what happens when one goes."""

    def __init__(self, executor: Executor, site: Site) -> None:
        self.executor = executor
        self._site = site
        self.conversation: Conversation | None = None
        self.dialect: str | None = None
        self.pid: int | None = None
        self.wake_at = 0.0
        self._came_at = math.inf
        self._greeted = self._has_state = False

    def tend(self, now: float) -> None:
        """Do what is due, and set `wake_at`."""
        raise NotImplementedError

    def lose(self, fault: str | None) -> None:
        """The client has to go, or with no fault, seems to have gone."""
        raise NotImplementedError

    def say_goodbye(self) -> None:
        if self.conversation:
            self.conversation.say_goodbye()

    def has_left(self) -> bool:
        return True

    def terminate(self) -> None:
        """Send TERM, if the process is the worker's to end."""

    def close(self) -> None:
        self._hang_up()

    def _converse(self, channel: Channel) -> None:
        site = self._site
        terms = terms_for(site.topology, self.executor, str(site.scratch / "pids"))
        self._has_state = terms.state
        wiretap = site.inspector.wiretap(self.executor)
        self.conversation = Conversation(
            self.executor, terms, channel, site.engine, site.poller, self._greet, self.lose, wiretap
        )

    def _hang_up(self) -> None:
        if self.conversation:
            self.conversation.close()
        self.conversation = None

    def _expect(self, now: float) -> None:
        self._came_at, self._greeted = now, False

    def _check_start(self, now: float) -> None:
        if self._greeted:
            return
        waited, limit = now - self._came_at, self.executor.settings.subprocess_start_timeout_secs
        if waited > limit:
            key = "topology.subprocess.start.timeout.secs"
            self.lose(f"did not answer the handshake in {limit:g} s ({key}). {self._start_hint()}")
        elif waited > _SLOW_START_SECS:
            text = f"has not answered the handshake yet. {self._start_hint()}"
            self._site.tell(self.executor, "warning", text, "start")

    def _start_hint(self) -> str:
        component = self.executor.component
        unfinished = self.conversation.session.unfinished if self.conversation else b""
        wrote = f"It wrote {unfinished!r}. " if unfinished else ""
        if component.transport == "zmq" and not self.conversation:
            return "Does its client connect to ANYBOLT_ENDPOINT? If not, remove `transport: zmq`."
        if component.dialect == "msgpack":
            return f"{wrote}If it speaks JSON, remove `dialect: msgpack`."
        return (
            f"{wrote}Does it flush its output? If it speaks msgpack, set `dialect: msgpack`. "
            "For a plain program that reads and writes lines, use `script:`."
        )

    def _greet(self, greeted: Greeted) -> None:
        site, executor = self._site, self.executor
        self._greeted, self.dialect = True, greeted.dialect
        site.engine.greeted(executor, greeted, site.poller.now)
        if greeted.extended and self._has_state:
            keys = [site.task_key(executor, task) for task in executor.tasks]
            site.disk.load(keys, partial(self._restore, self.conversation))
        else:
            site.engine.start(executor, (), site.poller.now)

    def _restore(self, conversation: Conversation | None, stored: list[list[Change]]) -> None:
        if conversation is self.conversation:
            states = [
                change.as_message(task)
                for task, changes in zip(self.executor.tasks, stored)
                for change in changes
            ]
            self._site.engine.start(self.executor, states, self._site.poller.now)

    def _vacate(self, reason: str, run_goes_on: bool = True) -> None:
        """Tell the engine that the client has gone, and own up to what went with it."""
        executor, site = self.executor, self._site
        cleaned = executor.cleaned and not executor.is_cleaning
        # Nobody replays an untracked tuple either.
        beyond_replay = executor.has_acked or executor.had_untracked
        if run_goes_on and beyond_replay and not (executor.component.stateless or cleaned):
            site.amnesiacs.add(executor.name)
        executor.stats.last_error = reason
        site.engine.lost(executor, reason, site.poller.now)
        if executor.cleaned:
            executor.phase = Phase.GONE
