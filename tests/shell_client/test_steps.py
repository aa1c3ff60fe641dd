"""Steps and positions in shell."""

import pytest

from shell_client.host import command, data, run

NEXT = command("next")
FLUSH = data("flush", comp="__system", stream="__flush", task=-1)
HEARTBEAT = data("beat", comp=None, stream="__heartbeat", task=-1)


def named(session):
    return [sorted(step.get("inputs", ())) for step in session.all("step")]


def test_a_call_is_a_step_only_if_it_changes_state_or_emits_without_anchors(tmp_path):
    body = """
        process() {
          case $1 in
            change) anybolt_state_set a b ;;
            loose) (anybolt_emit_with --unanchored --text a) ;;
            anchored) anybolt_emit a ;;
            undone) anybolt_state_set a c; false ;;
            spoiled) anybolt_state_set a c; anybolt_emit_with --unanchored --text a; false ;;
          esac
        }
        anybolt_run_bolt"""
    calls = ["change", "loose", "anchored", "undone", "spoiled"]
    session = run(tmp_path, body, [data(name, name) for name in calls], steps=True)
    assert session.commands == [
        *["state", "step", "ack", "emit", "step", "ack", "emit", "ack"],
        *["fail", "emit", "step", "fail"],
    ]
    assert named(session) == [["change"], ["loose"], ["spoiled"]]


def test_a_call_that_fails_its_input_keeps_an_emit_only_if_nothing_repeats_it(tmp_path):
    body = """
        process() {
          anybolt_emit_with --unanchored --text a
          [[ $1 != change ]] || anybolt_state_set a b
          anybolt_fail why "$2"
        }
        anybolt_run_bolt"""
    calls = [data(1, "", "retry"), data(2, "", "never"), data(3, "change", "never")]
    assert named(run(tmp_path, body, calls, steps=True)) == [["1"], [], ["3"]]


def test_an_undone_call_fails_the_held_tuples_that_it_anchored_to(tmp_path):
    body = """
        process() { :; }
        flush() { anybolt_state_set a b; anybolt_emit_with --anchor 1 --text sum; false; }
        anybolt_run_bolt --manual-ack"""
    session = run(tmp_path, body, [data(1, "hold"), data(2, "other"), FLUSH], steps=True)
    assert [fail["id"] for fail in session.all("fail")] == ["1"]


def test_a_call_that_changes_state_and_fails_a_held_tuple_is_undone(tmp_path):
    body = """
        process() {
          [[ $1 == go ]] || return 0
          anybolt_state_set a b
          anybolt_fail_ids why never 1
        }
        anybolt_run_bolt --manual-ack"""
    session = run(tmp_path, body, [data(1, "hold"), data(2, "go")], steps=True)
    assert session.commands == ["fail", "fail"]
    assert {fail["id"]: fail["kind"] for fail in session.sent} == {"1": "never", "2": "retry"}


@pytest.mark.parametrize(
    ("end", "commands", "tuples"),
    [
        ("true", ["state", "emit", "emit", "step", "ack"], [["loose"], ["anchored"]]),
        ("false", ["emit", "error", "fail"], [["anchored"]]),
    ],
)
def test_the_emits_of_a_flush_stand_or_fall_with_its_changes(tmp_path, end, commands, tuples):
    body = f"""
        process() {{ :; }}
        flush() {{
          anybolt_emit loose
          anybolt_emit_with --anchor 1 --text anchored
          anybolt_state_set a b
          anybolt_ack_ids 1
          {end}
        }}
        anybolt_run_bolt --manual-ack"""
    session = run(tmp_path, body, [data(1, "hold"), FLUSH], steps=True)
    assert (session.commands, session.tuples) == (commands, tuples)
    assert named(session) == [["1"]] * (end == "true")


def test_a_flush_that_is_undone_after_its_emits_have_left_ends_the_process(tmp_path):
    body = """
        process() { :; }
        flush() {
          for n in {1..1000}; do anybolt_emit "$n"; done
          anybolt_state_set a b
          false
        }
        anybolt_run_bolt"""
    session = run(tmp_path, body, [FLUSH], steps=True, status=1)
    assert set(session.commands) == {"sync", "emit"}
    assert "undone after some of its emits had left" in session.stderr


# Each job takes its next action when a later call lets it, and that call waits for the action.
JOBS = """
    mkfifo go went
    process() {
      if [[ ${1-} == next ]]; then
        echo >go; read -r <went; anybolt_ack
      else
        for action; do read -r <go; eval "$action"; echo >went; done &
      fi
    }
    anybolt_run_bolt --manual-ack"""


def test_the_change_of_a_job_that_outlives_its_call_names_that_calls_input(tmp_path):
    messages = [data(1, "anybolt_state_set a b"), data(2, "next"), HEARTBEAT]
    session = run(tmp_path, JOBS, messages, steps=True)
    assert (session.commands, named(session)) == (["ack", "state", "step", "sync"], [["1"]])


def test_a_job_whose_change_is_undone_loses_its_input_and_its_later_changes(tmp_path):
    job = data(1, "anybolt_state_set a b; anybolt_fail_ids why retry held", "anybolt_state_set c d")
    messages = [data("held"), job, data(2, "next"), HEARTBEAT, data(3, "next"), HEARTBEAT]
    session = run(tmp_path, JOBS, messages, steps=True)
    assert sorted(fail["id"] for fail in session.all("fail")) == ["1", "held"]
    assert not session.all("state")


def test_a_position_spout_hears_of_each_saved_step_oldest_first(tmp_path):
    body = """
        next_tuple() {
          anybolt_state_set at $((++calls))
          ((calls == 2)) || anybolt_when_saved anybolt_log "\\$(false); $calls"
        }
        calls=0
        anybolt_run_spout --keeps-position"""
    messages = [*[NEXT] * 4, command("saved", count=2)]
    session = run(tmp_path, body, messages, role="spout", steps=True)
    assert [step.get("notify") for step in session.all("step")] == [True, None, True, True]
    assert [log["msg"] for log in session.all("log")] == ["$(false); 1", "$(false); 3"]


@pytest.mark.parametrize("options", [{"steps": False}, {"offer": False}])
def test_a_position_that_the_host_cannot_keep_ends_the_run(tmp_path, options):
    body = "next_tuple() { :; }; anybolt_run_spout --keeps-position"
    assert (
        "cannot keep a position"
        in run(tmp_path, body, [], role="spout", status=78, **options).stderr
    )


def test_a_position_spout_whose_job_emits_after_its_call_ends_the_run(tmp_path):
    body = """
        mkfifo go
        activate() { { read -r <go; anybolt_emit late; } & }
        deactivate() { echo >go; wait; }
        next_tuple() { :; }
        anybolt_run_spout --keeps-position"""
    messages = [command("activate"), command("deactivate"), NEXT]
    session = run(tmp_path, body, messages, role="spout", steps=True, status=78)
    assert "must wait for jobs" in session.stderr
    assert not session.all("step")
