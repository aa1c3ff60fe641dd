"""For built-ins that keep arrays in memory beside their state."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def or_exit() -> Iterator[None]:
    """The client can undo a failed call in state, but not in arrays. So end the process."""
    try:
        yield
    except Exception:
        import traceback  # It is slow to import.

        raise SystemExit(traceback.format_exc()) from None
