"""A file's bytes, unpacked if it is compressed, through a bounded number of descriptors."""

import fcntl
import io
import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from typing import Any

from anybolt.connectors.files.lines import READ_SIZE, WINDOW
from anybolt.connectors.files.rotation import Found, Identity, regular_files
from anybolt.connectors.files.syntax import compression_of

_UNPACKERS = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma"}  # the module for each
_STRIDE = 4 << 20  # so much is unpacked in one go on the way to a position
_WRITING_SECS = 5
_FS_IOC_GETVERSION = 0x80087601  # Linux


class ChangedError(Exception):
    """A file was renamed, truncated or replaced since it was looked at. Look again."""


class OpenFiles:
    """Past the limit, the file that was used longest ago is closed until it is needed again."""

    def __init__(self, limit: int) -> None:
        self._limit = max(limit, 2)
        self._descriptors: dict[Content, int] = {}

    def __contains__(self, content: "Content") -> bool:
        return content in self._descriptors

    def descriptor(self, content: "Content") -> int:
        if (descriptor := self._descriptors.pop(content, None)) is None:
            if len(self._descriptors) >= self._limit:
                named = (it for it in self._descriptors if not it.is_nameless)
                self.close(next(named, next(iter(self._descriptors))))
            descriptor = _open(content.path, content.identity)
        self._descriptors[content] = descriptor
        return descriptor

    def close(self, content: "Content") -> None:
        if (descriptor := self._descriptors.pop(content, None)) is not None:
            os.close(descriptor)


@cache
def open_files_within(limit: int) -> OpenFiles:
    """The tasks of one process share it, as they share the process's limit."""
    return OpenFiles(limit)


class Content:
    def __init__(self, path: str, identity: Identity, open_files: OpenFiles) -> None:
        self.path = path
        self.identity = identity
        self.is_nameless = False  # deleted or moved away, so only an open descriptor leads to it
        self._open_files = open_files
        self._unpacked: _Unpacked | None = None

    def __enter__(self) -> "Content":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_open(self) -> bool:
        return self in self._open_files

    @cached_property
    def compression(self) -> str | None:
        return compression_of(self.stored(16, 0))

    @property
    def is_packed(self) -> bool:
        """Whether offsets count unpacked bytes, which can only be reached from the start."""
        return self.compression in _UNPACKERS

    @property
    def is_sealed(self) -> bool:
        """It is compressed in a way that cannot be read."""
        return bool(self.compression) and not self.is_packed

    @property
    def damage(self) -> str | None:
        """Why unpacking ended early, if it did."""
        if not self.is_packed:
            return None
        return self._unpacked.damage if self._unpacked else self._packed_head[1]

    @property
    def stored_offset(self) -> int:
        """How far into a packed file the unpacking has come."""
        return self._unpacked.stored.offset if self._unpacked else 0

    def rename(self, path: str, identity: Identity) -> None:
        self.path, self.identity = path, identity

    def note_name(self, is_lost: bool) -> None:
        self.is_nameless = is_lost

    def look(self) -> Found:
        return Found(self.path, os.fstat(self._open_files.descriptor(self)))

    def stored(self, size: int, offset: int) -> bytes:
        return os.pread(self._open_files.descriptor(self), size, offset)

    def read(self, size: int, offset: int) -> bytes:
        return self._stream().read(size, offset) if self.is_packed else self.stored(size, offset)

    def before(self, offset: int) -> bytes:
        """The window of bytes that ends there."""
        size = min(offset, WINDOW)
        return self.read(size, offset - size) if size else b""

    def head(self) -> bytes:
        return self._packed_head[0] if self.is_packed else self.stored(WINDOW, 0)

    def approach(self, offset: int) -> Iterator[None]:
        """Unpack up to an offset in short strides, so that the caller can answer its host."""
        stream = self._stream()
        while stream.reached + _STRIDE < offset and stream.read(1, stream.reached + _STRIDE):
            yield

    def length_up_to(self, offset: int) -> int:
        """Of what is packed."""
        self.read(1, offset - 1)
        return min(offset, self._stream().reached)

    def ends_like(self, other: "Content", length: int) -> bool:
        """Whether the first `length` bytes of both begin and end alike."""
        size = min(length, WINDOW)
        return all(self.stored(size, at) == other.stored(size, at) for at in {0, length - size})

    def inode_generation(self) -> int | None:
        """It differs each time that an inode is used again. Not every file system has one."""
        descriptor = self._open_files.descriptor(self)
        with suppress(OSError):
            return int.from_bytes(fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8))[:4])
        return None

    def is_being_written(self) -> bool:
        """Whether any process has it open for writing, or where that is unknown, lately had."""
        descriptor = self._open_files.descriptor(self)
        try:
            # Linux grants a read lease only if nobody is writing. A writer that came meanwhile
            # would end this process with SIGIO, so a harmless signal is chosen.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except BlockingIOError:
            return True
        except (AttributeError, OSError):  # another system, or another user's file
            return abs(time.time() - os.fstat(descriptor).st_mtime) < _WRITING_SECS
        return False

    def forget(self) -> None:
        """The file has changed, or is read to its end."""
        self._unpacked = None
        for name in ("compression", "_packed_head"):
            vars(self).pop(name, None)

    def close(self) -> None:
        self._open_files.close(self)

    @cached_property
    def _packed_head(self) -> tuple[bytes, str | None]:
        """Its own stream is dropped at once, since thousands of files may await their turn."""
        stream = _Unpacked(self)
        return stream.read(WINDOW, 0), stream.damage

    def _stream(self) -> "_Unpacked":
        self._unpacked = self._unpacked or _Unpacked(self)
        return self._unpacked


