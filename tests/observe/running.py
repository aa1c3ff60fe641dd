"""Topologies and dashboards that run while a test looks at them."""

import json
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from anybolt.cluster.discovery import connect
from anybolt.cluster.errors import NotRunningError
from support import ANYBOLT, wait_until

PARTS = str(Path(__file__).with_name("parts.py"))


def part(name, *sources, **more):
    inputs = {"inputs": [{"from": source} for source in sources]} if sources else {}
    fields = {"fields": ["n", "text"]} if name in ("Numbers", "Fan") else {}
    return {"python": [PARTS, name], **fields, **inputs, **more}


@contextmanager
def running(folder, spouts, bolts, config=None, **keys):
    """Run the topology `demo`, which logs JSON to `log.jsonl`. Give its Control and its process."""
    topology = {"name": "demo", "config": config or {}, "spouts": spouts, "bolts": bolts}
    (folder / "demo.yaml").write_text(json.dumps(topology | keys))
    command = [*ANYBOLT, "run", "demo.yaml", "--log-format", "json"]

    def started():
        assert process.poll() is None, (folder / "log.jsonl").read_text()
        with suppress(NotRunningError), connect("demo") as control:
            return control.overview().stage == "running"
        return False

    with (
        (folder / "log.jsonl").open("w") as log,
        subprocess.Popen(command, cwd=folder, stderr=log) as process,
    ):
        try:
            wait_until(started)
            with connect("demo") as control:
                yield control, process
        finally:
            process.kill()


@contextmanager
def command(*arguments):
    """A command that goes on until it is stopped."""
    with subprocess.Popen([*ANYBOLT, *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def dashboard(*arguments):
    """Give its origin and its token."""
    with command("ui", "--port", "0", *arguments) as process:
        yield process.stdout.readline().strip().split("/?token=")
        process.terminate()
        assert process.wait() == 0
