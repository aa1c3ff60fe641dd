"""Memory settings for a process that handles one batch after another."""

import gc
import os

_LARGEST_REUSED_BYTES = 16 << 20
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def tune_for_imports() -> None:
    """Imports make many objects and no garbage. A process that is no component is left alone."""
    if "ANYBOLT_STDIO" in os.environ:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def tune_for_batches() -> None:
    # Batches make many short-lived containers and few cycles, so collections can be rare.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, 20, 20)
    # Freeing one large block raises glibc's mmap threshold, so that later buffers are reused and
    # not faulted in again page by page. These zeros are never touched, so they cost no memory.
    bytes(_LARGEST_REUSED_BYTES)
