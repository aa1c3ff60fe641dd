"""Components that misbehave, with real processes."""

import os
import signal

import pytest

from anybolt import LocalCluster, load_topology
from anybolt_bridge.tagged import from_tagged
from runtime.project import is_running
from support import wait_until

ACK = "for tup in raw.tuples(): raw.ack(tup)"


def everything_acked(count):
    return dict.fromkeys(range(count), "ack")


def test_a_stray_print_is_logged_and_the_messages_around_it_survive(project):
    project.numbers(5)
    chatty = """
        for tup in raw.tuples():
            print("debugging", tup["tuple"][0])
            raw.emit(*tup["tuple"], anchors=[tup["id"]])
            raw.ack(tup)
    """
    project.bolt("chatty", chatty, fields=["n"])
    project.sink()
    assert "printed to stdout, which carries the protocol: debugging 4" in project.run()
    assert project.output() == list(range(5))


def test_a_stray_print_in_msgpack_restarts_the_child_and_shows_its_bytes(project):
    project.lines(3)
    chatty = """
        wire = os.dup(1)
        from anybolt_client import Bolt as Guarded
        class Chatty(Guarded):
            def process(self, tup):
                if first_time("printed"):
                    os.write(wire, b"debugging\\n")
        getattr(Chatty(), "run")()
    """
    project.bolt("chatty", chatty, dialect="msgpack", stateless=True)
    log = project.run()
    assert "debugging" in log and "restarting" in log


def test_a_slow_bolt_that_keeps_answering_is_not_killed_and_nothing_times_out(project):
    project.configure(subprocess_timeout_secs=3, message_timeout_secs=3)
    project.numbers(1050)
    # It turns slow just when its credit is large, so much is queued in its pipe.
    slow = """
        for tup in raw.tuples():
            time.sleep(0.1 * (tup["tuple"][0] >= 1000))
            raw.ack(tup)
    """
    project.bolt("slow", slow)
    assert "restart" not in project.run()
    assert project.verdicts() == everything_acked(1050)


def test_neither_a_slow_start_nor_an_unasked_spout_is_a_hang(project):
    project.configure(subprocess_timeout_secs=2, max_spout_pending=1)
    late = """
        raw.handshake()
        time.sleep(2.5)
        todo = [1]
        while True:
            if raw.read()["command"] == "next" and todo:
                raw.emit(todo.pop(), id="only")
            raw.sync()
    """
    project.spout("late", late, fields=["n"])
    holder = """
        import threading
        for tup in raw.tuples():
            threading.Timer(2.5, raw.ack, [tup]).start()
    """
    project.bolt("holder", holder)
    assert "restart" not in project.run("--until-idle", 4)


def test_a_hung_call_is_named_and_its_process_restarted(project):
    project.configure(subprocess_timeout_secs=2, max_retries=3)
    stuck_spout = """
        todo = [1]
        for turn in raw.commands():
            if turn["command"] == "next" and first_time("spout"):
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                time.sleep(1000)
            elif turn["command"] == "next" and todo:
                raw.emit(todo.pop(), id=1)
            elif turn["command"] == "ack":
                record("acked", 1)
    """
    project.spout("stuck", stuck_spout, fields=["n"])
    looping = """
        for tup in raw.tuples():
            if first_time("bolt"):
                os.kill(os.getpid(), signal.SIGSTOP)
            raw.ack(tup)
    """
    project.bolt("looping", looping)
    with project.started():
        wait_until(lambda: project.records("acked"))
    assert "stuck[2]: hung in next" in project.log
    assert "looping[1]: hung in processing a tuple" in project.log


def test_a_crash_is_reported_with_the_tail_of_a_flood_on_stderr(project):
    project.configure(message_timeout_secs=1000)  # so that only an immediate fail ends the run
    project.numbers(1)
    flood = """
        for tup in raw.tuples():
            os.write(2, b"\\xff" * 300_000 + b"\\n" + b"noise\\n" * 100 + b"the last words")
            os.kill(os.getpid(), signal.SIGSEGV)
    """
    project.bolt("flood", flood)
    report = project.run(status=1).partition("was killed by SIGSEGV")[2]
    assert report.count("noise") == 31 and "the last words" in report
    assert project.verdicts() == {0: "fail"}


