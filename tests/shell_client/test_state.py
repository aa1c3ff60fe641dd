"""State in shell."""

import random
import time

import pytest

from shell_client.host import data, run
from spec.vectors import CLASSIC, named

DUMP = """
    dump() {
      anybolt_state_keys keys
      for key in "${keys[@]}"; do
        anybolt_state_get_json value "$key"
        anybolt_emit_with --text "$key" --json "$value"
      done
    }
"""
PAIRS = {"default": ["key", "value"]}


def dump(tmp_path, restore):
    body = DUMP + "    initialize() { dump; }; process() { :; }; anybolt_run_bolt"
    return dict(run(tmp_path, body, [], restore=restore, streams=PAIRS).tuples)


def test_restored_state_is_applied_in_order_before_initialize(tmp_path):
    restore = [
        {"command": "state", "keys": ["c", "old", "far"], "values": [1, 2, [2**70]]},
        named(CLASSIC, "restored state").json,
        named(CLASSIC, "restored state that expires").json,
        {"command": "state", "keys": ["old", "far"], "values": [1, [2**70]], "expires": [5, 1e300]},
    ]
    assert dump(tmp_path, restore) == {"a": 1, "b": 2, "far": [2**70]}


@pytest.mark.parametrize("step", ['apply "$@"', '(apply "$@")'])
def test_state_agrees_with_a_model_and_survives_a_restart(tmp_path, step):
    body = (
        DUMP
        + f"""
    apply() {{
      while (($#)); do
        case $1 in
          add) anybolt_state_get old "$2" ''; anybolt_state_set "$2" "$old+" ;;
          delete) anybolt_state_delete "$2" ;;
          expire) anybolt_state_set "$2" gone 0 ;;
          raise) return 1 ;;
          fail) anybolt_fail ;;
          dump) dump ;;
        esac
        shift 2
      done
    }}
    process() {{ {step}; }}
    anybolt_run_bolt"""
    )
    rng = random.Random(5)
    keys = ["a", "", "@", "*", "a]", "[", "'", '"', "\\", "$(touch hit)", "é\n", "a b", "\x01\x7f"]
    actions = ["add"] * 8 + ["delete", "expire", "raise", "fail"]
    model, messages, acked = {}, [], []
    for n in range(150):
        steps = [(rng.choice(actions), rng.choice(keys)) for _ in range(3)]
        messages.append(data(n, *[word for each in steps for word in each]))
        if not any(action in ("raise", "fail") for action, _ in steps):
            acked.append(str(n))
            for action, key in steps:
                old = model.pop(key, "")
                if action == "add":
                    model[key] = old + "+"
    session = run(tmp_path, body, [*messages, data("last", "dump", "")], streams=PAIRS)
    assert dict(session.tuples) == model
    assert [ack["id"] for ack in session.all("ack")] == [*acked, "last"]
    assert [name for name in session.commands if name in ("state", "ack")] == (
        ["state", "ack"] * len(acked) + ["ack"]
    )
    assert dump(tmp_path, session.all("state")) == model
    assert not (tmp_path / "hit").exists()


def test_a_keys_life_is_sent_as_a_unix_time(tmp_path):
    body = 'process() { anybolt_state_set a b "$1"; anybolt_state_has a; }; anybolt_run_bolt'
    before = time.time()
    session = run(tmp_path, body, [data(1, "03600.5"), data(2, "a[$(touch hit)]")])
    ((expiry,),) = [state["expires"] for state in session.all("state")]
    assert before + 3600.499 <= expiry <= time.time() + 3600.501
    assert session.verdicts["1"] == "ack"
    assert "a key's life must be" in session.verdicts["2"]


def test_held_tuples_are_not_acked_when_their_changes_are_undone(tmp_path):
    body = """
        process() {
          [[ $1 == go ]] || return 0
          anybolt_state_set a b
          anybolt_ack_ids 1
          anybolt_fail why
        }
        anybolt_run_bolt --manual-ack"""
    assert run(tmp_path, body, [data(1, "hold"), data(2, "go")]).commands == ["fail", "fail"]


def test_changes_past_the_hosts_limit_fail_the_input(tmp_path):
    body = 'process() { anybolt_state_set a "$1"; }; anybolt_run_bolt'
    session = run(tmp_path, body, [data(1, "x" * 2000)], max_frame_bytes=1000)
    assert session.commands == ["fail"]


@pytest.mark.parametrize("options", [{"state": False}, {"offer": False}])
@pytest.mark.parametrize("code", ["anybolt_state_get n a 0", "(anybolt_state_set a b) || true"])
def test_state_that_is_not_offered_ends_the_run(tmp_path, options, code):
    body = f"process() {{ {code}; }}; anybolt_run_bolt"
    session = run(tmp_path, body, [data(1, "a")], status=78, **options)
    assert "`state:`" in session.stderr
    assert not session.verdicts


def test_expired_keys_are_freed(tmp_path):
    body = """
        process() {
          anybolt_emit_with --number "${#_anybolt_state[@]}"
          anybolt_state_set kept 1 3600
          for ((n = 0; n < $1; n++)); do anybolt_state_set "$n" 1 0; done
        }
        anybolt_run_bolt"""
    assert run(tmp_path, body, [data(1, 1024), data(2, 0)]).tuples == [[0], [1]]
