"""Running topologies from a Python program."""

import os
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress

from anybolt.cluster.control.control import Control
from anybolt.cluster.control.overview import Overview
from anybolt.cluster.control.result import Result
from anybolt.cluster.errors import NotRunningError
from anybolt.cluster.supervisor.supervisor import Supervisor
from anybolt.topology.functions import loading_problem
from anybolt.topology.model import Topology
from anybolt.worker.errors import StartError
from anybolt.worker.log import Log, LogFormat


class RunningTopology(Control):
    def __init__(self, supervisor: Supervisor, started: Future[bool]) -> None:
        super().__init__(supervisor.name, supervisor.call)
        self._supervisor = supervisor
        self._started = started
        self._result: Future[Result] = Future()
        threading.Thread(target=self._complete, name=f"anybolt {self.name}", daemon=True).start()

    @property
    def is_alive(self) -> bool:
        return not self._result.done()

    def wait(self, timeout: float | None = None) -> Result:
        """Wait for it to end. Raises TimeoutError, and leaves it running, if it takes longer."""
        return self._result.result(timeout)

    def kill(self, wait: float | None = None) -> Result:
        """Stop the spouts, drain for at most `wait` or one message time-out, and clean up."""
        self._supervisor.stop(wait)
        return self.wait()

    def _complete(self) -> None:
        try:
            result = self._supervisor.complete(None, lambda: self._started.set_result(True))
            self._result.set_result(result)
        except BaseException as error:
            self._result.set_exception(error)
        if not self._started.done():
            self._started.set_result(False)


class LocalCluster:
    """Topologies that end with this program, or with the `with` block."""

    def __init__(self, log_format: LogFormat = "text") -> None:
        self._log_format = log_format
        self._topologies: dict[str, RunningTopology] = {}
        self._supervisors: dict[str, Supervisor] = {}

    def submit(
        self,
        topology: Topology,
        *,
        until_idle: float | None = None,
        fresh: bool = False,
        keep_open: bool = False,
    ) -> RunningTopology:
        """Return once every component has started. Raises StartError if one cannot."""
        if problem := loading_problem():
            raise StartError(problem)
        if topology.name in self._topologies and self._topologies[topology.name].is_alive:
            raise StartError(f"a topology named {topology.name!r} is running already")
        log = Log(self._log_format)
        supervisor = Supervisor(
            topology, log, until_idle=until_idle, fresh=fresh, keep_open=keep_open
        )
        started: Future[bool] = Future()
        self._supervisors[topology.name] = supervisor
        running = self._topologies[topology.name] = RunningTopology(supervisor, started)
        if not started.result():
            raise StartError("\n".join(running.wait().problems))
        return running

    def list_topologies(self) -> list[Overview]:
        found = []
        for running in self._topologies.values():
            with suppress(NotRunningError):
                found.append(running.overview())
        return found

    def deactivate(self, name: str) -> None:
        self._find(name).deactivate()

    def activate(self, name: str) -> None:
        self._find(name).activate()

    def rebalance(
        self,
        name: str,
        workers: int | None = None,
        executors: Mapping[str, int] | None = None,
        *,
        drop_state: bool = False,
        wait: float | None = None,
    ) -> dict[str, int]:
        return self._find(name).rebalance(workers, executors, drop_state=drop_state, wait=wait)

    def reload(
        self,
        name: str,
        source: Topology | str | os.PathLike[str] | None = None,
        *,
        drop_state: bool = False,
        wait: float | None = None,
        trial: bool = True,
    ) -> None:
        self._find(name).reload(source, drop_state=drop_state, wait=wait, trial=trial)

    def kill(self, name: str, wait: float | None = None) -> Result:
        return self._find(name).kill(wait)

    def shutdown(self) -> None:
        for supervisor in self._supervisors.values():
            supervisor.stop()
        for running in self._topologies.values():
            running.wait()

    def __enter__(self) -> "LocalCluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def _find(self, name: str) -> RunningTopology:
        if name not in self._topologies:
            raise KeyError(f"no topology named {name!r} was submitted")
        return self._topologies[name]
