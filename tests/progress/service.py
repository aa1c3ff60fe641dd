"""A topology that follows a log, with a window and a bolt that a test can take down."""

import json
from pathlib import Path

from observe.running import running

PARTS = str(Path(__file__).with_name("parts.py"))


def append(folder, times):
    """Return how many bytes that was."""
    with (folder / "in.jsonl").open("a") as file:
        return file.write("".join(json.dumps({"ts": time}) + "\n" for time in times))


def service(folder, workers=1):
    append(folder, [])
    source = {"path": "in.jsonl", "format": "jsonl", "follow": True}
    window = {"time": "ts", "size": 60, "compute": {"n": "count"}}
    inputs = [{"from": "lines"}]
    return running(
        folder,
        {"lines": {"use": "read_file", "with": source, "fields": ["ts"]}},
        {
            "gate": {"python": [PARTS, "Gate"], "inputs": inputs, "stateless": True},
            "minutes": {"use": "window", "with": window, "inputs": inputs},
        },
        {"topology.max.lag.secs": 1, "topology.workers": workers},
        state="state",
    )
