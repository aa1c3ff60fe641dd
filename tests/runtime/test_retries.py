"""Poison, outages and chaos, with real processes."""

import os
import random
import signal

import pytest

from runtime.project import children_of, is_running, send_signal
from support import read_jsonl, wait_until

RELAY = """
    class Relay(Bolt):
        def process(self, tup):
            ACTION
            self.emit([tup[0]])
    Relay().run()
"""
CLASSIC_RELAY = """
    for tup in raw.tuples():
        if CONDITION:
            raw.fail(tup)
        else:
            raw.emit(*tup["tuple"], anchors=[tup["id"]])
            raw.ack(tup)
"""


def relay(action="pass"):
    return RELAY.replace("ACTION", action)


def dead(project):
    return sorted(int(letter["tuple"][0]) for letter in project.records("t.dead.jsonl"))


def arrived(project):
    return set(map(int, project.output()))


def test_exactly_the_line_that_crashes_its_bolt_is_a_dead_letter(project):
    project.configure(max_retries=3)
    project.lines(100_000)
    project.bolt("first", relay(), fields=["n"])
    project.bolt(
        "fragile", relay("tup[0] == '61803' and os._exit(9)"), fields=["n"], stateless=True
    )
    project.sink()
    assert "t.dead.jsonl" in project.run(status=1)
    (letter,) = project.records("t.dead.jsonl")
    assert (letter["bolt"], letter["from"], letter["tuple"]) == ("fragile", "first", ["61803"])
    assert "'fragile': exited with status 9" in letter["reason"]
    assert arrived(project) == set(range(100_000)) - {61803}


@pytest.mark.parametrize(
    "code",
    [
        relay("assert int(tup[0]) % 20 != 7"),
        CLASSIC_RELAY.replace("CONDITION", "int(tup['tuple'][0]) % 20 == 7"),
        """
        class Whole(Bolt):
            def process_columns(self, batch):
                assert all(int(n) % 20 != 7 for n in batch.column(0))
                self.emit_columns(batch.columns)
        Whole().run()
        """,
        """
        class Groups(BatchingBolt):
            def process_batch(self, key, tups):
                assert all(int(tup[0]) % 20 != 7 for tup in tups)
                for tup in tups:
                    self.emit([tup[0]])
        Groups().run()
        """,
    ],
    ids=["per tuple", "classic", "columns", "batching"],
)
def test_many_scattered_bad_lines_are_poison_and_take_no_neighbour_with_them(project, code):
    project.configure(max_retries=2, max_outage_secs=20)
    project.lines(1000)
    project.bolt("picky", code, fields=["n"])
    project.sink()
    project.run(status=1)
    assert dead(project) == list(range(7, 1000, 20))
    assert arrived(project) == set(range(1000)) - set(dead(project))


def test_a_long_run_of_bad_lines_does_not_stop_the_good_ones_after_it(project):
    project.configure(max_retries=2, max_spout_pending=1000)
    project.lines(400)
    project.bolt("picky", relay("assert int(tup[0]) >= 100"), fields=["n"])
    project.sink()
    project.run(status=1)
    assert (dead(project), arrived(project)) == (list(range(100)), set(range(100, 400)))


def test_a_spout_in_any_language_hears_only_the_final_ack_and_its_values_survive(project):
    project.configure(max_retries=2, serializations={"point": 16})
    odd = """
        class Odd(Spout):
            def next_tuple(self):
                if first_time("emitted"):
                    self.emit([[b"\\xff", ExtType(16, b"xy"), 2**70]], tup_id=1)
                self.done()
            def ack(self, n): record("verdicts", ["ack", len(open("t.dead.jsonl").readlines())])
            def fail(self, n): record("verdicts", ["fail", n])
        Odd().run()
    """
    project.spout("odd", odd, fields=["n"])
    project.bolt("never", relay("record('tries', 1); 1 / 0"), fields=["n"])
    project.run(status=1)
    assert project.records("verdicts") == [["ack", 1]]
    assert len(project.records("tries")) == 3
    (letter,) = project.records("t.dead.jsonl")
    assert letter["tuple"] == [[{"$bytes": "/w=="}, {"$ext": [16, "eHk="]}, 2**70]]


DOWN = "not os.path.exists('up')"
OUTAGES = {
    "declared": relay(f"if {DOWN}: record('tries', 1); raise Unavailable('no database')"),
    "exceptions": relay(f"if {DOWN}: record('tries', 1); raise OSError('no database')"),
    "classic": CLASSIC_RELAY.replace("CONDITION", f"{DOWN} and not record('tries', 1)"),
}


@pytest.mark.parametrize("kind", ["declared", "exceptions", "classic"])
def test_an_outage_makes_no_dead_letter(project, kind):
    project.configure(max_retries=1)
    project.lines(3000)
    project.bolt("store", OUTAGES[kind], fields=["n"], stateless=True)
    project.sink()
    with project.started() as run:
        wait_until(lambda: "outage: pausing" in project.log)
        tries = len(project.records("tries"))
        wait_until(lambda: len(project.records("tries")) > tries + 2)
        (project.folder / "up").touch()
        assert run.wait() == 0
    assert "the outage is over" in project.log
    assert ("If that is a bug" in project.log) == (kind != "declared")
    assert arrived(project) == set(range(3000))


def test_a_stop_that_outlasts_the_drain_is_not_taken_for_the_end_of_an_outage(project):
    project.configure(message_timeout_secs=1)
    project.lines(100)
    project.bolt("store", OUTAGES["declared"], fields=["n"])
    with project.started() as run:
        wait_until(lambda: "outage: pausing" in project.log)
        run.terminate()
        assert run.wait() == 1
    assert "the outage is over" not in project.log


def test_a_finite_run_gives_up_on_an_outage_that_lasts(project):
    project.configure(max_outage_secs=1)
    project.lines(100)
    project.bolt("store", OUTAGES["declared"], fields=["n"])
    assert "an outage has lasted over 1 s" in project.run(status=1)
    assert dead(project) == []


def test_every_number_arrives_while_executors_are_killed_and_frozen(project):
    """ANYBOLT_CHAOS=1000000,50 runs the long version."""
    count, blows = map(int, os.environ.get("ANYBOLT_CHAOS", "60000,12").split(","))
    project.configure(subprocess_timeout_secs=3)
    project.lines(0)
    project.topology["spouts"]["lines"]["with"]["follow"] = True
    project.bolt("one", relay(), fields=["n"], stateless=True, parallelism=2)
    project.bolt("two", relay(), fields=["n"], stateless=True, transport="zmq")
    project.bolt("three", relay(), fields=["n"], stateless=True)
    project.sink()
    rng, out, portion = random.Random(1), project.folder / "out", count // blows
    out.touch()
    with project.started() as run, open(project.folder / "in.txt", "a", buffering=1) as lines:
        for blow in range(blows):
            size = out.stat().st_size
            lines.write("".join(f"{n}\n" for n in range(blow * portion, (blow + 1) * portion)))
            wait_until(lambda size=size: out.stat().st_size > size)
            victims = [pid for pid, line in children_of(run.pid).items() if "guardian" not in line]
            victim = rng.choice(victims)
            send_signal(victim, signal.SIGSTOP if blow % 6 == 3 else signal.SIGKILL)
            wait_until(lambda victim=victim: not is_running(victim))
        wait_until(lambda: len(set(out.read_bytes().splitlines())) >= blows * portion)
        run.send_signal(signal.SIGTERM)
        assert run.wait() == 0, project.log
    assert {int(record["n"]) for record in read_jsonl(out)} == set(range(blows * portion))
