"""Starts components beside the running ones, to see that they get through their set-up.

They have a worker of their own, which gives them no tuple and stores nothing.
"""

from functools import partial

from msgspec import convert
from msgspec.structs import replace

from anybolt.cluster.errors import ControlError, RefusedError
from anybolt.cluster.hosting.messages import WorkerConfig, WorkerStatus
from anybolt.cluster.supervisor.jobs import Job, JobContext
from anybolt.cluster.supervisor.slot import WorkerSlot
from anybolt.core.executors.restarts import Restarts
from anybolt.core.lifecycle import Orders
from anybolt.placement.scheduler import Assignment, schedule
from anybolt.topology.model import Component, Topology, config_key
from anybolt.topology.registry import connector_of
from anybolt.topology.sources import stamps_of

_LOOK_SECS = 0.02
# Storm's protocol has no way for a spout to say that its set-up is over.
_CLASSIC_SPOUT_SECS = 0.5


def has_new_code(run: JobContext) -> Job:
    """Processes start from the files as they are now, and a refused reload leaves those broken."""
    if not run.pool.hosting.sees_new_code:
        return False
    stamps = yield from run.aside(partial(stamps_of, run.pool.topology))
    return max(stamps.values(), default=0) > run.pool.written_at * 1e9


def try_out(run: JobContext, topology: Topology) -> Job:
    """Raises RefusedError, with what the component said."""
    running = run.pool.topology.components
    tried = {
        name: _as_tried(it)
        for name, it in topology.components.items()
        if _is_worth_trying(it, running.get(name))
    }
    if not tried:
        return
    topology = replace(topology, components=topology.components | tried)
    # Tasks are numbered as they will be, so the rest is placed in a worker that never starts.
    executors = schedule(topology, 1).executors
    places = tuple(replace(it, worker=int(it.component not in tried)) for it in executors)
    start = yield from run.aside(run.epochs.without_tuples)
    directory = str(run.epochs.directory)
    trial = _Trial(run)
    try:
        yield from trial.complete(
            WorkerConfig(topology, Assignment(2, places), 0, 0, directory, start, is_trial=True)
        )
    finally:
        trial.slot.vacate()


def _is_worth_trying(component: Component, running: Component | None) -> bool:
    """A connector that has a source, a file or a port would take it from the one that runs."""
    if not (spec := connector_of(component)):
        return not component.attach
    if component.role == "spout" or spec.pinned:
        return False
    return not running or _definition(running) != _definition(component)


def _definition(component: Component) -> object:
    return component.use, component.options, component.env, component.config


def _as_tried(component: Component) -> Component:
    """Without tracking a connector is no exact sink, so it leaves the running one's place alone."""
    untracked = {config_key("acker_executors"): 0} if component.use else {}
    return replace(component, config=component.config | untracked)


class _Trial:
    def __init__(self, run: JobContext) -> None:
        self._run = run
        self.slot = WorkerSlot(0, 0, Restarts(False, 0))
        self._loss: str | None = None

    def complete(self, config: WorkerConfig) -> Job:
        run = self._run
        self.slot.handle = run.pool.hosting.start(0, 1, self._lose)
        yield from self._ask("begin", config=config)
        status = yield from self._review()
        while not status.status.ready:
            yield from run.pause(_LOOK_SECS)
            status = yield from self._review()
        spouts = {it.name for it in config.topology.components.values() if it.role == "spout"}
        if any(it.component in spouts and it.dialect != "batch" for it in status.report.executors):
            yield from run.pause(_CLASSIC_SPOUT_SECS)
            yield from self._review()
        yield from self._ask("finish", abort=True)

    def _review(self) -> Job:
        answer = yield from self._ask("review", orders=Orders(starting=True), with_report=True)
        status = convert(answer, WorkerStatus)
        assert status.report
        if status.report.aborted:
            raise RefusedError(status.report.failure or "a component ended the run")
        for _, text, tags in status.log:
            if tags.get("kind") == "crash":
                said = text.replace("; restarting it", "", 1)
                raise RefusedError(f"{tags['component']!r} cannot start: it {said}")
        return status

    def _ask(self, verb: str, **arguments: object) -> Job:
        run = self._run
        run.require_running()
        call = self.slot.ask(verb, arguments, run.poller.now)
        deadline = call.sent_at + run.pool.hosting.patience_secs
        while not (call.over or self._loss or run.poller.now > deadline):
            yield None
        if isinstance(call.value, ControlError):
            raise RefusedError(str(call.value))
        if not call.answered:
            raise RefusedError(f"the worker that tried the components {self._loss or 'hung'}")
        return call.value

    def _lose(self, what: str) -> None:
        self._loss = what
