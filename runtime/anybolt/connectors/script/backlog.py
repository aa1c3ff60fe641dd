"""The inputs that a script bolt holds, shared by the threads that add them and work on them."""

import os
import threading
from collections import deque
from contextlib import suppress

from anybolt.connectors.script.bundles import Bundle, BundleSizer, Piece
from anybolt_client import Batch

_BUNDLE_BYTES = 8 << 20


class Backlog:
    """The next bundle gathers here while the script works on the last."""

    def __init__(self, sizer: BundleSizer, least_room: int) -> None:
        self.ended = False
        self._sizer = sizer
        self._least_room = least_room
        self._changed = threading.Condition()
        self._pieces: deque[Piece] = deque()
        self._taken: list[Batch] = []
        self._lines = self._bytes = 0
        # Readable when there may be something to take, so that it can be awaited with pipes.
        self.wake, self._waker = os.pipe()
        os.set_blocking(self.wake, False)

    def put(self, piece: Piece) -> None:
        with self._changed:
            if not self._pieces:
                os.write(self._waker, b".")
            self._pieces.append(piece)
            self._lines += len(piece.batch)
            self._bytes += len(piece.data)

    def wait_for_room(self) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: (
                    self._lines < max(self._sizer.size, self._least_room)
                    and self._bytes < _BUNDLE_BYTES
                )
            )

    def end(self) -> None:
        self.ended = True
        os.write(self._waker, b".")

    def take(self, one_origin: bool) -> Bundle:
        """The next bundle, which may be empty. The one before it has been settled.

        With `one_origin` it has only the oldest input's origin. Each origin keeps its order.
        """
        with self._changed:
            with suppress(BlockingIOError):
                os.read(self.wake, 64)
            pieces: list[Piece] = []
            others: list[Piece] = []
            room = self._sizer.size
            while self._pieces and room:
                piece = self._pieces.popleft()
                if one_origin and pieces and piece.batch.origin != pieces[0].batch.origin:
                    others.append(piece)
                    continue
                if len(piece.batch) > room:
                    piece, rest = piece.split(room)
                    self._pieces.appendleft(rest)
                pieces.append(piece)
                room -= len(piece.batch)
                self._bytes -= len(piece.data)
            self._pieces.extendleft(reversed(others))
            bundle = Bundle(pieces)
            self._lines -= len(bundle)
            self._taken = bundle.batches
            self._changed.notify()
            return bundle

    def held(self) -> list[Batch]:
        with self._changed:
            return [*self._taken, *(piece.batch for piece in self._pieces)]
