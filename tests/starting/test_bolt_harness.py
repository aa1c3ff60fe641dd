"""Feeding one bolt from a test."""

import os
import time

import pytest

from anybolt.testing import BoltHarness, ComponentError
from rpc.running import COUNTERS, counters

TICKS = {"topology.tick.tuple.freq.secs": 0.01}

# Each holds its inputs until a tick, and fails the line `bad`.
GATHERERS = {
    "python": (
        "py",
        """
        from anybolt_client import Bolt
        class Gather(Bolt):
            auto_ack, held = False, []
            def process(self, tup):
                self.fail(tup) if tup[0] == "bad" else self.held.append(tup)
            def process_tick(self, tick):
                self.emit([len(self.held)], anchors=self.held)
                self.ack(self.held)
                self.held = []
        Gather().run()
        """,
    ),
    "node": (
        "js",
        """
        const { Bolt } = require("anybolt-client");
        class Gather extends Bolt {
          autoAck = false;
          held = [];
          process(tuple) { tuple.get(0) === "bad" ? tuple.fail() : this.held.push(tuple); }
          processTick() {
            this.emit([this.held.length], { anchors: this.held });
            this.ack(this.held.splice(0));
          }
        }
        Gather.run();
        """,
    ),
    "shell": (
        "sh",
        """
        source anybolt.sh
        held=()
        process() { if [[ $1 == bad ]]; then anybolt_fail; else held+=("$ANYBOLT_INPUT_ID"); fi; }
        process_tick() {
          anybolt_emit_with --number "${#held[@]}" --anchors held
          anybolt_ack_ids "${held[@]}"
          held=()
        }
        anybolt_run_bolt --manual-ack
        """,
    ),
    "classic": (
        "py",
        """
        import raw
        held = []
        for tup in raw.tuples():
            if tup["stream"] == "__tick":
                raw.emit(len(held), anchors=[it["id"] for it in held])
                while held:
                    raw.ack(held.pop(0))
            elif tup["tuple"] == ["bad"]:
                raw.fail(tup)
            else:
                held.append(tup)
        """,
    ),
}


def python_bolt(body):
    lines = ["import os, sys, threading", "from anybolt_client import *", "class It(Bolt):"]
    return "\n".join([*lines, body, "It().run()"])


@pytest.mark.parametrize("client", GATHERERS)
def test_a_tick_comes_only_when_the_test_sends_one(one_bolt, client):
    suffix, code = GATHERERS[client]
    with BoltHarness(one_bolt(code, suffix, config=TICKS), "it") as bolt:
        assert bolt.feed(["a"], {"line": "b"}, hold=True).acked == []
        time.sleep(0.05)  # five periods
        step = bolt.feed(["bad"])
        assert (step.emitted, step.acked, step.failed) == ([], [], [["bad"]])
        assert bolt.pending == [["a"], ["b"]]
        step = bolt.tick()
        assert (step.emitted, step.acked, bolt.pending) == ([[2]], [["a"], ["b"]], [])
        assert step.emitted[0].tracked


@pytest.mark.parametrize("client", COUNTERS)
def test_the_test_ends_a_coordinated_bolts_requests(tmp_path, client):
    with BoltHarness(counters(tmp_path, {}), client) as bolt:
        assert bolt.feed(["r", "add"], ["s", "add"], ["r", "add"]).emitted == []
        assert bolt.finish_request("r").emitted == [["r", 2]]
        bolt.abort_request("s")
        assert bolt.finish_request("s").emitted == [["s", 0]]


def test_rows_say_where_they_went_and_why_they_failed(one_bolt):
    code = python_bolt("""
    def process(self, tup):
        self.logger.info("seen")
        if tup[0] is None:
            raise NeverRetry("no line")
        self.emit([tup[0]])
        self.emit([self.storm_conf["note"], 1], stream="notes", anchors=[])
    """)
    topology = one_bolt(code, streams={"notes": ["note", "n"]})
    with BoltHarness(topology, "it", config={"note": "hi"}) as bolt:
        step = bolt.feed([b"\xff"], [None], [2**70])
    assert step.on("default") == step.to("sink") == step.acked == [[b"\xff"], [2**70]]
    note = step.on("notes")[0]
    assert (note.as_dict(), note.tracked, note.targets) == ({"note": "hi", "n": 1}, False, [])
    (failed,) = step.failed
    assert (failed, failed.kind, "no line" in failed.reason) == ([None], "never", True)
    assert step.logs.count("seen") == 3


