"""Takes in what a process makes: each emit or change goes on at once, or is held for its step."""

import numpy as np
from msgspec.structs import replace

from anybolt.core.acking.settler import Settler, not_held
from anybolt.core.acking.verdicts import Verdicts
from anybolt.core.arrays import DETACHED, u32s
from anybolt.core.batch import Choice
from anybolt.core.effects import Abort, Notice
from anybolt.core.executors.anchoring import Anchoring, parent_places
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.held import FAILED
from anybolt.core.executors.output import HeldEmit, MarkedStep
from anybolt.core.outbox import Outbox
from anybolt.core.records import Change, Origin
from anybolt.core.requests.coordinator import Coordinator
from anybolt.core.requests.inbox import FINISH
from anybolt.core.requests.own_anchors import with_own_anchors
from anybolt.core.requests.paths import RequestPaths
from anybolt.core.routing.sender import Sender
from anybolt.core.steps.mixed import unmixed
from anybolt.core.steps.releaser import Releaser
from anybolt.topology.model import Topology
from anybolt_bridge import messages as m
from anybolt_bridge.columns import Rows
from anybolt_bridge.errors import BadValueError, ProtocolError
from anybolt_bridge.streams import INTERLEAVED

_OUTSIDE = "That lies outside the promise of exactly once"
_UNANCHORED = f"emits without anchors, so a retry of its input may repeat such an emit. {_OUTSIDE}"
_UNTRACKED = f"emits without ids and keeps no position, so a crash may lose tuples. {_OUTSIDE}"
_NO_POSITION = f"keeps no position, so what it emits again in a later run counts again. {_OUTSIDE}"


