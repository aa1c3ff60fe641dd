"""What a task has fetched and emitted, and how much of that counts and may be committed. No I/O."""

from bisect import bisect_left
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Partition = tuple[str, int]


@dataclass(slots=True, eq=False)
class Claim:
    """One assignment of a partition. Once that is revoked, what is saved for it has no effect.

    Each offset is that of the next record.
    """

    partition: Partition
    end: int | None
    fetched: int | None = None
    emitted: int | None = None
    saved: int | None = None
    committed: int | None = None
    start: int | None = None  # where it begins, if that is known before a fetch
    at_end: bool = False
    has_more: bool = True  # the last fetch did not reach the end of the log

    @property
    def has_ended(self) -> bool:
        return self.at_end and self.emitted == self.fetched


class Gap(NamedTuple):
    """Records that the broker deleted before they were read."""

    partition: Partition
    offsets: range


@dataclass(slots=True)
class NextRecords:
    """The next records to emit, as columns, and the position after them."""

    topics: list[str] = field(default_factory=list)
    partitions: list[int] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    records: list[Any] = field(default_factory=list)
    runs: list[tuple[Partition, slice]] = field(default_factory=list)  # of the columns
    gaps: list[Gap] = field(default_factory=list)
    resets: list[tuple[Partition, int]] = field(default_factory=list)  # see `was_reset`
    moved: dict[Claim, int] = field(default_factory=dict)
    widths: dict[str, int] = field(default_factory=dict)  # topics' new numbers of partitions
    opened: list[Partition] | None = None  # new to the task, if it has heard of its partitions
    ended: list[Partition] = field(default_factory=list)
    last: bool = False


@dataclass(slots=True)
class _Waiting:
    """Fetched and not yet emitted. With no records, it only moves the partition on."""

    claim: Claim
    offsets: list[int]
    records: Sequence[Sized]
    next_offset: int
    gap: Gap | None = None


