"""The habits of existing clients that only a whole run can show, played by bare programs."""

import pytest

from runtime.project import is_running
from support import wait_until

LINES = [str(n) for n in range(10)]


def relay_lines(project, code, **keys):
    project.lines(len(LINES))
    project.bolt("relay", code, fields=["line"], stateless=True, **keys)
    project.sink()


def run_until(project, condition):
    with project.started() as process:
        wait_until(lambda: condition() or process.poll() is not None)
        process.terminate()
        assert process.wait() == 0, project.log


def test_a_msgpack_client_gets_a_bare_handshake_with_storms_whole_context(project):
    code = """
        import msgpack
        for message in msgpack.Unpacker(open(0, "rb", buffering=0)):  # it refuses number keys
            if "pidDir" in message:
                record("heard", [message, os.path.isdir(message["pidDir"])])
                reply = {"pid": os.getpid()}
            elif message["stream"] == "__heartbeat":
                reply = {"command": "sync"}
            else:
                reply = {"command": "ack", "id": message["id"]}
            os.write(1, msgpack.packb(reply))
    """
    relay_lines(project, code, dialect="msgpack")
    project.run()
    ((handshake, has_pid_directory),) = project.records("heard")
    assert has_pid_directory
    assert handshake["conf"]["topology.acker.executors"] == 1
    assert handshake["context"] == {
        "taskid": 2,
        "componentid": "relay",
        "task->component": {"1": "lines", "2": "relay", "3": "sink"},
        "streams": ["default"],
        "stream->outputfields": {"default": ["line"]},
        "stream->target->grouping": {"default": {"sink": {"type": "SHUFFLE"}}},
        "source->stream->grouping": {"lines": {"default": {"type": "SHUFFLE"}}},
        "source->stream->fields": {"lines": {"default": ["line"]}},
    }


def test_json_comes_as_single_ascii_lines_with_no_task_ids_unasked(project):
    code = """
        import json
        while line := sys.stdin.buffer.readline():
            record("heard", [line.decode("ascii"), sys.stdin.buffer.readline().decode()])
            message = json.loads(line)
            if "pidDir" in message:
                raw.send({"pid": os.getpid()})
            elif message["stream"] == "__heartbeat":
                raw.sync()
            else:
                raw.emit(*message["tuple"])
                raw.ack(message)
    """
    project.topology["config"]["greeting"] = "é"
    relay_lines(project, code)
    (project.folder / "in.txt").write_text("é😀\u2028\nend\n", "utf-8")
    project.run()
    assert project.output() == ["é😀\u2028", "end"]
    for line, end in project.records("heard"):
        assert (line[0], line[-2:], end) == ("{", "}\n", "end\n")


def test_a_pid_may_come_before_the_handshake_is_read_with_a_log_on_each_side_and_no_file(project):
    code = """
        def log(text):
            return {"command": "log", "msg": text}
        raw.send(log("before the pid"), {"pid": os.getpid()}, log("after the pid"))
        raw.read()
        for tup in raw.tuples(greet=False):
            raw.emit(*tup["tuple"], anchors=tup["id"], task=0)
            raw.ack(tup)
    """
    project.topology["config"]["padding"] = "x" * 200_000  # more than a pipe holds
    relay_lines(project, code)
    log = project.run()
    assert "before the pid" in log
    assert "after the pid" in log
    assert project.output() == LINES


def test_a_bolt_may_emit_straight_after_its_pid_and_wait_for_the_task_ids(project):
    code = """
        raw.handshake()
        record("tasks", raw.emit_for_task_ids("hello"))
        for tup in raw.tuples(greet=False):
            record("tasks", raw.emit_for_task_ids(*tup["tuple"], anchors=None))
            raw.ack(tup)
    """
    relay_lines(project, code)
    project.run()
    assert project.output() == ["hello", *LINES]
    assert project.records("tasks") == [[3]] * 11


