"""An executor's place in the worker, which one client after another fills."""

import math
from functools import partial

from anybolt.core.executors.executor import Executor
from anybolt.core.executors.process import Phase
from anybolt.worker.context import WorkerContext
from anybolt.worker.conversation import Conversation
from anybolt.worker.faults import Fault, in_unfinished
from anybolt.worker.handshake import terms_for
from anybolt.worker.report import ExecutorReport
from anybolt_bridge.channel import Channel
from anybolt_bridge.messages import Greeted, State

_SLOW_START_SECS = 5.0


class ExecutorSlot:
    """Subclasses say where clients come from, and what happens when one goes."""

    def __init__(self, executor: Executor, context: WorkerContext) -> None:
        self.executor = executor
        self._context = context
        self.conversation: Conversation | None = None
        self.pid: int | None = None
        self.wake_at = math.inf if executor.process.phase is Phase.GONE else 0.0
        self._came_at = math.inf
        self._greeted = self._has_state = False

    def tend(self, now: float) -> None:
        """Do what is due, and set `wake_at`."""
        raise NotImplementedError

    def lose(self, fault: Fault | None) -> None:
        """The client has to go, or with no fault, seems to have gone."""
        raise NotImplementedError

    def explain_hang(self, why: str) -> Fault:
        process = self.executor.process
        what = f"hung in {process.current_call()}: {why}" if process.owed else why
        return Fault(what, is_hang=True)

    def say_goodbye(self) -> None:
        if self.conversation:
            self.conversation.say_goodbye()

    def has_left(self) -> bool:
        return True

    def terminate(self) -> None:
        """Send TERM, if the process is the worker's to end."""

    def close(self) -> None:
        self._hang_up()

    def report(self) -> ExecutorReport:
        executor, outage = self.executor, self.executor.outage
        left = executor.source.left()
        unreachable = next(filter(None, (it.outage for it in left.values())), None)
        return ExecutorReport(
            executor.name,
            executor.tasks,
            executor.inbox.worker,
            self.pid,
            executor.process.dialect,
            executor.process.phase.name.lower(),
            executor.inbox.queued + executor.inputs.waiting,
            executor.held.count,
            executor.source.pending,
            outage.failure.reason if outage else unreachable,
            executor.stats.snapshot(),
            executor.backlog,
            left,
            executor.process.silent_secs(self._context.poller.now),
        )

    def _converse(self, channel: Channel) -> None:
        context = self._context
        terms = terms_for(
            context.topology,
            self.executor,
            str(context.scratch / "pids"),
            context.start,
            context.state_directory,
        )
        self._has_state = terms.state
        wiretap = context.inspector.wiretap(self.executor)
        self.conversation = Conversation(
            self.executor,
            terms,
            channel,
            context.engine,
            context.poller,
            self._greet,
            self.lose,
            wiretap,
        )

    def _hang_up(self) -> None:
        if self.conversation:
            self.conversation.close()
        self.conversation = None

    def _expect(self, now: float) -> None:
        self._came_at, self._greeted = now, False

    def _has_read_all(self) -> bool:
        """As far as can be told."""
        return self.conversation is not None

    def _unfinished(self) -> Fault | None:
        return in_unfinished(*self.conversation.session.position()) if self.conversation else None

    def _check_start(self, now: float) -> None:
        if self._greeted:
            return
        waited, limit = now - self._came_at, self.executor.settings.subprocess_start_timeout_secs
        if waited > limit:
            key = "topology.subprocess.start.timeout.secs"
            self.lose(self._start_fault(f"did not answer the handshake in {limit:g} s ({key})"))
        elif waited > _SLOW_START_SECS:
            fault = self._start_fault("has not answered the handshake yet")
            self._context.tell(self.executor, "warning", f"{fault.what}. {fault.hint}", "start")
            if fault.rules:
                self._context.refer_to_protocol(self.executor, fault.rules)

    def _start_fault(self, what: str) -> Fault:
        component = self.executor.component
        if component.dialect != "msgpack" and (fault := self._unfinished()):
            return Fault(f"{what}: it {fault.what}", fault.rules, fault.advice)
        is_suspect = self._has_read_all() and not (component.attach or component.use)
        return Fault(what, ("H1", "F4") if is_suspect else (), self._start_hint())

    def _start_hint(self) -> str:
        component = self.executor.component
        unfinished = self.conversation.session.position()[1][:200] if self.conversation else b""
        wrote = f"It wrote {unfinished!r}. " if unfinished else ""
        if component.transport == "zmq" and not self.conversation:
            return "Does its client connect to ANYBOLT_ENDPOINT? If not, remove `transport: zmq`"
        if component.dialect == "msgpack":
            return f"{wrote}If it speaks JSON, remove `dialect: msgpack`"
        return (
            f"{wrote}Does it flush its output? If it speaks msgpack, set `dialect: msgpack`. "
            "For a plain program that reads and writes lines, use `script:`"
        )

    def _greet(self, greeted: Greeted) -> None:
        context, executor = self._context, self.executor
        self._greeted = True
        context.engine.greeted(executor, greeted, context.poller.now)
        if greeted.extended and self._has_state:
            context.load_state(executor, partial(self._restore, self.conversation))
        else:
            context.engine.start(executor, (), context.poller.now)

    def _restore(self, conversation: Conversation | None, states: list[State]) -> None:
        if conversation is self.conversation:
            self._context.engine.start(self.executor, states, self._context.poller.now)

    def _vacate(self, reason: str, run_goes_on: bool = True) -> None:
        """Tell the engine that the client has gone, and note if its memory went with it."""
        if run_goes_on and self.executor.has_memory_to_lose:
            self._context.note_lost_memory(self.executor)
        self._context.engine.lost(self.executor, reason, self._context.poller.now)
