"""What is quick for large batches gives the same as a plain model, on random input."""

from itertools import pairwise

import numpy as np

from anybolt.core.acking.ledger import Ledger
from anybolt.core.batch import Batch
from anybolt.core.executors.held import OVERHEAD_BYTES, Held
from anybolt_bridge.columns import Rows
from anybolt_bridge.framing import BatchFrames, length_prefixed


def test_held_tuples_keep_their_trees_and_sizes_as_the_table_is_compacted():
    rng, held, model = np.random.default_rng(1), Held(), {}
    for turn in range(400):
        count, size = int(rng.choice([1, 7, 300])), int(rng.integers(50))
        refs = rng.integers(1, 1 << 60, count, np.uint64)
        batch = Batch(1, "a", "s", 2, Rows(count, [], size), refs, refs, 0, 0, 0.0)
        first = held.add(batch, True, 0.0)
        model |= {first + at: (ref, size) for at, ref in enumerate(refs.tolist())}
        in_order = turn % 200 < 100
        start = min(model) if in_order else int(rng.choice(list(model)))
        stop = first if in_order else start + int(rng.choice([1, 5, 600]))
        gone = [model.pop(serial)[0] for serial in list(model) if start <= serial < stop]
        assert held.remove(held.in_range(start, stop))[0].tolist() == gone
        assert held.size == sum(it[1] + OVERHEAD_BYTES for it in model.values())
        assert held.keeps_values == bool(model)
        assert held.serials(held.everything()).tolist() == list(model)
        for serial in rng.integers(0, held.next_serial + 2, 5).tolist():
            assert bool(held.status[held.place_of(serial)]) == (serial in model)


def test_a_large_update_closes_just_the_trees_whose_edges_are_all_in_it():
    rng, ledger = np.random.default_rng(1), Ledger(0, 0)
    trees = rng.integers(0, 400, 600).repeat(rng.integers(1, 9, 600))
    edges, values = rng.integers(1, 1 << 60, len(trees), np.uint64), np.zeros(400, np.uint64)
    np.bitwise_xor.at(values, trees, edges)
    refs = ledger.open("block", values, 1.0)[trees]
    ((_, early),) = ledger.xor(refs[:1500], edges[:1500])
    ((_, late),) = ledger.xor(refs[1500:], edges[1500:])
    assert sorted(early) == sorted(set(trees[:1500]) - set(trees[1500:]))
    assert sorted(late) == sorted(set(trees[1500:]))


def test_frames_are_the_same_wherever_the_reads_end():
    rng = np.random.default_rng(1)
    for _ in range(300):
        payloads = [rng.bytes(int(size)) for size in rng.choice([0, 1, 3, 20], 5)]
        data, frames, found = b"".join(map(length_prefixed, payloads)), BatchFrames(), []
        for start, stop in pairwise([0, *sorted(rng.integers(0, len(data), 12)), len(data)]):
            found += frames.feed(data[start:stop])
            assert b"".join(map(length_prefixed, found)) + frames.unread == data[:stop]
        assert found == payloads
