"""What spouts and bolts have in common."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, cast

from anybolt_client._runner import Hooks, Runner, Task
from anybolt_client._session import HostGone, Session
from anybolt_client._transport import connect
from anybolt_client.errors import abort_run, exit_now, traceback_of
from anybolt_client.state import NoState, State
from anybolt_client.values import printable

if TYPE_CHECKING:
    import logging

_LEVELS = {"trace": 0, "debug": 1, "info": 2, "warn": 3, "warning": 3, "error": 4, "critical": 4}
_GRACE_SECS = 2.0


class StateDirectory(NamedTuple):
    id: str  # It changes whenever all state is discarded.
    fresh: bool  # The user asked for that.


class Component:
    """A process with several tasks makes a deep copy of the component for each."""

    _anybolt: Task
    task_id: int
    component_name: str
    topology_name: str
    storm_conf: dict[str, Any]
    context: dict[str, Any]
    debug: bool
    pid: int
    state: State
    input_ended = False  # In a bolt's `cleanup`: true at the end of input, false at a stop.

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        """Called once, after state is restored and before any tuple."""

    def cleanup(self) -> None:
        """Called once, at an orderly end."""

    @cached_property
    def logger(self) -> "logging.Logger":
        """A logger whose records go to the host, tagged with this task."""
        from anybolt_client._logger import logger_for

        return logger_for(self)

    def under_storm(self) -> bool:
        """Whether the host lacks anybolt's extensions."""
        return not self._anybolt.runner.wire.extended

    def state_directory(self) -> StateDirectory | None:
        """None if the topology has no `state:`."""
        directory = self._anybolt.runner.session.directory
        return StateDirectory(directory["id"], bool(directory.get("fresh"))) if directory else None

    def log(self, message: object, level: str | int | None = None) -> None:
        """Log at trace, debug, info (the default), warn or error, or at a level of `logging`."""
        if isinstance(level, int):
            number = level if level <= 4 else min(4, level // 10)
        else:
            number = _LEVELS.get((level or "info").lower(), _LEVELS["info"])
        task = getattr(self, "_anybolt", None)
        if task and not task.runner.ended:
            task.runner.sender.note("log", task.id, msg=str(message), level=number)
        else:
            print(message, file=sys.stderr)

    def report_metric(self, name: str, value: Any) -> None:
        task = self._anybolt
        params = task.runner.wire.codec.freeze(value)
        task.runner.sender.note("metrics", task.id, name=printable(name), params=params)

    def raise_exception(self, exception: BaseException, tup: object = None) -> None:
        """Report an error to the host, and go on."""
        about = "" if tup is None else f"while processing {tup!r}:\n"
        task = self._anybolt
        task.runner.sender.note("error", task.id, msg=about + traceback_of(exception))

    def abort_run(self, reason: str) -> NoReturn:
        """End the whole run with status 1. Any thread may call this."""
        if task := getattr(self, "_anybolt", None):
            task.runner.sender.send_before_abort()
        abort_run(reason)

    def run(self) -> NoReturn:
        """Serve the host until it ends the conversation, and then exit."""
        transport = connect()
        status = 1
        try:
            with suppress(HostGone):
                classic = os.environ.get("ANYBOLT_DIALECT", "json")
                session = Session(transport, classic, self._extensions_for)
                self._runner_for(session).serve(Component._hooks)
            status = 0
        except SystemExit as request:
            status = request.code if isinstance(request.code, int) else int(bool(request.code))
            raise
        finally:
            transport.close()
            _exit_despite_threads(status)
        sys.exit(0)

    def _hooks(self) -> Hooks:
        return self._attach, self._after_initialize, self._before_cleanup

    def _after_initialize(self) -> None:
        """The library's own classes use these hooks, so that users' need not call `super`."""

    def _before_cleanup(self) -> None:
        pass

    def _extensions_for(self, offer: dict[str, Any], conf: dict[str, Any]) -> list[str]:
        """The keys that this component adds to its acceptance of the host's offer."""
        return []

    def _runner_for(self, session: Session) -> Runner:
        raise NotImplementedError("subclass Spout or Bolt")

    def _overrides(self, method: Callable[..., object]) -> bool:
        return getattr(getattr(self, method.__name__), "__func__", None) is not method

    def _attach(self, task: Task, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._anybolt = task
        self.task_id = task.id
        self.component_name = context.get("componentid", "")
        self.topology_name = conf.get("topology.name", "")
        self.storm_conf = conf
        self.context = context
        self.debug = bool(conf.get("topology.debug"))
        self.pid = os.getpid()
        if not hasattr(self, "state"):  # A ported component may have its own use for the name.
            session = task.runner.session
            self.state = task.state if session.has_state else cast(State, NoState(session.wire))


def _exit_despite_threads(status: int) -> None:
    """Python would wait for ever for a thread of the user's that never ends."""
    if any(not t.daemon and t is not threading.current_thread() for t in threading.enumerate()):
        timer = threading.Timer(_GRACE_SECS, exit_now, [status])
        timer.daemon = True
        timer.start()