def test_a_spout_may_emit_straight_after_its_pid_and_between_turns(project):
    code = """
        raw.handshake()
        record("tasks", raw.emit_for_task_ids(0, id=0))
        todo = list(range(1, 10))
        while command := raw.read():
            if command["command"] == "ack":
                record("verdicts", ["ack", command["id"]])
            raw.sync()
            if todo:
                raw.emit(todo[0], id=todo.pop(0))
    """
    project.spout("eager", code, fields=["n"])
    project.sink()
    run_until(project, lambda: len(project.records("verdicts")) == 10)
    assert project.output() == list(range(10))
    assert project.verdicts() == dict.fromkeys(range(10), "ack")


@pytest.mark.parametrize(
    "on_tick", ["raw.ack(tup)", "raw.emit('tick', anchors=[tup['id']])", "pass"]
)
def test_a_tick_may_be_acked_anchored_to_or_ignored(project, on_tick):
    code = f"""
        held = []
        for tup in raw.tuples():
            if tup["stream"] != "__tick":
                held.append(tup)
                continue
            {on_tick}
            while held:
                raw.emit(*held[0]["tuple"], anchors=[held[0]["id"]])
                raw.ack(held.pop(0))
    """
    relay_lines(project, code, config={"topology.tick.tuple.freq.secs": 1})
    assert "warning" not in project.run()
    assert [line for line in project.output() if line != "tick"] == LINES


def test_a_heartbeat_may_be_acked_and_syncs_may_be_too_many(project):
    code = """
        raw.handshake()
        while tup := raw.read():
            if tup["stream"] != "__heartbeat":
                raw.send({"command": "error", "msg": "oops"}, {"command": "sync"})
                raw.emit(*tup["tuple"], anchors=[tup["id"]])
            raw.ack(tup)
    """
    relay_lines(project, code)
    project.run()
    assert project.output() == LINES


def test_status_0_in_the_middle_is_a_crash_and_not_the_end(project):
    code = """
        for tup in raw.tuples():
            if tup["tuple"] == ["5"] and first_time("left"):
                sys.exit(0)
            raw.emit(*tup["tuple"], anchors=[tup["id"]])
            raw.ack(tup)
    """
    relay_lines(project, code)
    assert "restarting" in project.run()
    assert set(project.output()) == set(LINES)


def test_nothing_that_a_client_does_once_its_input_ends_spoils_the_run(project):
    project.lines(3)
    endings = ["os._exit(1)", "os._exit(2)", "os._exit(120)", "print('junk' * 100_000)"]
    for at, ending in enumerate([*endings, "while True: time.sleep(0.01)"]):
        code = f"""
            record("pids", os.getpid())
            try:
                for tup in raw.tuples():
                    raw.ack(tup)
            except SystemExit:
                {ending}
        """
        project.bolt(f"bolt{at}", code, inputs=[{"from": "lines"}])
    assert "error" not in project.run()
    assert [is_running(pid) for pid in project.records("pids")] == [False] * 5


def test_a_spout_that_crashes_on_activate_has_the_option_named(project):
    code = """
        for command in raw.commands():
            {"next": 1, "ack": 2, "fail": 3}[command["command"]]
    """
    project.spout("old", code, fields=["n"])
    with project.started():
        wait_until(lambda: "set `send_activate: false`" in project.log)


def test_a_bolt_that_waits_after_a_direct_emit_has_the_option_named_and_runs_with_it(project):
    code = """
        for tup in raw.tuples():
            record("tasks", raw.emit_for_task_ids(*tup["tuple"], task=3))
            raw.ack(tup)
    """
    relay_lines(project, code, config={"topology.subprocess.timeout.secs": 1})
    project.topology["bolts"]["sink"]["inputs"][0]["grouping"] = "direct"
    with project.started():
        wait_until(lambda: "set `direct_task_ids: true`" in project.log)
    project.topology["bolts"]["relay"] |= {"direct_task_ids": True, "config": {}}
    project.run()
    assert project.records("tasks") == [[3]] * 10
