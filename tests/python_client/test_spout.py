import pytest

from python_client.host import DIALECTS, EXTENDED

LIST = """
    class It(Spout):
        def initialize(self, conf, context): self.left = list("abc")
        def next_tuple(self):
            if self.left:
                word = self.left.pop(0)
                self.emit([word], tup_id=(word,))
            else:
                self.done()
        def ack(self, tup_id): self.log(f"ack {tup_id}")
        def fail(self, tup_id): self.left += tup_id
"""


def one_turn(*lines):
    return "class It(Spout):\n ack = Spout.log\n def next_columns(self, count):\n  " + "\n  ".join(
        lines
    )


@pytest.mark.parametrize("dialect", DIALECTS)
def test_verdicts_come_with_the_users_ids_and_done_is_said_again(start, dialect):
    host = start(LIST, dialect)
    for _ in range(4):
        host.next(1)
    said = len(host.of_kind("done"))
    assert said == (dialect != "storm")
    host.verdict("fail", 2)
    host.verdict("ack", 3)
    host.next(1)
    assert len(host.of_kind("done")) == said
    host.next(1)
    host.verdict("ack", 4)
    assert host.values == ["a", "b", "c", "b"]
    assert host.logs == ["ack ('c',)", "ack ('b',)"]
    assert len(host.of_kind("done")) == 2 * said


def test_done_comes_between_the_syncs_of_its_own_request(start):
    host = start(one_turn("self.done()"))
    host.asked += 3
    requests = [
        {"type": "activate"},
        {"type": "next", "task": 3, "count": 1},
        {"type": "heartbeat"},
    ]
    host.write(b"".join(map(host.encode, requests)))
    host.settle()
    assert [message["type"] for message in host.messages[1:]] == ["sync", "done", "sync", "sync"]


def test_nothing_is_emitted_while_deactivated(start):
    host = start(LIST)
    host.request("deactivate")
    host.next()
    assert host.rows == []
    host.request("activate")
    host.next(1)
    assert host.values == ["a"]


def test_a_slow_endless_spout_ends_its_turn(start):
    host = start("class It(Spout):\n def next_tuple(self): self.emit([1]); time.sleep(0.01)")
    host.next(1_000_000)
    assert 0 < len(host.rows) < 5000


@pytest.mark.parametrize("dialect", ["batch", "storm"])
def test_a_blocked_call_strands_no_tuple(start, dialect):
    host = start(one_turn("self.emit([1], 'a')", "gate()", "self.emit([2], 'b')"), dialect)
    host.next(wait=False)
    host.until(lambda: host.rows)
    host.open_gate()
    host.settle()
    assert [(row.values, row.serial) for row in host.rows] == [([1], 1), ([2], 2)]


def test_tracked_and_untracked_rows_keep_their_order(start):
    host = start(
        one_turn(
            "self.emit([1], 0); self.emit([[2]]); self.emit([3], 'c', direct_task=5)",
            "self.emit_columns([[4]]); self.emit([5], 'e')",
        )
    )
    host.next()
    assert host.values == [1, [2], 3, 4, 5]
    assert [row.serial for row in host.rows] == [1, None, 2, None, 3]
    host.verdict("ack", 1, 4)
    assert host.logs == ["0", "c", "e"]


def test_a_row_whose_id_is_none_is_untracked_among_others(start):
    host = start(one_turn("self.emit_columns([[1, 2, 3]], [None, 'b', 'c'])"))
    host.next()
    assert [row.serial for row in host.rows] == [None, 1, 2]
    host.verdict("ack", 1, 3)
    assert host.logs == ["b", "c"]


def test_acks_for_columns_are_slices_of_the_ids_and_go_to_their_task(start):
    source = """
        class It(Spout):
            def next_columns(self, count): self.emit_columns([["x"] * count], range(10, 10 + count))
            def ack_many(self, ids): self.log(f"{self.task_id} {ids}")
    """
    host = start(source, tasks=[3, 4])
    host.next(3, task=4)
    host.next(3, task=3)
    host.verdict("ack", 2, 6)
    host.verdict("ack", 1)
    assert host.logs == ["4 range(11, 13)", "3 range(10, 12)", "4 range(10, 11)"]


@pytest.mark.parametrize("dialect", EXTENDED)
def test_rejected_and_unencodable_rows_become_dead_letters(start, dialect):
    source = one_turn(
        "self.reject(['a', 1], 'r', 'unreadable')",
        "self.emit_columns([['ok', {1}, 'x' * 9000]], ['k', 's', 'big'])",
    )
    host = start(source, dialect, limit=8192)
    host.next()
    assert [row.values for row in host.rows[:3]] == [["a", 1], ["ok"], ["{1}"]]
    assert [row.reject for row in host.rows[:2]] == ["unreadable", None]
    assert all("'out'" in row.reject for row in host.rows[2:])
    host.verdict("ack", 1, 5)
    assert host.logs == ["r", "k", "s", "big"]


def test_under_storm_a_rejected_row_is_reported_and_acked(start):
    host = start(one_turn("self.reject(['a'], 'r', 'unreadable')"), "storm")
    host.next()
    assert (host.rows, host.logs) == ([], ["r"])
    assert "unreadable" in host.errors[0]


def test_a_reliable_spout_replays_and_then_gives_up(start):
    source = """
        class It(ReliableSpout):
            max_fails = 2
            def next_tuple(self):
                row = [["a"]]
                self.emit(row, "id")
                row[0].clear()
    """
    host = start(source)
    host.next(1)
    for serial in (1, 2, 3):
        host.verdict("fail", serial)
    assert host.values == [["a"]] * 4
    assert [bool(row.reject) for row in host.rows] == [False, False, False, True]


def test_an_exception_ends_the_process_after_what_was_emitted(start):
    host = start(one_turn("self.emit([1])", "self.emit([1, 2])"))
    host.next(wait=False)
    host.until(lambda: host.rows)
    assert host.status() == 1
    assert "Traceback" in host.stderr
    assert "['out']" in host.stderr
