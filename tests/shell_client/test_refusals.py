"""What would be lost or ignored without a sign is refused."""

import subprocess

import pytest

from scripted_host import framed
from shell_client.host import BASH, data, environment, handshake, run, write_script

ADD = "add() { anybolt_state_get n n 0; anybolt_state_set_json n $((n + 1)); }\n"


@pytest.mark.parametrize(
    ("work", "saved"),
    [
        ("(add); (add)", []),
        ("(add); add; (add; add)", [[4]]),
        ("(add); anybolt_state_has n; (add)", [[2]]),
        ("(anybolt_state_set_json n 1); (anybolt_state_set_json n 2)", [[2]]),
    ],
)
def test_a_subshell_cannot_overwrite_a_change_that_it_has_not_seen(tmp_path, work, saved):
    session = run(tmp_path, f"{ADD}process() {{ {work}; }}\nanybolt_run_bolt", [data(1, "a")])
    assert [it["values"] for it in session.all("state")] == saved
    assert session.verdicts["1"] == "ack" if saved else "outdated" in session.verdicts["1"]


def test_a_handler_in_camel_case_ends_the_run(tmp_path):
    script = write_script(tmp_path, "process() { :; }; processTick() { :; }; anybolt_run_bolt")
    greeting = framed(handshake(tmp_path))
    result = subprocess.run([BASH, script], input=greeting, capture_output=True, env=environment())
    assert result.returncode == 78
    assert b"processTick would be ignored: name it process_tick" in result.stderr
