"""A topology's supervisor: its run from start to result."""

import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing
from queue import SimpleQueue

from msgspec.structs import replace

from anybolt.cluster import wire
from anybolt.cluster.control.home import Listing
from anybolt.cluster.control.journal import Journal
from anybolt.cluster.control.result import Result, Totals
from anybolt.cluster.errors import ControlError, NotRunningError, RefusedError
from anybolt.cluster.hosting.agent import Agent
from anybolt.cluster.hosting.hosting import Hosting, InProcess, ThisMachine
from anybolt.cluster.hosting.messages import Briefing
from anybolt.cluster.supervisor import verbs
from anybolt.cluster.supervisor.pool import Call, Crew
from anybolt.cluster.supervisor.server import Server
from anybolt.core.lifecycle import Conductor, Orders, Stage
from anybolt.placement import changes as placement
from anybolt.state.store import StateError, claimed
from anybolt.topology.model import Topology
from anybolt.worker.errors import StartError
from anybolt.worker.log import Log
from anybolt.worker.mailbox import Mailbox
from anybolt.worker.poller import Poller
from anybolt_bridge.guardian import Guardian

Progress = Callable[[Stage, dict[str, Totals]], None]
MakeHosting = Callable[[Mailbox, str], Hosting]  # given the state's directory

_REVIEW_SECS = 0.005
_IDLE_REVIEW_SECS = 0.25
_REPORT_SECS = 0.25
_LATE_SECS = 1.0  # the others get new orders without waiting longer for one worker
_FINISH_SECS = 20.0


