"""The root of a state file. It names all else that is there, each with its checksum."""

import os
import time
from collections.abc import Iterable, Iterator
from struct import pack
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct

from anybolt.core.records import Change, TaskKey, TaskRecord
from anybolt.state.layout import Layout, Outline


def new_id() -> str:
    return os.urandom(8).hex()


def new_component_id() -> str:
    """It starts with the time, so that a sink can tell a number never stored from one expired."""
    return f"{int(time.time()):08x}{new_id()}"


class Blob(NamedTuple):
    id: int
    checksum: int


class Seal(NamedTuple):
    """Vouches for the start of a task's log: that no change is altered, missing or out of order."""

    length: int = 0
    checksum: int = 0

    def after(self, changes: list[Change]) -> "Seal":
        checksum = self.checksum
        for data in sealed_bytes(changes):
            checksum = crc32(data, checksum)
        return Seal(self.length + len(changes), checksum)


def sealed_bytes(changes: Iterable[Change]) -> Iterator[bytes]:
    for change in changes:
        columns = [column or b"" for column in change]
        yield pack("<4Q", *map(len, columns))
        yield from columns


class Share(Struct):
    """A stored part of a checkpoint."""

    writer: tuple[int, int, int]  # epoch, worker and incarnation
    workers: int
    pieces: Blob | None
    blocks: dict[int, Blob]  # all that its pieces name
    tasks: list[tuple[TaskKey, TaskRecord]]

    def blobs(self) -> list[Blob]:
        return [self.pieces, *self.blocks.values()] if self.pieces else []


class Unfinished(Struct):
    """What the parts of the next checkpoint have stored. None of it counts yet."""

    shares: list[Share] = []
    logs: dict[TaskKey, Seal] = {}
    letters: list[Blob] = []
    redriven: list[Blob] = []


class Manifest(Struct):
    directory_id: str
    fresh: bool = False
    commits: int = 0
    last_blob: int = 0

    layouts: dict[str, Layout] = {}
    outlines: dict[str, Outline] = {}
    absent: set[str] = set()  # components that the last topology did not have
    component_ids: dict[str, str] = {}
    # A sink still has the numbers of a task that the topology has lost, should that come back.
    retired: list[tuple[TaskKey, TaskRecord]] = []

    epoch: int = 0
    number: int = 0
    shares: list[Share] = []
    logs: dict[TaskKey, Seal] = {}
    unfinished: Unfinished | None = None

    last_letter: int = 0
    letters_written: int = 0
    letters_due: list[Blob] = []  # lines that count, and that the dead-letter file may lack
    redriven: list[Blob] = []  # marks of lines that are in flight again, and that it may still have
    letters_removed: int = 0  # how many such marks there have been, other than those
    letters_taken: Blob | None = None  # such lines in full, as an earlier version stored them

    def seal(self, task: TaskKey) -> Seal:
        """That of the changes that count."""
        return self.logs.get(task, Seal())

    def latest_seal(self, task: TaskKey) -> Seal:
        return (self.unfinished and self.unfinished.logs.get(task)) or self.seal(task)

    def tasks(self) -> list[TaskKey]:
        """Those with changes that count."""
        return sorted(task for task, seal in self.logs.items() if seal.length)

    def task_records(self) -> list[tuple[TaskKey, TaskRecord]]:
        return [record for share in self.shares for record in share.tasks]
