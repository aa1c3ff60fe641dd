"""What the engine asks of the worker, beyond sending bytes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from anybolt.core.executors.roots import Roots
from anybolt_bridge.messages import State

if TYPE_CHECKING:
    from anybolt.core.executors.executor import Executor

Level = Literal["debug", "info", "warning", "error"]


@dataclass(slots=True)
class Notice:
    """Tell the user. Notices with the same `topic` from one executor are rate-limited."""

    level: Level
    text: str
    executor: "Executor"
    topic: str | None = None
    task: int | None = None


@dataclass(slots=True)
class Commit:
    """Store these changes, then call `Engine.committed`."""

    executor: "Executor"
    state: State


@dataclass(slots=True)
class Bury:
    """Write these dead letters and sync them, then call `Engine.buried`."""

    roots: Roots
    reason: str
    rejected: bool = False


@dataclass(slots=True)
class Kill:
    """This executor has hung. End its process, then call `Engine.lost`."""

    executor: "Executor"
    reason: str


@dataclass(slots=True)
class Abort:
    """The run cannot go on."""

    reason: str


Effect = Notice | Commit | Bury | Kill | Abort
