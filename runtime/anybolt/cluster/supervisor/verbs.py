"""What a supervisor does for `Control`.

Each verb is a generator, which yields whenever it has to wait and returns its answer.
"""

import math
import os
import time
import traceback
from collections import Counter
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct, ValidationError, convert

from anybolt.cluster.control.journal import LogTail
from anybolt.cluster.control.overview import Overview, without_secrets
from anybolt.cluster.errors import ControlError, RefusedError
from anybolt.cluster.hosting.hosting import patience_secs
from anybolt.cluster.supervisor.pool import Call, Crew
from anybolt.cluster.wire import WithFarewell
from anybolt.core.acking.ledger import MAX_WORKERS
from anybolt.core.lifecycle import Stage
from anybolt.placement import changes as placement
from anybolt.placement.scheduler import PlacedExecutor
from anybolt.topology.traits import Traits
from anybolt.worker.report import ExecutorReport

if TYPE_CHECKING:
    from anybolt.cluster.supervisor.supervisor import Run

Job = Generator[None, None, Any]
Seconds = Annotated[float, Meta(ge=0)]

_ONLOOKER_SECS = 5.0  # for a worker that is out of reach


class Kill(Struct, forbid_unknown_fields=True):
    wait: Seconds | None = None


class _Verb(Struct, forbid_unknown_fields=True):
    def carry_out(self, run: "Run") -> Job:
        """A request that goes wrong is its sender's problem, and must not end the topology."""
        try:
            return (yield from self._steps(run))
        except ControlError:
            raise
        except Exception as error:
            run.log.write("error", f"a request failed: {traceback.format_exc().strip()}")
            raise ControlError(f"the request failed: {error!r}") from None

    def _steps(self, run: "Run") -> Job:
        raise NotImplementedError


class _Overview(_Verb):
    def _steps(self, run: "Run") -> Job:
        yield from _news(run, rounds=1)
        crew = run.crew
        return Overview(
            run.name,
            run.conductor.stage,
            not run.deactivated,
            run.rebalancing,
            run.started_at,
            os.getpid(),
            without_secrets(crew.topology),
            crew.assignment,
            crew.places(),
            crew.reports(),
            crew.history.totals(crew.topology, crew.reports()),
        )


class _Inspect(_Verb):
    verb: str
    arguments: Any = None

    def _steps(self, run: "Run") -> Job:
        calls = run.crew.ask_all("inspect", verb=self.verb, arguments=self.arguments)
        yield from _answers(run, calls, _ONLOOKER_SECS)
        for call in calls:
            if isinstance(call.value, ControlError):
                raise call.value
        return [call.value for call in calls if call.answered]


class _Logs(_Verb):
    last: Annotated[int, Meta(ge=0)] | None = None
    after: int = 0

    def _steps(self, run: "Run") -> Job:
        yield from ()
        return run.log.recent(self.last, self.after)


class Follow(_Verb):
    after: int = 0

    def _steps(self, run: "Run") -> Job:
        yield from ()
        lines = run.log.recent(None, self.after)
        following = Follow(lines[-1].number) if lines else self
        return WithFarewell(LogTail(lines), lambda: following.at_end(run))

    def at_end(self, run: "Run") -> LogTail:
        tail = LogTail(run.log.recent(None, self.after))
        if run.crew.aborted or run.conductor.stage is Stage.FINISHED:  # else the supervisor failed
            tail.result = run.crew.history.judge(run.topology, time.time() - run.started_at)
        return tail


class _SetActive(_Verb):
    active: bool

    def _steps(self, run: "Run") -> Job:
        if run.deactivated is self.active:
            run.deactivated = not self.active
            run.log.write("info", "activated" if self.active else "deactivated")
        yield from _news(run)


