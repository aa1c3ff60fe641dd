"""The run of a submitted topology, which has a log file in place of a terminal."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress

from anybolt.cluster.control.home import log_path, private_folder
from anybolt.cluster.control.summary import summary
from anybolt.cluster.errors import ControlError
from anybolt.cluster.supervisor.supervisor import Supervisor
from anybolt.core.effects import Level
from anybolt.core.lifecycle import Stage
from anybolt.worker.log import Log

_MOST_LOG_BYTES = 32 << 20


class FileLog(Log):
    """It takes over this process's standard error, and keeps one older file."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._path = log_path(name)

    def begin(self) -> None:
        private_folder("logs")
        with suppress(FileNotFoundError):
            self._path.replace(f"{self._path}.1")
        file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.dup2(file, sys.stderr.fileno())
        os.close(file)

    def write(self, level: Level, text: str, **tags: object) -> None:
        super().write(level, text, **tags)
        with suppress(OSError):  # a full disk must not stop the work
            if os.fstat(sys.stderr.fileno()).st_size > _MOST_LOG_BYTES:
                self.begin()


def complete(
    supervisor: Supervisor, log: FileLog, tell: Callable[[ControlError | None], None]
) -> None:
    """Call `tell` once: when every component has started, or with the reason why not."""
    started = False

    def observe(stage: Stage, _: object) -> None:
        nonlocal started
        if stage is not Stage.STARTING and not started:
            started = True
            supervisor.log.write("info", f"{supervisor.name} is running")
            tell(None)

    try:
        log.begin()
    except OSError as error:
        supervisor.abort(f"cannot write the log: {error}")
    problems = [f"the supervisor failed; see {log_path(supervisor.name)}"]
    try:
        result = supervisor.complete(
            observe, lambda end: print(summary(supervisor.name, end), file=sys.stderr)
        )
        problems = result.problems
    finally:
        if not started:
            tell(ControlError("\n".join(problems)))
