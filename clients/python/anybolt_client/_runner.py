"""The loop that turns the host's events into calls of user code, for spouts and bolts alike."""

import copy
import gc
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from anybolt_bridge.memory import tune_for_batches
from anybolt_client._hook_checks import check_plain, check_spelling, check_state
from anybolt_client._journal import Journal
from anybolt_client._outbox import Outbox
from anybolt_client._sender import Sender
from anybolt_client._session import HostGone, Session
from anybolt_client._streams import Streams
from anybolt_client._wire import Event
from anybolt_client.errors import abort_run
from anybolt_client.state import State

# A component hands over its private hooks: `_attach`, `_after_initialize` and `_before_cleanup`.
Hooks: TypeAlias = tuple[Callable[..., None], Callable[[], None], Callable[[], None]]


class Task:
    """One copy of the component, with its state."""

    def __init__(self, runner: Any, task_id: int, component: Any) -> None:
        self.runner = runner
        self.id = task_id
        self.component = component
        self.journal = Journal(runner.wire)
        self.state = State(self.journal)

    def call(self, function: Callable[..., object], *arguments: Any) -> None:
        """Call user code. An exception ends the process."""
        function(*arguments)
        self.journal.end_call()


class Runner:
    """Gives each event to the method `on_<type>`, all on one thread. Owns the tasks and alarms."""

    role: str

    def __init__(self, component: Any, session: Session) -> None:
        if session.role not in (None, self.role):
            name = type(component).__name__
            abort_run(f"{name} is a {self.role}, but the topology runs it as a {session.role}")
        check_plain(type(component))
        self.session = session
        self.wire = session.wire
        self.ended = False
        components = [component, *(_copy(component) for _ in session.tasks[1:])]
        self.tasks = {n: Task(self, n, one) for n, one in zip(session.tasks, components)}
        self.streams = Streams(session, is_bolt=self.role == "bolt")
        self.outbox = Outbox(session, self.streams)
        self.sender = Sender(session, self.outbox, {n: t.journal for n, t in self.tasks.items()})
        self._alarms: dict[Task, tuple[float, Callable[[], object]]] = {}

    def serve(self, hooks_of: Callable[[Any], Hooks]) -> None:
        self._hooks = {task: hooks_of(task.component) for task in self.tasks.values()}
        # The host must be able to tell which request a spout's emit or `done` answers.
        is_spout = self.role == "spout"
        events, sender = self.session.events, self.sender
        stored = self.tasks.values() if self.session.directory else ()
        gc.disable()  # until `start`: restoring state makes many objects and no garbage
        try:
            while True:
                if not events:
                    self.wait()
                sender.begin_round()
                while events:
                    event = events.popleft()
                    if handler := getattr(self, "on_" + event["type"], None):
                        handler(event)
                    if event["type"] != "state":
                        sender.answer(event.get("syncs", 1), is_spout)
                if self._alarms:
                    self._ring_alarms()
                for task in stored:
                    check_state(task.component)
                sender.end_round()
        except HostGone:
            self.ended = True
            if not self.wire.extended:
                self.on_cleanup({})  # Storm has no other way to say that the end has come.
        except BaseException:
            sender.send_before_crash(with_emits=is_spout)
            raise
        finally:
            self.ended = True
            sender.lock.acquire()  # No other thread may write from here on.

    def wait(self) -> None:
        """For an event or an alarm."""
        self.session.wait(self._time_to_alarm() if self._alarms else None)

    def set_alarm(self, task: Task, secs: float, function: Callable[[], object]) -> None:
        self._alarms[task] = (time.monotonic() + secs, function)

    def _time_to_alarm(self) -> float:
        return max(0, min(when for when, _ in self._alarms.values()) - time.monotonic())

    def _ring_alarms(self) -> None:
        for task, (when, callback) in list(self._alarms.items()):
            if when <= time.monotonic():
                del self._alarms[task]
                self.call(task, callback)

    def call(self, task: Task, function: Callable[..., object], *arguments: Any) -> None:
        """Call user code that has no input."""
        task.call(function, *arguments)

    def on_state(self, event: Event) -> None:
        self.tasks[event["task"]].journal.restore(event)

    def on_start(self, event: Event) -> None:
        tune_for_batches()
        gc.enable()
        # It has an entry for each task, so a copy for each would grow with their square.
        owners = self.session.context.get("task->component")
        shared = {id(owners): owners}
        for task, (attach, after_initialize, _) in self._hooks.items():
            conf, context = copy.deepcopy((self.session.conf, self.session.context), {**shared})
            context["taskid"] = task.id
            attach(task, conf, context)
            task.call(task.component.initialize, conf, context)
            if task.id == self.session.tasks[0]:  # not sooner, as `initialize` may make settings
                check_spelling(task.component)
            self.call(task, after_initialize)
        with self.sender.lock:
            self.sender.encode(between_calls=True)

    def on_cleanup(self, event: Event) -> None:
        for task, (_, _, before_cleanup) in self._hooks.items():
            task.component.input_ended = bool(event.get("finished"))
            self.call(task, before_cleanup)
            self._alarms.pop(task, None)
            task.call(task.component.cleanup)

    def settled(self, event: Event) -> list[tuple[Task, Sequence[Any]]]:
        """The users' ids that an `ack` or a `fail` is about. None stands for no id."""
        with self.sender.lock:
            settled = self.outbox.tracked.settle(event["ranges"])
        return [(self.tasks[task], ids) for task, ids in settled]


def _copy(component: Any) -> Any:
    try:
        return copy.deepcopy(component)
    except Exception as error:
        abort_run(
            f"{type(component).__name__} cannot be copied for each of its tasks ({error}). "
            "Open files, locks and connections in `initialize`, not in `__init__`."
        )
