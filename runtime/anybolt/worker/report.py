"""A worker's account of itself, as plain data."""

from msgspec import Struct, field

from anybolt.core.acking.verdicts import Losses
from anybolt.core.executors.stats import Stats
from anybolt.core.executors.unread import Left
from anybolt.core.watermarks.marks import Mark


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
    backlog: int = 0  # see `Executor.backlog`
    left: dict[int, Left] = {}  # by task, for a spout that reports it
    silent_secs: float = 0.0  # in the middle of a call


class WorkerReport(Struct):
    executors: list[ExecutorReport]
    losses: Losses
    lost_memory: list[str] = field(name="amnesiacs")  # bolts that restarted after taking input
    aborted: bool
    failure: str | None
    broken_promises: list[str] = []  # where something may count twice
    marks: dict[str, Mark] = {}  # by bolt
    checkpoint_age_secs: float | None = None  # None without `state:`
    disk_outage: str | None = None
