"""The acker against a naive model: sets of unfinished tuples."""

import random

import numpy as np
import pytest

from anybolt.core.acking.acker import Acker
from anybolt.core.batch import Batch
from anybolt.core.executors.held import Held
from anybolt.core.failure import Failure
from anybolt.core.outbox import Outbox
from anybolt.core.peers import Acks
from anybolt_bridge.columns import Rows


def array(*numbers):
    return np.array(numbers, np.uint64)


class Tuple:
    def __init__(self, ref, edge, roots):
        self.ref, self.edge, self.roots = ref, edge, roots


@pytest.mark.parametrize("seed", range(200))
def test_verdicts_match_a_naive_model_in_any_order_of_arrival(seed):
    rng = random.Random(seed)
    workers = rng.randint(1, 3)
    outboxes = [Outbox(worker, workers) for worker in range(workers)]
    ackers = [Acker(worker, 0, 10, outbox) for worker, outbox in enumerate(outboxes)]

    def edge():
        return rng.getrandbits(64)

    tuples = []
    for root in range(rng.randint(1, 8)):
        edges = [edge() for _ in range(rng.randint(1, 2))]
        (ref,) = rng.choice(ackers).open(root, array(np.bitwise_xor.reduce(array(*edges))), 0)
        tuples += [Tuple(ref, it, {root}) for it in edges]
    for _ in range(rng.randint(0, 25)):
        parents, own = rng.sample(tuples, min(len(tuples), rng.choice([1, 1, 2, 4]))), edge()
        links = [own] if len(parents) == 1 else [edge() for _ in parents]
        for parent, link in zip(parents, links):
            parent.edge ^= link
        ref = parents[0].ref
        if len(parents) > 1:
            refs, sizes = array(*(it.ref for it in parents)), np.array([len(parents)])
            (ref,) = rng.choice(ackers).join(refs, array(*links), sizes, array(own), 0)
        tuples.append(Tuple(ref, own, set().union(*(it.roots for it in parents))))

    failing = {it for it in tuples if rng.random() < 0.05}
    unsettled, in_flight, verdicts = set(tuples), [], {}
    rng.shuffle(tuples)
    while tuples or in_flight:
        if in_flight and (not tuples or rng.random() < 0.5):
            worker, update = in_flight.pop(rng.randrange(len(in_flight)))
            if isinstance(update, Acks):
                ackers[worker].ack(update.refs, update.edges)
            else:
                ackers[worker].fail(update.refs, update.failure)
        else:
            some = [tuples.pop() for _ in range(min(len(tuples), rng.randint(1, 4)))]
            acked = [it for it in some if it not in failing]
            unsettled -= set(acked)
            acker = rng.choice(ackers)
            acker.ack(array(*(it.ref for it in acked)), array(*(it.edge for it in acked)))
            acker.fail(array(*(it.ref for it in some if it in failing)), Failure("on purpose"))
        for acker, outbox in zip(ackers, outboxes):
            in_flight += outbox.take_messages()
            for root, _, failure in acker.verdicts:
                assert root not in verdicts
                verdicts[root] = failure is None
                assert failure or not any(root in it.roots for it in unsettled)
            acker.verdicts.clear()
    roots = range(max(verdicts) + 1)
    assert verdicts == {root: not any(root in it.roots for it in failing) for root in roots}
    assert not any(len(acker.ledger) for acker in ackers)


def test_a_late_update_cannot_touch_the_tree_that_took_its_slot():
    acker = Acker(0, 0, 10, Outbox(0, 1))
    old = acker.open("old", array(5), 0)
    acker.fail(old, Failure("timed out"))
    acker.open("new", array(5), 0)
    acker.ack(old, array(5))
    acker.fail(old, Failure("late"))
    assert [root for root, *_ in acker.verdicts] == ["old"]


def test_an_update_for_an_earlier_incarnation_is_ignored():
    before, after = Acker(0, 0, 10, Outbox(0, 1)), Acker(0, 1, 10, Outbox(0, 1))
    after.open("new", array(5), 0)
    after.ack(before.open("old", array(*[5] * 5000), 0), array(*[5] * 5000))
    assert not after.verdicts


def test_more_time_passes_up_through_a_joint():
    acker = Acker(0, 0, 10, Outbox(0, 1))
    roots = acker.open("roots", array(1, 2, 3), 0)
    acker.extend(acker.join(roots[:2], array(7, 8), np.array([2]), array(9), 0), now=5)
    assert acker.ledger.due_by(12).tolist() == [roots[2]]


@pytest.mark.parametrize("seed", range(20))
def test_the_table_of_held_tuples_agrees_with_a_dict(seed):
    rng, held, model = random.Random(seed), Held(), {}
    for _ in range(150):
        refs = [rng.getrandbits(60) + 1 for _ in range(rng.choice([1, 5, 300]))]
        rows = Rows(len(refs), [], 10)
        batch = Batch(1, "a", "default", 2, rows, array(*refs), array(*refs), 0, 0, 0)
        model.update(enumerate(refs, held.add(batch, True, 0)))
        asked = [rng.randrange(1, held.next_serial + 5) for _ in range(10)]
        found = held.refs[held.of_serials(np.array(asked))].tolist()
        assert found == [model.get(serial, 0) for serial in asked]
        starts = [held.next_serial - rng.randint(0, min(held.next_serial, 900)) for _ in range(3)]
        pairs = [(start, start + rng.randint(1, 400)) for start in starts[: rng.randint(1, 3)]]
        removed, _ = held.remove(held.in_ranges([bound for pair in pairs for bound in pair]))
        named = sorted({serial for pair in pairs for serial in range(*pair)} & model.keys())
        assert removed.tolist() == [model.pop(serial) for serial in named]
        assert (held.count, held.size) == (len(model), 210 * len(model))
        kept = [it.refs[rows].tolist() for it, _, rows in held.by_batch(held.everything())]
        assert [ref for refs in kept for ref in refs] == list(model.values())
        assert len(held._batches) == len(kept)
