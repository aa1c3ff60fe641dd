"""How long a call takes on an idle topology: the reach example, on two workers."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

from anybolt.rpc import UnavailableError, call

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/reach/reach.yaml"
LINK, REACH = "example.com/launch", 21

_WARM_UP_CALLS = 50
_TIMED_CALLS = 300
_POLL_SECS = 0.01


def median_call_seconds(scratch: Path, pause: float) -> float:
    command = [sys.executable, "-m", "anybolt", "run", str(EXAMPLE)]
    with (
        patch.dict(os.environ, ANYBOLT_HOME=str(scratch / "home")),
        open(scratch / "rpc.log", "wb") as log,
        subprocess.Popen(command, stderr=log) as run,
    ):
        try:
            while not _is_up():
                if run.poll() is not None:
                    raise RuntimeError((scratch / "rpc.log").read_text())
                time.sleep(_POLL_SECS)
            times = [_timed_call(pause) for _ in range(_WARM_UP_CALLS + _TIMED_CALLS)]
        finally:
            run.terminate()
    return statistics.median(times[_WARM_UP_CALLS:])


def _is_up() -> bool:
    try:
        call("reach", "reach", LINK)
    except UnavailableError:
        return False
    return True


def _timed_call(pause: float) -> float:
    time.sleep(pause)
    began = time.perf_counter()
    reach = call("reach", "reach", LINK)
    seconds = time.perf_counter() - began
    if reach != REACH:
        raise RuntimeError(f"the reach of {LINK} is {REACH}, not {reach!r}")
    return seconds
