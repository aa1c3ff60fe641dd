"""Keeps a worker's memory from creeping up over a long run."""

import ctypes
import threading
import time
from collections.abc import Callable

from anybolt_bridge.memory import tune_for_batches

_TRIM_SECS = 5.0


def tune_worker_process() -> None:
    """For a process that is the runtime's own."""
    tune_for_batches()
    # Small blocks that live long break up glibc's heap, which keeps the holes until told.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        threading.Thread(target=_keep_trimming, args=[trim], name="trim", daemon=True).start()


def _keep_trimming(trim: Callable[[ctypes.c_size_t], object]) -> None:
    while True:
        time.sleep(_TRIM_SECS)
        trim(ctypes.c_size_t(0))
