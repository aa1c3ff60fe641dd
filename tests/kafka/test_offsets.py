import random

import pytest

from anybolt.connectors.kafka.offsets import OffsetBook

A, B = ("t", 0), ("t", 1)


def book_of(*partitions, end=None):
    book = OffsetBook()
    for partition in partitions:
        book.assign(partition, end)
    return book


def fetch(book, partition, offsets):
    book.fetched(partition, list(offsets), [b"xy"] * len(offsets))


def test_a_slow_record_holds_back_its_own_partition_alone():
    book = book_of(A, B)
    fetch(book, A, [10, 11, 15, 16])
    fetch(book, B, [0, 1])
    assert book.take(100).ids == range(6)
    book.ack(0, 2)
    book.ack(3, 6)
    assert book.to_commit() == {A: 15, B: 2}
    book.committed(book.to_commit())
    book.ack(2, 3)
    assert book.to_commit() == {A: 17}


def test_a_gap_at_the_end_is_passed_only_after_the_records_before_it():
    book = book_of(A)
    fetch(book, A, [0, 1])
    book.caught_up(A, 5)
    assert book.to_commit() == {A: 0}
    book.take(2)
    book.ack(0, 1)
    assert book.to_commit() == {A: 1}
    book.ack(1, 2)
    assert book.to_commit() == {A: 5}


def test_an_ack_from_an_earlier_assignment_settles_nothing():
    book = book_of(A)
    fetch(book, A, [0, 1])
    stale = book.take(2).ids
    book.revoke([A])
    book.assign(A)
    fetch(book, A, [0, 1])
    book.take(2)
    book.ack(stale.start, stale.stop)
    assert book.to_commit() == {A: 0}


def test_records_past_the_end_are_left_for_the_next_run():
    book = book_of(A, B, end=3)
    fetch(book, A, [0, 1, 4, 5])
    assert book.to_fetch() == [B]
    book.caught_up(A, 9)
    book.caught_up(B, 9)
    assert book.take(10).offsets == [0, 1] and not book.to_fetch()
    book.ack(0, 2)
    assert book.to_commit() == {A: 3, B: 3}


@pytest.mark.parametrize("seed", range(60))
def test_commits_never_pass_an_unfinished_record_and_reach_the_end(seed):
    """Logs with gaps, acks in any order, and partitions that are taken away and given back."""
    rng = random.Random(seed)
    logs = {partition: sorted(rng.sample(range(200), 80)) for partition in (A, B, ("u", 0))}
    unfinished = {partition: set(log) for partition, log in logs.items()}
    stored, cursor = dict.fromkeys(logs, 0), dict.fromkeys(logs, 0)
    book, in_flight = book_of(*logs), {}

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
        assert len(taken.records) == len(taken.ids) <= count
        places = zip(zip(taken.topics, taken.partitions), taken.offsets, strict=True)
        in_flight.update(zip(taken.ids, places, strict=True))

    def ack(start, most):
        stop = start
        while stop in in_flight and stop - start < most:
            partition, offset = in_flight.pop(stop)
            unfinished[partition].discard(offset)
            stop += 1
        book.ack(start, stop)

    for _ in range(200):
        step, partition = rng.random(), rng.choice(list(logs))
        if step < 0.25:
            fetch_some(partition, rng.randint(1, 12))
        elif step < 0.5:
            take(rng.randint(1, 15))
        elif step < 0.96 and in_flight:
            ack(rng.choice(list(in_flight)), rng.randint(1, 20))
        elif step >= 0.96:
            book.stop_emitting([partition])
            commit()
            book.revoke([partition])
            book.assign(partition)
            cursor[partition] = stored[partition]
        commit()
    for partition in [*logs, *logs]:
        fetch_some(partition, 1000)
    take(1000)
    while in_flight:
        ack(rng.choice(list(in_flight)), 1000)
    commit()
    assert set(stored.values()) == {210} and not any(unfinished.values())
    assert book.waiting == book.waiting_bytes == 0 and not book.in_flight(logs)
