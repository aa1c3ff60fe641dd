"""What a supervisor and its workers tell each other."""

from typing import Any

from msgspec import Struct

from anybolt.cluster.links.peer import Keys
from anybolt.core.effects import Level
from anybolt.core.lifecycle import Status
from anybolt.core.records import Checkpoint
from anybolt.placement.scheduler import Assignment
from anybolt.topology.model import Topology
from anybolt.worker.report import WorkerReport


class WorkerConfig(Struct, frozen=True):
    topology: Topology
    assignment: Assignment
    index: int
    incarnation: int
    state_directory: str
    start: Checkpoint
    spouts: bool = True  # without them, the run only settles the tuples of `start`
    is_trial: bool = False  # its components are only started, and nothing is stored
    host: str | None = None  # on Ray, the node's address
    keys: Keys | None = None
    storage_fd: int | None = None  # on Ray, the way to the head node's disk


class WorkerStatus(Struct):
    status: Status
    report: WorkerReport | None
    address: str | None
    host: str | None
    pid: int
    log: list[tuple[Level, str, dict[str, Any]]]
