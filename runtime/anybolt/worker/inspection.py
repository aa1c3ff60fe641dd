"""Answers a viewer's questions about this worker."""

from typing import Any

from anybolt.core.engine import Engine
from anybolt.core.executor import Executor
from anybolt.topology.model import Topology
from anybolt.worker.conversation import Wiretap
from anybolt.worker.log import Log
from anybolt.worker.poller import Poller


class Inspector:
    def __init__(self, topology: Topology, engine: Engine, poller: Poller, log: Log) -> None:
        pass

    def inspect(self, verb: str, arguments: dict[str, Any]) -> Any:
        raise ValueError(f"unknown verb {verb!r}")

    def wiretap(self, executor: Executor) -> Wiretap | None:
        """Asked once for each process, before its handshake."""
        return None
