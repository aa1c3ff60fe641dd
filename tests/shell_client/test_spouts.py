"""Spouts in shell."""

import pytest

from shell_client.host import command, run
from spec.vectors import CLASSIC, named, same, select

NEXT = command("next")
REPLAYING = """
    todo=(a b)
    next_tuple() {
      if ((${#todo[@]})); then
        anybolt_emit_with --id "${todo[0]}" --text "${todo[0]}"
        todo=("${todo[@]:1}")
      else
        anybolt_done
      fi
    }
    fail() { todo+=("$1"); }
    anybolt_run_spout"""


def spout(tmp_path, body, messages, **options):
    return run(tmp_path, body, messages, role="spout", **options)


def test_each_command_of_the_vectors_reaches_its_handler_and_gets_one_sync(tmp_path):
    body = """
        for name in next_tuple activate deactivate cleanup ack fail; do
          eval "$name"'() { anybolt_log "$FUNCNAME:$*"; }'
        done
        anybolt_run_spout"""
    vectors = [vector for vector in select(CLASSIC, sender="host") if vector.role == "spout"]
    session = spout(tmp_path, body, [vector.json for vector in vectors])
    expected = [["sync"] if b'"saved"' in each.json else ["log", "sync"] for each in vectors]
    assert session.commands == [name for names in expected for name in names]
    assert [log["msg"] for log in session.all("log")] == [
        *["activate:", "next_tuple:", "deactivate:", "cleanup:"],
        *["ack:7", "ack:7", 'ack:["a.txt",9007199254740993]', "fail:7 ", "fail:7 timed out"],
    ]


def test_done_is_said_again_after_a_replay(tmp_path):
    messages = [command("activate"), *[NEXT] * 3, command("ack", "a"), command("fail", "b")]
    session = spout(tmp_path, REPLAYING, [*messages, NEXT, NEXT])
    assert [emit["id"] for emit in session.all("emit")] == ["a", "b", "b"]
    assert " ".join(session.commands) == (
        "sync emit sync emit sync done sync sync sync emit sync done sync"
    )


def test_on_storm_done_is_not_sent(tmp_path):
    assert "done" not in spout(tmp_path, REPLAYING, [NEXT] * 3, offer=False).commands


def test_done_waits_for_a_next_and_a_fail_withdraws_it(tmp_path):
    body = "next_tuple() { :; }; ack() { anybolt_done; }; anybolt_run_spout"
    ack = command("ack", 1)
    session = spout(tmp_path, body, [ack, command("fail", 2), NEXT, ack, NEXT])
    assert session.commands == ["sync"] * 4 + ["done", "sync"]


def test_ids_keep_their_type(tmp_path):
    body = """
        next_tuple() { :; }
        ack() { anybolt_emit_with --id-json "$1" -- again; }
        anybolt_run_spout --raw"""
    ids = [0, "0", "", 'a,"b"}', 2**70, [1, "a"], {"a": 1}, "\0", False]
    messages = [command("ack", each) for each in ids] + [command("ack", 1, later=2)]
    session = spout(tmp_path, body, messages)
    assert same([emit["id"] for emit in session.all("emit")], [*ids, 1])


REJECTING = """
    next_tuple() { anybolt_emit_with --id 8 --reject 'not JSON' -- '{'; }
    ack() { anybolt_log "acked $1"; }
    anybolt_run_spout"""


def test_reject(tmp_path):
    expected = {**named(CLASSIC, "rejected emit").message, "stream": "default"}
    assert spout(tmp_path, REJECTING, [NEXT]).all("emit") == [expected]


def test_on_storm_a_reject_is_reported_and_acked(tmp_path):
    session = spout(tmp_path, REJECTING, [NEXT], offer=False)
    assert [each.get("msg") for each in session.sent] == ['rejected "8": not JSON', "acked 8", None]


@pytest.mark.parametrize("code", ["false", "anybolt_emit $'\\xff' || true"])
def test_an_error_ends_a_spout_without_saving_its_position(tmp_path, code):
    body = f"next_tuple() {{ anybolt_state_set at 1; {code}; anybolt_done; }}; anybolt_run_spout"
    assert spout(tmp_path, body, [NEXT], status=1).commands == ["sync", "error"]
