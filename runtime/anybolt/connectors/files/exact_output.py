"""Appends each numbered row to a file exactly once.

A file and its sidecar cannot change together. So a writer notes in the sidecar what it is about to
append, syncs that, and then appends: after any crash, the note and the file give its number.
"""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from zlib import crc32

from anybolt.connectors.files import recovery
from anybolt.connectors.files.appends import HEAD_SIZE, Append, Entry, shared_lines
from anybolt.connectors.files.descriptors import locked
from anybolt.connectors.files.framing import LINES, Framing
from anybolt.connectors.files.output import Output, end_last_line, is_regular
from anybolt.connectors.files.sidecar import KEY_SIZE, Sidecar, open_sidecar
from anybolt.connectors.sink import Group


class ExactOutput:
    """Its methods raise OSError or SidecarError. `waiting` is as for `Output`."""

    def __init__(
        self,
        path: str,
        waiting: Callable[[], None],
        sync: bool,
        sink_id: str,
        framing: Framing = LINES,
    ) -> None:
        self._output = Output(path, waiting, sync, framing=framing)
        self._framing = framing
        self._path, self._waiting, self._sync = path, waiting, sync
        self._key = blake2b(sink_id.encode(), digest_size=KEY_SIZE).digest()

    def highest_number(self) -> int:
        """That of the last row which this sink has set out to write."""
        self._output.open()
        with open_sidecar(self._path, self._waiting, create=True) as sidecar:
            number, append = self._entry(sidecar)
            if not (number or append):  # take a slot now, so that a write has less to sync
                sidecar.put(self._key, Entry())
        return append.last if append else number

    def write(self, group: Group[bytes]) -> None:
        """Write the rows that the file lacks. After an error, it may have some of them."""
        while True:
            descriptor = self._output.open()
            if not is_regular(descriptor):  # it has become a pipe, which can keep no number
                self._output.write(b"".join(group.items))
                return
            with (
                locked(descriptor, self._waiting),
                open_sidecar(self._path, self._waiting, create=True) as sidecar,
            ):
                self._catch_up(sidecar, group)
                if not group.items:
                    self._sync_sidecar(sidecar)
                    return
                if self._append(descriptor, sidecar, group):
                    break
        if self._sync:
            self._sync_output(descriptor)

    def begin(self) -> None:
        self._output.begin()

    def close(self) -> None:
        self._output.close()

    def _entry(self, sidecar: Sidecar) -> Entry:
        return sidecar.entries().get(self._key, Entry())

    def _catch_up(self, sidecar: Sidecar, group: Group[bytes]) -> None:
        """Take the rows that the file has out of the group."""
        recovery.settle_interrupted(sidecar, self._framing)
        number, append = entry = self._entry(sidecar)
        if append and not append.cut_short and append.last > group.after:  # another process's
            number, append = entry = recovery.settle(sidecar.output, number, append, self._framing)
            sidecar.put(self._key, entry)
        group.skip_to(number)
        if append and append.cut_short and group.items:
            lines = recovery.uncounted_lines(sidecar.output, append)
            if size := self._framing.whole(lines[: shared_lines(lines, b"".join(group.items))]):
                group.skip_to(group.number_of(self._framing.count(lines[:size]) - 1))
                rest = append._replace(counted=append.counted + size) if size < len(lines) else None
                sidecar.put(self._key, Entry(group.after, rest))

    def _append(self, descriptor: int, sidecar: Sidecar, group: Group[bytes]) -> bool:
        """False if the file was rotated away before anything was written."""
        lines = b"".join(group.items)
        append = self._announce(descriptor, sidecar, group, lines)
        self._sync_sidecar(sidecar)
        if not self._output.is_at_path(descriptor):
            sidecar.put(self._key, Entry(group.after))
            return False
        if os.fstat(descriptor).st_size != append.start:  # changed by a program that takes no lock
            append = self._announce(descriptor, sidecar, group, lines)
        rest = memoryview(lines)
        try:
            while rest:
                rest = rest[self._framing.append(descriptor, rest) :]
        except OSError:
            # Count what fitted now, since a full file is likely to be moved away.
            with suppress(OSError):
                self._catch_up(sidecar, group)
                self._sync_sidecar(sidecar)
            raise
        # From here on the rows count as written, even if the file can no longer be found.
        returned = Entry(group.after, append._replace(boot=recovery.this_boot()))
        sidecar.put(self._key, returned if self._sync else Entry(group.last))
        return True

    def _announce(
        self, descriptor: int, sidecar: Sidecar, group: Group[bytes], lines: bytes
    ) -> Append:
        start, status = end_last_line(descriptor, self._framing), os.fstat(descriptor)
        append = Append(
            last=group.last,
            inode=status.st_ino,
            time=max(time.time_ns(), status.st_mtime_ns),  # a file server's clock may be ahead
            start=start,
            size=len(lines),
            before=crc32(recovery.bytes_before(descriptor, start)),
            checksum=crc32(lines),
            head=lines[:HEAD_SIZE],
        )
        sidecar.put(self._key, Entry(group.after, append))
        return append

    def _sync_sidecar(self, sidecar: Sidecar) -> None:
        if self._sync:
            sidecar.sync()

    def _sync_output(self, descriptor: int) -> None:
        """This holds no lock, so that other writers of the file can go on."""
        try:
            os.fsync(descriptor)
        except OSError:
            # The kernel may keep what it could not write. Have the retry see what the disk has.
            if sys.platform == "linux":
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            with open_sidecar(self._path, self._waiting, create=True) as sidecar:
                number, append = self._entry(sidecar)
                sidecar.put(self._key, Entry(number, append and append._replace(boot=0)))
            raise
