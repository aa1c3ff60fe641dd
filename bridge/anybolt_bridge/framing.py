"""Cutting a stream of bytes into messages, for each dialect. No I/O."""

import re
from typing import Any

import msgpack

from anybolt_bridge.errors import ProtocolError
from anybolt_bridge.values import decode_extension

MAX_FRAME_BYTES = 64 << 20
JSON_END = b"\nend\n"

_END_LINE = re.compile(rb"\nend\r?\n")
_TEXT = re.compile(rb"[\t\n\r -~]{4}")
_LONGEST_END_LINE = len(b"\nend\r\n")


def _too_long(limit: int) -> ProtocolError:
    return ProtocolError(f"a message is longer than the limit of {limit:,} bytes", "F1")


def _bad_length(start: bytes, limit: int) -> ProtocolError:
    if _TEXT.match(start):
        return ProtocolError(f"it wrote text where a frame should start: {start!r}", "F1")
    return ProtocolError(f"{_too_long(limit)}; it starts with {start!r}", "D9")


def length_prefixed(payload: bytes) -> bytes:
    return len(payload).to_bytes(4) + payload


def array_header(count: int) -> bytes:
    header: bytes = msgpack.Packer().pack_array_header(count)
    return header


class JsonFrames:
    """The `json` dialect: text, then the line `end`."""

    def __init__(self, limit: int = MAX_FRAME_BYTES) -> None:
        self._limit = limit
        self._searched = 0
        self.unread = bytearray()

    def feed(self, data: bytes, most: int = 0) -> list[bytes]:
        """Return the text of each message that is now whole, or only of the first `most`."""
        frames: list[bytes] = []
        if self.unread:
            self.unread += data
        if not self.unread or _END_LINE.search(self.unread, self._searched):
            whole = bytes(self.unread) or data
            *frames, rest = _END_LINE.split(whole, most)
            self.unread = bytearray(rest)
            if len(whole) > self._limit and max(map(len, frames), default=0) > self._limit:
                raise _too_long(self._limit)
        self._searched = 0 if frames else max(0, len(self.unread) - _LONGEST_END_LINE)
        if len(self.unread) > self._limit + _LONGEST_END_LINE:
            raise _too_long(self._limit)
        return frames


class MsgpackFrames:
    """The `msgpack` dialect: bare values, one after another."""

    def __init__(self, limit: int = MAX_FRAME_BYTES) -> None:
        self._limit = limit
        # Skipping builds nothing, so a header that promises a huge list costs no memory.
        self._scanner = msgpack.Unpacker(max_buffer_size=0)
        self._start = 0
        self.unread = bytearray()

    def feed(self, data: bytes) -> list[Any]:
        """Return each message that is now whole, decoded."""
        self.unread += data
        self._scanner.feed(data)
        count, size = self._scan()
        try:  # as one array, which is far quicker to unpack
            messages: list[Any] = msgpack.unpackb(
                array_header(count) + self.unread[:size],
                ext_hook=decode_extension,
                strict_map_key=False,
            )
        except (TypeError, ValueError, OverflowError) as error:
            raise self._unreadable(error, 0) from error
        del self.unread[:size]
        self._start += size
        return messages

    def _scan(self) -> tuple[int, int]:
        """How many whole messages are unread, and their size."""
        skip, tell, limit = self._scanner.skip, self._scanner.tell, self._limit
        count, end = 0, self._start
        try:
            while True:
                skip()
                start, end = end, tell()
                if end - start > limit:
                    raise _too_long(limit)
                count += 1
        except msgpack.OutOfData:
            if self._start + len(self.unread) - end > limit:
                raise _too_long(limit) from None
        except ValueError as error:
            raise self._unreadable(error, end - self._start) from error
        return count, end - self._start

    def _unreadable(self, error: Exception, at: int) -> ProtocolError:
        if isinstance(error, msgpack.StackError):
            return ProtocolError("a message nests too deep to read", "F1")
        why = f" ({error})" if str(error) else ""
        shown = bytes(self.unread[at:][:80])
        return ProtocolError(f"these bytes are not msgpack{why}: {shown!r}", "F1")


class BatchFrames:
    """The `batch` dialect: a 4-byte big-endian length, then that many bytes."""

    def __init__(self, limit: int = MAX_FRAME_BYTES) -> None:
        self._limit = limit
        self._needed = 0  # to complete the frame that `unread` begins
        self.unread = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """Return the payload of each frame that is now whole."""
        frames = []
        at = 0
        if self.unread:
            if len(self.unread) + len(data) < self._needed:
                self.unread += data
                return []
            if len(self.unread) < 4:
                data = bytes(self.unread) + data
            else:  # a large frame is copied no more than it must be
                at = self._needed - len(self.unread)
                frames.append(b"".join((memoryview(self.unread)[4:], memoryview(data)[:at])))
            self.unread = bytearray()
        self._needed = 4
        while len(data) - at >= 4:
            size = int.from_bytes(data[at : at + 4])
            if size > self._limit:
                raise _bad_length(data[at : at + 80], self._limit)
            if at + 4 + size > len(data):
                self._needed += size
                break
            frames.append(data[at + 4 : at + 4 + size])
            at += 4 + size
        if at < len(data):
            self.unread += memoryview(data)[at:]
        return frames