class _Stored(io.RawIOBase):
    """It keeps its own offset, so the descriptor may be closed between two reads."""

    def __init__(self, content: Content) -> None:
        self._content, self.offset = content, 0

    def read(self, size: int = -1) -> bytes:
        data = self._content.stored(size, self.offset)
        self.offset += len(data)
        return data


class _Unpacked:
    def __init__(self, content: Content) -> None:
        self._content = content
        self._rewind()

    @property
    def reached(self) -> int:
        return self._start + len(self._buffer)

    def read(self, size: int, offset: int) -> bytes:
        if offset < self._start:
            self._rewind()
        while (lacking := offset + size - self.reached) > 0 and (more := self._more(lacking)):
            self._drop_before(min(offset, self.reached))
            self._buffer += more
        data = bytes(self._buffer[offset - self._start : offset - self._start + size])
        self._drop_before(self.reached)
        return data

    def _drop_before(self, offset: int) -> None:
        """What is just before it stays, since a position is checked against that."""
        passed = max(0, offset - 2 * WINDOW - self._start)
        del self._buffer[:passed]
        self._start += passed

    def _rewind(self) -> None:
        module = import_module(_UNPACKERS[str(self._content.compression)])
        self.stored = _Stored(self._content)
        self._file: Any = module.open(self.stored)
        self._start, self._buffer = 0, bytearray()
        self.damage: str | None = None

    def _more(self, size: int) -> bytes:
        if self.damage:
            return b""
        self._content.look()  # a file that has moved must not be noticed in mid-stream
        try:
            return bytes(self._file.read1(min(size, READ_SIZE)))
        except Exception as error:  # each module has errors of its own
            self.damage = "it is cut short" if isinstance(error, EOFError) else str(error)
            return b""


def read_start(path: str, size: int) -> bytes:
    """Nothing if the file cannot be read."""
    for file in regular_files([path]):
        with suppress(OSError, ChangedError), Content(path, file.identity, OpenFiles(1)) as content:
            return content.read(size, 0)
    return b""


def _open(path: str, identity: Identity) -> int:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        raise ChangedError from None
    if Found(path, os.fstat(descriptor)).identity != identity:
        os.close(descriptor)
        raise ChangedError
    return descriptor
