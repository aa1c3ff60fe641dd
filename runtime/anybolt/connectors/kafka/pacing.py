"""Which partitions wait, so that none runs far ahead of the others on a backlog. No I/O.

A pause drops what librdkafka has prefetched, so it must be rare. Each partition therefore has a
lead: a number of records that it may fetch after it was last the furthest behind.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from anybolt.connectors.kafka.offsets import Partition

LEAD_RECORDS = 100_000  # about the most that a pause can drop


class Pacer:
    def __init__(self) -> None:
        self.advice: Sequence[Partition] = ()  # the one that is furthest behind first
        self._fetched = Counter[Partition]()

    def fetched(self, partition: Partition, count: int) -> None:
        self._fetched[partition] += count

    def renew(self, partitions: Iterable[Partition]) -> None:
        """Give each a whole lead again."""
        for partition in partitions:
            self._fetched.pop(partition, None)

    def too_far_ahead(
        self, partitions: Collection[Partition], has_backlog: Callable[[Partition], bool]
    ) -> set[Partition]:
        """Those that should wait. They only ever wait for a partition that has a backlog."""
        if not (self.advice and partitions):
            return set()
        unranked = set(partitions).difference(self.advice)
        self.renew(unranked)
        if not any(map(has_backlog, unranked)):
            for partition in self.advice:
                self.renew([partition])
                if partition in partitions and has_backlog(partition):
                    break
        return {partition for partition in partitions if self._fetched[partition] >= LEAD_RECORDS}
