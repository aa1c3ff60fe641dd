"""A topology's workers: starting them, hearing from them, and replacing those that are lost."""

import math
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import convert

from anybolt.cluster.control.overview import WorkerPlace
from anybolt.cluster.errors import ControlError
from anybolt.cluster.hosting.hosting import Hosting, Member
from anybolt.cluster.hosting.messages import Briefing, Peer, Standing
from anybolt.cluster.supervisor.history import History
from anybolt.core.executors.restarts import GiveUpError, Life, Restarts
from anybolt.core.lifecycle import Conductor, Orders, Stage, Status
from anybolt.placement.scheduler import Assignment
from anybolt.state.store import StateStore, TaskKey
from anybolt.topology.model import Topology
from anybolt.topology.traits import Traits
from anybolt.worker.log import Log
from anybolt.worker.poller import Poller
from anybolt.worker.report import WorkerReport

_UNKNOWN = Status(
    ready=False,
    done=False,
    blocked=False,
    still=False,
    settled=False,
    idle_secs=0.0,
    activity=0,
    cleaned=None,
    abandoned=0,
)


@dataclass(slots=True)
class Call:
    sent_at: float
    over: bool = False
    answered: bool = False  # one that is over and not answered was lost with its worker
    value: Any = None


@dataclass(eq=False)
class Post:
    """A worker's place in the crew, which one process after another fills."""

    index: int
    incarnation: int
    restarts: Restarts
    member: Member | None = None
    start_at: float = 0.0
    calls: deque[Call] = field(default_factory=deque)
    review: Call | None = None
    standing: Standing | None = None
    status: Status | None = None  # not yet seen by the conductor
    report: WorkerReport | None = None
    roster_sent: int = -1
    losses: int = 0
    dismissed: bool = False


