"""Which task reads a partition, where it begins, and whose the group's offsets are. No I/O.

A task's state maps `(topic, partition)` to the next offset, and `topic` to the number of partitions
that it has seen. That, the deal and the marks are stored formats.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple
from zlib import crc32

from anybolt.connectors.kafka.offsets import Partition

Edge = Literal["earliest", "latest"]


def task_for(partition: Partition, tasks: int) -> int:
    """More topics or partitions change nothing, since an offset cannot move to another task."""
    topic, number = partition
    return (crc32(topic.encode()) + number) % tasks


class Mark(NamedTuple):
    """The metadata of an offset that mirrors a state directory."""

    directory: str
    started: int  # when the process that wrote it did, in Unix milliseconds

    def __str__(self) -> str:
        return f"anybolt {self.directory} {self.started}"

    @staticmethod
    def parse(metadata: str | None) -> "Mark | None":
        match (metadata or "").split(" "):
            case ["anybolt", directory, started] if started.isdecimal():
                return Mark(directory, int(started))
        return None

    def yields_to(self, other: "Mark") -> bool:
        """Of two runs on one group, the later one stops."""
        return (self.started, self.directory) > (other.started, other.directory)


class Committed(NamedTuple):
    offset: int
    mark: Mark | None


class Starts(NamedTuple):
    """Where a process begins in each partition."""

    stored: Mapping[Any, int]  # the task's state when the process started
    start: Edge
    directory: str | None = None
    fresh: bool = False

    def needs_group(self, partition: Partition) -> bool:
        return partition not in self.stored and not self.stored.get(partition[0])

    def choose(self, partition: Partition, group: Committed | None, is_new: bool) -> int | Edge:
        """`is_new`: this process has seen the topic without this partition."""
        if partition in self.stored:
            return self.stored[partition]
        if group and (not self.fresh or (group.mark and group.mark.directory == self.directory)):
            return group.offset
        # All that a later partition holds came after the start.
        return "earliest" if is_new or partition[0] in self.stored else self.start
