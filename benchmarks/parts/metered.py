"""The `anybolt` command, which also writes what its own process used to worker.json. Linux only."""

import atexit
import json
import os
import re
import time
from pathlib import Path

from anybolt.cli import main


@atexit.register
def write_usage() -> None:
    # getrusage would count the memory of the process that this one was forked from.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    assert peak
    usage = {"cpu_seconds": time.process_time(), "peak_mb": int(peak[1]) / 1024}
    Path("worker.json").write_text(json.dumps(usage))


if os.environ.get("BENCH_NO_COUNTERS"):
    from anybolt.core.executors.stats import Stats

    Stats.add_acked = lambda *_: None  # the other counters are one addition for a batch

main()