class Crew:
    def __init__(
        self,
        topology: Topology,
        assignment: Assignment,
        state_directory: str,
        hosting: Hosting,
        conductor: Conductor,
        poller: Poller,
        log: Log,
        in_process: Member | None,
    ) -> None:
        self.topology = topology
        self.assignment = assignment
        self.hosting = hosting
        self.history = History()
        self.aborted = False
        self.posts: list[Post] = []
        self._state_directory = state_directory
        self._conductor = conductor
        self._poller = poller
        self._log = log
        self._incarnations: dict[int, int] = {}  # the last of each dismissed worker
        self._roster_version = 0
        self.enlarge()
        self.posts[0].member = in_process

    def abort(self, failure: str | None) -> None:
        self.aborted = True
        self.history.fail(failure)

    def reports(self) -> list[WorkerReport]:
        return [post.report for post in self.posts if post.report]

    def places(self) -> list[WorkerPlace]:
        return [
            WorkerPlace(post.index, it.pid, it.host, post.losses)
            if (it := post.standing)
            else WorkerPlace(post.index, None, None, post.losses)
            for post in self.posts
        ]

    def tasks_with_state(self) -> set[TaskKey]:
        try:
            with closing(StateStore(Path(self._state_directory))) as store:
                return set(store.tasks())
        except sqlite3.Error as error:
            raise ControlError(f"cannot read the stored state: {error}") from None

    def enlarge(self) -> None:
        """Add the posts that the assignment needs."""
        for index in range(len(self.posts), self.assignment.workers):
            restarts = Restarts(False, self.topology.settings().max_outage_secs)
            self.posts.append(Post(index, self._incarnations.get(index, -1) + 1, restarts))
        self._roster_version += 1

    def dismiss(self, posts: Iterable[Post], abort: bool = False) -> list[Call]:
        """Ask them to finish. Call `remove` once they have, or once that has taken too long."""
        calls = []
        for post in posts:
            post.dismissed = True
            calls.append(self.ask(post, "finish", {"abort": abort}, partial(self._hear, post)))
        return calls

    def remove(self, first: int) -> None:
        while len(self.posts) > first:
            post = self.posts.pop()
            self._vacate(post)
            self._incarnations[post.index] = post.incarnation
            self.hosting.release(post.index)

    def ask_all(self, verb: str, /, **arguments: object) -> list[Call]:
        return [self.ask(post, verb, arguments) for post in self.posts if not post.dismissed]

    def ask(
        self,
        post: Post,
        verb: str,
        arguments: dict[str, Any],
        then: Callable[[Any], None] | None = None,
    ) -> Call:
        def answered(value: Any) -> None:
            if not call.over:
                post.calls.popleft()
                call.over, call.answered, call.value = True, True, value
                if then:
                    then(value)

        call = Call(self._poller.now, over=post.member is None)
        if post.member:
            post.calls.append(call)
            post.member.ask(verb, arguments, answered)
        return call

    def poll(self, orders: Orders, with_reports: bool) -> list[Call]:
        """Give the orders to each worker that is not still busy with the last ones."""
        calls, now, roster = [], self._poller.now, None
        for post in self.posts:
            if post.dismissed:
                continue
            if post.calls and now - post.calls[0].sent_at > self.hosting.patience_secs:
                what = f"hung: it answered nothing for {self.hosting.patience_secs:g} s"
                self._lose(post, post.incarnation, what)
            if not post.member and now >= post.start_at:
                self._start(post)
            if post.member and (post.review is None or post.review.over):
                with_report = with_reports or post.report is None
                arguments: dict[str, Any] = {"orders": orders, "with_report": with_report}
                if post.roster_sent != self._roster_version:
                    post.roster_sent = self._roster_version
                    arguments["roster"] = roster = roster or self._roster()
                post.review = self.ask(post, "review", arguments, partial(self._hear, post))
                calls.append(post.review)
        return calls

    def take_statuses(self) -> list[Status]:
        statuses = [post.status or _UNKNOWN for post in self.posts]
        for post in self.posts:
            post.status = None
        return statuses

    def _roster(self) -> list[Peer]:
        return [
            Peer(post.index, post.incarnation, post.standing.address if post.standing else None)
            for post in self.posts
        ]

    def _start(self, post: Post) -> None:
        def begun(answer: object) -> None:
            if isinstance(answer, ControlError):
                self.abort(str(answer))

        on_loss = partial(self._lose, post, post.incarnation)
        try:
            if self.topology.state is None:  # workers that made the file at once would clash
                StateStore(Path(self._state_directory), durable=False).close()
            post.member = self.hosting.start(post.index, self.assignment.workers, on_loss)
        except (OSError, sqlite3.Error) as error:
            on_loss(f"could not be started: {error}")
            return
        briefing = Briefing(
            self.topology, self.assignment, post.index, post.incarnation, self._state_directory
        )
        self.ask(post, "begin", {"briefing": briefing}, begun)

    def _hear(self, post: Post, answer: object) -> None:
        standing = convert(answer, Standing)
        for level, text, tags in standing.log:
            self._log.write(level, text, **tags)
        if standing.address != (post.standing.address if post.standing else None):
            self._roster_version += 1
        post.standing, post.status = standing, standing.status
        if report := standing.report:
            post.report = report
            if report.failure or (report.aborted and not post.dismissed):
                self.abort(report.failure)

    def _vacate(self, post: Post) -> None:
        if post.member:
            post.member.close()
        for call in post.calls:
            call.over = True
        post.calls.clear()
        if post.report:
            self.history.add(post.report)
        post.member = post.standing = post.status = post.report = None
        post.roster_sent = -1

    def _lose(self, post: Post, incarnation: int, what: str) -> None:
        if incarnation != post.incarnation:
            return
        was_up, now, stage = post.standing is not None, self._poller.now, self._conductor.stage
        self._vacate(post)
        post.incarnation += 1
        self._roster_version += 1
        if post.dismissed or self.aborted:
            return
        what = f"worker {post.index} {what}"
        names = [it.component for it in self.assignment.executors if it.worker == post.index]
        if not was_up or stage is Stage.STARTING:
            names = []  # they had no input yet
        for name in names:
            if why := Traits(self.topology, self.topology.components[name]).irreplaceable():
                self.abort(f"{what}, with the spout {name!r} in it, and {why}")
        lived, post.losses = now - post.start_at, post.losses + 1
        try:
            post.start_at = now + post.restarts.delay(Life(lived, was_up, held=was_up), now)
        except GiveUpError:
            post.start_at = math.inf
        if stage is Stage.CLEANING:
            self.abort(f"{what} during the cleanup")
        elif post.start_at == math.inf:
            self.abort(f"{what}, and cannot be started again")
        elif not self.aborted:
            self._log.write("error", f"{what}; restarting it")
            for name in self.history.count_restarts(self.topology, names):
                text = f"bolt {name!r} was in it, and has lost what it held in memory"
                self._log.write("error", f"{text}; the run will end with status 3")
