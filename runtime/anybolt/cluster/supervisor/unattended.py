"""The run of a submitted topology, which has a log file in place of a terminal."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from anybolt.cluster.control.home import log_path, start_log_path
from anybolt.cluster.control.summary import write_summary
from anybolt.cluster.errors import ControlError
from anybolt.cluster.supervisor.supervisor import Supervisor
from anybolt.core.effects import Level
from anybolt.state.files import make_private
from anybolt.state.home import private_folder
from anybolt.worker.log import Log, LogFormat

_MOST_LOG_BYTES = 32 << 20


class FileLog(Log):
    """It takes over this process's standard error, and keeps one older file.

    It has a file apart until `keep` is called, so a start that fails displaces no run's log.
    """

    def __init__(self, name: str, log_format: LogFormat) -> None:
        super().__init__(log_format)
        self._kept_path = log_path(name)
        self.path = start_log_path(name)

    def begin(self) -> None:
        for older in private_folder("logs").iterdir():
            make_private(older)
        _set_aside(self.path)
        file = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.dup2(file, sys.stderr.fileno())
        os.close(file)

    def keep(self) -> None:
        with suppress(OSError):  # it then goes on where it is
            _set_aside(self._kept_path)
            Path(f"{self.path}.1").unlink(missing_ok=True)
            self.path = self.path.replace(self._kept_path)

    def write(self, level: Level, text: str, **tags: object) -> None:
        super().write(level, text, **tags)
        with suppress(OSError):  # a full disk must not stop the work
            if os.fstat(sys.stderr.fileno()).st_size > _MOST_LOG_BYTES:
                self.begin()


def _set_aside(path: Path) -> None:
    with suppress(FileNotFoundError):
        path.replace(f"{path}.1")


def complete(
    supervisor: Supervisor, log: FileLog, tell: Callable[[ControlError | None], None]
) -> None:
    """Call `tell` once: when every component has started, or with the reason why not."""
    started = False

    def on_running() -> None:
        nonlocal started
        started = True
        log.keep()
        supervisor.log.write("info", f"{supervisor.name} is running", kind="running")
        tell(None)

    try:
        log.begin()
    except OSError as error:
        supervisor.abort(f"cannot write the log: {error}")
    problems = ["the supervisor failed"]
    try:
        result = supervisor.complete(
            None, on_running, lambda end: write_summary(supervisor.name, end, log)
        )
        problems = result.problems or ["it was stopped before it had started"]
    finally:
        if not started:
            where = [f"The log of this attempt is {log.path}"] * os.path.isfile(log.path)
            tell(ControlError("\n".join(problems + where)))
