"""What a task has fetched, emitted and had acked, and so what it may commit. No I/O.

A tuple's id is a serial, not an offset. Gaps in a log therefore need no care, and an id belongs to
one assignment of its partition: once that is revoked, an ack for it finds nothing.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from typing import Any

from anybolt.connectors.acked_ranges import AckedRanges

Partition = tuple[str, int]


@dataclass(slots=True)
class NextRecords:
    """The next records to emit, as columns."""

    ids: range = range(0)
    topics: list[str] = field(default_factory=list)
    partitions: list[int] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    records: list[Any] = field(default_factory=list)


@dataclass(slots=True)
class _Claim:
    """One assignment of a partition."""

    partition: Partition
    end: int | None
    resume_at: int | None = None  # what to commit if all that was emitted is acked
    committed: int | None = None
    at_end: bool = False
    open_runs: dict[int, "_Run"] = field(default_factory=dict)  # by first id, oldest first

    def position(self) -> int | None:
        for run in self.open_runs.values():
            return run.offsets[run.acked.first_unacked - run.ids.start]
        return self.resume_at


@dataclass(slots=True)
class _Waiting:
    """Fetched and not yet emitted. With no records, it only moves the partition on."""

    claim: _Claim
    offsets: list[int]
    records: Sequence[Sized]
    next_offset: int


@dataclass(slots=True)
class _Run:
    """Records of one partition that were emitted together, and are not all acked."""

    claim: _Claim
    ids: range
    offsets: list[int]
    acked: AckedRanges


class OffsetBook:
    def __init__(self) -> None:
        self._claims: dict[Partition, _Claim] = {}
        self._waiting: deque[_Waiting] = deque()
        self._runs: list[_Run] = []
        self._next_id = 0
        self.waiting = 0
        self.waiting_bytes = 0

    def assign(self, partition: Partition, end: int | None = None) -> None:
        """Records from the offset `end` on are left alone."""
        self._claims.setdefault(partition, _Claim(partition, end))

    def stop_emitting(self, partitions: Collection[Partition]) -> None:
        """Drop the records that wait. Nothing more may be fetched for these until `revoke`."""
        waiting, self._waiting = self._waiting, deque()
        self.waiting = self.waiting_bytes = 0
        for piece in waiting:
            if piece.claim.partition not in partitions:
                self._enqueue(piece)
        self._pass_empty_pieces()

    def revoke(self, partitions: Collection[Partition]) -> None:
        self.stop_emitting(partitions)
        for partition in partitions:
            self._claims.pop(partition, None)
        self._runs = [run for run in self._runs if run.claim.partition in self._claims]

    def fetched(self, partition: Partition, offsets: list[int], records: Sequence[Sized]) -> None:
        self._add(partition, offsets, records, offsets[-1] + 1)

    def caught_up(self, partition: Partition, offset: int) -> None:
        """Every record before `offset` has been fetched. The log may end in a gap."""
        self._add(partition, [], [], offset)
        if claim := self._claims.get(partition):
            claim.at_end = claim.end is not None

    def _add(
        self, partition: Partition, offsets: list[int], records: Sequence[Sized], next_offset: int
    ) -> None:
        claim = self._claims.get(partition)
        if not claim or claim.at_end:
            return
        if claim.end is not None and next_offset >= claim.end:
            wanted = bisect_right(offsets, claim.end - 1)
            offsets, records, next_offset = offsets[:wanted], records[:wanted], claim.end
            claim.at_end = True
        if claim.resume_at is None:
            claim.resume_at = offsets[0] if offsets else next_offset
        self._enqueue(_Waiting(claim, offsets, records, next_offset))
        self._pass_empty_pieces()

    def _enqueue(self, piece: _Waiting) -> None:
        self._waiting.append(piece)
        self.waiting += len(piece.records)
        self.waiting_bytes += sum(map(len, piece.records))

    def _pass_empty_pieces(self) -> None:
        while self._waiting and not self._waiting[0].offsets:
            piece = self._waiting.popleft()
            piece.claim.resume_at = piece.next_offset

    def take(self, count: int) -> NextRecords:
        taken, first = NextRecords(), self._next_id
        while self._waiting and (room := count - len(taken.offsets)):
            piece = self._waiting[0]
            claim, offsets = piece.claim, piece.offsets[:room]
            taken.topics += [claim.partition[0]] * len(offsets)
            taken.partitions += [claim.partition[1]] * len(offsets)
            taken.offsets += offsets
            taken.records += piece.records[:room]
            piece.offsets, piece.records = piece.offsets[room:], piece.records[room:]
            claim.resume_at = offsets[-1] + 1
            ids = range(self._next_id, self._next_id + len(offsets))
            self._next_id = ids.stop
            claim.open_runs[ids.start] = run = _Run(claim, ids, offsets, AckedRanges(ids.start))
            self._runs.append(run)
            self._pass_empty_pieces()
        taken.ids = range(first, self._next_id)
        self.waiting -= len(taken.ids)
        self.waiting_bytes -= sum(map(len, taken.records))
        return taken

    def ack(self, start: int, stop: int) -> None:
        index = bisect_right(self._runs, start, key=lambda run: run.ids.stop)
        while index < len(self._runs) and (run := self._runs[index]).ids.start < stop:
            run.acked.ack(max(start, run.ids.start), min(stop, run.ids.stop))
            if run.acked.first_unacked == run.ids.stop:
                del self._runs[index], run.claim.open_runs[run.ids.start]
            else:
                index += 1

    def to_commit(self) -> dict[Partition, int]:
        """The lowest unfinished offset of each partition where that has moved."""
        return {
            partition: position
            for partition, claim in self._claims.items()
            if (position := claim.position()) is not None and position != claim.committed
        }

    def committed(self, offsets: Mapping[Partition, int]) -> None:
        for partition, offset in offsets.items():
            self._claims[partition].committed = offset

    def has_new_position(self) -> bool:
        """Whether a partition's place is known, but has never been committed from here."""
        claims = self._claims.values()
        return any(claim.committed is None and claim.resume_at is not None for claim in claims)

    def in_flight(self, partitions: Iterable[Partition]) -> bool:
        return any(claim.open_runs for claim in map(self._claims.get, partitions) if claim)

    def to_fetch(self) -> list[Partition]:
        return [partition for partition, claim in self._claims.items() if not claim.at_end]
