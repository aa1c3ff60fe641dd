"""With `state:`, a harness shows what counts once."""

import sqlite3
from contextlib import closing

import pytest

from anybolt import TopologyBuilder
from anybolt.testing import BoltHarness, SpoutHarness, TopologyHarness
from support import write_files

# It counts each line as it comes, and acks none until a flush.
HOLDING = """
    from anybolt_client import Bolt
    class Count(Bolt):
        auto_ack, held = False, []
        def process(self, tup):
            self.state["n"] = self.state.get("n", 0) + 1
            self.emit([self.state["n"]], anchors=[tup])
            self.held.append(tup)
        def flush(self):
            self.ack(self.held)
            self.held = []
        def cleanup(self):
            self.emit([self.state.get("n", 0)])
    Count().run()
"""

PICKY = """
    from anybolt_client import Bolt
    class Count(Bolt):
        def process(self, tup):
            self.state["n"] = self.state.get("n", 0) + 1
            self.emit([self.state["n"]])
            if tup[0] == "bad":
                raise ValueError("no good")
    Count().run()
"""

NUMBERS = """
    from anybolt_client import Spout
    class Numbers(Spout):
        keeps_position = True
        def next_tuple(self):
            self.state["n"] = n = self.state.get("n", 0) + 1
            self.emit([n])
    Numbers().run()
"""

SINK = """
    import sqlite3
    from anybolt_client import ExactSink
    class Save(ExactSink):
        def initialize(self, conf, context):
            self.db = sqlite3.connect("out.db")
            self.db.execute("CREATE TABLE IF NOT EXISTS lines (line)")
            self.db.execute("CREATE TABLE IF NOT EXISTS progress (name PRIMARY KEY, number)")
        def transaction(self):
            self.db.execute("BEGIN IMMEDIATE")
            return self.db
        def stored_number(self, name):
            row = self.db.execute("SELECT number FROM progress WHERE name = ?", [name]).fetchone()
            return row and row[0]
        def store(self, batch, name, number):
            for tup in batch:
                if tup[0] == "bad":
                    self.fail(tup, "no good", kind="never")
                elif tup[0] == "raise":
                    raise ValueError("no luck")
                self.db.execute("INSERT INTO lines VALUES (?)", [tup[0]])
            self.db.execute("REPLACE INTO progress VALUES (?, ?)", [name, number])
    Save().run()
"""


@pytest.mark.parametrize("whole", [False, True])
def test_held_rows_come_again_after_a_restart_and_count_once(one_bolt, whole):
    topology = one_bolt(HOLDING, state="saved")
    with TopologyHarness(topology) if whole else BoltHarness(topology, "it") as harness:
        harness.feed(["a"], hold=True)
        assert harness.flush().acked == [["a"]]
        before = harness.feed(["b"], ["c"], hold=True).emitted
        assert before == [[2], [3]]
        for _ in range(8):  # more often than a row is retried
            harness.restart()
        assert harness.pending == [["b"], ["c"]]
        assert all(row.dropped and not row.targets for row in before)
        step = harness.flush()
        assert (step.acked, step.failed, step.to("sink")) == ([["b"], ["c"]], [], [[2], [3]])
        harness.restart()
        assert harness.cleanup().emitted == [[3]]


def test_a_row_that_fails_leaves_no_trace_in_state_or_downstream(one_bolt):
    with BoltHarness(one_bolt(PICKY, state="saved"), "it") as bolt:
        bolt.feed(*[["a"]] * 20)  # so that the next rows go in one batch
        step = bolt.feed(["b"], ["bad"], ["c"])
        assert (step.acked, step.failed) == ([["b"], ["c"]], [["bad"]])
        assert step.to("sink") == [[21], [22]]
        bolt.restart()
        assert bolt.feed(["d"]).emitted == [[23]]


def test_a_spout_resumes_at_its_position_and_its_pending_rows_stay_so(tmp_path):
    write_files(tmp_path, {"it.py": NUMBERS})
    builder = TopologyBuilder("t", directory=tmp_path, state="saved")
    builder.set_spout("it", python="it.py", fields=["n"])
    with SpoutHarness(builder.build(), "it") as spout:
        first, second = spout.next(2).emitted
        spout.ack(first)
        spout.restart()
        (third,) = spout.next().emitted
        assert (first, second, third) == ([1], [2], [3])
        (again,) = spout.fail(second).emitted
        assert again == [2]
        spout.ack(again, third)
        spout.restart()
        assert spout.next().emitted == [[4]]


def test_an_exact_sink_goes_on_after_a_failed_row_and_a_restart(one_bolt, tmp_path):
    with BoltHarness(one_bolt(SINK, state="saved"), "it") as sink:
        assert len(sink.feed(*[["a"]] * 20).acked) == 20
        assert [row.kind for row in sink.feed(["bad"]).failed] == ["never"]
        assert sink.feed(["b"]).acked == [["b"]]
        assert "no luck" in sink.feed(["raise"]).failed[0].reason
        sink.restart()
        step = sink.feed(["c"])
        assert (step.acked, step.logs) == ([["c"]], [])
        step = sink.feed(["d"], ["bad"], ["d"])
        rolled_back = [row for row in step.failed if row.kind == "retry"]
        assert step.acked + rolled_back == [["d"]] * 2 and ["bad"] in step.failed
        assert sink.feed(*rolled_back, ["e"]).failed == []
        assert sink.feed(["f"]).acked == [["f"]]
    with closing(sqlite3.connect(tmp_path / "out.db")) as db:
        written = "".join(line for (line,) in db.execute("SELECT * FROM lines"))
    assert written == "a" * 20 + "bcddef"
