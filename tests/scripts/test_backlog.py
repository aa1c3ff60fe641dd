import os
import random

import pytest

from anybolt.connectors.script.backlog import Backlog
from anybolt.connectors.script.bundles import BundleSizer, Piece
from anybolt_client._spans import Arrival
from anybolt_client.tuples import Batch, TupleSource


def bundles(arrivals, size, one_origin):
    """Each bundle's lines. An arrival is an origin and a number of lines."""
    sizer = BundleSizer(size, target=1)
    sizer.size, sent = size, 0
    backlog = Backlog(sizer, 0)
    for origin, count in arrivals:
        arrival = Arrival(range(sent, sent := sent + count))
        arrival.origin = origin
        lines = [(origin, serial) for serial in arrival.ids]
        batch = Batch(TupleSource("source", "default", 1, ["line"]), (arrival, 0, count), [lines])
        backlog.put(Piece(batch, b"\n" * count))
    taken = []
    while bundle := backlog.take(one_origin):
        taken.append([line for batch in bundle.batches for line in batch.column("line")])
    os.close(backlog.wake)
    os.close(backlog._waker)
    return taken


@pytest.mark.parametrize("seed", range(20))
def test_a_bundle_is_as_much_of_the_oldest_origin_as_fits(seed):
    rng = random.Random(seed)
    arrivals = [(rng.randrange(3), rng.randint(1, 9)) for _ in range(30)]
    (waiting,) = bundles(arrivals, 1000, one_origin=False)
    assert [serial for _, serial in waiting] == list(range(len(waiting)))
    for lines in bundles(arrivals, size := rng.randint(1, 40), one_origin=True):
        assert lines == [line for line in waiting if line[0] == waiting[0][0]][:size]
        waiting = [line for line in waiting if line not in lines]
    assert not waiting
