"""Waiting for descriptors, and the worker's clock."""

import selectors
import time
from collections.abc import Callable

# A longer gap means that this process was stopped, or blocked on its own log.
_LONGEST_TURN_SECS = 1.0
# Together, these keep the time spent spinning in vain under 2%.
_SPIN_SECS, _SECS_AFTER_A_MISS = 0.0003, 0.02


class Poller:
    """`now` leaves out time in which the worker was stopped, so that nothing times out for it."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._looked_at = time.monotonic()
        self.now = 1.0
        self._until = 0.0
        self._uneventful = 0
        self._expects, self._next_spin = False, 0.0

    def on_readable(self, fd: int, callback: Callable[[], object]) -> None:
        self._selector.register(fd, selectors.EVENT_READ, callback)

    def on_writable(self, fd: int, callback: Callable[[], object]) -> None:
        self._selector.register(fd, selectors.EVENT_WRITE, callback)

    def forget(self, fd: int | None) -> None:
        if fd is not None and fd in self._selector.get_map():
            self._selector.unregister(fd)

    def wait(self, until: float) -> None:
        self._until = min(until, self.now + _LONGEST_TURN_SECS / 2)
        while True:
            ready = self._spin() or self._selector.select(self._until - self.now)
            self.read_clock()
            self._uneventful = 0
            for key, _ in ready:
                # An earlier callback may have closed it.
                if len(ready) == 1 or self._selector.get_map().get(key.fd) is key:
                    key.data()
            if not ready or self._uneventful < len(ready) or self.now >= self._until:
                return

    def expect_input(self) -> None:
        """Some is likely to come sooner than this process could fall asleep and wake again."""
        self._expects = self.now >= self._next_spin

    def keep_waiting(self, until: float) -> None:
        """For a callback that has left the caller of `wait` nothing to do before then."""
        self._uneventful += 1
        self._until = min(self._until, until)

    def read_clock(self) -> float:
        looked_at, self._looked_at = self._looked_at, time.monotonic()
        self.now += min(self._looked_at - looked_at, _LONGEST_TURN_SECS)
        return self.now

    def close(self) -> None:
        self._selector.close()

    def _spin(self) -> list[tuple[selectors.SelectorKey, int]]:
        if not self._expects or self._until <= self.now:
            return []
        self._expects, stop = False, time.monotonic() + _SPIN_SECS
        while not (ready := self._selector.select(0)):
            if time.monotonic() > stop:
                self._next_spin = self.now + _SECS_AFTER_A_MISS
                break
        return ready
