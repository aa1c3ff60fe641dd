"""The manual's units, under a real systemd that has namespaces and a control group of its own."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from anybolt.worker.site import Site
from exact.killer import below
from runtime.project import send_signal
from service.rotating import RotatingLog
from support import REPO, anybolt, wait_until

pytestmark = pytest.mark.external

MANUAL = (REPO / "docs/operations.md").read_text()
UNITS = dict(re.findall(r"```ini\n# /etc/systemd/system/(\S+)\n(.*?)```", MANUAL, re.S))
MANAGER = """
    mount -t tmpfs none /run && mkdir -p /run/systemd/system
    mount -t cgroup2 none /sys/fs/cgroup
    exec /lib/systemd/systemd --user --unit=basic.target
"""


def install(folder):
    """Only its paths and its user change. Its log goes to a file, since there is no journal."""
    (units := folder / "units").mkdir()
    for name, text in UNITS.items():
        text = text.replace("/opt/shop/.venv/bin", str(Path(sys.executable).parent))
        text = text.replace("/opt/shop/topology.yaml", str(folder / "t.yaml"))
        text = text.replace("User=anybolt", f"StandardError=append:{folder}/log")
        (units / name).write_text(text.replace("RestartSec=5", "RestartSec=0"))
    return units


@contextmanager
def manager(folder, units):
    mounts = subprocess.check_output(["findmnt", "-n", "-t", "cgroup2", "-o", "TARGET"], text=True)
    (group := Path(mounts.split()[0], f"anybolt-test-{os.getpid()}")).mkdir()
    env = os.environ | {
        "HOME": str(folder),
        "XDG_RUNTIME_DIR": str(folder),
        "SYSTEMD_UNIT_PATH": f"{units}:/usr/lib/systemd/user",
    }
    enter = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs"]
    command = [*enter, "unshare", "--mount", "--cgroup", "--net", "sh", "-ec", MANAGER]

    def systemctl(*arguments, check=True):
        # It looks for a sign that systemd is in charge, which only the manager's /run has.
        inside = ["nsenter", "--mount", "--target", str(process.pid)]
        result = subprocess.run(
            [*inside, "systemctl", "--user", *arguments], env=env, capture_output=True, text=True
        )
        assert not (check and result.returncode), result.stderr
        return result

    with subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: systemctl("is-active", "basic.target", check=False).returncode == 0)
            yield systemctl
        finally:
            for pid in [process.pid, *below(process.pid)]:
                send_signal(pid)
            process.wait()
            wait_until(lambda: removed(group))


def removed(group):
    for folder, _, _ in os.walk(group, topdown=False):
        with suppress(OSError):  # its last process has not gone yet
            os.rmdir(folder)
    return not group.exists()


def test_it_starts_reloads_comes_back_from_a_kill_and_stops_cleanly(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")  # short, since systemd puts sockets in it
    log, units = RotatingLog(folder), install(folder)
    log.topology["name"] = "shop"
    log.configure(max_retries=0)
    log.save()
    verified = subprocess.run(["systemd-analyze", "verify", *units.iterdir()], capture_output=True)
    assert (verified.returncode, verified.stderr) == (0, b"")

    def shown(key):
        return systemctl("show", "shop", "--value", "-p", key).stdout.strip()

    with manager(folder, units) as systemctl:
        with log:
            systemctl("start", "shop")
            assert "healthy" in anybolt("health", "shop").stdout
            log.write_version(1, "import missing\n")
            assert systemctl("reload", "shop", check=False).returncode
            log.await_version(0)
            log.write_version(1)
            systemctl("reload", "shop")
            log.await_version(1)
            send_signal(int(shown("MainPID")))
            wait_until(lambda: (shown("NRestarts"), shown("SubState")) == ("1", "running"))
            log.await_version(1)
        log.check()
        with log.input.open("a") as file:
            file.write("not a key and a serial\n")
        wait_until((folder / "shop.dead.jsonl").exists)
        systemctl("stop", "shop")
        assert (shown("Result"), shown("ExecMainStatus")) == ("success", "0")
    events = [json.loads(line) for line in log.log.splitlines() if line.startswith("{")]
    kinds = [it["kind"] for it in events if "kind" in it]
    assert kinds == [
        *("running", "reload_failed", "reloaded"),
        *("running", "fail", "dead_letters", "stopping", "summary"),
    ]
    assert events[-1]["notes"] == [f"1 dead letter is in {folder}/shop.dead.jsonl"]


def test_the_cleaning_of_tmp_leaves_a_runs_folder_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with closing(Site()) as site:
        for folder in (site.scratch, tmp_path):
            (folder / "old").touch()
        rule = f"d {tmp_path} - - - 0"
        subprocess.run(["systemd-tmpfiles", "--clean", "-"], input=rule, text=True, check=True)
        assert (site.scratch / "old").exists() and not (tmp_path / "old").exists()
