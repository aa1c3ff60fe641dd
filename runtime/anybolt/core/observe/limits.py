"""What keeps a viewer from slowing the worker down."""

import math
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

LEASE_SECS = 5.0
MOST_VIEWERS = 16
_KEPT_ITEMS = 5_000
_SHARE_OF_TIME = 0.02

_Item = TypeVar("_Item")


class Allowance:
    """A token bucket that may be overdrawn."""

    def __init__(self, per_second: float, most: float) -> None:
        self._per_second = per_second
        self.most = self._left = most
        self._looked_at = 0.0

    def left(self, now: float) -> float:
        self._left = min(self._left + (now - self._looked_at) * self._per_second, self.most)
        self._looked_at = now
        return self._left

    def spend(self, amount: float) -> None:
        self._left -= amount


def time_allowance() -> Allowance:
    """Seconds of the worker's time. The core has no clock, so it spends estimates."""
    return Allowance(_SHARE_OF_TIME, 2 * _SHARE_OF_TIME)


def sample_allowance(per_second: float) -> Allowance:
    return Allowance(per_second, max(per_second, 1))


class SampleBuffer(Generic[_Item]):
    """What waits for a viewer's next visit. The oldest items fall out."""

    def __init__(self) -> None:
        self._items: deque[_Item] = deque(maxlen=_KEPT_ITEMS)
        self.left_out = 0

    def put(self, item: _Item) -> None:
        self.left_out += len(self._items) == _KEPT_ITEMS
        self._items.append(item)

    def take(self) -> tuple[list[_Item], int]:
        """The items, and how many were left out since the last visit."""
        taken = list(self._items), self.left_out
        self._items.clear()
        self.left_out = 0
        return taken


class Leases(Generic[_Item]):
    """An item for each viewer, which lasts while the viewer keeps asking for it."""

    def __init__(self) -> None:
        self.items: dict[str, _Item] = {}
        self._ends: dict[str, float] = {}
        self.first_end = math.inf

    def renew(self, viewer: str, make: Callable[[], _Item], now: float) -> _Item:
        self.expire(now)
        if viewer not in self.items:
            if len(self.items) >= MOST_VIEWERS:
                raise ValueError(f"{MOST_VIEWERS} viewers are looking at this topology already")
            self.items[viewer] = make()
        self._ends[viewer] = now + LEASE_SECS
        self.first_end = min(self._ends.values())
        return self.items[viewer]

    def end(self, viewer: str, now: float) -> None:
        self._ends[viewer] = -math.inf
        self.expire(now)

    def expire(self, now: float) -> None:
        self._ends = {viewer: end for viewer, end in self._ends.items() if now <= end}
        self.items = {viewer: self.items[viewer] for viewer in self._ends}
        self.first_end = min(self._ends.values(), default=math.inf)
