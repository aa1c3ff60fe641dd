"""The join's process, under a scripted host: what it reports, and in which steps."""

import math
import struct
import sys

import pytest

from anybolt.topology.connector import OPTIONS_KEY
from scripted_host import ScriptedHost

FIELDS = ["k", "t", "n"]
JOINED = ["k", "a_t", "a_n", "b_t", "b_n"]
COMMAND = [sys.executable, "-m", "anybolt.connectors.join.bolt"]


@pytest.fixture
def start(tmp_path):
    host = ScriptedHost(tmp_path, COMMAND)

    def start(late_is_read=False, command=COMMAND, **options):
        alone = [*JOINED, "side"]
        context = {
            "componentid": "join",
            "stream->outputfields": {"default": JOINED, "unmatched": alone, "late": alone},
            "stream->target->grouping": {"late": {"out": {}}} if late_is_read else {},
            "source->stream->grouping": {name: {"default": {}} for name in "ab"},
            "source->stream->fields": {name: {"default": FIELDS} for name in "ab"},
        }
        conf = {OPTIONS_KEY: {"by": ["k"], "time": "t", "within": 5} | options}
        host.command = command
        host.launch()
        host.greet(context, conf, state=True, steps=True, event_time=True)
        host.restore_and_start([])
        return host

    yield start
    host.close()


def emitted(host):
    return [[row.stream, *row.values] for row in host.emits]


def test_it_goes_by_event_time_only_with_a_time_field(start):
    (timing,) = start(lateness=2).of_kind("timing")
    assert (timing["lateness"], timing["in_order"]) == (2, False)
    (timing,) = start(time=None).of_kind("timing")
    assert "lateness" not in timing


def test_a_row_leaves_once_the_watermark_is_more_than_within_past_it(start):
    host = start()
    host.send_rows([["k", 10, 1]], comp="a")
    steps = len(host.steps)
    for time in -math.inf, 15.0:
        host.request("watermark", time=time, latest=time)
    assert len(host.steps) == steps
    host.request("watermark", time=16.0, latest=16.0)
    assert [floor["time"] for floor in host.of_kind("floor")] == [-math.inf, 10, 11]
    assert emitted(host) == [["unmatched", "k", 10, 1, None, None, "left"]]
    assert host.steps[-1].values
    assert not [key for key in host.steps[-1].state if "rows" in key]


@pytest.mark.parametrize("late_is_read", [False, True])
def test_bad_and_late_rows_cost_the_rest_of_their_batch_nothing(start, late_is_read):
    host = start(late_is_read)
    host.send_rows([["k", 0, 1], ["k", 20, 2]], comp="a")
    host.request("watermark", time=20.0, latest=20.0)
    host.send_rows([["k", "soon", 3], ["k", 21, 4], ["k", 5, 5], [{}, 21, 6]], comp="b")

    reasons = {serial: fail["reason"] for serial, fail in host.fails.items()}
    assert {(fail["kind"], fail["alone"]) for fail in host.fails.values()} == {("never", True)}
    assert "'soon' is not a time" in reasons.pop(3)
    assert "cannot be part of a join's key" in reasons.pop(6)
    late = [["late", "k", None, None, 5, 5, "right"]] if late_is_read else []
    assert emitted(host)[1:] == [["default", "k", 20, 2, 21, 4], *late]
    assert late_is_read or "have left the join up to the time 0. " in reasons.pop(5)
    assert not reasons
    assert host.steps[-1].inputs == sorted(host.acked)[2:] == [4, 5][: 1 + late_is_read]
    report = host.of_kind("times")[-1]
    assert report["late"] == 1
    assert str(struct.unpack("<4d", report["times"])) == "(nan, 21.0, 5.0, 21.0)"


@pytest.mark.parametrize(("right", "warnings"), [("1", 1), (1.0, 0)])
def test_text_keys_against_numbers_are_warned_of_once(start, right, warnings):
    host = start()
    for _ in range(2):
        host.send_rows([[None, 0, 1], [1, 0, 2]], comp="a")
        host.send_rows([[right, 0, 3]], comp="b")
    assert len(host.logs) == warnings
    assert all("'k' of a is a number (1), but 'k' of b is text ('1')" in it for it in host.logs)


def test_a_batch_with_many_pairs_is_spread_over_steps(start):
    host = start()
    host.send_rows([["k", 0, n] for n in range(250)], comp="a")
    host.send_rows([["k", 0, n] for n in range(200)], comp="b")
    assert [(len(step.inputs), len(step.values)) for step in host.steps[-3:]] == [
        (80, 20_000),
        (80, 20_000),
        (40, 10_000),
    ]
    assert len(host.acked) == 450


def test_only_the_end_of_the_input_empties_it(start):
    for finished in False, True:
        host = start()
        host.send_rows([["k", 0, 1]], comp="a")
        host.request("cleanup", finished=finished)
        assert len(host.emits) == finished


def test_an_unexpected_error_ends_the_process_and_stores_nothing(start):
    program = (
        "from anybolt.connectors.join import bolt, index\n"
        "index.Index.append = lambda *_: 1 / 0\n"
        "bolt.Join().run()"
    )
    host = start(command=[sys.executable, "-c", program])
    with pytest.raises(EOFError, match="ZeroDivisionError"):
        host.send_rows([["k", 0, 1]], comp="a")
    assert not host.acked
    assert not [key for key in host.state if "rows" in key]
