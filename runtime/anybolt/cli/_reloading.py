"""`anybolt run --watch`: a run that takes up each save, and outlasts any mistake in one."""

import signal
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from anybolt.cli._running import completed, prepared
from anybolt.cluster.control.control import Control
from anybolt.cluster.errors import ControlError
from anybolt.cluster.supervisor.signals import STOPPING
from anybolt.cluster.supervisor.supervisor import Supervisor
from anybolt.core.lifecycle import Stage
from anybolt.topology.loader import load_topology
from anybolt.topology.model import Topology
from anybolt.topology.problems import TopologyError
from anybolt.topology.sources import Stamps, discard_stale_bytecode, stamps, stamps_of, stamps_under
from anybolt.worker.log import Log

_LOOK_SECS = 0.2
_MOST_TIME_LOOKING = 0.05  # as a share, for a folder with very many files


class _Saves:
    def __init__(self, file: Path) -> None:
        self._file = file.absolute()
        self.topology: Topology | None = None
        self._pause = _LOOK_SECS
        self._taken_at = 0
        self._seen: set[Path] = set()
        self.take()

    def take(self) -> None:
        """All that has been saved so far is about to be read."""
        # A file's time comes from a coarser clock than ours, so the two are not compared.
        found = self._look()
        self._taken_at, self._seen = max(found.values(), default=0), set(found)

    def give_back(self) -> None:
        self._taken_at = 0

    def wait(self, cancelled: threading.Event) -> bool:
        """Return True once something is new, and the editor has finished writing it."""
        last = None
        while not cancelled.wait(self._pause):
            before, last = last, self._look()
            has_lost = not all(map(Path.exists, self._seen - last.keys()))
            is_new = has_lost or max(last.values(), default=0) > self._taken_at
            if is_new and last == before:
                return True
        return False

    def _look(self) -> Stamps:
        began = time.monotonic()
        code = stamps_of(self.topology) if self.topology else stamps_under(self._file.parent)
        self._pause = max(_LOOK_SECS, (time.monotonic() - began) / _MOST_TIME_LOOKING)
        return code | stamps({self._file})


def run_watched(file: Path, log: Log, options: dict[str, Any]) -> int:
    """Until it is stopped. Return the status of the last run."""
    saves = _Saves(file)
    while True:
        status, was_stopped = _run_once(file, log, options, saves)
        if was_stopped:
            return status
        try:
            for each in STOPPING:
                if signal.getsignal(each) != signal.SIG_IGN:
                    signal.signal(each, signal.default_int_handler)
            log.write("info", "waiting for a change; Ctrl-C ends", kind="waiting")
            saves.wait(threading.Event())
        except KeyboardInterrupt:
            return status


def _run_once(file: Path, log: Log, options: dict[str, Any], saves: _Saves) -> tuple[int, bool]:
    saves.take()
    try:
        saves.topology = topology = load_topology(file)
    except TopologyError as error:
        log.write("error", str(error), kind="start_failed")
        return 2, False
    discard_stale_bytecode(stamps_of(topology))
    if not (supervisor := prepared(topology, log, **options)):
        return 1, False
    ended = threading.Event()
    reloader = threading.Thread(target=_reload_saves, args=[supervisor, saves, ended], daemon=True)
    reloader.start()
    try:
        return completed(supervisor).status, supervisor.run.lifecycle.stopping
    finally:
        ended.set()
        reloader.join()


def _reload_saves(supervisor: Supervisor, saves: _Saves, ended: threading.Event) -> None:
    control, run = Control(supervisor.name, supervisor.call), supervisor.run
    while saves.wait(ended):
        if run.lifecycle.outward_stage is not Stage.RUNNING or run.lifecycle.change:
            continue
        saves.take()
        with suppress(ControlError):  # the run's log says why
            control.reload(drop_state=True)
        if run.lifecycle.outward_stage is not Stage.RUNNING:  # it ended first
            saves.give_back()
        saves.topology = run.pool.topology
