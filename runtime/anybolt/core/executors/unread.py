"""What a spout says that it has yet to read."""

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta, Struct, ValidationError, convert

from anybolt.core.executors.stats import Stats
from anybolt_bridge.messages import Emit, Metrics

_Count = Annotated[int, Meta(ge=0, le=2**53)]
_SPARE_ROWS, _MOST_BYTES = 1024, 8 << 20


class Left(Struct, frozen=True, forbid_unknown_fields=True):
    """One task's latest report."""

    bytes: _Count | None = None
    records: _Count | None = None
    read: _Count | None = None  # so far: in bytes if it gives those, or else in records
    finite: bool = False  # no more will come than it has counted
    outage: str | None = None  # why it cannot reach its source

    def __post_init__(self) -> None:
        if self.bytes is None and self.records is None:
            raise ValueError("it needs `bytes` or `records`")

    @property
    def amount(self) -> int:
        return (self.records or 0) if self.bytes is None else self.bytes


class Unread:
    def __init__(self, stats: Stats) -> None:
        self._stats = stats
        self._left: dict[int, Left] = {}  # it outlives a process, as the input does
        self._allowance: tuple[int, int] | None = None  # rows and bytes

    def reported(self, report: Metrics) -> None:
        try:
            self._left[report.task] = convert(report.params, Left)
        except ValidationError as error:
            self._stats.note_error(f"its metric {report.name} is ignored: {error}")

    def by_task(self, is_done: Callable[[int], bool]) -> dict[int, Left]:
        """A task that is done has nothing left, whatever it said last."""
        return {
            task: Left(it.bytes and 0, it.records and 0, it.read, True) if is_done(task) else it
            for task, it in self._left.items()
        }

    def must_pause(self, is_overfull: bool, rows_asked: Callable[[], int]) -> bool:
        """Whether to stop reading from a spout, by whether an inbox below it is overfull.

        Its reports would not get through. So it is still heard while it emits no more than it
        had been asked for.
        """
        if not (is_overfull and self._left):
            self._allowance = None
            return is_overfull
        self._allowance = self._allowance or (rows_asked() + _SPARE_ROWS, _MOST_BYTES)
        return min(self._allowance) < 0

    def emitted(self, emit: Emit) -> None:
        if self._allowance:
            rows, size = self._allowance
            self._allowance = rows - emit.count, size - emit.size
