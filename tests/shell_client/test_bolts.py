"""Bolts in shell: the wire, verdicts, errors and subshells."""

import json
import subprocess

import pytest

from scripted_host import framed, system
from shell_client.host import (
    BASH,
    CLIENT,
    SYNC,
    Session,
    data,
    environment,
    handshake,
    run,
    write_script,
)
from spec.vectors import CLASSIC, named, same

HEARTBEAT = system("__heartbeat")
ECHO = 'process() { anybolt_emit "$1"; }; anybolt_run_bolt'
STREAMS = {"default": ["word"], "errors": ["word", "why"], "picked": ["word"]}


def vector(name):
    return named(CLASSIC, name)


@pytest.mark.parametrize("offer", [True, False])
def test_a_bolt_anchors_acks_and_answers_heartbeats(tmp_path, offer):
    session = run(tmp_path, ECHO, [vector("tuple").json, vector("heartbeat").json], offer=offer)
    emit = {**vector("anchored emit").message, "tuple": ["a b"]}
    assert session.sent == [emit, vector("ack").message, SYNC]
    assert (tmp_path / str(session.pid["pid"])).read_bytes() == b""


def test_an_offer_without_json_is_declined(tmp_path):
    greeting = handshake(tmp_path, dialects=["batch"])
    result = subprocess.run(
        [BASH, write_script(tmp_path, ECHO)],
        input=framed(greeting) + framed(data(1, "a")),
        capture_output=True,
        env=environment(),
    )
    assert Session(result, accepted=False).verdicts == {"1": "ack"}


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("emit without task ids", "anybolt_emit_with --unanchored -- a"),
        ("emit on a stream", "anybolt_emit_with --unanchored --stream errors -- a why"),
        ("direct emit", "anybolt_emit_with --unanchored --stream picked --task 1 --text a"),
        ("fail for good", "anybolt_fail why never"),
        ("extend", "anybolt_extend"),
        ("log with a level", "anybolt_log hi warn"),
        ("log", "anybolt_log $'say \"hi\"\\nend\\n'"),
        ("error", "anybolt_error why"),
        ("metrics", "anybolt_metric seen 1"),
        ("state change", "anybolt_state_set_json a 2"),
        ("state deletion", "anybolt_state_delete a"),
    ],
)
def test_calls_send_the_vectors_messages(tmp_path, name, code):
    body = f"process() {{ {code}; }}; anybolt_run_bolt"
    sent = run(tmp_path, body, [data(17, "x")], streams=STREAMS).sent[0]
    expected = vector(name).message
    defaults = {"stream": "default", "need_task_ids": False, "level": 2, "expires": [None]}
    for key in sent.keys() - expected.keys():
        assert sent.pop(key) in (defaults.get(key), [])
    assert same(sent, expected)


def test_names_and_settings_may_be_any_text(tmp_path):
    odd = ["$(touch hit)", "a]b", "*", "@", "", 'é "x"\n', "1", "`touch hit`", "x[$(touch hit)]"]
    body = """
        process() {
          anybolt_get value "$1"
          anybolt_conf setting "$1"
          anybolt_conf absent nothing none
          anybolt_emit_with --stream "$1" -- "$value $setting $absent $ANYBOLT_INPUT_COMPONENT"
        }
        anybolt_run_bolt"""
    session = run(
        tmp_path,
        body,
        [data(n, name, n, comp=name, stream=name) for n, name in enumerate(odd * 2)],
        streams={name: [name] for name in odd},
        inputs={name: {name: ["name", name]} for name in odd},
        conf={name: name for name in odd},
    )
    assert [(emit["stream"], *emit["tuple"]) for emit in session.all("emit")] == [
        (name, f"{n} {name} none {name}") for n, name in enumerate(odd * 2)
    ]
    assert not (tmp_path / "hit").exists()


def test_the_context_is_known_in_initialize(tmp_path):
    body = """
        initialize() {
          anybolt_tasks_of tasks "$ANYBOLT_COMPONENT"
          anybolt_emit "$ANYBOLT_COMPONENT $ANYBOLT_TASK_ID of ${tasks[*]}"
        }
        process() { :; }
        anybolt_run_bolt"""
    session = run(tmp_path, body, [], greeting=vector("handshake with odd names").message)
    assert session.tuples == [['sp"lit é 3 of 3 4']]


