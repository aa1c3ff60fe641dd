"""Cutting a stream of bytes into messages, for each dialect. No I/O."""

import re
from collections.abc import Callable
from typing import Any

import msgpack

from anybolt_bridge.errors import ProtocolError
from anybolt_bridge.values import decode_extension

MAX_FRAME_BYTES = 64 << 20
JSON_END = b"\nend\n"

_END_LINE = re.compile(rb"\nend\r?\n")
_LONGEST_END_LINE = len(b"\nend\r\n")


def _too_long(limit: int) -> ProtocolError:
    return ProtocolError(f"a message is longer than the limit of {limit:,} bytes")


def length_prefixed(payload: bytes) -> bytes:
    return len(payload).to_bytes(4) + payload


class JsonFrames:
    """The `json` dialect: text, then the line `end`."""

    def __init__(self, limit: int = MAX_FRAME_BYTES) -> None:
        self._limit = limit
        self._searched = 0
        self.unread = bytearray()

    def feed(self, data: bytes, most: int = 0) -> list[bytes]:
        """Return the text of each message that is now whole, or only of the first `most`."""
        self.unread += data
        frames: list[bytes] = []
        if _END_LINE.search(self.unread, self._searched):
            whole = bytes(self.unread)
            *frames, rest = _END_LINE.split(whole, most)
            self.unread = bytearray(rest)
            if len(whole) > self._limit and max(map(len, frames)) > self._limit:
                raise _too_long(self._limit)
        self._searched = 0 if frames else max(0, len(self.unread) - _LONGEST_END_LINE)
        if len(self.unread) > self._limit + _LONGEST_END_LINE:
            raise _too_long(self._limit)
        return frames


class MsgpackFrames:
    """The `msgpack` dialect: bare values, one after another."""

    def __init__(
        self, limit: int = MAX_FRAME_BYTES, ext_hook: Callable[[int, bytes], Any] = decode_extension
    ) -> None:
        self._limit = limit
        self._ext_hook = ext_hook
        # Skipping builds nothing, so a header that promises a huge list costs no memory.
        self._scanner = msgpack.Unpacker(max_buffer_size=0)
        self._start = 0
        self.unread = bytearray()

    def feed(self, data: bytes) -> list[Any]:
        """Return each message that is now whole, decoded."""
        self.unread += data
        self._scanner.feed(data)
        messages = []
        try:
            while True:
                self._scanner.skip()
                size = self._scanner.tell() - self._start
                if size > self._limit:
                    raise _too_long(self._limit)
                messages.append(
                    msgpack.unpackb(
                        self.unread[:size], ext_hook=self._ext_hook, strict_map_key=False
                    )
                )
                del self.unread[:size]
                self._start += size
        except msgpack.OutOfData:
            if len(self.unread) > self._limit:
                raise _too_long(self._limit) from None
        except msgpack.StackError:
            raise ProtocolError("a message nests too deep to read") from None
        except (TypeError, ValueError, OverflowError) as error:
            shown = bytes(self.unread[:80])
            raise ProtocolError(f"these bytes are not msgpack: {shown!r}") from error
        return messages


class BatchFrames:
    """The `batch` dialect: a 4-byte big-endian length, then that many bytes."""

    def __init__(self, limit: int = MAX_FRAME_BYTES) -> None:
        self._limit = limit
        self._needed = 0  # to complete the frame that `unread` begins
        self.unread = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """Return the payload of each frame that is now whole."""
        if self.unread:
            self.unread += data
            if len(self.unread) < self._needed:
                return []
            data, self.unread = bytes(self.unread), bytearray()
        frames = []
        at, self._needed = 0, 4
        while len(data) - at >= 4:
            size = int.from_bytes(data[at : at + 4])
            if size > self._limit:
                raise ProtocolError(f"{_too_long(self._limit)}; it starts with {data[at:][:80]!r}")
            if at + 4 + size > len(data):
                self._needed += size
                break
            frames.append(data[at + 4 : at + 4 + size])
            at += 4 + size
        if at < len(data):
            self.unread += memoryview(data)[at:]
        return frames