@pytest.mark.parametrize("stateless", [False, True])
def test_only_the_crashed_child_restarts_and_lost_memory_is_owned_up_to(project, stateless):
    project.lines(200)
    project.bolt("steady", "record('steady', 1)\n" + ACK)
    crashing = """
        for tup in raw.tuples():
            if tup["tuple"] == ["100"] and first_time("crashed"):
                raise ValueError("once")
            raw.emit(*tup["tuple"], anchors=[tup["id"]])
            raw.ack(tup)
    """
    inputs = [{"from": "lines"}]
    project.bolt("crashing", crashing, fields=["n"], inputs=inputs, stateless=stateless)
    project.sink()
    log = project.run(status=0 if stateless else 3)
    assert ("bolt 'crashing' restarted" in log) != stateless
    assert set(project.output()) == set(map(str, range(200)))
    assert project.records("steady") == [1]


def test_a_restarted_spout_hears_nothing_about_the_tuples_of_the_one_before(project):
    spout = """
        life = "first" if first_time("spout") else "second"
        for turn in raw.commands():
            if turn["command"] == "next" and first_time(life):
                raw.emit(life, id=life)
            elif turn["command"] == "next" and life == "first":
                sys.exit(0)
            elif turn["command"] in ("ack", "fail"):
                record("verdicts", [turn["command"], turn["id"]])
    """
    project.spout("twice", spout, fields=["life"])
    both = """
        tuples = raw.tuples()
        for pair in zip(tuples, tuples):
            list(map(raw.ack, pair))
    """
    project.bolt("both", both)
    with project.started() as run:
        wait_until(project.verdicts)
        run.terminate()
        assert run.wait() == 0
    assert project.verdicts() == {"second": "ack"}


FAMILY = """
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    grandchild = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 1000"])
    record("pids", [os.getpid(), grandchild.pid])
    try:
        for tup in raw.tuples():
            if first_time("crashed"):
                os._exit(1)  # and the grandchild keeps the pipes open
            record("working", 1)
            time.sleep(STALL)
            raw.ack(tup)
    finally:
        time.sleep(1000)
"""


@pytest.mark.parametrize("ending", ["normal", "two signals", "kill -9"])
def test_no_child_grandchild_or_file_outlives_the_run(project, ending, tmp_path_factory):
    project.lines(1)
    project.bolt("family", FAMILY.replace("STALL", "0" if ending == "normal" else "1000"))
    scratch = tmp_path_factory.mktemp("tmp")
    with project.started(env=os.environ | {"TMPDIR": str(scratch)}) as run:
        wait_until(lambda: project.records("working"))
        if ending == "kill -9":
            run.kill()
        elif ending == "two signals":  # those that come within a moment of the first are one
            wait_until(lambda: run.terminate() or run.poll() is not None)
        assert run.wait() == {"normal": 0, "two signals": 1, "kill -9": -signal.SIGKILL}[ending]
    pids = [pid for pair in project.records("pids") for pid in pair]
    assert len(pids) == 4
    wait_until(lambda: not any(map(is_running, pids)) and not os.listdir(scratch))


def test_a_run_inside_a_program_leaves_no_descriptor_open(project):
    project.lines(10)
    project.bolt("crashing", "first_time('crashed') and sys.exit(1)\n" + ACK)
    over_zmq = "class Zmq(Bolt):\n  def process(self, tup): pass\nZmq().run()"
    project.bolt("zmq", over_zmq, transport="zmq", inputs=[{"from": "lines"}])
    before = os.listdir("/dev/fd")
    with LocalCluster() as cluster:
        assert cluster.submit(load_topology(project.save())).wait().status == 0
    assert os.listdir("/dev/fd") == before