def test_what_comes_before_task_ids_is_kept_in_order(tmp_path):
    body = """
        process() {
          anybolt_emit_with --task-ids -- "$1"
          anybolt_emit_with --task-ids --task 9 -- "$1 went to ${ANYBOLT_TASK_IDS[*]}"
        }
        anybolt_run_bolt"""
    messages = [data(1, "a"), data(2, "b"), HEARTBEAT, [1, 5], data(3, "c"), [], [7]]
    session = run(tmp_path, body, messages)
    assert session.tuples[1::2] == [["a went to 1 5"], ["b went to "], ["c went to 7"]]
    assert session.commands == ["emit", "emit", "ack"] * 2 + ["sync", "emit", "emit", "ack"]


def test_a_bolt_holds_tuples_until_a_tick_a_flush_and_cleanup(tmp_path):
    body = """
        held=()
        process() { held+=("$ANYBOLT_INPUT_ID"); }
        flush() {
          anybolt_extend_ids "${held[@]}"
          anybolt_emit_with --anchors held --number "${#held[@]}"
          anybolt_ack_ids "${held[@]}" "${held[@]}"
          held=()
        }
        process_tick() { anybolt_log "tick $1"; flush; }
        cleanup() { anybolt_emit bye; }
        anybolt_run_bolt --manual-ack"""
    messages = [data(1, "a"), data(2, "b"), system("__tick", 5), data(3, "c"), system("__flush")]
    session = run(tmp_path, body, [*messages, system("__flush"), system("__cleanup"), HEARTBEAT])
    assert [(emit["tuple"], emit.get("anchors")) for emit in session.all("emit")] == [
        ([2], ["1", "2"]),
        ([1], ["3"]),
        ([0], None),
        (["bye"], None),
    ]
    assert session.verdicts == dict.fromkeys(["1", "2", "__tick", "3"], "ack")
    assert [message["id"] for message in session.all("extend")] == ["1", "2", "3"]
    assert session.all("log")[0]["msg"] == "tick 5"
    assert session.sent[-1] == SYNC


def test_coordination_hooks_are_settled_like_data(tmp_path):
    body = """
        process() { :; }
        finish_request() { anybolt_emit_with --field 1; }
        abort_request() { anybolt_log "forget $1"; }
        anybolt_run_bolt --manual-ack"""
    session = run(tmp_path, body, [vector("finish").json, vector("abort").json], offer=False)
    assert [(emit["tuple"], emit["anchors"]) for emit in session.all("emit")] == [([7], ["23"])]
    assert session.all("log")[0]["msg"] == "forget 7"
    assert session.verdicts == {"23": "ack", "24": "ack"}


def test_system_tuples_need_no_handlers(tmp_path):
    messages = [system("__tick", 1), system("__flush"), system("__finish", 1), system("__new")]
    session = run(tmp_path, ECHO, [*messages, system("__cleanup"), data(1, "a")])
    assert session.tuples == [["a"]]
    assert session.verdicts == dict.fromkeys(["__tick", "__finish", "1"], "ack")


def test_output_and_children_cannot_touch_the_protocol(tmp_path):
    body = """
        echo early
        anybolt_log 'too early'
        process() { echo end; /bin/echo '{'; cat; read -r line || anybolt_emit "$1"; }
        anybolt_run_bolt"""
    session = run(tmp_path, body, [data(1, "a"), data(2, "b")])
    assert session.tuples == [["a"], ["b"]]
    assert session.stderr == "early\ntoo early\n" + "end\n{\n" * 2


