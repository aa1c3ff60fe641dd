"""The program of a worker in a process of its own. Its argument is the supervisor's socket."""

import math
import signal
import socket
import sys
from collections import deque
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from msgspec import convert

from anybolt.cluster import wire
from anybolt.cluster.errors import ControlError
from anybolt.cluster.hosting.agent import Agent
from anybolt.cluster.hosting.heap import tune_worker_process
from anybolt.cluster.hosting.messages import WorkerConfig, WorkerStatus
from anybolt.cluster.hosting.remote_storage import RemoteStorage
from anybolt.cluster.hosting.trial_storage import TrialStorage
from anybolt.core.effects import Level
from anybolt.state.storage import Storage
from anybolt.worker.errors import StartError
from anybolt.worker.log import Log
from anybolt.worker.site import Site

_MOST_WAITING_LINES = 100_000


class _ForwardedLog(Log):
    """The supervisor writes the lines, so that a run has one log wherever its workers are."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[tuple[Level, str, dict[str, Any]]] = []
        self._dropped = 0

    def write(self, level: Level, text: str, **tags: object) -> None:
        if len(self._lines) < _MOST_WAITING_LINES:
            self._lines.append((level, text, tags))
        else:
            self._dropped += 1

    def take(self) -> list[tuple[Level, str, dict[str, Any]]]:
        lines, self._lines = self._lines, []
        if self._dropped:
            lines.append(("warning", f"the log fell behind and lost {self._dropped:,} lines", {}))
            self._dropped = 0
        return lines


def _serve(connection: socket.socket, agent: Agent, log: _ForwardedLog) -> None:
    requests: deque[bytes] = deque()

    def orphaned() -> None:
        agent.worker.abort(None)
        requests.append(wire.encode(["finish", {"abort": True}]))

    stream = wire.Stream(connection, agent.worker.poller, requests.append, orphaned)
    while not agent.is_closed:
        if not requests:
            agent.turn(math.inf)
            continue
        verb, arguments = wire.decode(requests.popleft())
        if verb == "finish":  # its end must not be taken for the supervisor's
            stream.leave_poller()
        value = agent.answer(verb, arguments)
        if isinstance(value, WorkerStatus):
            value.log = log.take()
        stream.send(wire.encode_reply(value))
    stream.flush()


def _storage_for(config: WorkerConfig) -> Storage | None:
    if config.storage_fd is not None:
        to_head = socket.socket(fileno=config.storage_fd)
        return RemoteStorage(to_head, config.index, config.incarnation)
    return TrialStorage(Path(config.state_directory), True, Path()) if config.is_trial else None


def main() -> None:
    # When TERM goes to every process, the supervisor stops the workers in order. If it is gone, so
    # is the connection, which ends this process. Components would inherit SIG_IGN.
    signal.signal(signal.SIGTERM, lambda *_: None)
    with (
        socket.socket(fileno=int(sys.argv[1])) as connection,
        suppress(ConnectionError),
        ExitStack() as resources,
    ):
        _, arguments = wire.decode(wire.receive_frame(connection))
        log = _ForwardedLog()
        config = convert(arguments["config"], WorkerConfig)
        site = resources.enter_context(closing(Site()))
        try:
            agent = Agent(config, log, site, _storage_for(config))
        except StartError as error:
            wire.send_frame(connection, wire.encode_reply(ControlError(str(error))))
            return
        with closing(agent):
            wire.send_frame(connection, wire.encode_reply(None))
            tune_worker_process()
            _serve(connection, agent, log)


if __name__ == "__main__":
    main()
