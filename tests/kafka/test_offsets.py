import random

import pytest

from anybolt.connectors.kafka.offsets import Gap, OffsetBook

A, B = ("t", 0), ("t", 1)


def book_of(*partitions):
    book = OffsetBook()
    book.assign(partitions)
    return book


def positions(taken):
    return {claim.partition: offset for claim, offset in taken.moved.items()}


def fetch(book, partition, offsets):
    book.fetched(partition, list(offsets), [b"xy"] * len(offsets))


def test_a_position_is_committed_only_once_it_is_saved():
    book = book_of(A, B)
    fetch(book, A, [10, 11, 15, 16])
    fetch(book, B, [0, 1])
    first, second = book.take(2), book.take(100)
    assert book.to_commit() == {A: 10, B: 0}
    book.committed(book.to_commit())
    book.saved(first.moved)
    assert book.to_commit() == {A: 15} and book.in_flight([B])
    book.saved(second.moved)
    assert book.to_commit() == {A: 17, B: 2} and not book.in_flight([A, B])


def test_a_gap_at_the_end_is_passed_only_after_the_records_before_it():
    book = book_of(A)
    fetch(book, A, [0, 1])
    book.caught_up(A, 5)
    assert [positions(book.take(1)) for _ in range(4)] == [{A: 1}, {A: 2}, {A: 5}, {}]


def test_a_position_from_an_earlier_assignment_settles_nothing():
    book = book_of(A)
    fetch(book, A, [0, 1])
    stale = book.take(2)
    book.revoke([A])
    book.assign([A])
    fetch(book, A, [0, 1])
    book.take(2)
    book.saved(stale.moved)
    assert book.to_commit() == {A: 0}


def test_records_past_the_end_are_left_for_the_next_run():
    book = OffsetBook()
    book.deal({A: 0, B: 0}, {A: 3, B: 3}, {})
    fetch(book, A, [0, 1, 4, 5])
    assert book.to_fetch() == [B]
    book.caught_up(A, 9)
    book.caught_up(B, 9)
    assert not book.exhausted
    taken = book.take(10)
    assert taken.offsets == [0, 1] and positions(taken) == {A: 3, B: 3} and book.exhausted


def test_a_dealt_start_is_in_the_next_position_despite_a_backlog_and_waits_to_be_saved():
    book = OffsetBook()
    book.deal({A: 0}, {}, {"t": 1})
    fetch(book, A, range(100))
    book.take(1)
    book.deal({B: 7}, {}, {"t": 2})
    taken = book.take(1)
    assert (positions(taken), taken.widths) == ({A: 2, B: 7}, {"t": 2})
    assert not book.to_commit() and not book.take(1).widths


def test_deleted_records_are_reported_with_the_position_that_passes_them():
    book = OffsetBook()
    book.deal({A: 3}, {}, {})
    fetch(book, A, [3, 4])
    book.skip_to(A, 5)
    book.skip_to(A, 9)
    before, after = book.take(2), book.take(2)
    assert (before.gaps, positions(before)) == ([], {A: 5})
    assert (after.gaps, positions(after)) == ([Gap(A, range(5, 9))], {A: 9})


@pytest.mark.parametrize("seed", range(60))
def test_commits_never_pass_an_unfinished_record_and_reach_the_end(seed):
    """Logs with gaps, positions that are saved late, and partitions that go and come back."""
    rng = random.Random(seed)
    logs = {partition: sorted(rng.sample(range(200), 80)) for partition in (A, B, ("u", 0))}
    unfinished = {partition: set(log) for partition, log in logs.items()}
    stored, cursor = dict.fromkeys(logs, 0), dict.fromkeys(logs, 0)
    book, in_flight = book_of(*logs), []

    def commit():
        offsets = book.to_commit()
        for partition, offset in offsets.items():
            assert stored[partition] <= offset <= min(unfinished[partition], default=210)
        stored.update(offsets)
        book.committed(offsets)

    def fetch_some(partition, count):
        if offsets := [at for at in logs[partition] if at >= cursor[partition]][:count]:
            fetch(book, partition, offsets)
            cursor[partition] = offsets[-1] + 1
        else:
            book.caught_up(partition, 210)

    def take(count):
        taken = book.take(count)
        assert len(taken.records) == len(taken.offsets) <= count
        in_flight.append(taken)

    def save_oldest():
        taken = in_flight.pop(0)
        for *partition, offset in zip(taken.topics, taken.partitions, taken.offsets, strict=True):
            unfinished[tuple(partition)].discard(offset)
        book.saved(taken.moved)

    for _ in range(200):
        step, partition = rng.random(), rng.choice(list(logs))
        if step < 0.25:
            fetch_some(partition, rng.randint(1, 12))
        elif step < 0.5:
            take(rng.randint(1, 15))
        elif step < 0.96 and in_flight:
            save_oldest()
        elif step >= 0.96:
            book.stop_emitting([partition])
            commit()
            book.revoke([partition])
            book.assign([partition])
            cursor[partition] = stored[partition]
        commit()
    for partition in [*logs, *logs]:
        fetch_some(partition, 1000)
    take(1000)
    while in_flight:
        save_oldest()
    commit()
    assert set(stored.values()) == {210} and not any(unfinished.values())
    assert book.waiting == book.waiting_bytes == 0 and not book.in_flight(logs)


def test_partitions_are_opened_once_they_are_known_and_end_with_their_last_record():
    book = OffsetBook()
    assert book.take(1).opened is None
    book.deal({A: 0, B: 0}, {A: 2, B: 2}, {})
    for partition, offsets in [(A, [0]), (B, [0]), (A, [1, 2])]:
        fetch(book, partition, offsets)
    first, second = book.take(2), book.take(2)
    assert (first.opened, first.ended, second.opened, second.ended) == ([A, B], [], None, [A])
    assert first.runs == [(A, slice(0, 1)), (B, slice(1, 2))]
    assert book.has_emitted(A, None) and not book.has_emitted(B, None)


def test_an_end_is_reached_past_a_gap_or_by_losing_the_partition():
    book = book_of(A, B)
    assert not book.has_emitted(A, 0)
    fetch(book, A, [0, 1])
    book.caught_up(A, 5)
    book.take(2)
    assert book.has_emitted(A, 2) and not book.has_emitted(A, 5)
    book.take(1)
    book.revoke([B])
    assert book.has_emitted(A, 5) and book.has_emitted(B, None) and not book.take(1).ended


def test_what_is_left_runs_from_the_last_emit_to_the_end_of_the_log():
    book = book_of(A, B)
    fetch(book, A, range(10, 20))
    book.take(4)
    assert book.unemitted({}) == 6
    assert (book.unemitted({A: 100, B: 50}), book.unplaced()) == (86, [B])
    book.place({B: 45})
    assert book.unemitted({A: 100, B: 50}) == 91
    book.revoke([B])
    book.caught_up(A, 21)  # a transaction's marker
    book.take(100)
    assert book.unemitted({A: 21, B: 50}) == 0