def test_a_log_gets_through_whatever_it_holds(tmp_path):
    body = "process() { anybolt_log $'bad \\xff \"byte\"'; }; anybolt_run_bolt"
    assert run(tmp_path, body, [data(1, "a")]).all("log")[0]["msg"] == 'bad ? "byte"'


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("return 3", "process returned status 3"),
        ("false", "status 1: component.sh, line 7: false"),
        ("helper", "status 2: component.sh, line 3: ls /nowhere"),
        ("false | true", "status 1"),
        ("value=$(exit 4)", "status 4"),
        ("(false; anybolt_emit unreachable)", "status 1"),
        ("no-such-program", "status 127"),
        ("anybolt_emit a b", "has 2 values, but the stream 'default' has 1"),
        ("anybolt_emit_with --stream nowhere -- a", "'nowhere' is not declared"),
        ("anybolt_emit_with --field nothing", "no field 'nothing'"),
        ("anybolt_emit_with --text", "'--text' lacks its argument"),
        ("anybolt_emit_with --id 1 -- a", "no emit option in a bolt"),
        ("anybolt_emit_with --task 1,2 -- a", "needs a task id"),
        ("anybolt_emit_with --anchor 99 -- a", "'99' is settled or unknown"),
        ("(anybolt_emit_with --task-ids -- a)", "a subshell cannot wait"),
        ("anybolt_fail why later", "not 'later'"),
        ("anybolt_ack 1", "anybolt_ack_ids"),
        ("anybolt_log a b", "anybolt_log takes"),
        ("anybolt_metric seen x", "the metric seen is not one JSON value"),
    ],
)
def test_an_error_in_mid_handler_fails_the_input_and_the_bolt_goes_on(tmp_path, code, reason):
    body = f"""
        helper() {{ ls /nowhere; anybolt_emit unreachable; }}
        process() {{
          if [[ $1 == bad ]]; then
            anybolt_ack
            {code}
          fi
          anybolt_emit "$1"
        }}
        anybolt_run_bolt"""
    session = run(tmp_path, body, [data(1, "bad"), data(2, "good"), data(3, "bad")])
    assert session.tuples == [["good"]]
    assert reason in session.verdicts["1"]
    assert session.verdicts["3"] == session.verdicts["1"]
    assert session.verdicts["2"] == "ack"
    assert session.all("fail")[0]["alone"] is True


def test_what_set_e_lets_pass_still_passes(tmp_path):
    body = """
        process() {
          false || true
          if false; then :; fi
          ! true
          [[ a == b ]] && true
          value=$(false; echo a)
          set +e; false; set -e
          anybolt_emit "$value"
        }
        anybolt_run_bolt"""
    assert run(tmp_path, body, [data(1, "a")]).commands == ["emit", "ack"]


@pytest.mark.parametrize("emit", ["anybolt_emit $'\\xff'", "true | anybolt_emit $'\\xff'"])
def test_a_bad_value_fails_the_input_even_if_the_handler_ignores_it(tmp_path, emit):
    body = f"process() {{ false; {emit}; anybolt_ack; }}; anybolt_run_bolt --manual-ack"
    session = run(tmp_path, body, [data(1, "a")], strict=False)
    assert session.verdicts == {"1": "value 1 of an emit is not valid UTF-8"}


def test_a_bad_value_fails_the_tuples_that_it_is_anchored_to(tmp_path):
    body = """
        process() { :; }
        process_tick() { anybolt_emit_with --json '{' --anchor 1 --anchor 2; }
        anybolt_run_bolt --manual-ack"""
    session = run(tmp_path, body, [data(1, "a"), data(2, "b"), data(3, "c"), system("__tick", 1)])
    assert sorted(fail["id"] for fail in session.all("fail")) == ["1", "2"]
    assert not any(fail.get("alone") for fail in session.all("fail"))
    assert "is not one JSON value" in session.all("error")[0]["msg"]


def test_on_storm_a_fail_is_plain_and_its_reason_is_an_error(tmp_path):
    body = "process() { anybolt_extend; return 3; }; anybolt_run_bolt"
    assert run(tmp_path, body, [data(17, "a")], offer=False).sent == [
        {"command": "error", "msg": "process returned status 3"},
        vector("fail").message,
    ]


@pytest.mark.parametrize("hook", ["initialize", "cleanup"])
def test_a_failed_start_or_cleanup_ends_the_process(tmp_path, hook):
    body = f"{hook}() {{ return 5; }}; {ECHO}"
    session = run(tmp_path, body, [system("__cleanup"), HEARTBEAT], status=1)
    assert session.sent[-1] == {"command": "error", "msg": f"{hook} returned status 5"}


def test_subshells_emit_in_order_with_the_main_shell(tmp_path):
    body = """
        process() {
          anybolt_emit first
          printf '%s\\n' a b | while read -r word; do anybolt_emit "$word"; done
          anybolt_emit middle
          captured=$(anybolt_emit captured; anybolt_ack)
        }
        anybolt_run_bolt --manual-ack"""
    session = run(tmp_path, body, [data(1, "x")])
    assert session.tuples == [["first"], ["a"], ["b"], ["middle"], ["captured"]]
    assert all(emit["anchors"] == ["1"] for emit in session.all("emit"))
    assert session.sent[-1] == {"command": "ack", "id": "1"}


def test_a_subshells_fail_does_not_disturb_the_next_emit(tmp_path):
    body = 'process() { (anybolt_fail why); anybolt_emit "$1"; }; anybolt_run_bolt'
    session = run(tmp_path, body, [data(1, "a")])
    assert (session.tuples, session.verdicts) == ([["a"]], {"1": "why"})


