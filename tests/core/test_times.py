"""Which times are believed, and how a watermark is worked out from them."""

import math
import random
from fractions import Fraction

import msgspec
import numpy as np
import pytest

from anybolt.core.executors.tally import Tally
from anybolt.core.records import TimeRecord
from anybolt.core.watermarks.frontier import Frontier
from anybolt_bridge.messages import Timing

CLOCK = 1.8e9
A, B = ("s", "a"), ("s", "b")


def stored(tally):
    packed = msgspec.msgpack.encode(tally.record())
    return Tally(msgspec.msgpack.decode(packed, type=TimeRecord))


def times_after(*batches, tasks=1):
    """Each origin's time, when the batches go to the tasks in turn, with a restart after each."""
    tallies, frontier = [Tally(TimeRecord()) for _ in range(tasks)], Frontier(Timing(0))
    for at, (origin, times) in enumerate(batches):
        tallies[at % tasks].note(origin, np.array(times, float), CLOCK)
        for _ in range(2):
            tallies = list(map(stored, tallies))
            frontier.update(dict(enumerate(it.record() for it in tallies)), -math.inf)
            for tally in tallies:
                tally.advance(-math.inf, frontier.greatest, CLOCK)
    return {origin: frontier.time_of(origin) for origin in frontier.heard}


def test_a_real_leap_counts_at_once_and_a_time_in_another_unit_does_not():
    assert times_after((A, [5, 1.9 * CLOCK, 7])) == {A: 1.9 * CLOCK}
    assert times_after((A, [1000 * CLOCK]), (A, [5, math.nan, math.inf])) == {A: 5}


def test_one_bad_time_in_many_tuples_is_one_suspect():
    assert times_after(*[(A, [1000 * CLOCK] * 50)] * 5, (A, [5])) == {A: 5}


def test_suspects_that_all_reach_one_task_do_not_outvote_the_others():
    outliers = [1000 * CLOCK + n for n in range(5)]
    assert times_after((A, range(9)), (A, outliers), tasks=2) == {A: 8}


def test_milliseconds_are_believed_for_every_origin_but_microseconds_among_them_are_not():
    ms = 1000 * CLOCK
    found = times_after((A, [ms, ms + 9]), (B, [1000 * ms, ms + 1]), (B, [ms + 2]), tasks=2)
    assert found == {A: ms + 9, B: ms + 2}


def test_a_tuple_with_no_origin_moves_no_watermark():
    assert times_after((A, [5]), (None, [99])) == {A: 5}


def test_origins_that_are_silent_and_behind_are_forgotten():
    tally = Tally(TimeRecord())
    for n in range(10_000):
        tally.note(("s", str(n)), np.array([60.0 * n]), CLOCK + 60 * n)
        tally.forget_silent(60)
        tally.advance(60.0 * n - 120, -math.inf, CLOCK)
    origins = [it.origin[1] for it in tally.record().heard]
    assert len(origins) < 300 and {"9997", "9998", "9999"} <= set(origins)


@pytest.mark.parametrize("unit", ["decimals", "nanoseconds"])
def test_a_tuple_that_is_just_lateness_behind_is_never_before_the_watermark(unit):
    rng = random.Random(1)
    for _ in range(5000):
        if unit == "decimals":
            time = Fraction(rng.randrange(10 ** rng.randint(1, 13)), 1000)
            lateness = Fraction(rng.randrange(10_000), 1000)
            behind = float(time - lateness)
        else:
            time, lateness = rng.randrange(2**53, 2**61), rng.randrange(10**10)
            behind = time - lateness
        watermark = Frontier(Timing(float(lateness))).less_lateness(float(time))
        assert behind - 4 * math.ulp(time) <= watermark <= behind
