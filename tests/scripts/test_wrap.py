"""`anybolt wrap` under a host that speaks only Storm's multilang."""

import os

import pytest
from msgspec import convert

from anybolt.connectors.script.spec import ScriptOptions, wrap_arguments
from support import anybolt, wait_until


def emits(host):
    return [(message["tuple"], message.get("anchors")) for message in host.all("emit")]


def verdicts(host, count):
    return {m["id"]: m["command"] for m in host.wait_for(count, "ack", "fail")}


def test_a_filter_anchors_each_line_to_its_own_input_and_keeps_its_fields(storm):
    both = ["n", "line"]
    host = storm("--mode=filter", "--send=line", "grep", "-v", "b", fields=both, input_fields=both)
    host.send_tuples([0, "a"], [1, "b"], [2, "a"], [3, "two\nlines"], [4, "a"])
    assert verdicts(host, 5) == dict.fromkeys("0124", "ack") | {"3": "fail"}
    assert emits(host) == [([0, "a"], ["0"]), ([2, "a"], ["2"]), ([4, "a"], ["4"])]
    assert "line break" in host.all("log")[0]["msg"]


def test_exported_arguments_run_the_same_component(storm):
    options = {
        "script": "jq -c '{twice: (.n * 2)}' | cat",
        "mode": "map",
        "send": ["n"],
        "keep": ["id"],
        "stdin": "json",
        "timeout": 60,
        "success_codes": [0, 5],
        "terminal": True,
    }
    arguments = wrap_arguments(convert(options, ScriptOptions), {"default": ("twice", "id")})
    host = storm(*arguments, fields=["twice", "id"], input_fields=["id", "n"])
    host.send_tuples([2**70, 1], ["x", 2])
    host.wait_for(2, "ack")
    assert emits(host) == [([2, 2**70], ["0"]), ([4, "x"], ["1"])]


@pytest.mark.parametrize(
    ("mode", "code"), [("batch", "print; exit 3 if /^13$/"), ("map", "exit 3 if /^13$/; print")]
)
def test_only_the_guilty_line_fails_and_a_failed_runs_output_is_dropped(storm, mode, code):
    host = storm("--mode", mode, "--timeout=60", "perl", "-ne", code)
    host.send_tuples(*([n] for n in range(40)))
    assert [n for n, verdict in verdicts(host, 40).items() if verdict == "fail"] == ["13"]
    assert [row for row, _ in emits(host)] == [[str(n)] for n in range(40) if n != 13]
    assert all(row[0] in anchors for row, anchors in emits(host))


def test_heartbeats_are_answered_while_the_script_works(storm, tmp_path):
    host = storm("--mode=each", "--shell", "until [ -e go ]; do sleep 0.05; done; cat")
    for turn in range(3):
        host.send_tuples(["a"], ["b"], first=2 * turn)
        host.heartbeat()
        host.wait_for(turn + 1, "sync")
    assert not host.all("ack", "emit")
    (tmp_path / "go").touch()
    assert verdicts(host, 6) == dict.fromkeys("012345", "ack")


@pytest.mark.parametrize("how", ["kill -9", "end of input"])
def test_no_process_of_the_scripts_outlives_the_adapter(storm, tmp_path, how):
    os.mkfifo(tmp_path / "held")
    with open(os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as held:
        script = "read -r l; trap '' TERM; (echo; sleep 600) >held & wait"
        host = storm("--mode=batch", "--shell", script)
        host.send_tuples(["a"])
        wait_until(held.read)
        host.process.kill() if how == "kill -9" else host.process.stdin.close()
        wait_until(lambda: held.read() == b"")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--mode=batch", "--shell", "no-such-program | cat"], "command not found"),
        (["--mode=map", "awk", "{ print ("], "whatever its input is"),
        (["--mode=each", "false", "{line}"], "failed for all 50 inputs"),
    ],
)
def test_a_script_that_can_never_work_ends_the_run(storm, arguments, cause):
    host = storm(*arguments)
    host.send_tuples(*([n] for n in range(100)))
    status, stderr = host.ending()
    assert status == 78 and cause in stderr


def test_a_spout_replays_a_failed_line_itself(storm):
    host = storm("--spout", "printf", "a\\nb", input_fields=None)

    def emitted(count):
        host.send({"command": "next", "id": ""})
        host.wait_for(len(host.all("sync")) + 1, "sync")
        return len(host.all("emit")) == count

    wait_until(lambda: emitted(2))
    host.send({"command": "fail", "id": host.all("emit")[0]["id"]})
    assert [m["tuple"] for m in host.wait_for(3, "emit")] == [["a"], ["b"], ["a"]]


def test_without_a_mode_it_helps_to_choose():
    assert "exactly one line for each" in anybolt("wrap", "--", "cat", status=2).stderr