class Run:
    """Raises StartError. `stop`, `abort` and `call` are for other threads and signal handlers.

    A lone worker shares this process, unless the run is `submitted` and so has to outlive it.
    """

    def __init__(
        self,
        topology: Topology,
        log: Log,
        *,
        until_idle: float | None = None,
        fresh: bool = False,
        submitted: bool = False,
        elsewhere: MakeHosting | None = None,
    ) -> None:
        self.topology, self.name, self.log = topology, topology.name, Journal(log)
        self.conductor = Conductor(topology, until_idle)
        self.started_at, self._began = time.time(), time.monotonic()
        self.deactivated = self.rebalancing = self.stopping = self.ready = False
        self.held = False  # by a rebalance, with the spouts paused
        self.rounds = 0
        self._orders = Orders()
        self._round: list[Call] | None = None
        self._polled_at = self._reported_at = 0.0
        self._activity, self._quiet, self._hurried = -1, False, True
        self._stops: deque[float | None] = deque()
        self._requests: deque[tuple[object, object, wire.Reply]] = deque()
        self._jobs: dict[verbs.Job, wire.Reply] = {}
        self._killers: list[wire.Reply] = []
        self.ended, self._ending = False, threading.Lock()
        self._agent: Agent | None = None
        self._server: Server | None = None
        with ExitStack() as resources:
            try:
                self._set_up(resources, fresh, submitted, elsewhere)
            except (StateError, OSError) as error:
                raise StartError(str(error)) from error
            self._resources = resources.pop_all()

    def stop(self, wait: float | None = None) -> None:
        """Stop the spouts, drain for at most `wait` or one message time-out, and clean up."""
        self._mailbox.post(lambda: self._stops.append(wait))

    def abort(self, reason: str) -> None:
        self._mailbox.post(lambda: self.crew.abort(reason))

    def call(self, request: bytes) -> bytes:
        """Answer a `Control` in this process."""
        answer: SimpleQueue[bytes] = SimpleQueue()
        with self._ending:
            if self.ended:
                return wire.encode_reply(self._has_ended())
            verb, arguments = wire.decode(request)
            self._ask(verb, arguments, lambda value: answer.put(wire.encode_reply(value)))
            self._mailbox.post(lambda: None)
        return answer.get()

    def hurry(self) -> int:
        """Have the next round start at once, with reports. Return how many rounds are over."""
        self._hurried = True
        return self.rounds

    def complete(
        self, on_progress: Progress | None = None, on_end: Callable[[Result], None] | None = None
    ) -> Result:
        """`on_end` comes before anyone who is waiting hears of the end."""
        crew, poller, conductor = self.crew, self.poller, self.conductor
        wait = self._agent.turn if self._agent else poller.wait
        progress_at, stage = 0.0, None
        outcome: Result | ControlError = self._has_ended()
        try:
            with self._resources:
                while True:
                    wake_at = self._step(now := poller.now)
                    if on_progress and (now >= progress_at or conductor.stage is not stage):
                        progress_at, stage = now + _REPORT_SECS, conductor.stage
                        on_progress(stage, crew.history.totals(self.topology, crew.reports()))
                    if crew.aborted or self._orders.finished:
                        break
                    wait(wake_at)
                self._finish()
            result = outcome = crew.history.judge(self.topology, time.monotonic() - self._began)
            if on_end:
                on_end(result)
        finally:
            self._see_off(outcome)
        return result

    def _set_up(
        self, resources: ExitStack, fresh: bool, submitted: bool, elsewhere: MakeHosting | None
    ) -> None:
        topology = self.topology
        listing = None if elsewhere else self._take_name(resources, exact=submitted)
        stored = resources.enter_context(claimed(topology, fresh))
        state_directory = str(stored) if stored else None
        if topology.settings().workers == 1 and not submitted:
            briefing = Briefing(topology, placement.assign(topology), 0, 0, state_directory)
            self._agent = resources.enter_context(closing(Agent(briefing, self.log)))
            worker = self._agent.worker
            self.poller, self._mailbox = worker.poller, worker.mailbox
            guardian, scratch = worker.guardian, str(worker.scratch)
        else:
            scratch = tempfile.mkdtemp(prefix="anybolt-")
            guardian = resources.enter_context(closing(Guardian(scratch)))
            self.poller = resources.enter_context(closing(Poller()))
            self._mailbox = resources.enter_context(closing(Mailbox(self.poller)))
        state_directory = state_directory or scratch
        hosting: Hosting = (
            elsewhere(self._mailbox, state_directory)
            if elsewhere
            else ThisMachine(topology, self.poller, guardian)
        )
        resources.callback(hosting.close)
        self.crew = Crew(
            topology,
            placement.assign(topology, hosting.pinned),
            state_directory,
            hosting,
            self.conductor,
            self.poller,
            self.log,
            InProcess(self._agent) if self._agent else None,
        )
        resources.callback(self.crew.remove, 0)
        if listing:
            guardian.remove_at_end(str(listing.path))
            self._server = Server(listing.listener, self.poller, self._ask)
            resources.callback(self._server.leave_poller)

    def _take_name(self, resources: ExitStack, exact: bool) -> Listing | None:
        try:
            listing = resources.enter_context(closing(Listing(self.name, exact)))
        except RefusedError as error:
            raise StartError(str(error)) from None
        except OSError as error:
            if exact:
                raise
            self.log.write("warning", f"other commands cannot reach this run: {error}")
            return None
        if listing.name != self.name:
            text = f"another {self.name!r} is running, so this one is listed as {listing.name!r}"
            self.log.write("info", text)
        self.name = listing.name
        return listing

    def _ask(self, verb: object, arguments: object, reply: wire.Reply) -> None:
        self._requests.append((verb, arguments, reply))

    def _step(self, now: float) -> float:
        """Return when to step again. Nothing here may run inside a worker's turn."""
        if self._requests or self._jobs or self._stops:
            self._serve(now)
        if self._agent and self._agent.worker.aborted:
            self._hurried = True
        if self._round is None and (self._hurried or now >= self._polled_at + self._gap()):
            with_reports = self._hurried or now >= self._reported_at + _REPORT_SECS
            self._reported_at = now if with_reports else self._reported_at
            self._polled_at, self._hurried = now, False
            self._round = self.crew.poll(self._orders, with_reports)
        if self._round is not None:
            late_at = self._polled_at + _LATE_SECS
            if now < late_at and not all(call.over for call in self._round):
                return late_at
            self._review(now)
            if self._jobs or self._hurried:
                return now
        if self._is_idle():
            return self._polled_at + _IDLE_REVIEW_SECS
        return self._polled_at + max(self._gap(), _REVIEW_SECS)

    def _is_idle(self) -> bool:
        # A short run can do all of its work between two rounds.
        if self._agent and len(self.crew.posts) == 1:
            self._quiet &= self._agent.worker.engine.traffic.activity == self._activity
        return self._quiet and self.conductor.stage is Stage.RUNNING and not self._orders.ending

    def _gap(self) -> float:
        """The least time between two rounds. Only an end that is near is worth close watching."""
        running = self.conductor.stage is Stage.RUNNING
        if self._agent and len(self.crew.posts) == 1:
            return _REVIEW_SECS if running else 0.0
        return self.crew.hosting.review_secs / (1 if running else 5)

    def _review(self, now: float) -> None:
        statuses = self.crew.take_statuses()
        if self.rebalancing:  # the run must not begin to end meanwhile
            statuses = [replace(status, done=False, idle_secs=0.0) for status in statuses]
        self.conductor.paused = self.deactivated or self.held
        orders = self.conductor.review(statuses, now)
        if self.held:
            orders = replace(orders, ending=True)
        activity = sum(status.activity for status in statuses)
        self._quiet, self._activity = activity == self._activity, activity
        self.ready = all(status.ready for status in statuses)
        self._round = None
        self.rounds += 1
        if orders != self._orders:
            self._orders, self._polled_at = orders, 0.0

    def _serve(self, now: float) -> None:
        while self._requests:
            verb, arguments, reply = self._requests.popleft()
            try:
                request = verbs.parse(verb, arguments)
            except ControlError as error:
                reply(error)
                continue
            if isinstance(request, verbs.Kill):
                self._killers.append(reply)
                self._stops.append(request.wait)
            else:
                self._jobs[request.carry_out(self)] = reply
        self.stopping |= bool(self._stops)
        for job in list(self._jobs):
            try:
                next(job)
            except StopIteration as end:
                self._jobs.pop(job)(end.value)
            except ControlError as error:
                self._jobs.pop(job)(error)
        while self._stops and not self.rebalancing:
            self.conductor.stop(now, self._stops.popleft())
            self._hurried = True

    def _finish(self) -> None:
        crew, poller = self.crew, self.poller
        if self._server:
            self._server.leave_poller()
        # The poller closes with this process's own worker, so that goes last.
        for first in (1, 0) if self._agent else (0,):
            calls = crew.dismiss(
                [it for it in crew.posts[first:] if not it.dismissed], crew.aborted
            )
            deadline = poller.now + _FINISH_SECS
            while poller.now < deadline and not all(call.over for call in calls):
                poller.wait(deadline)
            crew.remove(first)

    def _see_off(self, outcome: Result | ControlError) -> None:
        """By now the name and the state are free for another run."""
        with self._ending:
            self.ended = True
        for verb, _, reply in self._requests:
            reply(outcome if verb == "kill" else self._has_ended())
        for reply in self._jobs.values():
            reply(self._has_ended())
        for reply in self._killers:
            reply(outcome)
        if self._server:
            self._server.close()

    def _has_ended(self) -> NotRunningError:
        return NotRunningError(f"the topology {self.name!r} has ended")