@pytest.mark.parametrize(
    ("code", "keys", "cause"),
    [
        ("import no_such_module", {}, "No module named 'no_such_module'"),
        ("raw.handshake(); sys.exit('no database')", {}, "no database"),
        (ACK, {"dialect": "msgpack"}, "remove `dialect: msgpack`"),
        ("os.write(1, b'\\x81\\xa3pid\\x01'); time.sleep(99)", {}, "Set `dialect: msgpack`"),
        (
            "time.sleep(99)",
            {"config": {"topology.subprocess.start.timeout.secs": 0.3}},
            "`script:`",
        ),
    ],
)
def test_a_component_that_cannot_start_ends_the_run_before_any_tuple_moves(
    project, code, keys, cause
):
    project.numbers(5)
    project.sink()
    if "dialect" in keys:
        keys["config"] = {"topology.subprocess.start.timeout.secs": 1}
    project.bolt("broken", code, inputs=[{"from": "numbers"}], **keys)
    assert cause in project.run(status=1).partition("cannot start")[2]
    assert project.output() == []


def test_a_missing_program_is_found_before_anything_starts(project):
    project.spout("ghost", command="no-such-program", fields=["n"])
    assert "no-such-program" in project.run(status=2)


def test_the_first_verdict_stands_with_one_warning(project):
    project.numbers(50)
    fickle = """
        for tup in raw.tuples():
            (raw.fail if tup["tuple"][0] % 2 else raw.ack)(tup)
            (raw.ack if tup["tuple"][0] % 3 else raw.fail)(tup)
            raw.emit(*tup["tuple"], anchors=[tup["id"]])
    """
    project.bolt("fickle", fickle, fields=["n"])
    project.sink()
    log = project.run(status=None)
    assert project.verdicts() == {n: "fail" if n % 2 else "ack" for n in range(50)}
    assert project.output() == list(range(50))
    assert 1 <= log.count("The first verdict stands") < 10
    assert 1 <= log.count("anchored to a tuple that it had already settled") < 10


@pytest.mark.parametrize(
    ("emit", "words"),
    [
        ("1, 2", "stream 'default': expected 1 values, for ['n'], but got 2"),
        ("1, stream='typo'", "stream 'typo': that stream is not declared (it has: 'default')"),
        ("1, task=99", "stream 'default': task 99 is not one of its direct subscribers"),
        ("float('nan')", "field 'n': JSON cannot carry the float nan"),
    ],
)
def test_a_bad_emit_fails_its_tree_with_no_retry(project, emit, words):
    project.lines(1)
    wrong = f"""
        for tup in raw.tuples():
            record("tries", 1)
            raw.emit({emit}, anchors=[tup["id"]])
            raw.ack(tup)
    """
    project.bolt("wrong", wrong, fields=["n"])
    project.bolt("last", ACK)
    assert words in project.run(status=1)
    assert project.records("tries") == [1]
    assert words in project.records("t.dead.jsonl")[0]["reason"]


def test_a_value_that_our_client_cannot_encode_fails_the_input(project):
    project.numbers(3)
    sets = """
        class Sets(Bolt):
            def process(self, tup):
                self.emit([{1} if tup[0] == 1 else 1])
        Sets().run()
    """
    project.bolt("sets", sets, fields=["cargo"])
    assert "cargo" in project.run(status=None)
    assert project.verdicts() == {0: "ack", 1: "fail", 2: "ack"}


def test_a_time_out_names_the_bolt_that_held_the_tuple(project):
    project.configure(message_timeout_secs=1)
    project.numbers(3)
    project.bolt("forgetful", "for tup in raw.tuples(): pass")
    log = project.run(status=1)
    assert "forgetful[1]: tuples timed out after 1 s while this bolt held them" in log
    assert set(project.verdicts().values()) == {"fail"}


