"""What a function gets as `state`."""

import math
import time
from typing import Any

from anybolt_client.errors import StateError


class Cell:
    """One key's state, for the length of a call. A test may make one and pass it in."""

    __slots__ = ("expires", "value")

    def __init__(self, value: Any = None, expires: float | None = None) -> None:
        self.value = value  # None if the key has no state
        self.expires = expires  # as a Unix time

    def clear(self) -> None:
        self.value = self.expires = None

    def expire(self, seconds: float | None) -> None:
        """Forget the key this long from now, or with None, never. Later calls do not renew it."""
        if seconds is not None and not math.isfinite(seconds):
            raise StateError(f"a key expires after a finite number of seconds, not {seconds}")
        self.expires = None if seconds is None else time.time() + seconds

    def __repr__(self) -> str:
        return f"Cell({self.value!r})"
