"""Driving a spout, or a whole topology, from a test."""

import pytest

from anybolt import TopologyBuilder
from anybolt.testing import SpoutHarness, TopologyHarness
from starting.conftest import RUNNERS
from support import REPO, write_files

REPLAYERS = {
    "py": """
        from anybolt_client import Spout
        class It(Spout):
            todo = ["a", "b"]
            def next_tuple(self):
                if self.todo:
                    self.emit([word := self.todo.pop(0)], tup_id=word)
                else:
                    self.done()
            def ack(self, word):
                self.log(f"acked {word}")
            def fail(self, word):
                self.todo.append(word)
        It().run()
    """,
    "js": """
        const { Spout } = require("anybolt-client");
        class It extends Spout {
          todo = ["a", "b"];
          nextTuple() {
            const id = this.todo.shift();
            id ? this.emit([id], { id }) : this.done();
          }
          ack(word) { this.log(`acked ${word}`); }
          fail(word) { this.todo.push(word); }
        }
        It.run();
    """,
}


@pytest.mark.parametrize("suffix", REPLAYERS)
@pytest.mark.parametrize("subscribed", [True, False])
def test_a_spout_gets_the_verdicts_that_the_test_gives(tmp_path, suffix, subscribed):
    write_files(tmp_path, {f"it.{suffix}": REPLAYERS[suffix]})
    builder = TopologyBuilder("t", directory=tmp_path)
    builder.set_spout("it", fields=["word"], **RUNNERS[suffix](f"it.{suffix}"))
    if subscribed:
        builder.set_bolt("sink", command="false", parallelism=2).all_grouping("it")
    with SpoutHarness(builder.build(), "it") as spout:
        (first,) = spout.next().emitted
        (second,) = spout.next(None).emitted
        assert (first, second, spout.done) == (["a"], ["b"], True)
        assert spout.ack(second).logs == ["acked b"]
        spout.fail(first)
        assert not spout.done
        assert spout.next(5).emitted == [["a"]]
        with pytest.raises(ValueError, match="not a pending row"):
            spout.ack(second)
        assert spout.cleanup().emitted == []


def test_a_topology_runs_between_stand_ins_with_its_groupings_and_coordination():
    with TopologyHarness(REPO / "examples/reach/reach.yaml") as topology:
        step = topology.feed(["r", "example.com/launch"], ["s", "nobody"])
    assert sorted(step.to("results")) == [["r", 21], ["s", 0]]
    assert len(step.by("sharers")) == 6
    assert len({row.targets[0] for row in step.by("followers")}) == 2
    assert sorted(request for request, _ in step.acked) == ["r", "s"]


def test_ticks_and_flushes_cross_a_topology_and_no_output_is_written(tmp_path):
    code = """
        from anybolt_client import Bolt
        class It(Bolt):
            auto_ack, held = False, []
            def process(self, tup):
                self.held.append(tup)
            def flush(self):
                for tup in self.held:
                    self.emit([tup[0]], anchors=[tup])
                    self.ack(tup)
                self.held = []
            def process_tick(self, tick):
                self.flush()
        It().run()
    """
    write_files(tmp_path, {"it.py": code, "in.txt": ""})
    config = {"topology.tick.tuple.freq.secs": 5, "topology.max.retries": 3}
    builder = TopologyBuilder("t", directory=tmp_path, config=config)
    builder.set_spout("lines", use="read_file", options={"path": "in.txt"})
    builder.set_bolt("hold", python="it.py", fields=["line"]).shuffle_grouping("lines")
    builder.set_bolt("upper", script="tr a-z A-Z", mode="batch").shuffle_grouping("hold")
    builder.set_bolt("mail", command="false").shuffle_grouping("upper")
    builder.set_bolt("sink", use="write_file", options={"path": "out"}).shuffle_grouping("upper")
    with TopologyHarness(builder.build(), stand_ins=["mail"]) as topology:
        assert topology.feed(["a"], hold=True).emitted == []
        steps = [topology.tick("hold"), topology.wait()]
        assert [row for step in steps for row in step.to("mail")] == [["A"]]
        assert [row for step in steps for row in step.acked] == [["a"]]
        topology.feed(["b"], hold=True)
        assert topology.cleanup().to("sink") == [["B"]]
    assert not (tmp_path / "out").exists()
