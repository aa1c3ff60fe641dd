"""A task that reads the partitions dealt to it, and does not join the group.

With `state:`, an offset cannot leave its task. With `stop_at_end`, a task that has said `done` is
asked for nothing more. So in both cases no rebalance may hand it a partition.
"""

import time
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, KafkaException, TopicPartition

from anybolt.connectors.kafka.connection import (
    REFRESH_MS,
    REFRESH_SETTING,
    Connection,
)
from anybolt.connectors.kafka.dealing import Mark, Starts, task_for
from anybolt.connectors.kafka.fetcher import RETRY_SECS, Fetcher, topic_partitions
from anybolt.connectors.kafka.offsets import Partition
from anybolt.connectors.kafka.spec import ReadOptions


class Share(Fetcher):
    def __init__(
        self,
        connection: Connection,
        options: ReadOptions,
        starts: Starts,
        place: tuple[int, int],
        max_outage_secs: float,
    ) -> None:
        # `start` is only for a partition with no offset, and `_deal` sees to that.
        super().__init__(connection, options, "error" if starts.directory else "earliest")
        self._starts = starts
        self._index, self._tasks = place
        self._max_outage_secs = max_outage_secs
        self._mark = Mark(starts.directory, int(time.time() * 1000)) if starts.directory else None
        self._widths: dict[str, int] = {}  # empty until the first deal
        self._adrift: set[Partition] = set()  # stopped at an offset that the log does not have
        self._look_at = 0.0
        refresh_ms = options.settings.get(REFRESH_SETTING, "")
        self._refresh_secs = (int(refresh_ms) if refresh_ms.isdecimal() else REFRESH_MS) / 1000

    def _is_exhausted(self) -> bool:
        return self._options.stop_at_end and bool(self._widths) and self._book.exhausted

    def _tend_partitions(self) -> None:
        finite = self._options.stop_at_end
        if finite and not (self._widths and not self._book.to_fetch()):
            self._give_up_if_long_silent()
        if time.monotonic() < self._look_at:
            return
        try:
            if self._adrift:
                self._pass_deleted_records()
            if not (finite and self._widths):
                self._deal()
            self._look_at = time.monotonic() + self._refresh_secs
        except KafkaException as error:
            self._connection.abort_if_not_allowed(error.args[0])
            self._look_at = time.monotonic() + RETRY_SECS

    def _give_up_if_long_silent(self) -> None:
        if time.monotonic() - self._last_heard_at > self._max_outage_secs:
            self._connection.abort(
                f"for over {self._max_outage_secs:g} s (topology.max.outage.secs):"
                f" {self._connection.unreachable()}"
            )

    def _deal(self) -> None:
        """Take this task's share of the partitions that it has not seen before."""
        found = {topic: self._look_up_width(topic) for topic in self._options.topic_names}
        widths = {topic: n for topic, n in found.items() if n > self._widths.get(topic, -1)}
        new = [(t, at) for t, n in widths.items() for at in range(self._widths.get(t, 0), n)]
        mine = [partition for partition in new if task_for(partition, self._tasks) == self._index]
        ends = self._look_up_edge(mine if self._options.stop_at_end else [], OFFSET_END)
        if starts := self._look_up_starts(mine):
            self._consumer.incremental_assign([TopicPartition(*p, at) for p, at in starts.items()])
        self._last_heard_at = time.monotonic()
        grown = {topic: n for topic, n in widths.items() if n > self._starts.stored.get(topic, -1)}
        with self._changed:
            self._book.deal(starts, ends, grown)
            self._widths |= widths

    def _look_up_width(self, name: str) -> int:
        topic = self._consumer.list_topics(name, self._lookup_timeout()).topics[name]
        if not topic.error:
            return len(topic.partitions)
        self._connection.abort_if_not_allowed(topic.error)
        if topic.error.code() == KafkaError.LEADER_NOT_AVAILABLE:
            raise KafkaException(topic.error)
        text = f"cannot read the topic {name}: {topic.error.str()}"
        if self._options.stop_at_end:
            self._connection.abort(text)
        self._connection.warn(f"{text}. Still trying", name)
        return 0

    def _look_up_starts(self, partitions: list[Partition]) -> dict[Partition, int]:
        group = self._look_up_group(list(filter(self._starts.needs_group, partitions)))
        chosen = {p: self._starts.choose(p, group.get(p), p[0] in self._widths) for p in partitions}
        starts = {p: start for p, start in chosen.items() if isinstance(start, int)}
        for partition, (_, mark) in group.items():
            if partition in starts and self._is_foreign(mark):
                self._connection.warn(
                    f"going on from the offsets that another state directory left in the group"
                    f" {self._options.group}. To begin at `start`, run with --fresh",
                    "inherited",
                )
        for name, edge in (("earliest", OFFSET_BEGINNING), ("latest", OFFSET_END)):
            starts |= self._look_up_edge([p for p in partitions if chosen[p] == name], edge)
        return starts

    def _on_error(self, event: Any) -> None:
        if event.error().name() not in ("_AUTO_OFFSET_RESET", "_LOG_TRUNCATION"):
            super()._on_error(event)
        elif event.error().name() == "_LOG_TRUNCATION" or "truncation" in event.error().str():
            self._abort_for_rewound_log((event.topic(), event.partition()), event.error().str())
        else:
            self._adrift.add((event.topic(), event.partition()))
            self._look_at = 0.0

    def _pass_deleted_records(self) -> None:
        oldest = self._look_up_edge(self._adrift, OFFSET_BEGINNING)
        for partition, end in self._look_up_edge(self._adrift, OFFSET_END).items():
            with self._changed:
                self._book.skip_to(partition, oldest[partition])
                offset = self._book.next_to_fetch(partition)
            if offset > end:
                self._abort_for_rewound_log(partition, f"it ends at {end}, before offset {offset}")
            self._consumer.incremental_unassign(topic_partitions([partition]))
            self._consumer.incremental_assign([TopicPartition(*partition, offset)])
            self._adrift.remove(partition)

    def _abort_for_rewound_log(self, partition: Partition, detail: str) -> None:
        self._connection.abort(
            f"topic {partition[0]}, partition {partition[1]} no longer has the records that were"
            f" read from it: {detail}. If the topic was made again, run with --fresh, or change the"
            " offset with `anybolt state dump` and `anybolt state restore`"
        )

    def _is_foreign(self, mark: Mark | None) -> bool:
        return bool(self._mark and mark and mark.directory != self._mark.directory)

    def _before_commit(self) -> None:
        """Check that the mirror is still ours. It is written again if not, or if it has expired."""
        if not self._mark:
            return
        written = self._book.in_the_group()
        group = self._look_up_group(written)
        for partition in written:
            mark = group[partition].mark if partition in group else None
            if mark and not self._is_foreign(mark):
                continue
            if partition in group:
                self._report_other_writer(self._mark, mark)
            with self._changed:
                self._book.committed({partition: None})

    def _report_other_writer(self, own: Mark, other: Mark | None) -> None:
        who = "a run with another state directory" if other else "something else"
        text = (
            f"{who} commits to the group {self._options.group}. With `state:` a run reads every"
            " partition, from its own offsets, so give each run its own `group`"
        )
        if other and own.yields_to(other):
            self._connection.abort(text)
        self._connection.warn(text, "shared")

    def _to_store(self, partition: Partition, offset: int) -> TopicPartition:
        return TopicPartition(*partition, offset, str(self._mark or ""))

    def _explain(self, error: KafkaException) -> str:
        if error.args[0].code() != KafkaError.UNKNOWN_MEMBER_ID:
            return super()._explain(error)
        if self._mark:
            return "it has live members, which read the same records; `state:` needs it to itself"
        return "it has live members, and `stop_at_end` needs it to itself"