@pytest.mark.parametrize("keys", ["", ", id=n"])
def test_a_spout_that_emits_unasked_is_held_back_with_or_without_ids(project, keys):
    firehose = f"""
        import threading
        raw.handshake()
        raw.read()
        raw.sync()
        threading.Thread(target=sys.stdin.read, daemon=True).start()
        for n in range(10**9):
            raw.emit(n, "x" * 100{keys})
            if n % 1000 == 0:
                record("emitted", n)
    """
    project.spout("firehose", firehose, fields=["n", "padding"])
    slow = """
        for tup in raw.tuples():
            time.sleep(0.01)
            raw.emit_for_task_ids(1)
            record("taken", 1)
            raw.ack(tup)
    """
    project.bolt("slow", slow, fields=["n"])
    with project.started():
        wait_until(lambda: len(project.records("taken")) > 150)
    assert project.records("emitted")[-1] < 10_000


def test_ticks_get_through_under_load(project):
    project.numbers(10**12, tracked=False)
    busy = """
        for tup in raw.tuples():
            time.sleep(0.005)
            if tup["stream"] == "__tick":
                record("ticks", [tup["comp"], tup["task"], tup["tuple"]])
                raw.emit(1, anchors=[tup["id"]])
            raw.ack(tup)
    """
    project.bolt("busy", busy, fields=["n"], config={"topology.tick.tuple.freq.secs": 0.2})
    with project.started():
        wait_until(lambda: len(project.records("ticks")) >= 5)
    assert project.records("ticks")[0] == ["__system", -1, [0.2]]
    assert "warning" not in project.log


def test_a_child_that_writes_for_ever_with_no_delimiter_is_refused_at_the_limit(project):
    project.configure(max_frame_bytes=1_000_000)
    project.numbers(1)
    endless = """
        for tup in raw.tuples():
            while True:
                os.write(1, b"x" * 65536)
    """
    project.bolt("endless", endless)
    assert "longer than the limit of 1,000,000 bytes" in project.run(status=1)
    assert project.verdicts() == {0: "fail"}


def test_untracked_tuples_that_a_sink_could_not_take_fail_the_run(project):
    project.numbers(5, tracked=False)
    down = "class Down(Bolt):\n  def process(self, tup): raise Unavailable('full')\nDown().run()"
    project.bolt("down", down)
    assert "cannot be replayed: 5" in project.run(status=1)


def test_a_bolt_that_never_acks_untracked_input_loses_it_in_a_restart(project):
    project.configure(message_timeout_secs=1)
    project.numbers(5, tracked=False)
    project.bolt("total", "for tup in raw.tuples(): first_time('crashed') and os._exit(1)")
    assert "bolt 'total' restarted" in project.run(status=3)


def test_an_integer_too_long_for_json_fails_its_tuple_and_survives_as_a_dead_letter(project):
    project.configure(max_retries=1)
    huge = """
        class Huge(Spout):
            def next_tuple(self):
                self.emit([10**5000], tup_id=1)
                self.emit([7], tup_id=2)
                self.done()
        Huge().run()
    """
    project.spout("huge", huge, fields=["n"])
    project.bolt("classic", ACK)
    assert "field 'n': it has more digits" in project.run(status=1)
    (letter,) = project.records("t.dead.jsonl")
    assert from_tagged(letter["tuple"]) == [10**5000]


@pytest.mark.parametrize("status", [78, 1])
def test_a_bolt_that_ends_the_run_is_not_said_to_have_restarted(project, status):
    project.lines(3)
    code = f"""
        class Quitter(Bolt):
            def process(self, tup): pass
            def cleanup(self): os._exit({status})
        Quitter().run()
    """
    project.bolt("quitter", code)
    log = project.run(status=1)
    assert f"exited with status {status}" in log
    assert "restarted" not in log


@pytest.mark.parametrize("send_activate", [True, False])
def test_a_classic_spout_whose_set_up_never_ends_cannot_start(project, send_activate):
    config = {"topology.subprocess.start.timeout.secs": 0.7}
    code = "raw.handshake(); signal.pause()"
    project.spout("stuck", code, config=config, send_activate=send_activate)
    log = project.run("--until-idle", "0.1", status=1)
    assert "spout 'stuck' cannot start" in log
