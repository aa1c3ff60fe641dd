"""What the engine asks of the worker, beyond sending bytes."""

from typing import Literal

from msgspec import Struct

from anybolt.core.batch import Batch
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.roots import Roots
from anybolt.core.records import Change, DeadLetters, Part, TaskKey

Level = Literal["debug", "info", "warning", "error"]


class Notice(Struct):
    """Tell the user. Notices with the same `topic` from one executor are rate-limited."""

    level: Level
    text: str
    executor: Executor
    topic: str | None = None
    task: int | None = None
    rule: str | None = None  # of SPEC.md, which the client has broken
    is_guess: bool = False  # it has only probably
    fields: dict[str, object] = {}  # for a log in JSON


class Commit(Struct):
    """With no `state:`, keep these for spouts that restart. Then call `Engine.committed`."""

    changes: list[tuple[TaskKey, Change]]


class SavePart(Struct):
    """Store this, then call `Engine.part_saved`."""

    part: Part


class WriteDeadLetters(Struct):
    """With no `state:`, write them and sync the file. Then call `Engine.dead_letters_written`."""

    executor: Executor
    letters: DeadLetters
    tuples: Roots | Batch


class Kill(Struct):
    """This executor has hung, or must start again from its stored state.

    End its process, then call `Engine.lost`."""

    executor: Executor
    reason: str
    is_hung: bool = False


class Abort(Struct):
    """The run cannot go on."""

    reason: str


Effect = Notice | Commit | SavePart | WriteDeadLetters | Kill | Abort
