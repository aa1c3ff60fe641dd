"""A client that hangs, floods or forks cannot hang the kit or outlive it."""

import os
import signal
import subprocess
import sys

import pytest

from anybolt_bridge.guardian import Guardian
from anybolt_spec.orphans import guarding_strays
from conformance.kit import conform
from support import ANYBOLT, wait_until

ONE_CASE = ["spout", "--case", "handshake/reply-spout"]
REPLY = """printf '{"pid": %d}\\nend\\n' $$"""


def is_running(pid):
    listed = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return listed.stdout.strip()[:1] not in ("", "Z")


def pids_in(path):
    return [int(word) for word in path.read_text().split()] if path.exists() else []


def test_a_client_that_says_nothing_fails_once_and_the_rest_is_not_run(tmp_path):
    command = ["bash", "-c", "trap '' TERM; echo $$ >> pids; exec sleep 999"]
    finished, results = conform(
        tmp_path, "spout", command=command, status=1, timeout=0.5, cwd=tmp_path
    )
    first, *rest = results
    assert (first["status"], first["finding"]["rule"]) == ("fail", "H1")
    assert {(each["status"], each["blocked_by"]) for each in rest} == {("not run", first["case"])}
    assert f"{len(rest)} more, until handshake/reply-spout passes" in finished.stdout
    assert not any(map(is_running, pids_in(tmp_path / "pids")))


@pytest.mark.parametrize(
    "flood",
    [
        "yes",
        "yes >&2",
        f"""{REPLY}; yes '{{"command": "log", "msg": "again"}}\nend'""",
        f"""{REPLY}; printf '{{"msg": "'; tr '\\0' x < /dev/zero""",
    ],
    ids=["junk", "stderr", "messages", "one-endless-message"],
)
def test_a_flood_ends_with_a_failure_and_a_short_transcript(flood, tmp_path):
    options = ["spout", "--case", "spout/next"]
    _, results = conform(tmp_path, *options, command=["bash", "-c", flood], status=1, timeout=0.5)
    assert "pass" not in [each["status"] for each in results]
    assert (tmp_path / "report.json").stat().st_size < 100_000


def test_children_end_with_the_run_even_if_they_leave_the_process_group(tmp_path):
    leaver = (
        f"{sys.executable} -c 'import os, time; os.setsid(); print(flush=True); time.sleep(999)'"
    )
    script = "sleep 999 & echo $! >> pids; "
    if sys.platform == "linux":
        script += f"exec 3< <(exec {leaver}); echo $! >> pids; read <&3; "
    script += REPLY
    conform(tmp_path, *ONE_CASE, command=["bash", "-c", script], status=1, cwd=tmp_path)
    pids = pids_in(tmp_path / "pids")
    assert pids
    wait_until(lambda: not any(map(is_running, pids)))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_client_does_not_outlive_a_kit_that_is_stopped(number, tmp_path):
    script = "read; sleep 999 & echo $$ $! > pids; wait"
    command = [*ANYBOLT, "conform", *ONE_CASE, "--timeout", "999", "--", "bash", "-c", script]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.DEVNULL,
        # A test run in the background has SIGINT ignored, and so would the kit.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as kit:
        try:
            pids = wait_until(lambda: pids_in(tmp_path / "pids"))
        finally:
            os.kill(kit.pid, number)
    assert kit.returncode != 0
    wait_until(lambda: not any(map(is_running, pids)))


def test_the_guardian_learns_of_a_grandchild_that_leaves_its_group():
    watched = set()

    class Listening(Guardian):
        def __init__(self):
            self.watch, self.release = watched.add, watched.discard

    leaver = (
        f"{sys.executable} -c 'import os; os.setsid(); print(os.getpid(), flush=True); input()'"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
    with (
        guarding_strays(Listening()),
        subprocess.Popen(["bash", "-c", f"{leaver}; true"], **pipes) as client,
    ):
        pid = int(client.stdout.readline())
        if sys.platform == "linux":
            wait_until(lambda: watched == {client.pid, pid})
        client.communicate(b"\n")
    assert not watched
