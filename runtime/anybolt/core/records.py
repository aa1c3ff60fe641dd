"""What the engine hands to the store, and gets back from it. All of it is plain data."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec import Struct

from anybolt_bridge.columns import Column, PackedRows
from anybolt_bridge.errors import BadValueError
from anybolt_bridge.messages import State

TaskKey = tuple[str, int]  # the component, and the task's index within it
# Where a tuple came from: a component, and a file or partition of its, or else a task's index.
Origin = tuple[str, str | int]
Listing = tuple[Origin, ...] | None  # a spout task's origins that have not ended, once known

_CHANGE_OVERHEAD_BYTES = 2048  # so that many tiny changes count for something too
_read_times = msgspec.msgpack.Decoder(list[float | None]).decode


class Change(NamedTuple):
    """One `state` message, with its columns as they came."""

    keys: bytes
    values: bytes
    expires: bytes | None = None
    deleted: bytes | None = None

    @staticmethod
    def of(state: State) -> "Change":
        """Raises BadValueError unless it could be read back."""
        count = state.keys.checked_length()
        if state.values.checked_length() != count:
            raise BadValueError("`keys` and `values` differ in length")
        if state.deleted:
            state.deleted.checked_length()
        try:
            if state.expires and len(_read_times(state.expires.packed())) != count:
                raise BadValueError("`keys` and `expires` differ in length")
        except msgspec.DecodeError as error:
            raise BadValueError(f"`expires` is not a list of times: {error}") from error
        rest = [column.packed() if column else None for column in (state.expires, state.deleted)]
        return Change(state.keys.packed(), state.values.packed(), *rest)

    def as_message(self, task: int) -> State:
        rest = [Column(packed) if packed else None for packed in (self.expires, self.deleted)]
        return State(task, Column(self.keys), Column(self.values), *rest)

    @property
    def size(self) -> int:
        return sum(len(packed) for packed in self if packed) + _CHANGE_OVERHEAD_BYTES


class Envelope(Struct, frozen=True):
    """Where some tuples come from, and where they are going."""

    sender: TaskKey
    stream: str
    fields: tuple[str, ...]
    receiver: TaskKey | None = None  # with None, they have yet to be routed to the subscribers
    direct: TaskKey | None = None  # the target that such tuples name
    number: int = 0  # for an exact sink, that of the first tuple; the others follow on
    partly_done: bool = False  # some of their output has left, so another delivery repeats it
    unsent: bool = False  # they were still with the sender, so they go after those that had left
    origin: Origin | None = None
    # Only in a stored piece of interleaved rows: each of the sender's streams, with its fields.
    streams: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @property
    def holder(self) -> TaskKey:
        """The task whose worker has such tuples."""
        return self.receiver or self.sender


class InFlight(Struct):
    envelope: Envelope
    rows: PackedRows


class Piece(Struct):
    """Tuples in flight, as rows of a block that this part or an earlier one has stored."""

    envelope: Envelope
    block: int  # unique among the blocks of one worker in one epoch and incarnation
    rows: bytes | None  # u32s; None stands for all


class DeadLetters(Struct):
    """With a receiver in the envelope, that task failed them. With none, they are roots."""

    envelope: Envelope
    rows: PackedRows
    reason: str | list[str]  # one for all, or one for each
    rejected: bool = False  # the source could not read them, so they were never sent

    @property
    def reasons(self) -> list[str]:
        return [self.reason] * self.rows.length if isinstance(self.reason, str) else self.reason


class Heard(NamedTuple):
    origin: Origin
    time: float  # the latest that has come from it
    at: float  # the Unix time of its last tuple's arrival


class TimeRecord(Struct, frozen=True):
    """The times that a task of a window or a join has had. `executors/tally.py` explains them."""

    watermark: float = -math.inf
    greatest: float = -math.inf  # of those that are believed
    heard: tuple[Heard, ...] = ()
    believed: int = 0  # how many
    suspected: int = 0
    recent: tuple[float, ...] = ()  # the last few suspects
    suspects: tuple[tuple[Origin | None, float], ...] = ()


def latest_heard(records: Iterable[TimeRecord]) -> dict[Origin, Heard]:
    """What several tasks together have had from each origin."""
    merged: dict[Origin, Heard] = {}
    for it in (it for record in records for it in record.heard):
        other = merged.get(it.origin, it)
        merged[it.origin] = Heard(it.origin, max(it.time, other.time), max(it.at, other.at))
    return merged


class TaskRecord(Struct, frozen=True):
    """What the worker keeps about a task."""

    acked_number: int = 0  # an exact sink is done with its tuples up to this number
    last_number: int = 0  # the highest that any of its tuples has been given
    may_repeat: int = 0  # tuples that it has emitted, and that a new process may emit again
    has_memory: bool = False  # its process may keep in memory what it got from acked tuples
    times: TimeRecord | None = None
    written_number: int = 0  # the last that an exact sink has acked itself, and so has stored

    def numbers(self) -> "TaskRecord":
        """With only an exact sink's numbers."""
        return TaskRecord(self.acked_number, self.last_number, written_number=self.written_number)


class Part(Struct):
    """One worker's share of a checkpoint, which counts once all `workers` parts are stored."""

    epoch: int
    number: int  # one more than that of the last checkpoint that counts
    worker: int
    incarnation: int
    workers: int
    changes: list[tuple[TaskKey, Change]]  # since its last part, in order
    letters: list[DeadLetters]  # likewise
    blocks: dict[int, PackedRows]  # those that no earlier part has
    # These two replace all that earlier checkpoints said. Pieces are in the order of delivery.
    pieces: list[Piece]
    tasks: list[tuple[TaskKey, TaskRecord]]
    redriven: bytes = b""  # the marks of the dead letters that it has taken back since its last


class Checkpoint(Struct):
    """All that a worker starts from, other than its tasks' state."""

    epoch: int = 0
    number: int = 0
    directory_id: str = ""
    fresh: bool = False  # the directory was made by `--fresh`
    component_ids: dict[str, str] = {}  # each changes when its component's state is replaced
    in_flight: list[InFlight] = []
    tasks: list[tuple[TaskKey, TaskRecord]] = []
