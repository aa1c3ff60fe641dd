"""A task's keys, with their values and expiries. It knows nothing of calls."""

import heapq
import math
import time
from collections.abc import Iterator
from itertools import count
from typing import Any

from anybolt_bridge.values import SCALARS

MISSING: Any = object()


class Contents:
    """Each key is in one of three dicts. The first two are the quick paths."""

    __slots__ = ("_deadlines", "_order", "expires", "flat", "plain", "rich")

    def __init__(self) -> None:
        self.plain: dict[Any, Any] = {}  # scalars with no time to live
        self.flat: dict[Any, Any] = {}  # flat values that user code has not kept from a past call
        self.rich: dict[Any, Any] = {}
        self.expires: dict[Any, float] = {}
        self._deadlines: list[tuple[float, int, Any]] = []
        self._order = count()
        # `gc.freeze` at the start takes only what the collector tracks, and it tracks a dict that
        # has held a list. Otherwise each full collection would go through all the keys.
        for home in self.plain, self.flat, self.rich, self.expires:
            home[None] = []  # type: ignore[assignment]
            home.clear()

    def __len__(self) -> int:
        return len(self.plain) + len(self.flat) + len(self.rich)

    def find(self, key: Any) -> Any:
        """The value or MISSING, even if it has expired."""
        if key in self.rich:
            return self.rich[key]
        return self.flat[key] if key in self.flat else self.plain.get(key, MISSING)

    def put(self, key: Any, value: Any, expires: float | None, is_flat: bool = False) -> None:
        """MISSING deletes the key."""
        if expires is None:
            self.expires.pop(key, None)
        else:
            # Only a key's earliest deadline is queued. `expired` then queues any later one.
            if expires < self.expires.get(key, math.inf):
                heapq.heappush(self._deadlines, (expires, next(self._order), key))
            self.expires[key] = expires
        if is_flat:
            home = self.flat
        else:
            home = self.plain if expires is None and type(value) in SCALARS else self.rich
        if key not in home:
            self.plain.pop(key, None)
            self.flat.pop(key, None)
            self.rich.pop(key, None)
        if value is MISSING:
            home.pop(key, None)
        else:
            home[key] = value

    def has_expired(self, key: Any) -> bool:
        return key in self.expires and self.expires[key] <= time.time()

    def expired(self) -> Iterator[Any]:
        """The keys whose time is up. Delete each before asking for the next."""
        if len(self._deadlines) > 2 * len(self.expires) + 1000:  # Most are of deleted keys.
            self._deadlines = [(at, next(self._order), key) for key, at in self.expires.items()]
            heapq.heapify(self._deadlines)
        while self._deadlines and self._deadlines[0][0] <= (now := time.time()):
            key = heapq.heappop(self._deadlines)[2]
            if (expires := self.expires.get(key)) is None:
                continue
            if expires <= now:
                yield key
            else:
                heapq.heappush(self._deadlines, (expires, next(self._order), key))

    def may_expire(self) -> bool:
        return bool(self._deadlines)
