"""What the client needs of a dialect. Events and commands have the batch dialect's shape."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from anybolt_bridge.errors import BadValueError
from anybolt_bridge.values import pack
from anybolt_client._emits import Emit
from anybolt_client._spans import Spans
from anybolt_client.values import Codec

# A `tuples` event has `ids`, decoded `columns`, `sender`: (component, stream, task, width), and
# `unreadable`: a row's index -> (field, why). For an exact sink it has `number` and `after`.
Event: TypeAlias = dict[str, Any]

STATE_COLUMNS = ("keys", "values", "expires", "deleted")
REQUEST_HOOKS = {"__finish": "finish_request", "__abort": "abort_request"}


class Changes(NamedTuple):
    """What has changed in a task's state."""

    keys: list[Any]
    values: list[Any]
    expires: list[float | None] | None
    deleted: list[Any]
    are_plain: bool = False  # The values are known to be scalars, or dicts and lists of those.

    def halves(self) -> tuple["Changes", "Changes"]:
        keys, values, expires, deleted, _ = self
        cut = (len(keys) + len(deleted)) // 2
        gone = max(0, cut - len(keys))
        return (
            Changes(keys[:cut], values[:cut], expires and expires[:cut], deleted[:gone]),
            Changes(keys[cut:], values[cut:], expires and expires[cut:], deleted[gone:]),
        )


class TooLongError(BadValueError):
    """A message is over the frame limit."""


class Wire(ABC):
    """One dialect, in both directions. No I/O."""

    is_batch = False
    is_msgpack = True

    def __init__(self, codec: Codec, limit: int, extended: bool) -> None:
        self.codec = codec
        self.limit = limit
        self.extended = extended  # The host speaks anybolt's additions to Storm's protocol.
        self.most_step_inputs = sys.maxsize
        self.encoded_unanchored = False  # `emit` sets this, and the end of a step clears it.
        self._wanted: dict[tuple[str, str], Sequence[int]] = {}

    def read_only(self, component: str, stream: str, positions: Sequence[int]) -> None:
        """From now on, tuples from there have only these of their values. No other is decoded."""
        self._wanted[component, stream] = positions

    def wanted_of(self, component: str, stream: str, values: list[Any]) -> list[Any]:
        positions = self._wanted.get((component, stream))
        return values if positions is None else [values[at] for at in positions]

    @abstractmethod
    def feed(self, data: bytes) -> list[Event]: ...

    def encode_value(self, value: Any) -> bytes:
        """Encode one frozen value, or raise BadValueError."""
        return pack(value)

    @abstractmethod
    def command(self, name: str, task: int, /, **keys: Any) -> bytes:
        """Encode `log`, `error`, `metrics` or `done`."""

    @abstractmethod
    def emit(self, emit: Emit, first: int) -> bytes:
        """Encode rows whose serials, if tracked, start at `first`, or raise BadValueError."""

    @abstractmethod
    def verdict(self, name: str, spans: Spans, **keys: Any) -> bytes:
        """Encode `ack`, `fail` or `extend`."""

    @abstractmethod
    def step(self, inputs: Spans, notify: bool) -> bytes: ...

    @abstractmethod
    def sync(self, count: int) -> bytes: ...

    @abstractmethod
    def _state(self, task: int, changes: Changes) -> bytes: ...

    def state(self, task: int, changes: Changes) -> bytes:
        try:
            return self._state(task, changes)
        except TooLongError:
            if len(changes.keys) + len(changes.deleted) == 1:
                raise
        return b"".join(self.state(task, half) for half in changes.halves())

    def within_limit(self, message: bytes) -> bytes:
        if len(message) > self.limit:
            raise TooLongError(f"it is over the frame limit of {self.limit:,} bytes")
        return message

    def culprit(self, values: Sequence[Any]) -> int:
        """Which value keeps a row from being sent: one with no encoding, or else the longest."""
        sizes = []
        for at, value in enumerate(values):
            try:
                sizes.append(len(self.encode_value(value)))
            except BadValueError:
                return at
        return sizes.index(max(sizes))
