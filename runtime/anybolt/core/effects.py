"""What the engine asks of the worker, beyond sending bytes."""

from typing import Literal

from msgspec import Struct

from anybolt.core.executors.executor import Executor
from anybolt.core.executors.roots import Roots
from anybolt_bridge.messages import State

Level = Literal["debug", "info", "warning", "error"]


class Notice(Struct):
    """Tell the user. Notices with the same `topic` from one executor are rate-limited."""

    level: Level
    text: str
    executor: Executor
    topic: str | None = None
    task: int | None = None


class Commit(Struct):
    """Store these changes, then call `Engine.committed`."""

    executor: Executor
    state: State


class WriteDeadLetters(Struct):
    """Write them and sync the file, then call `Engine.dead_letters_written`."""

    executor: Executor
    roots: Roots
    reason: str
    rejected: bool = False  # the source could not read them, so they were never sent


class Kill(Struct):
    """This executor has hung. End its process, then call `Engine.lost`."""

    executor: Executor
    reason: str


class Abort(Struct):
    """The run cannot go on."""

    reason: str


Effect = Notice | Commit | WriteDeadLetters | Kill | Abort
