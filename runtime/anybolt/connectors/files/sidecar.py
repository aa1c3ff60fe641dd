"""The hidden file beside an output, in which its exact writers keep their numbers.

It is a row of slots, each within one disk sector, so that a slot is replaced whole or not at all.
The first slot names the format. Each of the others holds one sink's entry, and ends in a checksum.
"""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from struct import Struct
from typing import NamedTuple
from zlib import crc32

from anybolt.connectors.files.appends import HEAD_SIZE, Append, Entry
from anybolt.connectors.files.descriptors import locked, opened, sync_directory_of
from anybolt.connectors.files.options import sidecar_of

MOST_SINKS = 1024  # beyond this, a new sink takes the slot of the one that wrote longest ago
KEY_SIZE = 12

_SLOT = 128
_EMPTY = bytes(_SLOT)  # a power cut can leave this in place of a new slot
_FORMAT = b"anybolt write_file numbers, version "
_HEADER = (_FORMAT + b"1\n").ljust(_SLOT, b"\0")
# The sink's key, the time of writing, the number, and the fields of `Append`, all zero for none.
_BODY = Struct(f"<{KEY_SIZE}sIQ QQqQQII{HEAD_SIZE + 1}pQ?Q 2x")
_NO_APPEND = Append(0, 0, 0, 0, 0, 0, 0, b"")


class SidecarError(Exception):
    """The message is for the user."""


class _Slot(NamedTuple):
    key: bytes
    written: int
    entry: Entry


class Sidecar:
    """Open and locked. `output` is the path of the file that it is beside."""

    def __init__(self, output: str, descriptor: int) -> None:
        self.output = output
        self._descriptor = descriptor
        data = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
        header, *slots = [data[at : at + _SLOT] for at in range(0, len(data), _SLOT)] or [b""]
        self.is_new = _HEADER.startswith(header.rstrip(b"\0")) and header != _HEADER
        if header != _HEADER and header.startswith(_FORMAT) and not self.is_new:
            raise SidecarError(f"{sidecar_of(output)} was written by a newer version of anybolt")
        try:
            if header != _HEADER and not self.is_new:
                raise ValueError
            self._slots = list(map(_decode, slots))
        except ValueError:
            raise SidecarError(
                f"{sidecar_of(output)} is damaged. Delete it to go on; if the last run was killed,"
                " the rows that it wrote last may then be repeated"
            ) from None

    def entries(self) -> dict[bytes, Entry]:
        return {slot.key: slot.entry for slot in self._slots if slot}

    def put(self, key: bytes, entry: Entry) -> None:
        if self.is_new:
            self._write(_HEADER, 0)
            self.is_new = False
        slot, index = _Slot(key, int(time.time()), entry), self._index_for(key)
        self._write(_encode(slot), (index + 1) * _SLOT)
        self._slots[index : index + 1] = [slot]

    def sync(self) -> None:
        getattr(os, "fdatasync", os.fsync)(self._descriptor)  # macOS has only fsync

    def _index_for(self, key: bytes) -> int:
        keys = [slot and slot.key for slot in self._slots]
        if key in keys:
            return keys.index(key)
        if None in keys or len(keys) < MOST_SINKS:
            return [*keys, None].index(None)
        times = [slot.written for slot in self._slots if slot]
        return times.index(min(times))

    def _write(self, data: bytes, offset: int) -> None:
        if os.pwrite(self._descriptor, data, offset) < len(data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def why_no_sidecar(path: str) -> str | None:
    """Why this output cannot have one, if so."""
    if os.path.exists(path) and not os.path.isfile(path):
        return f"{path} is not a regular file"
    sidecar = sidecar_of(os.path.realpath(path))
    needed = sidecar if os.path.exists(sidecar) else os.path.dirname(sidecar)
    if os.path.exists(needed) and not os.access(needed, os.W_OK):
        return f"it may not write {sidecar}, where it would keep its place"
    return None


@contextmanager
def open_sidecar(path: str, waiting: Callable[[], None], create: bool) -> Iterator[Sidecar]:
    """It has a lock of its own, since after a rotation two writers may each hold an output's."""
    output = os.path.realpath(path) if os.path.islink(path) else path
    flags = os.O_RDWR | os.O_CREAT if create else os.O_RDWR
    with opened(sidecar_of(output), flags, 0o600) as descriptor, locked(descriptor, waiting):
        sidecar = Sidecar(output, descriptor)
        if create and sidecar.is_new:
            with suppress(OSError):  # it is for those who may use the output, and no others
                status = os.stat(output)
                os.fchmod(descriptor, stat.S_IMODE(status.st_mode) & 0o666 | 0o600)
                os.fchown(descriptor, -1, status.st_gid)
            sync_directory_of(output)
        yield sidecar


def _encode(slot: _Slot) -> bytes:
    body = _BODY.pack(slot.key, slot.written, slot.entry.number, *(slot.entry.append or _NO_APPEND))
    return body + crc32(body).to_bytes(4, "little")


@lru_cache(2 * MOST_SINKS)  # every write reads every slot
def _decode(data: bytes) -> _Slot | None:
    if data == _EMPTY or len(data) < _SLOT:
        return None
    body = data[: _BODY.size]
    if crc32(body) != int.from_bytes(data[_BODY.size :], "little"):
        raise ValueError
    key, written, number, *fields = _BODY.unpack(body)
    append = Append(*fields)
    return _Slot(key, written, Entry(number, append if append.size else None))
