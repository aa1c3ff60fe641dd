"""How a supervisor starts and reaches its workers, and the way to do so on one machine."""

import os
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Collection
from typing import Any, Protocol

from anybolt.cluster import wire
from anybolt.topology.model import Topology
from anybolt.worker.launch import RUN_SCRATCH
from anybolt.worker.site import Site
from anybolt_bridge.child import describe_status
from anybolt_bridge.guardian import GRACE_SECS, Guardian, end_group

_LEAST_PATIENCE_SECS = 30.0
_WORKER_MAIN = "anybolt.cluster.hosting.worker_main"


class WorkerHandle(Protocol):
    """One life of one worker. Replies come on the supervisor's loop, in the requests' order."""

    def ask(self, verb: str, arguments: dict[str, Any], then: wire.Reply) -> None: ...

    def close(self) -> None: ...


class Hosting:
    review_secs: float  # between two looks at busy workers
    patience_secs: float  # for an answer, before a worker counts as hung
    sees_new_code = False  # a worker that starts now runs what the topology's folder has now
    pinned: Collection[str] = ()  # components that must run in worker 0

    def start(self, index: int, workers: int, on_loss: Callable[[str], None]) -> WorkerHandle:
        """Its first request is "begin", with its `WorkerConfig`."""
        raise NotImplementedError

    def release(self, index: int) -> None:
        """This worker will not be started again."""

    def close(self) -> None:
        """The run is over."""


def patience_secs(topology: Topology) -> float:
    return max(topology.settings().subprocess_timeout_secs, _LEAST_PATIENCE_SECS)


class WorkerProcess:
    """It shares the caller's standard streams. Secrets reach it through `connection` alone."""

    def __init__(self, guardian: Guardian, pass_fds: Collection[int] = (), **env: str) -> None:
        self._guardian = guardian
        self.connection, theirs = socket.socketpair()
        with theirs:
            # -P keeps the user's files from shadowing modules, and the session keeps Ctrl-C away.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", _WORKER_MAIN, str(theirs.fileno())],
                pass_fds=[theirs.fileno(), *pass_fds],
                start_new_session=True,
                env=os.environ | env,
            )
        guardian.watch(self._process.pid)

    def end(self) -> str:
        """Return how it ended. It goes by itself once the connection closes, unless it hangs."""
        self.connection.close()
        if self._process.returncode is None:
            try:
                self._process.wait(2 * GRACE_SECS)
            except subprocess.TimeoutExpired:
                end_group(self._process)
            self._guardian.release(self._process.pid)
        return describe_status(self._process.returncode)


class _LocalProcess:
    def __init__(self, site: Site, on_loss: Callable[[str], None]) -> None:
        self._process = WorkerProcess(site.guardian, (), **{RUN_SCRATCH: str(site.scratch)})
        self._waiting: deque[wire.Reply] = deque()
        self._stream = wire.Stream(
            self._process.connection,
            site.poller,
            lambda frame: self._waiting.popleft()(wire.decode_reply(frame)),
            lambda: on_loss(self._process.end()),
        )

    def ask(self, verb: str, arguments: dict[str, Any], then: wire.Reply) -> None:
        self._waiting.append(then)
        self._stream.send(wire.encode([verb, arguments]))

    def close(self) -> None:
        self._stream.close()
        self._process.end()


class ThisMachine(Hosting):
    review_secs = 0.025
    sees_new_code = True

    def __init__(self, topology: Topology, site: Site) -> None:
        self.patience_secs = patience_secs(topology)
        self._site = site

    def start(self, index: int, workers: int, on_loss: Callable[[str], None]) -> WorkerHandle:
        return _LocalProcess(self._site, on_loss)