def test_a_row_with_several_anchors_is_tracked_though_nobody_reads_it(one_bolt):
    code = python_bolt("""
    auto_ack, held = False, []
    def process(self, tup):
        self.held.append(tup)
    def flush(self):
        self.emit(["both"], stream="unread", anchors=self.held)
        self.emit(["none"], stream="unread", anchors=[])
    """)
    with BoltHarness(one_bolt(code, streams={"unread": ["n"]}), "it") as bolt:
        bolt.feed(["a"], ["b"], hold=True)
        assert [row.tracked for row in bolt.flush().emitted] == [True, False]


def test_an_emit_that_the_runtime_refuses_fails_the_input(one_bolt):
    code = """
        import raw
        for tup in raw.tuples():
            raw.emit("one", "too many", anchors=[tup["id"]])
            raw.ack(tup)
    """
    with BoltHarness(one_bolt(code), "it") as bolt:
        step = bolt.feed(["x"])
    assert step.emitted == []
    assert "expected 1 values" in step.failed[0].reason


def test_work_in_the_background_is_waited_for(one_bolt):
    code = python_bolt("""
    auto_ack = False
    def process(self, tup):
        threading.Timer(0.05, lambda: (self.emit([1], anchors=[tup]), self.ack(tup))).start()
    def process_tick(self, tick):
        threading.Timer(0.05, lambda: self.emit(["late"], anchors=[])).start()
    """)
    with BoltHarness(one_bolt(code, config=TICKS), "it") as bolt:
        assert bolt.feed(["x"]).emitted == [[1]]
        assert bolt.feed(["y"], hold=True).acked + bolt.wait().acked == [["y"]]
        assert (bolt.tick().emitted or bolt.wait(lambda step: step.emitted).emitted) == [["late"]]


def test_state_outlives_a_restart_and_touches_no_file_of_the_project(one_bolt, tmp_path):
    code = python_bolt("""
    def process(self, tup):
        self.state["n"] = self.state.get("n", 0) + 1
    def cleanup(self):
        self.emit([self.state["n"]])
    """)
    topology = one_bolt(code, state="saved")
    before = set(tmp_path.iterdir())
    for _ in range(2):
        with BoltHarness(topology, "it") as bolt:
            bolt.feed(["a"], ["b"])
            bolt.restart()
            assert len(bolt.feed(*[["c"]] * 5000).acked) == 5000
            assert bolt.cleanup().emitted == [[5002]]
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "def process(self, tup): print('last words', file=sys.stderr); os._exit(7)",
            "7.*last words",
        ),
        ("def initialize(self, *_): 1 / 0", "set-up.*ZeroDivisionError"),
        ("def process(self, tup): self.abort_run('give up')", "ended the run.*give up"),
        (
            "def process(self, tup): pass\n    def cleanup(self): 1 / 0",
            "cleanup.*ZeroDivisionError",
        ),
    ],
)
def test_a_crash_shows_the_components_stderr(one_bolt, body, message):
    harness = BoltHarness(one_bolt(python_bolt("    " + body)), "it")
    with pytest.raises(ComponentError, match=f"(?s)'it'.*{message}"), harness as bolt:
        bolt.feed(["x"])
        bolt.cleanup()


def test_a_tuple_that_is_never_settled_is_named_and_the_process_is_ended(one_bolt):
    code = python_bolt("    auto_ack = False\n    def process(self, tup): self.emit([os.getpid()])")
    with BoltHarness(one_bolt(code), "it") as bolt:
        ((pid,),) = bolt.feed(["x"], hold=True).emitted
        bolt.timeout = 0.3
        with pytest.raises(ComponentError, match=r"after 0\.3 s, .*(hold=True|still)"):
            bolt.feed(["y"])
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_mistake_in_the_test_is_explained(one_bolt):
    topology = one_bolt(python_bolt("    def process(self, tup): pass"))
    with pytest.raises(ValueError, match=r"no component 'sinc'.*sink"):
        BoltHarness(topology, "sinc")
    with pytest.raises(ValueError, match="use SpoutHarness"):
        BoltHarness(topology, "lines")
    with pytest.raises(RuntimeError, match="`with` block"):
        BoltHarness(topology, "it").feed(["x"])
    with BoltHarness(topology, "it") as bolt:
        for mistake, message in [
            (lambda: bolt.feed("x"), r"a list or a dict of \['line'\], not 'x'"),
            (lambda: bolt.feed({"lime": "x"}), "a list or a dict"),
            (lambda: bolt.feed([{1}]), "a set is not a tuple value"),
            (lambda: bolt.feed(["x"], source="other"), "source='lines', stream='default'"),
            (bolt.tick, "topology.tick.tuple.freq.secs"),
            (lambda: bolt.finish_request(1), "not marked `coordinated"),
        ]:
            with pytest.raises(ValueError, match=message):
                mistake()
        assert bolt.feed(["x"]).acked == [["x"]]
