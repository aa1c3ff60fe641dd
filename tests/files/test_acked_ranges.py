import random
from itertools import pairwise

from anybolt.connectors.acked_ranges import AckedRanges


def test_first_unacked_agrees_with_a_set_for_any_order_of_acks():
    for seed in range(200):
        rng = random.Random(seed)
        ranges = list(pairwise(sorted({5, 80, *rng.sample(range(5, 80), rng.randrange(40))})))
        rng.shuffle(ranges)
        tracker, unacked = AckedRanges(5), set(range(5, 81))
        for start, stop in ranges:
            before = min(unacked)
            unacked -= set(range(start, stop))
            assert tracker.ack(start, stop) == (min(unacked) != before)
            assert tracker.first_unacked == min(unacked)
            assert tracker.gaps == sum(n + 1 not in unacked for n in unacked - {80})


def test_empty_and_past_ranges_change_nothing():
    tracker = AckedRanges(10)
    assert not any([tracker.ack(12, 12), tracker.ack(3, 10)])
    assert (tracker.first_unacked, tracker.gaps) == (10, 0)
