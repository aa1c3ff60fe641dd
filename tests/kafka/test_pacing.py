import random

import pytest

from anybolt.connectors.kafka.pacing import LEAD_RECORDS, Pacer

A, B, C = (("t", number) for number in range(3))
FETCH = LEAD_RECORDS // 10


def spent(*advice):
    pacer = Pacer()
    pacer.advice = advice
    for partition in (A, B, C):
        pacer.fetched(partition, LEAD_RECORDS)
    return pacer


@pytest.mark.parametrize(
    ("advice", "backlogs", "waiting"),
    [
        ([], {A, B, C}, set()),
        ([A, B, C], {A, B, C}, {B, C}),
        ([A, B, C], {B, C}, {C}),
        ([A, B, C], set(), set()),
        ([B, C], {A, B, C}, {B, C}),
        ([B, C], {B, C}, {C}),
    ],
)
def test_a_partition_waits_only_for_an_earlier_one_with_a_backlog(advice, backlogs, waiting):
    assert spent(*advice).too_far_ahead({A, B, C}, backlogs.__contains__) == waiting


def test_a_pause_of_all_gives_none_a_new_lead():
    pacer = spent(A, B, C)
    pacer.too_far_ahead(set(), bool)
    assert pacer.too_far_ahead({A, B, C}, bool) == {B, C}


@pytest.mark.parametrize("seed", range(10))
def test_the_skew_is_bounded_and_pauses_are_rare(seed):
    rng, pacer = random.Random(seed), Pacer()
    secs_per_record = {("t", n): rng.choice([1, 1, 3, 50]) for n in range(6)}
    times, paused = dict.fromkeys(secs_per_record, 0), set()
    pauses = records = 0
    for _ in range(2000):
        pacer.advice = sorted(times, key=times.get)
        before, paused = paused, pacer.too_far_ahead(times, bool)
        pauses += len(paused - before)
        for partition in times.keys() - paused:
            pacer.fetched(partition, FETCH)
            times[partition] += FETCH * secs_per_record[partition]
            records += FETCH
        for partition, time in times.items():
            assert time - min(times.values()) <= LEAD_RECORDS * secs_per_record[partition]
    assert pauses <= records / LEAD_RECORDS
