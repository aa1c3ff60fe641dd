"""A worker's account of itself, as plain data."""

from msgspec import Struct

from anybolt.core.acking.verdicts import Losses
from anybolt.core.executors.stats import Stats


class ExecutorReport(Struct):
    component: str
    tasks: tuple[int, ...]
    worker: int
    pid: int | None
    dialect: str | None
    phase: str
    queued: int  # waiting in the worker
    held: int  # sent to it and not settled
    pending: int  # roots with no verdict yet
    outage: str | None
    stats: Stats


class WorkerReport(Struct):
    executors: list[ExecutorReport]
    losses: Losses
    lost_memory: list[str] = []  # bolts that restarted, and may have lost acked work
    aborted: bool = False
    failure: str | None = None