def test_parallel_jobs_do_not_interleave(tmp_path):
    body = """
        process() {
          for job in a b c d; do
            for n in 1 2 3 4 5; do anybolt_emit "$job$n$1"; done &
          done
          wait
        }
        anybolt_run_bolt"""
    long = "é'\"\n" * 3000
    assert sorted(run(tmp_path, body, [data(1, long)]).tuples) == [
        [f"{job}{n}{long}"] for job in "abcd" for n in range(1, 6)
    ]


def test_a_job_that_outlives_its_call_settles_its_own_tuple(tmp_path):
    body = """
        mkfifo gate
        process() {
          if [[ $1 == slow ]]; then
            { read -r <gate; anybolt_emit slow; anybolt_ack; } &
          else
            echo >gate
            wait
            return 1
          fi
        }
        anybolt_run_bolt --manual-ack"""
    session = run(tmp_path, body, [data(1, "slow"), data(2, "failing"), HEARTBEAT])
    assert session.commands == ["fail", "emit", "ack", "sync"]
    assert session.all("emit")[0]["anchors"] == ["1"]
    assert session.verdicts["1"] == "ack"


def test_no_process_is_started_for_a_tuple(tmp_path):
    body = """
        initialize() { PS4='+$BASHPID '; set -x; }
        process() {
          anybolt_get text line
          anybolt_state_set "$text" "$text" 5
          anybolt_emit_with --json '["\\u00e9"]'
          anybolt_log "$text"
        }
        anybolt_run_bolt"""
    session = run(tmp_path, body, [data(1, '"é"'), data(2, [{}]), HEARTBEAT])
    shells = {
        line.split()[0].lstrip("+") for line in session.stderr.splitlines() if line[:1] == "+"
    }
    assert shells == {str(session.pid["pid"])}


def test_input_may_come_a_byte_at_a_time_and_answers_do_not_wait_for_more(tmp_path):
    with subprocess.Popen(
        [BASH, write_script(tmp_path, ECHO)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment(TMPDIR=str(tmp_path)),
        bufsize=0,
    ) as process:

        def exchange(message, answers):
            for byte in framed(message):
                process.stdin.write(bytes([byte]))
            lines = [process.stdout.readline() for _ in range(2 * answers)]
            return json.loads(lines[-2])

        assert exchange(handshake(tmp_path), 1)["pid"] == process.pid
        assert exchange({"command": "start"}, 1) == SYNC
        assert exchange(data(1, 0, comp="", stream=""), 2) == {"command": "ack", "id": "1"}
        assert exchange(HEARTBEAT, 1) == SYNC
        assert {path.name for path in tmp_path.iterdir()} == {"component.sh", str(process.pid)}
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("body", "variables", "message"),
    [
        ("anybolt_run_bolt", {}, "needs a function named process"),
        ("anybolt_run_bolt --fast", {}, "not '--fast'"),
        ("anybolt_emit a", {}, "from a handler"),
        ("anybolt_abort_run 'no key'", {}, "no key"),
        ("next_tuple() { :; }; anybolt_run_spout", {}, 'runs it as a "bolt"'),
        (ECHO, {"ANYBOLT_DIALECT": "msgpack"}, "cannot speak msgpack"),
        (ECHO, {"ANYBOLT_ENDPOINT": "ipc://unused"}, "cannot speak ZeroMQ"),
        (f"BASH_VERSION=3.2.57; source {CLIENT}/anybolt.sh", {}, "needs bash 5.0 or later"),
    ],
)
def test_a_mistake_that_a_restart_cannot_mend_ends_the_run(tmp_path, body, variables, message):
    result = subprocess.run(
        [BASH, write_script(tmp_path, body)],
        input=framed(handshake(tmp_path)),
        capture_output=True,
        env=environment(**variables),
    )
    assert (result.returncode, result.stdout) == (78, b"")
    assert message in result.stderr.decode()


def test_a_full_journal_is_replaced_and_subshells_still_emit(tmp_path):
    body = """
        process() {
          (anybolt_emit "$1")
          anybolt_log "$_anybolt_journal_bytes"
          anybolt_log "$_anybolt_journal_bytes"
          _anybolt_journal_bytes=$((16 << 20))
        }
        anybolt_run_bolt"""
    session = run(tmp_path, body, [data(1, "a"), HEARTBEAT, data(2, "b")])
    assert session.tuples == [["a"], ["b"]]
    sizes = [log["msg"] for log in session.all("log")]
    assert sizes[:2] == sizes[2:]