class OffsetBook:
    def __init__(self) -> None:
        self._claims: dict[Partition, Claim] = {}
        self._waiting: deque[_Waiting] = deque()
        self._widths: dict[str, int] = {}
        self._opened: list[Partition] | None = None
        self._resets: list[tuple[Partition, int]] = []
        self.is_dealt = False  # it has heard which partitions it has, if any
        self.waiting = 0
        self.waiting_bytes = 0

    def assign(self, partitions: Collection[Partition]) -> None:
        """Each begins at the group's offset, which shows with the first fetch."""
        self._opened, self.is_dealt = [*(self._opened or ()), *partitions], True
        for partition in partitions:
            self._claims.setdefault(partition, Claim(partition, None))

    def deal(
        self,
        starts: Mapping[Partition, int],
        ends: Mapping[Partition, int],
        widths: Mapping[str, int],
    ) -> None:
        """Records from a partition's end on are left alone. The rest is for the position."""
        self._widths |= widths
        self._opened, self.is_dealt = [*(self._opened or ()), *starts], True
        for partition, start in starts.items():
            self._claims[partition] = claim = Claim(
                partition, ends.get(partition), start, start=start
            )
            # Ahead of any backlog, so that it is in the same step as the widths.
            self._waiting.appendleft(_Waiting(claim, [], [], start))

    def stop_emitting(self, partitions: Collection[Partition]) -> None:
        """Drop the records that wait. Nothing more may be fetched for these until `revoke`."""
        waiting, self._waiting = self._waiting, deque()
        self.waiting = self.waiting_bytes = 0
        for piece in waiting:
            if piece.claim.partition not in partitions:
                self._enqueue(piece)

    def revoke(self, partitions: Collection[Partition]) -> None:
        self.stop_emitting(partitions)
        for partition in partitions:
            self._claims.pop(partition, None)

    def fetched(self, partition: Partition, offsets: list[int], records: Sequence[Sized]) -> None:
        self._add(partition, offsets, records, offsets[-1] + 1)

    def caught_up(self, partition: Partition, offset: int) -> None:
        """Every record before `offset` has been fetched. The log may end in a gap."""
        self._add(partition, [], [], offset)
        if claim := self._claims.get(partition):
            claim.at_end, claim.has_more = claim.end is not None, False

    def next_to_fetch(self, partition: Partition) -> int:
        return self._claims[partition].fetched or 0

    def skip_to(self, partition: Partition, oldest: int) -> None:
        """The broker has deleted all before `oldest`."""
        claim, start = self._claims[partition], self.next_to_fetch(partition)
        if start < oldest and not claim.at_end:
            claim.fetched = oldest
            claim.at_end = claim.end is not None and oldest >= claim.end
            self._enqueue(_Waiting(claim, [], [], oldest, Gap(partition, range(start, oldest))))

    def was_reset(self, partition: Partition, offset: int) -> None:
        """The log does not have this offset, and the consumer has gone on from one of its ends."""
        self._resets.append((partition, offset))

    def _add(
        self, partition: Partition, offsets: list[int], records: Sequence[Sized], next_offset: int
    ) -> None:
        claim = self._claims.get(partition)
        if not claim or claim.at_end:
            return
        if claim.end is not None and next_offset >= claim.end:
            wanted = bisect_left(offsets, claim.end)
            offsets, records, next_offset = offsets[:wanted], records[:wanted], claim.end
            claim.at_end = True
        if claim.fetched is None:  # the group stands here, so there is nothing to wait for
            claim.emitted = claim.saved = offsets[0] if offsets else next_offset
        claim.fetched, claim.has_more = next_offset, True
        self._enqueue(_Waiting(claim, offsets, records, next_offset))

    def _enqueue(self, piece: _Waiting) -> None:
        self._waiting.append(piece)
        self.waiting += len(piece.records)
        self.waiting_bytes += sum(map(len, piece.records))

    def take(self, count: int) -> NextRecords:
        taken = NextRecords()
        taken.widths, self._widths = self._widths, {}
        taken.resets, self._resets = self._resets, []
        taken.opened, self._opened = self._opened, None
        while self._waiting and (room := count - len(taken.offsets)):
            piece = self._waiting[0]
            claim, offsets = piece.claim, piece.offsets[:room]
            if offsets:
                start = len(taken.offsets)
                taken.runs.append((claim.partition, slice(start, start + len(offsets))))
            taken.topics += [claim.partition[0]] * len(offsets)
            taken.partitions += [claim.partition[1]] * len(offsets)
            taken.offsets += offsets
            taken.records += piece.records[:room]
            taken.gaps += [piece.gap] if piece.gap else []
            piece.offsets, piece.records = piece.offsets[room:], piece.records[room:]
            position = piece.offsets[0] if piece.offsets else self._waiting.popleft().next_offset
            if position != claim.emitted:
                taken.moved[claim] = claim.emitted = position
            if claim.has_ended:
                taken.ended.append(claim.partition)
        self.waiting -= len(taken.records)
        self.waiting_bytes -= sum(map(len, taken.records))
        return taken

    def saved(self, moved: Mapping[Claim, int]) -> None:
        """The position after these records counts."""
        for claim, offset in moved.items():
            claim.saved = offset

    def to_commit(self) -> dict[Partition, int]:
        return {
            partition: claim.saved
            for partition, claim in self._claims.items()
            if claim.saved is not None and claim.saved != claim.committed
        }

    def committed(self, offsets: Mapping[Partition, int | None]) -> None:
        """With None, the group has lost what was committed."""
        for partition, offset in offsets.items():
            self._claims[partition].committed = offset

    def in_the_group(self) -> list[Partition]:
        return [key for key, claim in self._claims.items() if claim.committed is not None]

    def has_new_position(self) -> bool:
        """Whether a partition's place counts, but has never been committed from here."""
        claims = self._claims.values()
        return any(claim.committed is None and claim.saved is not None for claim in claims)

    def in_flight(self, partitions: Iterable[Partition]) -> bool:
        claims = map(self._claims.get, partitions)
        return any(claim.emitted != claim.saved for claim in claims if claim)

    def has_emitted(self, partition: Partition, end: int | None) -> bool:
        """Whether all before `end` is emitted. With None, that end is not known yet."""
        claim = self._claims.get(partition)
        if not claim or claim.has_ended:
            return True
        return end is not None and claim.emitted is not None and claim.emitted >= end

    def lag(self, partition: Partition, high: int) -> int:
        """How many records can be fetched, if `high` is the log's high watermark."""
        claim = self._claims[partition]
        return high - (claim.fetched or 0) if claim.has_more else 0

    def unemitted(self, ends: Mapping[Partition, int]) -> int:
        """How many offsets lie before the logs' ends. `ends` may be stale, or lack some."""
        count = 0
        for partition, claim in self._claims.items():
            end = (
                max(ends.get(partition, 0), claim.fetched or 0) if claim.end is None else claim.end
            )
            position = claim.start if claim.emitted is None else claim.emitted
            if position is not None and not claim.has_ended:
                count += max(end - position, 0)
        return count

    def unplaced(self) -> list[Partition]:
        """Those for which not even the first offset is known."""
        return [key for key, it in self._claims.items() if it.fetched is None and it.start is None]

    def place(self, starts: Mapping[Partition, int]) -> None:
        for partition in starts.keys() & self._claims.keys():
            self._claims[partition].start = starts[partition]

    def to_fetch(self) -> list[Partition]:
        return [partition for partition, claim in self._claims.items() if not claim.at_end]

    @property
    def exhausted(self) -> bool:
        return not self._waiting and not self.to_fetch()
