"""Memory settings for a process that handles one batch after another."""

import gc

_LARGEST_REUSED_BYTES = 16 << 20


def tune_for_batches() -> None:
    # Batches make many short-lived containers and few cycles, so collections can be rare.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    # Freeing one large block raises glibc's mmap threshold, so that later buffers are reused and
    # not faulted in again page by page. These zeros are never touched, so they cost no memory.
    bytes(_LARGEST_REUSED_BYTES)