class Intake:
    def __init__(
        self,
        topology: Topology,
        paths: RequestPaths,
        sender: Sender,
        coordinator: Coordinator,
        settler: Settler,
        releaser: Releaser,
        verdicts: Verdicts,
        outbox: Outbox,
    ) -> None:
        self._paths = paths
        self._sender = sender
        self._coordinator = coordinator
        self._settler = settler
        self._releaser = releaser
        self._verdicts = verdicts
        self._outbox = outbox
        self._tracking = topology.settings().acker_executors != 0
        self._has_state = topology.state is not None
        # Their results leave the request's tree, so that a retry of it does not repeat them.
        self._detaching = paths.last & paths.repeating if self._has_state else set()
        self._named: set[str] = set()  # components that the log has named as outside the promise

    def answer(self, executor: Executor, asked: m.Emit) -> None:
        rows = Rows(asked.count, asked.columns, 0)
        direct = None if asked.direct is None else u32s(asked.direct)
        executor.process.reply(asked, self._sender.route(executor, asked, rows, direct))

    def emit(self, executor: Executor, emit: m.Emit, now: float) -> None:
        """Raises ProtocolError."""
        if emit.sizes is not None and executor.process.marks_steps:
            for part in unmixed(emit):
                self._emit(executor, part, now)
        else:
            self._emit(executor, emit, now)

    def _emit(self, executor: Executor, emit: m.Emit, now: float) -> None:
        rows = Rows(emit.count, emit.columns, emit.size / emit.count)
        direct = None if emit.direct is None else u32s(emit.direct)
        origin = executor.origin_of(emit)
        roots = executor.source.emitted(emit, rows, direct, origin, now)
        if emit.need_task_ids:
            choice = executor.process.choices.take(emit.task, emit.stream, emit.count)
        else:
            choice = self._sender.route(executor, emit, rows, direct)
        anchored = emit.base is not None and not roots
        if anchored and (executor.name, emit.stream) in self._paths.bolts_below:
            if emit.sizes is not None and executor.name in self._paths.replayed:
                emit = with_own_anchors(emit, executor.held)
            choice = self._coordinator.without_strays(executor, emit, choice)
        held, steps = HeldEmit(emit, now), executor.steps
        if executor.cleaned and not executor.process.marks_steps:
            executor.note_cleanup_output()
        if anchored:
            if self._hold_anchored(executor, held, rows, choice, origin, now):
                return
        else:
            if roots:
                held.await_trees(roots, choice)
            else:
                out = self._sender.tie(executor, emit, rows, choice, self._sender.treeless, now)
                out.trace(origin)
                held.opened(out)
            if executor.process.marks_steps:
                steps.hold_until_mark(held)
                return
            if roots:
                self._releaser.open_roots(executor, held, now)
                if self._has_state and executor.may_start_over and not executor.has_state:
                    self._name_once(executor, _NO_POSITION)
            elif self._has_state and emit.stream in (*executor.component.streams, INTERLEAVED):
                self._name_once(executor, _UNTRACKED if executor.is_spout else _UNANCHORED)
        if not steps.is_empty:
            steps.keep_in_line(held)
        elif held.out:
            self._sender.send(held.out, now)

    def needs_values(self, name: str) -> bool:
        """Whether it looks at this bolt's held tuples, to tell what its emits are for."""
        return name in self._paths.replayed or name in self._detaching

    def state(self, executor: Executor, state: m.State, now: float) -> None:
        try:
            if not (executor.is_spout or self._has_state):
                raise BadValueError("the topology has no `state:` directory")
            change = Change.of(state)
        except BadValueError as error:
            self._outbox.add(Abort(f"the state of {executor.name!r} cannot be stored: {error}"))
            executor.process.condemn()
            return
        if executor.process.marks_steps:
            executor.steps.change(state.task, change, now)
        else:
            executor.inputs.changed_state_unmarked()
            self._releaser.commit(executor, MarkedStep(now, [(state.task, change)]), now)

    def step(self, executor: Executor, mark: m.Step, now: float) -> None:
        """Raises ProtocolError."""
        if not executor.process.marks_steps:
            raise ProtocolError("it sent `step`, but had not accepted `steps`", "E6")
        # With tracking off, nothing would come again, and a bolt need not ack.
        executor.steps.mark(mark if self._tracking else m.Step(notify=mark.notify), now)

    def _hold_anchored(
        self,
        executor: Executor,
        held: HeldEmit,
        rows: Rows,
        choice: Choice,
        own: Origin | None,
        now: float,
    ) -> bool:
        """Tie it into its parents' trees. Return whether it waits for their acks."""
        emit, detaches = held.emit, executor.name in self._detaching
        parents, holds = (
            parent_places(emit, executor.held),
            executor.inputs.hold_emits_back or detaches,
        )
        if not (isinstance(parents, slice) or parents.all()):
            self._warn_of_settled(executor, emit)
        if detaches and any(it.stream != FINISH for it in executor.held.batches_of(parents)):
            self._verdicts.count_request_effect()  # it leaves before the request is sure to end
        if holds and choice.refused:
            choice = self._fail_parents(executor, emit, choice, now)
        out = self._sender.tie(executor, emit, rows, choice, DETACHED if detaches else parents, now)
        if own and not (executor.timing.declared or executor.component.coordinated):
            out.trace(executor.origins.inherited(emit, executor.held, parents))
        else:
            out.trace(own)
        if executor.name in self._paths.retried:  # a suspect request is kept apart all the way
            out.keep_apart(executor.feeder.cohort)
        held.opened(out)
        if holds:
            executor.steps.hold_anchored(held, parents)
        return holds

    def _fail_parents(self, executor: Executor, emit: m.Emit, choice: Choice, now: float) -> Choice:
        """Fail the inputs behind rows that go nowhere. Return what is left to do."""
        anchoring = Anchoring(emit, executor.held)
        orphans: dict[int, str] = {}
        for rows, failure in self._sender.report_refusals(executor, emit.stream, choice):
            refused = np.zeros(emit.count, np.bool_)
            refused[rows] = True
            if not len(places := anchoring.places_above(refused)):
                orphans |= {row: choice.refused[row] for row in rows}
            elif len(places := places[executor.held.status[places] != FAILED]):
                if anchoring.counts[rows].max() > 1:  # the retries show which of them is the cause
                    failure = replace(failure, kind="retry", alone=False)
                executor.inputs.note_withdrawn(places)
                self._settler.fail_held(executor, places, failure, now)
        return Choice(choice.shares, orphans)

    def _warn_of_settled(self, executor: Executor, emit: m.Emit) -> None:
        assert emit.base is not None
        if not executor.inputs.was_withdrawn([emit.base]):
            fate = "The new tuple is not tracked through it"
            if executor.inputs.hold_emits_back:
                fate += ". It is dropped if that failed, and a crash may lose it if that was acked"
            what, is_breach = not_held(executor, emit.base)
            text, rule = f"anchored to {what}. {fate}", "B5" if is_breach else None
            self._outbox.add(Notice("warning", text, executor, "anchor", rule=rule))

    def _name_once(self, executor: Executor, text: str) -> None:
        if executor.name not in self._named:
            self._named.add(executor.name)
            self._outbox.add(Notice("warning", text, executor))
