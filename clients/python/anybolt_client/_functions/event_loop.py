"""An asyncio loop that runs on the main thread whenever the bolt has to wait."""

import asyncio
import threading
import time
from queue import SimpleQueue

from anybolt_client._session import Session


class EventLoop:
    """A thread reads from the host, since not every transport has a descriptor to watch."""

    def __init__(self, session: Session) -> None:
        self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        self.is_waking = False
        self._session = session
        self._stopped_at, self._secs_stopped = time.monotonic(), 0.0
        self._reads: SimpleQueue[None] = SimpleQueue()
        self._is_reading = False
        self._read_error: BaseException | None = None
        threading.Thread(target=self._read, name="anybolt reader", daemon=True).start()

    def run(self, reading: bool = False) -> None:
        """Until `wake`, or with `reading`, until the host has sent something."""
        if reading and not self._is_reading:
            self._is_reading = True
            self._reads.put(None)
        self._secs_stopped += time.monotonic() - self._stopped_at
        self.loop.run_forever()
        self._stopped_at = time.monotonic()
        if error := self._read_error:
            self._read_error = None
            raise error

    def wake(self) -> None:
        """Tasks that were just made take their first step before that."""
        if not self.is_waking:
            self.is_waking = True
            self.loop.call_soon(self._stop)

    def running_time(self) -> float:
        """Time spent waiting for a slow bolt below does not count. Ask while the loop runs."""
        return time.monotonic() - self._secs_stopped

    def _stop(self) -> None:
        self.is_waking = False
        self.loop.stop()

    def _read(self) -> None:
        while True:
            self._reads.get()
            try:
                self._session.wait(None)
            except BaseException as error:
                self._read_error = error
            self.loop.call_soon_threadsafe(self._end_read)

    def _end_read(self) -> None:
        self._is_reading = False
        self.wake()
