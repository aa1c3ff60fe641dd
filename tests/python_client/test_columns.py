import pytest

from python_client.host import DIALECTS


def columns_bolt(*lines):
    return "class It(Bolt):\n def process_columns(self, batch):\n  " + "\n  ".join(lines)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_rows_are_anchored_by_position_by_parents_or_as_a_group(start, dialect):
    source = columns_bolt(
        "column = batch.column('value')[:]",
        "self.emit_columns([column])",
        "column.clear()",
        "self.emit_columns([['x', 'y', 'z']], parents=[2, 0, 0])",
        "self.emit_columns([['g', 'h']], anchors=[batch[1:]])",
        "self.emit_columns([['s']], parents=[1], anchors=batch[1:])",
        "self.emit(['all'])",
        "self.emit([batch[-1][0]], anchors=batch[-1])",
    )
    host = start(source, dialect)
    host.send("a", "b", "c")
    assert host.emitted == [
        *[("a", [1]), ("b", [2]), ("c", [3]), ("x", [3]), ("y", [1]), ("z", [1])],
        *[("g", [2, 3]), ("h", [2, 3]), ("s", [3]), ("all", [1, 2, 3]), ("c", [3])],
    ]
    assert host.acked == [1, 2, 3]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_rows_are_anchored_by_counts_that_must_add_up(start, dialect):
    host = start(
        columns_bolt("self.emit_columns([['x', 'y', 'z']], repeats=batch.column(0))"), dialect
    )
    host.send(2, 0, 1)
    assert host.emitted == [("x", [1]), ("y", [1]), ("z", [3])]
    host.send(4, -1)
    assert (host.acked, sorted(host.failed)) == ([1, 2, 3], [4, 5])


def test_a_tuple_that_is_kept_does_not_change_when_the_next_one_comes(start):
    source = """class It(Bolt):
    kept = []
    def process(self, tup):
        if tup[0] % 2:
            self.kept.append(tup)
        self.emit([[each[0] for each in self.kept]])"""
    host = start(source, "batch")
    host.send(1, 2, 3, 4)
    assert [value for value, _ in host.emitted] == [[1], [1], [1, 3], [1, 3]]


@pytest.mark.parametrize("dialect", ["batch", "msgpack"])
def test_a_bad_value_fails_only_its_parent(start, dialect):
    source = columns_bolt(
        r"self.emit_columns([['a', 'b', {1}, '\ud800', 'x' * 9000, 'e']], [0, 1, 1, 2, 3, 4])"
    )
    host = start(source, dialect, limit=8192)
    host.send(*range(5))
    assert host.emitted == [("a", [1]), ("e", [5])]
    assert (host.acked, sorted(host.failed)) == ([1, 5], [2, 3, 4])
    assert all("'out'" in fail["reason"] for fail in host.failed.values())


def test_a_wrong_shape_fails_the_batch(start):
    host = start(columns_bolt("exec(batch[0][0])"))
    wrong = {
        "[[1]]": "parents",
        "[[1]], [2]": "index",
        "[[1]], [-1]": "index",
        "[[1]], [0, 1]": "2 parents",
        "[[1, 2], [1, 2]]": "2 columns",
        "['ab']": "str",
    }
    for arguments, word in wrong.items():
        host.send(f"self.emit_columns({arguments})", "")
        assert word in host.failed[host.sent]["reason"]
    assert (host.rows, host.acked) == ([], [])


def test_an_exception_fails_the_batch_together_and_one_tuple_alone(start):
    host = start(columns_bolt("self.emit_columns(batch.columns)", "1 / 0"))
    host.send(1, 2)
    host.send(3)
    assert {n: fail["alone"] for n, fail in host.failed.items()} == {1: False, 2: False, 3: True}
    assert host.rows == []


def test_part_of_a_batch_can_fail(start):
    host = start(columns_bolt("self.fail([t for t in batch if t[0] < 0], 'negative', 'never')"))
    host.send(1, -1, -2, 2)
    assert (host.acked, list(host.failed)) == ([1, 4], [2, 3])


BATCHING = """
    class It(BatchingBolt):
        {}
        def group_key(self, tup): return tup[0][0]
        def process_batch(self, key, tups):
            self.emit(["".join(tup[0] for tup in tups)])
            assert key != "x"
"""


@pytest.mark.parametrize("dialect", ["batch", "storm"])
def test_groups_are_processed_after_ticks_and_fail_apart(start, dialect):
    host = start(BATCHING.format(""), dialect, conf={"topology.tick.tuple.freq.secs": 1})
    host.send("a1", "x1", "a2", "b1")
    host.request("tick", seconds=1)
    assert host.acked == []
    host.request("tick", seconds=1)
    assert host.emitted == [("a1a2", [1, 3]), ("b1", [4])]
    assert (sorted(host.acked), list(host.failed)) == ([1, 3, 4], [2])


def test_a_group_is_processed_when_full_or_flushed(start):
    host = start(BATCHING.format("batch_size, secs_between_batches = 2, 1000"))
    host.send("a1", "a2", "a3")
    assert host.emitted == [("a1a2", [1, 2])]
    host.request("flush")
    assert host.acked == [1, 2, 3]


def test_a_group_is_processed_in_time_with_no_ticks(start):
    host = start(BATCHING.format("secs_between_batches = 0.05"))
    host.send("a1", "a2")
    host.until(lambda: host.acked)
    assert host.emitted == [("a1a2", [1, 2])]
