"""What a viewer may cost a worker, on an engine with a made-up clock."""

import json

import numpy as np
import pytest

from anybolt.core.executors.process import Phase
from anybolt.core.observe.copies import MOST_CHILDREN
from anybolt.core.observe.holders import holders
from anybolt.core.observe.limits import LEASE_SECS, MOST_VIEWERS, SampleBuffer
from anybolt.core.observe.samples import as_json, sample
from anybolt.ui.trees import describe_holder
from anybolt_bridge import messages as m
from anybolt_bridge.columns import Column, Rows
from anybolt_bridge.values import ExtType
from observe.chain import Chain


def test_a_viewer_that_stops_asking_is_forgotten():
    chain = Chain()
    assert chain.engine.outbox.watcher is None
    chain.tap()
    chain.launch(1)
    assert chain.engine.outbox.watcher is chain.observers
    chain.now += LEASE_SECS + 1
    chain.launch(1)
    assert chain.engine.outbox.watcher is None
    assert chain.tap() == ([], 0)
    chain.observers.leave("viewer", chain.now)
    assert chain.engine.outbox.watcher is None


def test_a_tap_shows_all_of_a_slow_stream():
    chain = Chain()
    chain.tap()
    chain.launch(3)
    samples, left_out = chain.tap()
    assert ([it.values for it in samples], left_out) == ([["0"], ["1"], ["2"]], 0)


def test_even_a_greedy_tap_opens_few_batches_of_a_fast_stream(monkeypatch):
    opened, take = set(), Column.take
    monkeypatch.setattr(Column, "take", lambda it, rows: opened.add(it) or take(it, rows))
    chain = Chain()
    chain.executors["bolt"].process.phase = Phase.STARTING
    chain.tap(1000)
    for _ in range(200):
        chain.now += 0.005
        chain.launch(10_000)
    samples, left_out = chain.tap(1000)
    assert len(samples) + left_out == 2_000_000
    assert 0 < len(opened) < 50


def test_viewers_and_what_waits_for_them_are_bounded():
    chain, tray = Chain(), SampleBuffer()
    for viewer in range(MOST_VIEWERS):
        chain.tap(viewer=str(viewer))
    with pytest.raises(ValueError, match="16 viewers"):
        chain.tap()
    for number in range(6000):
        tray.put(number)
    assert tray.take() == (list(range(1000, 6000)), 1000)


def test_a_huge_tree_is_followed_in_part_and_says_so():
    chain = Chain()
    chain.trace(), chain.trace()
    chain.launch(1)
    chain.emit("bolt", 5000, base=1, repeats=np.uint32([5000]).tobytes())
    chain.say("bolt", m.Ack([1, 2]))
    chain.now += 0.5
    chain.say("sink", m.Ack([1, 5001]))
    lines = chain.lines()
    assert lines[:2] == ["acked in 500 ms", 'spout[3] emitted {"n": 0}']
    assert sum("sink[2] acked it in 500 ms" in line for line in lines) == MOST_CHILDREN
    assert lines[-1].endswith("and 4,988 more, not followed")


def test_a_root_that_fails_outside_the_sample_is_still_told():
    chain = Chain()
    chain.launch(1)
    chain.trace(), chain.trace()
    chain.say("bolt", m.Fail([1, 2], "no such user"))
    assert chain.lines()[0] == "failed after 0.00 ms: bolt 'bolt': no such user"


def test_a_holder_is_named_with_no_trace_running_but_not_for_tuples_it_has_yet_to_read():
    chain = Chain(**{"topology.max.retries": 1})
    chain.launch(3)
    chain.now += 2
    chain.executors["bolt"].process.heard(chain.now)
    assert [it for it in holders(chain.engine, chain.now) if it.held] == []
    chain.say("bolt", m.Sync(1))
    (holder,) = [it for it in holders(chain.engine, chain.now) if it.held]
    assert describe_holder(holder, chain.topology) == (
        "bolt[1] still holds 3 tuples, the oldest for 2.0 s. It has never acked or failed one. "
        'Does it forget to ack? The oldest comes from spout[3]\'s {"n": 0}'
    )


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    "value",
    [
        "x" * 100_000,
        b"x" * 100_000,
        ExtType(20, b"x" * 100_000),
        list(range(100_000)),
        dict.fromkeys(range(100_000)),
        1 << 100_000,
        nested(200),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_large_value_is_cut(value):
    text, cut = as_json(value, 200)
    assert cut and len(text) < 1000 and json.loads(text)


def test_odd_values_are_shown_as_they_are_and_a_broken_one_does_no_harm():
    values = [float("nan"), b"\0", 1 << 70, "\ud800"]
    columns = [*(Column(values=[it]) for it in values), Column(b"\x91\xa1\xff")]
    taken = sample(("a", 1, "default"), Rows(1, columns, 0), 0, 200)
    assert taken.values[:4] == ['{"$float": "nan"}', '{"$bytes": "AA=="}', str(1 << 70), '"\ud800"']
    assert "unreadable msgpack" in taken.values[4]


def test_a_bolt_that_is_only_slow_is_named_once_a_time_out_draws_near():
    chain = Chain()
    chain.launch(3)
    chain.say("bolt", m.Ack([1, 2]))
    chain.say("sink", m.Sync(1))
    assert holders(chain.engine, chain.now + 2) == []
    (holder,) = holders(chain.engine, chain.now + 11)
    text = describe_holder(holder, chain.topology)
    assert text == "bolt[1] has been silent for 11.0 s in processing a tuple."