class _Rebalance(_Verb):
    workers: Annotated[int, Meta(ge=1, le=MAX_WORKERS)] | None = None
    executors: dict[str, int] = {}
    drop_state: bool = False
    wait: Seconds | None = None

    def _steps(self, run: "Run") -> Job:
        if run.rebalancing:
            raise ControlError("another rebalance is under way")
        _require_running(run)
        crew, topology = (
            run.crew,
            placement.resized(run.crew.topology, self.workers, self.executors),
        )
        assignment = placement.assign(topology, crew.hosting.pinned, crew.assignment)
        if assignment == crew.assignment:
            return {}
        run.rebalancing = True
        try:
            yield from _news(run)
            ended = placement.ended(crew.assignment, assignment, crew.reports())
            self._check(crew, ended)
            yield from self._drain(run, ended)
            crew.topology, crew.assignment = topology, assignment
            yield from _move(run)
        except Exception as error:
            if not isinstance(error, ControlError):  # tasks may be half moved
                crew.abort(f"the rebalance failed: {error!r}")
            raise
        finally:
            run.rebalancing = run.held = False
        counts = Counter(executor.component for executor in ended)
        run.log.write("info", f"rebalanced; workers: {assignment.workers}, ended: {len(ended)}")
        return dict(counts)

    def _check(self, crew: Crew, ended: list[PlacedExecutor]) -> None:
        topology = crew.topology
        components = [topology.components[name] for name in {it.component: 0 for it in ended}]
        for component in components:
            if why := Traits(topology, component).irreplaceable():
                raise RefusedError(f"this would restart the spout {component.name!r}, and {why}")
        if self.drop_state:
            return
        costs = [
            f"restart the spout {name!r}, which has stored no position and may repeat its input"
            for name in placement.starting_over(topology, ended, crew.tasks_with_state())
        ]
        forgetful = [repr(it.name) for it in components if it.role == "bolt" and not it.stateless]
        if forgetful:
            costs.append(f"restart {', '.join(forgetful)} and lose what is held in memory there")
        if costs:
            raise RefusedError(
                f"this would {'; and '.join(costs)}. Add --drop-state to accept that, or set "
                "`stateless: true` on a component of your own whose restart loses nothing"
            )

    def _drain(self, run: "Run", ended: list[PlacedExecutor]) -> Job:
        crew, topology = run.crew, run.crew.topology
        wait = topology.settings().message_timeout_secs if self.wait is None else self.wait
        run.held = True
        drained = yield from _until(run, lambda: run.conductor.settled or run.stopping, wait)
        _require_running(run)
        leaving = {(it.worker, it.tasks) for it in ended}
        if not drained:
            for it in [executor for report in crew.reports() for executor in report.executors]:
                own = not topology.components[it.component].use
                if own and it.pending and (it.worker, it.tasks) in leaving:
                    raise ControlError(
                        f"nothing was changed: {it.component!r} would restart, and still has "
                        f"{it.pending:,} tuples pending after {wait:g} s. Try a longer --wait"
                    )
            run.log.write("warning", f"not drained after {wait:g} s; the rest will be replayed")
            return
        for name in topology.components:
            if tasks := [it.tasks[0] for it in ended if it.component == name]:
                yield from _answers(run, crew.ask_all("clean", tasks=tasks))
                yield from _until(run, lambda: run.conductor.settled, patience_secs(topology))


_VERBS: dict[str, type[_Verb]] = {
    "overview": _Overview,
    "inspect": _Inspect,
    "logs": _Logs,
    "follow": Follow,
    "set_active": _SetActive,
    "rebalance": _Rebalance,
}


def parse(verb: object, arguments: object) -> _Verb | Kill:
    kind: Any = Kill if verb == "kill" else _VERBS.get(str(verb))
    if kind is None:
        raise RefusedError(f"there is no request {verb!r}")
    try:
        parsed: _Verb | Kill = convert(arguments, kind)
    except ValidationError as error:
        raise RefusedError(f"cannot {verb}: {error}") from None
    return parsed


def _move(run: "Run") -> Job:
    """No task starts in its new place until every executor that goes has gone."""
    crew = run.crew

    def note(post_index: int) -> Callable[[Any], None]:
        def left(answer: Any) -> None:
            crew.history.add_executors(gone := convert(answer, list[ExecutorReport]))
            if report := crew.posts[post_index].report:
                tasks = {it.tasks for it in gone}
                report.executors = [it for it in report.executors if it.tasks not in tasks]

        return left

    workers, arguments = crew.assignment.workers, {"assignment": crew.assignment}
    calls = crew.dismiss(crew.posts[workers:])
    calls += [
        crew.ask(post, "assign", arguments, note(post.index)) for post in crew.posts[:workers]
    ]
    yield from _answers(run, calls)
    crew.remove(workers)
    crew.ask_all("resume")
    crew.enlarge()
    yield from _until(run, lambda: run.ready or run.stopping, math.inf)


def _require_running(run: "Run") -> None:
    if run.stopping or run.conductor.stage is not Stage.RUNNING:
        doing = "starting" if run.conductor.stage is Stage.STARTING else "ending"
        raise ControlError(f"the topology {run.name!r} is {doing}, so nothing was changed")


def _answers(run: "Run", calls: list[Call], seconds: float = math.inf) -> Job:
    deadline = run.poller.now + seconds
    while run.poller.now < deadline and not all(call.over for call in calls):
        yield


def _news(run: "Run", rounds: int = 3) -> Job:
    """Wait for reports. After three rounds they show the effect of orders that are made now."""
    for _ in range(rounds):
        done = run.hurry()
        while run.rounds == done:
            yield


def _until(run: "Run", condition: Callable[[], bool], seconds: float) -> Job:
    """Return whether the condition came to hold in that time."""
    deadline = run.poller.now + seconds
    yield from _news(run)
    while not condition() and run.poller.now < deadline:
        yield
    return condition()
