"""How a call ends, from Python and from the command line."""

import json
import math
import os
import signal
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from anybolt import StartError, rpc
from anybolt.connectors.rpc.open_calls import OpenCalls
from anybolt.rpc import call
from anybolt_client import ExtType
from rpc.running import PROGRAMS, oracle, running
from support import ANYBOLT, anybolt, wait_until


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as pool:
        yield pool


def held_call(pool, mark):
    """A call whose answer has been emitted, and whose tree is not acked."""
    future = pool.submit(call, "oracle", "hold", str(mark))
    wait_until(mark.exists)
    return future


def test_any_value_goes_there_and_back_and_only_its_owner_can_call(tmp_path, anybolt_home):
    with running(oracle(tmp_path)):
        for value in ["", "é\n", None, 2**80, b"\xff", [1.5, {1: True}], ExtType(16, b"x")]:
            assert call("oracle", "echo", value) == value
        assert math.isnan(call("oracle", "echo", math.nan))
        (socket,) = (anybolt_home / "rpc").glob("*.sock")
        assert [stat.S_IMODE(it.stat().st_mode) for it in (socket, socket.parent)] == [0o600, 0o700]
    with pytest.raises(rpc.UnavailableError, match="no topology named 'oracle'"):
        call("oracle", "echo")


def test_each_way_to_go_wrong_has_its_own_error(tmp_path):
    # The worker must not retry a call, nor make it a dead letter and ack it.
    with running(oracle(tmp_path, {"topology.max.retries": 1}, max_request_bytes=1000)):
        for function, args, error, message in [
            ("regret", "", rpc.CallFailedError, "bolt 'oracle': ValueError: changed my mind"),
            ("silent", "", rpc.NoAnswerError, "no answer reached"),
            ("unanchored", "", rpc.NoAnswerError, "must be anchored"),
            ("twice", "", rpc.NoAnswerError, "2 answers"),
            ("a/b", "", rpc.UnknownFunctionError, "no function 'a/b', only echo, silent"),
            ("echo", "x" * 5_000_000, rpc.TooLargeError, "over 1,000 bytes"),
            ("echo", {1}, rpc.BadCallError, "a set is not a tuple value"),
        ]:
            with pytest.raises(error, match=message):
                call("oracle", function, args)
        assert call("oracle", "echo", "still here") == "still here"
    assert not list(tmp_path.glob("*.dead.jsonl"))


def test_an_answer_waits_for_its_tree_to_be_acked(tmp_path, pool):
    with running(oracle(tmp_path)):
        held = held_call(pool, tmp_path / "mark")
        assert call("oracle", "echo", 1) == 1  # it has taken the same way, later
        assert not held.done()
        call("oracle", "release")
        assert held.result() == str(tmp_path / "mark")


def test_an_overload_is_refused_and_a_stop_ends_open_calls(tmp_path, pool):
    with running(oracle(tmp_path, {"topology.max.spout.pending": 2})) as run:
        held = [held_call(pool, tmp_path / name) for name in "ab"]
        with pytest.raises(rpc.OverloadedError, match="2 calls are open"):
            call("oracle", "echo")
        run.kill(0)
        for future in held:
            with pytest.raises(rpc.UnavailableError, match="stopped"):
                future.result()


def test_the_caller_and_the_topology_can_each_set_a_time_limit(tmp_path):
    with running(oracle(tmp_path, timeout=1)):
        with pytest.raises(rpc.CallTimeoutError, match=r"no answer in 1 s \(rpc_calls' timeout\)"):
            call("oracle", "hold", "mark")
        with pytest.raises(TimeoutError, match="no answer"):
            call("oracle", "hold", "mark", timeout=0.01)


def outcome(*arguments):
    try:
        return call("oracle", *arguments)
    except rpc.CallError as error:
        return type(error)


def test_calls_come_back_after_a_pause_a_crash_of_the_spout_and_a_rebalance(tmp_path, pool):
    with running(oracle(tmp_path)) as run:
        run.deactivate()
        wait_until(lambda: outcome("echo", 1) is rpc.UnavailableError)
        run.activate()
        wait_until(lambda: outcome("echo", 2) == 2)

        held = held_call(pool, tmp_path / "mark")
        executors = [it for report in run.overview().reports for it in report.executors]
        os.kill(next(it.pid for it in executors if it.component == "calls"), signal.SIGKILL)
        with pytest.raises(rpc.UnavailableError, match="during the call"):
            held.result()
        wait_until(lambda: outcome("release", 3) == 3)

        run.rebalance(workers=3)
        wait_until(lambda: outcome("echo", 4) == 4)


def test_a_call_to_a_suspended_run_is_unavailable(tmp_path):
    bolt = {"python": str(PROGRAMS / "oracle.py"), "fields": ["request", "answer"]}
    topology = {
        "name": "oracle",
        "spouts": {"calls": {"use": "rpc_calls", "with": {"functions": ["echo"]}}},
        "bolts": {
            "oracle": bolt | {"inputs": [{"from": "calls", "stream": "echo"}]},
            "results": {"use": "rpc_results", "inputs": [{"from": "oracle"}]},
        },
    }
    (tmp_path / "oracle.yaml").write_text(json.dumps(topology))
    with subprocess.Popen([*ANYBOLT, "run", tmp_path / "oracle.yaml"], process_group=0) as run:
        try:
            wait_until(lambda: outcome("echo", 1) == 1)
            os.killpg(run.pid, signal.SIGSTOP)
            os.waitpid(run.pid, os.WUNTRACED)
            with pytest.raises(rpc.UnavailableError, match="is suspended"):
                call("oracle", "echo", 2)
            os.killpg(run.pid, signal.SIGCONT)
            assert call("oracle", "echo", 3) == 3
        finally:
            run.kill()


def test_calls_need_tracking(tmp_path):
    topology = oracle(tmp_path, {"topology.acker.executors": 0})
    with pytest.raises(StartError, match="calls need tracked tuples"), running(topology):
        pass


def test_a_second_run_cannot_take_the_first_ones_calls(tmp_path):
    with running(oracle(tmp_path)):
        with pytest.raises(StartError, match="already takes the calls"), running(oracle(tmp_path)):
            pass
        assert call("oracle", "echo", 1) == 1


def test_the_command_prints_the_answer_or_the_cause(tmp_path):
    with running(oracle(tmp_path)):
        assert anybolt("call", "oracle", "echo", "é $x").stdout == "é $x\n"
        big = '{"n":1180591620717411303424}'
        assert anybolt("call", "oracle", "echo", "-", "--json", input=big).stdout == big + "\n"
        failed = anybolt("call", "oracle", "regret", status=1)
        assert (failed.stdout, failed.stderr[:26]) == ("", "CallFailed: bolt 'oracle':")
        assert "only echo" in anybolt("call", "oracle", "ecko", status=2).stderr
        assert "not JSON" in anybolt("call", "oracle", "echo", "{", "--json", status=2).stderr


def test_a_verdict_that_comes_after_the_cleanup_is_ignored():
    desk = OpenCalls(["echo"], 2, "x")
    desk.active = True
    acked, failed = desk.open("echo"), desk.open("echo")
    desk.close()
    desk.acked(acked.request)
    desk.failed(failed.request, "late")
    assert {type(it.outcome.exception()) for it in (acked, failed)} == {rpc.UnavailableError}
