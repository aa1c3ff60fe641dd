"""A bolt's inputs, from their delivery until they are done or have to go again."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anybolt.core.arrays import (
    RETRIED,
    UNTRACKED,
    Edges,
    Indexes,
    Refs,
    Serials,
    is_retried,
    split_by,
)
from anybolt.core.batch import Batch
from anybolt.core.executors.groups import in_groups
from anybolt.core.executors.held import ACKED, FAILED, OPEN, Held, Places
from anybolt.core.executors.retries import Retrier
from anybolt.core.executors.revoked import Revoked
from anybolt.core.executors.sink_outbox import SinkOutbox
from anybolt.core.executors.stats import Stats
from anybolt.core.failure import Failure
from anybolt_bridge import interleaved


class Returned(NamedTuple):
    """Failed inputs that the worker does not send again."""

    for_spouts: list[tuple[Refs, Failure]]  # the trees that fail
    dead: list[tuple[Batch, list[Failure]]]  # with a failure for each tuple


class Inputs:
    def __init__(self, stats: Stats, max_retries: int, new_cohort: Callable[[], int]) -> None:
        self._stats = stats
        self.held = Held()
        self.retrier: Retrier[Batch] = Retrier(max_retries, new_cohort)
        self._keeps_all = False
        self.sink: SinkOutbox | None = None  # for an exact sink, in place of the retrier
        self.never_settles = False  # it has let tuples expire, and has never acked or failed one
        self.ignores_untracked = False  # and some of those were untracked, so it need not ack them
        self.settles_late = False  # it has acked or failed a tuple after the call that got it
        self._are_retried = False  # the worker answers for some of them
        self._ever_settled, self._retries_fails = False, True
        self.forget_process()

    def forget_process(self) -> None:
        self.held.clear()
        self.revoked = Revoked()
        self.failures: list[tuple[Serials, Failure]] = []  # of tuples that are still held
        self.has_acked = self.had_untracked = False
        self.has_lapsed = False  # some input has left it without the bolt's verdict
        self.acked_at, self._acked_until = 0.0, 0  # its last ack, and the serial after it
        self._read_until = 0  # it has read the serials below this
        self._withdrawn_until = self._unheard_until = 0
        self._shift = 0  # a serial plus this is a position, as the retrier counts them
        self._released_until = 0  # inputs below this may be partly done
        self._unmarked_until = 0  # likewise, unless the bolt itself fails them

    @property
    def waiting(self) -> int:
        """How many wait to go again, or for their turn at an exact sink."""
        return self.sink.waiting if self.sink else self.retrier.waiting

    @property
    def hold_emits_back(self) -> bool:
        return self._are_retried and (self.held.keeps_values or not self.ignores_untracked)

    def has_any_from(self, time: float) -> bool:
        """Whether any that had come by then is not in a whole step yet."""
        if any(it.queued_at <= time for it in self.held.arrivals.values()):
            return True
        waiting = (self.sink or self.retrier).items() if self.waiting else ()
        return any(batch.queued_at <= time for batch in waiting)

    def keep_all_values(self) -> None:
        self._keeps_all = True

    def hand_back_fails(self) -> None:
        """For test harnesses: from now on, only the inputs of a lost process go again."""
        self._retries_fails = False

    def become_sink(self, sink: SinkOutbox) -> None:
        self.sink = sink
        for batch in self.retrier.give_up():
            sink.put(batch)

    def add(self, batch: Batch, again: bool, now: float) -> int:
        """Return the serial of the batch's first tuple."""
        if self.ignores_untracked:
            batch.refs = np.where(batch.refs == UNTRACKED, np.uint64(0), batch.refs)
        refs, count, ref = batch.refs, batch.rows.count, batch.refs.item(0)
        retried = bool(ref & int(RETRIED) or self.sink or (count > 1 and is_retried(refs).any()))
        self._are_retried |= retried
        if not self.sink:
            batch.number = 0
        first = self.held.add(batch, retried or self._keeps_all, now)
        self._shift = self.retrier.sending(count, fresh=not again) - first
        if again:
            self._stats.retried += count
        for stream, of_stream in interleaved.counts(batch.stream, batch.rows):
            self._stats.add_received(batch.task, batch.component, stream, of_stream)
        self.had_untracked |= not ref
        return first

    def was_read(self, until: int) -> None:
        self._read_until = until

    # Verdicts. A tuple stays held until its step is decided.

    def open_among(self, ranges: list[int]) -> Places:
        if len(ranges) == 2 and ranges[1] - ranges[0] == 1:  # as below, with no arrays
            place = self.held.place_of(ranges[0])
            return slice(place, place + (self.held.status.item(place) == OPEN))
        places = self.held.in_ranges(ranges)
        status = self.held.status[places]
        if status.tobytes().count(OPEN) == len(status):
            return places
        found: Indexes = np.arange(self.held.extent)[places][status == OPEN]
        return found

    def ack(self, places: Places, ranges: list[int], now: float) -> None:
        self._note_settled(ranges)
        self.has_acked, self.acked_at = True, now
        self._acked_until = max(self._acked_until, ranges[-1])
        self.retrier.acked(self.held.serials(places).item(-1) + self._shift)

    def await_step(self, places: Places, now: float) -> None:
        """Their acks are provisional."""
        self.held.set_status(places, ACKED, now)

    def fail(self, places: Places, failure: Failure, ranges: list[int] | None = None) -> None:
        """With no `ranges`, the bolt did not fail them itself."""
        if ranges:
            self._note_settled(ranges)
        serials = self.held.serials(places).copy()
        if failure.timed_out:
            self._stats.timed_out += len(serials)
        else:
            self._stats.failed += len(serials)
        self.held.set_status(places, FAILED, 0)
        self.failures.append((serials, failure))
        if not ranges:
            self.has_lapsed = True
            self._note_not_undone(serials)

    def withdraw(self, places: Indexes, failure: Failure) -> None:
        """These go again through no fault of their own, and perhaps in spite of an ack."""
        self.failures.append((serials := self.held.serials(places), failure))
        self.note_withdrawn(places)
        self._note_not_undone(serials)

    def note_withdrawn(self, places: Indexes) -> None:
        self._withdrawn_until = max(self._withdrawn_until, self.held.serial_at(places[-1]) + 1)

    def was_withdrawn(self, serials: list[int]) -> bool:
        """The worker may have taken some of these back, which the bolt cannot know."""
        return min(serials) < self._withdrawn_until

    def released_early(self, until: int) -> None:
        """Output of inputs below this serial has left before they were acked."""
        self._released_until = max(self._released_until, until)

    def changed_state_unmarked(self) -> None:
        """Any held input may be behind a change that is committed already."""
        self._unmarked_until = self.held.next_serial

    # What becomes of them

    def finish(self, places: Places, now: float) -> tuple[Refs, Edges]:
        """Their steps are whole. Return the update for the ledger."""
        held, since = self.held, self.held.since[places]
        self._stats.add_acked(len(since), now - since.item(0))
        if self.sink:
            for batch, _, rows in held.by_batch(np.arange(held.extent)[places]):
                self.sink.acked(batch.task, batch.number + int(rows[-1]), len(rows))
        return held.remove(places)

    def take_back(self, now: float, process_lost: bool) -> Returned:
        """Let go of the failed inputs. Those that the worker answers for go again, if they may."""
        held, (serials, failures) = self.held, zip(*self.failures)
        self.failures = []
        causes = np.arange(len(serials)).repeat([len(it) for it in serials])
        order = (revoked := np.concatenate(serials)).argsort()
        places, causes = held.of_serials(revoked[order]), causes[order]
        kept = is_retried(held.refs[places]) | (self.sink is not None)
        kept &= process_lost or self._retries_fails
        refs, returned = held.refs[places[~kept]], Returned([], [])
        for cause, at in split_by(causes[~kept]) if len(refs) else ():
            returned.for_spouts.append((refs[at], failures[cause]))
        if len(refs) and self.sink:
            self.sink.handed_back()
        for batch, own, serial in self._groups(places[kept], causes[kept], failures):
            failure = failures[own[0]]
            if self.sink:
                dead = self.sink.failed(batch, failure, now)
            else:
                dead = self.retrier.failed(batch, failure, serial + self._shift, now)
            if dead:
                each = own.tolist() if failure.kind == "never" else [own[0]] * len(own)
                returned.dead.append((batch, [failures[cause] for cause in each]))
        held.remove(places)
        self.revoked.add(revoked, self._unheard_until)
        return returned

    def in_flight(self) -> Iterator[tuple[Batch, Indexes | None, bool]]:
        """Each batch that is held or waits, with the rows that are, and whether partly done."""
        held, partly_until = self.held, max(self._released_until, self._unmarked_until)
        for batch, places, rows in held.by_batch(held.everything()):
            yield batch, rows, batch.partly_done or bool(held.serials(places[:1]) < partly_until)
        for batch in self.sink.items() if self.sink else self.retrier.items():
            yield batch, None, batch.partly_done

    def give_up(self) -> list[Batch]:
        self.never_settles |= not self._ever_settled and bool(self._stats.received)
        return self.sink.give_up() if self.sink else self.retrier.give_up()

    # Time

    def renew_backlog(self, last_renewal: float, timeout: float, now: float) -> list[Refs]:
        """The trees that wait for a checkpoint, or in a queue that the bolt is seen to work off."""
        held, trees = self.held, [batch.refs for batch in self.sink.items()] if self.sink else []
        if self.settles_late and self.acked_at > last_renewal:
            # A tuple that later acks have passed was forgotten, and is left to time out.
            ahead = np.arange(len(held.since))[held.in_range(self._acked_until, 1 << 62)]
            trees.append(held.renew(ahead[held.since[ahead] < now - timeout / 3], now))
        return trees

    def expire(self, timeout: float, is_classic: bool, now: float) -> Indexes:
        """Return the tuples that have timed out, other than untracked ones, which it lets go."""
        held, places = self.held, self.held.having(OPEN)
        if not len(stale := places[held.since[places] + timeout < now]):
            return stale
        self.never_settles, self.has_lapsed = not self._ever_settled, True
        before = held.count
        held.remove(stale[held.refs[stale] == 0])
        if self.never_settles:
            self.drop_untracked(is_classic)
        self._stats.timed_out += before - held.count
        return stale[np.flatnonzero(held.status[stale] == OPEN)]

    def drop_untracked(self, is_classic: bool) -> None:
        """Storm lets a bolt ignore the tuples that nobody tracks.

        Where the worker keeps those too, that holds only for a Storm client that acks nothing.
        """
        held, places = self.held, self.held.having(OPEN)
        ignored = held.refs[places] == 0
        if is_classic and not self._ever_settled:
            ignored |= (held.refs[places] == UNTRACKED) & (held.serials(places) < self._read_until)
            self.ignores_untracked |= bool(ignored.any())
            self.had_untracked |= self.ignores_untracked
        self.has_lapsed |= bool(ignored.any())
        held.remove(places[ignored])

    def _note_not_undone(self, serials: Serials) -> None:
        """The bolt has not undone what these inputs did to its state."""
        self._unheard_until = max(self._unheard_until, int(serials[-1]) + 1)
        if serials[0] < self._unmarked_until:
            self.released_early(self._unmarked_until)

    def _groups(
        self, places: Indexes, causes: Indexes, failures: tuple[Failure, ...]
    ) -> Iterator[tuple[Batch, Indexes, int]]:
        """Inputs that fared alike, in their order, with their causes and their first serial."""
        held, retrier = self.held, self.retrier
        # A reason matters only where it may end up in a dead letter. Other inputs go as one.
        kinds: dict[object, int] = {}
        merged = np.array(
            [
                cause
                if it.kind == "never"
                else kinds.setdefault((it.kind, it.alone, it.inferred), cause)
                for cause, it in enumerate(failures)
            ]
        )
        alone = np.array([it.alone for it in failures])
        final = np.array([(it.kind == "never") * (1 + it.alone) for it in failures])
        for batch, its_places, rows in held.by_batch(places):
            own = causes[places.searchsorted(its_places)]
            counted = alone[own] & (batch.tries is not None or retrier.counts_first_failures)
            serials = held.serials(its_places)
            unproven = serials + self._shift > retrier.newest_ack
            labels = 2 * np.where(counted, own, merged[own]) + unproven
            for at in in_groups(labels, final[own], rows if batch.number else None):
                is_whole = len(at) == batch.count and not (at[1:] < at[:-1]).any()
                part = replace(batch) if is_whole else batch.take(rows[at])
                part.edges, serial = held.edges[its_places[at]], int(serials[at[0]])
                part.partly_done |= serial < self._released_until
                yield part, own[at], serial

    def _note_settled(self, ranges: list[int]) -> None:
        self.never_settles = self.ignores_untracked = False
        self._ever_settled = True
        self.settles_late |= ranges[0] < self._read_until
