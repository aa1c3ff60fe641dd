"""A bolt's inputs, from their delivery to their ack, fail or time-out."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from anybolt.core.arrays import Edges, Refs
from anybolt.core.batch import Batch
from anybolt.core.executors.held import Held, Places
from anybolt.core.executors.stats import Stats
from anybolt.core.failure import Failure


@dataclass(slots=True)
class AckProgress:
    """How far a bolt has come, over all its executors in one worker. See `Failure`."""

    component: str
    worker: int
    delivered: int = 0
    newest_ack: int = -1


class Inputs:
    def __init__(self, progress: AckProgress, stats: Stats) -> None:
        self._progress = progress
        self._stats = stats
        self.held = Held()
        # For each state message not yet committed, the acks that came after it.
        self.uncommitted: deque[list[tuple[Refs, Edges]]] = deque()
        self.never_settles = False  # it has let tuples expire, and has never acked or failed one
        self.settles_late = False  # it has acked or failed a tuple after the call that got it
        self.forget_process()

    def forget_process(self) -> None:
        self.held.clear()
        self.has_acked = self.had_untracked = False
        self.acked_at, self._acked_until = 0.0, 0  # its last ack, and the serial after it
        self._read_until = 0  # it has read the serials below this

    def add(self, batch: Batch, now: float) -> int:
        """Return the serial of the batch's first tuple."""
        rows, progress = batch.rows, self._progress
        first = self.held.add(batch.refs, batch.edges, rows.row_bytes, progress.delivered, now)
        progress.delivered += rows.count
        self._stats.add_received(batch.task, batch.component, batch.stream, rows.count)
        self.had_untracked |= not batch.refs[0]
        return first

    def was_read(self, until: int) -> None:
        self._read_until = until

    def ack(self, places: Places, ranges: list[int], now: float) -> tuple[Refs, Edges] | None:
        """Return the update for the ledger, unless it has to wait for state to be committed."""
        held, since = self.held, self.held.since[places]
        self._note_settled(ranges)
        self.has_acked, self.acked_at = True, now
        self._acked_until = max(self._acked_until, ranges[-1])
        self._stats.add_acked(len(since), now - since[0])
        self._progress.newest_ack = max(self._progress.newest_ack, held.position(places, -1))
        refs, edges = held.remove(places)
        if not self.uncommitted:
            return refs, edges
        self.uncommitted[-1].append((refs.copy(), edges.copy()))
        return None

    def fail(self, places: Places, ranges: list[int] | None) -> Refs:
        """Return their trees. With no `ranges`, the bolt did not fail them itself, but died."""
        if ranges:
            self._note_settled(ranges)
        refs, _ = self.held.remove(places)
        self._stats.failed += len(refs)
        return refs

    def blame(self, places: Places, failure: Failure) -> Failure:
        """The failure of these held tuples, with this bolt named as its cause."""
        progress = self._progress
        return replace(
            failure,
            reason=f"bolt {progress.component!r}: {failure.reason}",
            bolt=progress.component,
            worker=progress.worker,
            position=self.held.position(places, 0),
            newest_ack=progress.newest_ack,
        )

    def await_commit(self) -> None:
        self.uncommitted.append([])

    def committed(self) -> list[tuple[Refs, Edges]]:
        """The oldest state message is stored. Return the acks that waited for it."""
        return self.uncommitted.popleft()

    def renew_backlog(self, last_renewal: float, timeout: float, now: float) -> list[Refs]:
        """The trees that wait for the disk, or in a queue that the bolt is seen to work off."""
        held, trees = self.held, [refs for acks in self.uncommitted for refs, _ in acks]
        if self.settles_late and self.acked_at > last_renewal:
            # A tuple that later acks have passed was forgotten, and is left to time out.
            ahead = np.arange(len(held.since))[held.in_range(self._acked_until, 1 << 62)]
            trees.append(held.renew(ahead[held.since[ahead] < now - timeout / 3], now))
        return trees

    def expire(self, timeout: float, now: float) -> bool:
        """Let go of the tuples that have timed out. Return whether any of them was tracked."""
        held, stats = self.held, self._stats
        places = held.everything()
        if not len(stale := places[held.since[places] + timeout < now]):
            return False
        stats.timed_out += len(stale)
        self.never_settles = not stats.acked and not stats.failed
        return bool(held.remove(stale)[0].any())

    def drop_untracked(self) -> None:
        places = self.held.everything()
        self.held.remove(places[self.held.refs[places] == 0])

    def drop_all(self) -> None:
        self.held.remove(self.held.everything())
        self.never_settles = not self._stats.acked

    def _note_settled(self, ranges: list[int]) -> None:
        self.never_settles = False
        self.settles_late |= ranges[0] < self._read_until
