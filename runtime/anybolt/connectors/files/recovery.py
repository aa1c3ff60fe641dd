"""Finds out how much of an append reached its file, wherever rotation has put that since.

Whoever locks an output next settles the appends of killed writers before making its own, so that
its rows are never taken for theirs. Whole lines always stay. Only half a line is removed.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from anybolt.connectors.files.appends import Append, Entry
from anybolt.connectors.files.content import ChangedError, Content, OpenFiles
from anybolt.connectors.files.descriptors import opened
from anybolt.connectors.files.framing import Framing
from anybolt.connectors.files.lines import WINDOW
from anybolt.connectors.files.rotation import Found, Neighbours, is_compressed_name, regular_files
from anybolt.connectors.files.sidecar import Sidecar


@cache
def this_boot() -> int:
    """What the kernel took in this boot is not lost. Where boots have no id, a process is one."""
    try:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return int(file.read().replace("-", "")[:16], 16) or 1
    except (OSError, ValueError):
        return int.from_bytes(os.urandom(8)) or 1


def bytes_before(descriptor: int, offset: int) -> bytes:
    size = min(offset, WINDOW)
    return os.pread(descriptor, size, offset - size)


def settle_interrupted(sidecar: Sidecar, framing: Framing) -> None:
    for key, (number, append) in sidecar.entries().items():
        if append and not append.cut_short and append.boot != this_boot():
            sidecar.put(key, settle(sidecar.output, number, append, framing))


def settle(output: str, number: int, append: Append, framing: Framing) -> Entry:
    """The entry for what is there of an append, which is on disk once this returns."""
    returned = append.boot == this_boot()
    if not (trace := _best_trace(output, append)):
        return Entry(append.last if returned else number)
    file, found = trace
    whole, lines = returned or append.is_whole_in(found), found[: framing.whole(found)]
    with opened(file.path, os.O_RDONLY) as descriptor:
        ends_here = os.fstat(descriptor).st_size == append.start + len(found)
        if not whole and lines != found and ends_here and not is_compressed_name(file.path):
            with suppress(PermissionError):
                os.truncate(file.path, append.start + len(lines))
        os.fsync(descriptor)
    if whole:
        return Entry(append.last)
    return Entry(number, append.cut_to(lines, file.stat.st_ino) if lines else None)


def uncounted_lines(output: str, append: Append) -> bytes:
    """What an append that was cut short has in the file, beyond its sink's number."""
    trace = _best_trace(output, append)
    return trace[1][append.counted :] if trace and append.is_whole_in(trace[1]) else b""


def _best_trace(output: str, append: Append) -> tuple[Found, bytes] | None:
    """The file that has all of the append, or else the likeliest that has some, and its bytes."""
    partial = None
    for file in _candidates(output, append):
        try:
            with Content(file.path, file.identity, OpenFiles(1)) as content:
                before = content.before(append.start)
                found = content.read(append.size, append.start)
        except (ChangedError, PermissionError):
            continue
        if append.began_in(before, found):
            if append.is_whole_in(found):
                return file, found
            partial = partial or (file, found)
    return partial


def _candidates(output: str, append: Append) -> Iterator[Found]:
    """The file that was written, under any name, and then those that may be copies of it."""
    present, neighbours = list(regular_files([output])), Neighbours()
    unmoved = [file for file in present if file.stat.st_ino == append.inode]
    for file in unmoved or neighbours.with_inode(output, append.inode):
        if file.stat.st_size == append.start and file.stat.st_mtime_ns <= append.time:
            return  # the append never began
        yield file
    for file in present + [file for file, _ in neighbours.rotated_names(output)]:
        if file.stat.st_mtime_ns > append.time:
            yield file
