"""A topology's supervisor: its run from start to result."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from queue import SimpleQueue

from anybolt.cluster import wire
from anybolt.cluster.control.home import Listing
from anybolt.cluster.control.journal import Journal
from anybolt.cluster.control.result import Result
from anybolt.cluster.errors import ControlError, NotRunningError, RefusedError
from anybolt.cluster.hosting.hosting import Hosting, ThisMachine
from anybolt.cluster.supervisor import verbs
from anybolt.cluster.supervisor.epochs import Epochs
from anybolt.cluster.supervisor.jobs import Job, JobContext
from anybolt.cluster.supervisor.loop import Loop
from anybolt.cluster.supervisor.pool import WorkerPool
from anybolt.cluster.supervisor.rounds import REPORT_SECS, Rounds
from anybolt.cluster.supervisor.server import Server
from anybolt.core.executors.stats import Totals
from anybolt.core.lifecycle import Lifecycle, Stage
from anybolt.core.records import InFlight
from anybolt.state.extra_tasks import with_tasks_in_use
from anybolt.state.store import StateError, claimed
from anybolt.topology.flux_advice import followable
from anybolt.topology.model import Topology
from anybolt.topology.secrets import mask_for
from anybolt.topology.traits import outside_the_promise
from anybolt.worker.errors import StartError
from anybolt.worker.log import Log
from anybolt.worker.mailbox import Mailbox
from anybolt.worker.site import Site

Progress = Callable[[Stage, dict[str, Totals]], None]
MakeHosting = Callable[[Mailbox, str], Hosting]  # given the state's directory

_FINISH_SECS = 20.0


class Supervisor:
    """Raises StartError. `stop`, `abort` and `call` are for other threads and signal handlers.

    A lone worker shares this process, unless the run is `submitted` and so has to outlive it.
    With `redrive`, no spout starts, and the run settles those tuples and any that were in flight.
    It makes a `site` if it is given none, and closes that at the end in either case.
    """

    def __init__(
        self,
        topology: Topology,
        log: Log,
        *,
        until_idle: float | None = None,
        fresh: bool = False,
        keep_open: bool = False,
        submitted: bool = False,
        elsewhere: MakeHosting | None = None,
        redrive: list[InFlight] | None = None,
        site: Site | None = None,
    ) -> None:
        mask = mask_for(topology.secrets)
        self.name, self.log = topology.name, Journal(log, topology)
        if keep_open and topology.state is None:
            message = "windows can only be kept open in state; add `state: DIR` at the top"
            raise StartError(followable(message, topology.flux_file))
        self._lifecycle = Lifecycle(topology, until_idle, redrive is None, keep_open)
        started_at, self._began = time.time(), time.monotonic()
        self._stops: deque[float | None] = deque()
        self._requests: deque[tuple[object, object, wire.Reply]] = deque()
        self._jobs: dict[Job, wire.Reply] = {}
        self._killers: list[wire.Reply] = []
        self.ended, self._ending = False, threading.Lock()
        self._server: Server | None = None
        with ExitStack() as resources:
            try:
                self._set_up(topology, resources, fresh, submitted, elsewhere, redrive, site)
            except (StateError, OSError) as error:
                raise StartError(mask(str(error))) from None
            self._resources = resources.pop_all()
        lifecycle, pool, loop = self._lifecycle, self._pool, self._loop
        self._rounds = rounds = Rounds(pool, lifecycle, loop)
        parts = lifecycle, pool, rounds, loop.poller, loop.mailbox, self._epochs
        self.run = JobContext(self.name, started_at, self.log, *parts)

    def stop(self, wait: float | None = None) -> None:
        """Stop the spouts, drain for at most `wait` or one message time-out, and clean up."""
        self._loop.mailbox.post(partial(self._stops.append, wait))

    def abort(self, reason: str) -> None:
        self._loop.mailbox.post(partial(self._pool.abort, reason))

    def call(self, request: bytes) -> bytes:
        """Answer a `Control` in this process."""
        answer: SimpleQueue[bytes] = SimpleQueue()
        with self._ending:
            if self.ended:
                return wire.encode_reply(self._has_ended())
            verb, arguments = wire.decode(request)
            self._ask(verb, arguments, lambda value: answer.put(wire.encode_reply(value)))
            self._loop.mailbox.post(lambda: None)
        return answer.get()

    def complete(
        self,
        on_progress: Progress | None = None,
        on_running: Callable[[], None] | None = None,
        on_end: Callable[[Result], None] | None = None,
    ) -> Result:
        """`on_running` comes once all components have started, if they do.

        `on_end` comes before anyone who is waiting hears of the end.
        """
        pool, loop, lifecycle = self._pool, self._loop, self._lifecycle
        progress_at, stage = 0.0, None
        outcome: Result | ControlError = self._has_ended()
        try:
            with self._resources:
                while True:
                    wake_at = self._step(now := loop.poller.now)
                    if now >= self.run.progress.due_at:
                        self.run.progress.observe(pool, lifecycle, now)
                    if on_running and lifecycle.stage is not Stage.STARTING:
                        if not lifecycle.never_ran:
                            on_running()
                        on_running = None
                    if on_progress and (now >= progress_at or lifecycle.outward_stage is not stage):
                        progress_at, stage = now + REPORT_SECS, lifecycle.outward_stage
                        on_progress(stage, pool.totals())
                    if pool.aborted or self._rounds.orders.finished:
                        break
                    loop.wait(wake_at)
                self._finish()
            result = outcome = pool.result(time.monotonic() - self._began)
            if on_end:
                on_end(result)
        finally:
            self._see_off(outcome)
        return result

    def _set_up(
        self,
        topology: Topology,
        resources: ExitStack,
        fresh: bool,
        submitted: bool,
        elsewhere: MakeHosting | None,
        redrive: list[InFlight] | None,
        site: Site | None,
    ) -> None:
        listing = None if elsewhere else self._take_name(resources, exact=submitted)
        written, tell = topology, partial(self.log.write, "info")
        topology = topology if fresh else with_tasks_in_use(topology, tell)
        stored = resources.enter_context(claimed(topology, fresh, tell))
        site = resources.enter_context(closing(site or Site()))
        self._loop = loop = Loop(site)
        self._epochs = epochs = Epochs(topology, stored or site.scratch, redrive or [])
        hosting: Hosting = (
            elsewhere(loop.mailbox, str(epochs.directory))
            if elsewhere
            else ThisMachine(topology, site)
        )
        resources.callback(hosting.close)
        self._pool = WorkerPool(topology, epochs, hosting, self._lifecycle, loop, self.log)
        self._pool.note_written(written, time.time())
        resources.callback(self._pool.remove, 0)
        if topology.settings().workers == 1 and not submitted:
            self._pool.start_here()
        for text in (*topology.warnings, *outside_the_promise(topology)):
            self.log.write("warning", text)
        if listing:
            site.guardian.remove_at_end(str(listing.path))
            self._server = Server(listing.listener, loop.poller, self._ask)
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
        is_asked = self._requests or self._jobs or self._stops
        due_at = self._serve(now) if is_asked else math.inf
        rounds_before, wake_at = self._rounds.count, self._rounds.step(now)
        return now if self._jobs and self._rounds.count != rounds_before else min(wake_at, due_at)

    def _serve(self, now: float) -> float:
        while self._requests:
            verb, arguments, reply = self._requests.popleft()
            try:
                request = verbs.parse(verb, arguments)
            except ControlError as error:
                reply(error)
                continue
            if isinstance(request, verbs.KillRequest):
                self._killers.append(reply)
                self._stops.append(request.wait)
            else:
                self._jobs[request.carry_out(self.run)] = reply
        while self._stops:
            if not self._lifecycle.stopping and self.log.format == "json":
                self.log.write("info", "stopping", kind="stopping")
            self._lifecycle.stop(now, self._stops.popleft())
            self._rounds.hurry()
        due_at = math.inf
        for job in list(self._jobs):
            try:
                due_at = min(due_at, next(job) or math.inf)
            except StopIteration as end:
                self._jobs.pop(job)(end.value)
            except ControlError as error:
                self._jobs.pop(job)(type(error)(self.log.shown(str(error))))
        return due_at

    def _finish(self) -> None:
        pool, poller = self._pool, self._loop.poller
        if self._server:
            self._server.leave_poller()
        for job in self._jobs:  # it may have processes or a thread of its own
            job.close()
        calls, deadline = pool.dismiss(0, pool.aborted), poller.now + _FINISH_SECS
        while poller.now < deadline and not all(call.over for call in calls):
            poller.wait(deadline)
        pool.remove(0)
        pool.close_accounts()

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
