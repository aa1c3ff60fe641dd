"""Helpers for tests that run the real command with real child processes."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
ANYBOLT = [sys.executable, "-m", "anybolt"]

# Lets a component in a temporary folder require("anybolt-client").
os.environ["NODE_PATH"] = str(REPO / "node_modules")
# Node reads these at every start, which triples its cost. Only a command that downloads needs them.
NODE_CERTIFICATES = {
    name: os.environ.pop(name) for name in ["NODE_EXTRA_CA_CERTS"] if name in os.environ
}


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_text(textwrap.dedent(content).lstrip("\n"))


def anybolt(*arguments, cwd=None, status=0, timeout=150, **options):
    """Run the command to its end and check its exit status, unless `status` is None."""
    result = subprocess.run(
        [*ANYBOLT, *map(str, arguments)],
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert status in (None, result.returncode), f"status {result.returncode}\n{result.stderr}"
    return result


def start_server(command, log, guardian, **options):
    """Its output is added to `log`. The guardian ends it if the tests are killed."""
    with log.open("ab") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = subprocess.Popen(command, start_new_session=True, **streams, **options)
    guardian.watch(process.pid)
    return process


def read_jsonl(path):
    """The whole lines written so far."""
    data = path.read_bytes() if path.exists() else b""
    return [json.loads(line) for line in data.split(b"\n")[:-1]]


def wait_until(condition, timeout=90):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value
