"""The thread that owns a task's consumer: it fetches ahead, commits, and never stops polling."""

import time
from collections.abc import Iterable, Sequence
from itertools import compress, groupby
from threading import Condition
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from anybolt.connectors.kafka.connection import Connection, text_of
from anybolt.connectors.kafka.offsets import NextRecords, OffsetBook, Partition
from anybolt.connectors.kafka.spec import ReadOptions
from anybolt.connectors.system import in_background

_FETCH_RECORDS = 8192
_AHEAD_RECORDS = 32_768
_AHEAD_BYTES = 16 << 20
_POLL_SECS = 0.05
_PAUSE_AFTER_SECS = 1.0  # wait first, since a pause drops what librdkafka has prefetched
_COMMIT_SECS = 1.0
_HAND_OVER_SECS = 2.0
_LOOKUP_SECS = 2.0
_LAST_COMMIT_SECS = 15.0

_DEFAULTS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "fetch.queue.backoff.ms": 10,  # by default it waits a second whenever its queue is full
    "fetch.wait.max.ms": 100,
}
# The group protocol `consumer` leaves these to the broker.
_CLASSIC_GROUP = {
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": 6000,  # the least that a broker allows by default
    "heartbeat.interval.ms": 500,
}


class Fetcher:
    """With `stop_at_end`, the task reads every `tasks`th partition from its `index` on.

    It does not join the group then: a task that has said `done` is asked for nothing more, so a
    rebalance must not hand it a partition.
    """

    def __init__(
        self,
        connection: Connection,
        options: ReadOptions,
        index: int,
        tasks: int,
        max_outage_secs: float,
    ) -> None:
        self._connection = connection
        self._options = options
        self._share = slice(index, None, tasks)
        self._max_outage_secs = max_outage_secs
        self._book = OffsetBook()
        self._changed = Condition()  # guards the book
        self._paused: set[Partition] = set()
        self._started = self._closing = False
        self._commit_failure: str | None = None
        self._last_heard_at = self._committed_at = time.monotonic()
        classic = options.settings.get("group.protocol", "classic") == "classic"
        own = {"group.id": options.group, "auto.offset.reset": options.start}
        self._consumer = connection.open(
            Consumer, _DEFAULTS | (_CLASSIC_GROUP if classic else {}) | own
        )
        self._thread = in_background(self._run, connection.conceal)

    def take(self, count: int) -> NextRecords:
        with self._changed:
            self._changed.notify()
            return self._book.take(count)

    def ack(self, ranges: Iterable[range]) -> None:
        with self._changed:
            for ids in ranges:
                self._book.ack(ids.start, ids.stop)
            self._changed.notify()

    @property
    def exhausted(self) -> bool:
        with self._changed:
            finite = self._options.stop_at_end and self._started
            return finite and not self._book.waiting and not self._book.to_fetch()

    def close(self) -> str | None:
        """Commit, and leave the group. Return why the commit failed, if it did."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join(_LAST_COMMIT_SECS)
        with self._changed:
            if not self._book.to_commit():
                return None
        return self._commit_failure or self._connection.unreachable()

    def _run(self) -> None:
        if self._options.stop_at_end:
            self._assign_share()
        else:
            self._consumer.subscribe(
                self._options.topic_names,
                on_assign=self._on_assign,
                on_revoke=self._on_revoke,
                on_lost=self._on_lost,
            )
        while not self._closing:
            self._fetch()
            if time.monotonic() - self._committed_at >= _COMMIT_SECS:
                self._commit()
        while not self._commit():
            self._fetch()  # a rebalance may have to finish first
            time.sleep(_POLL_SECS)
        self._consumer.close()

    def _assign_share(self) -> None:
        while not self._closing:
            try:
                ends = self._look_up_ends()
                starts = self._look_up_starts(ends)
            except KafkaException as error:
                self._connection.abort_if_not_allowed(error.args[0])
                self._consumer.consume(_FETCH_RECORDS, _POLL_SECS)  # lets the error callback run
                self._give_up_if_long_silent()
                continue
            self._consumer.assign(starts)
            self._last_heard_at = time.monotonic()
            with self._changed:
                for partition, end in ends.items():
                    self._book.assign(partition, end)
                self._started = True
            return

    def _look_up_ends(self) -> dict[Partition, int]:
        partitions = []
        timeout = self._lookup_timeout()
        for name in self._options.topic_names:
            topic = self._consumer.list_topics(name, timeout).topics[name]
            if topic.error and topic.error.code() == KafkaError.LEADER_NOT_AVAILABLE:
                raise KafkaException(topic.error)
            if topic.error:
                self._connection.abort(f"cannot read the topic {name}: {topic.error.str()}")
            partitions += [TopicPartition(name, at, OFFSET_END) for at in sorted(topic.partitions)]
        mine = partitions[self._share]
        ends = self._consumer.offsets_for_times(mine, timeout) if mine else []
        _raise_any_error(ends)
        return {(end.topic, end.partition): end.offset for end in ends}

    def _look_up_starts(self, ends: dict[Partition, int]) -> list[TopicPartition]:
        """`assign` would do this itself, but does not try again while a coordinator starts."""
        if not ends:
            return []
        starts = self._consumer.committed(_topic_partitions(ends), self._lookup_timeout())
        _raise_any_error(starts)
        latest = self._options.start == "latest"
        for start in starts:
            if start.offset < 0:
                start.offset = ends[start.topic, start.partition] if latest else OFFSET_BEGINNING
        return starts

    def _lookup_timeout(self) -> float:
        """A slow network gets more time with each try."""
        return min(_LOOKUP_SECS + (time.monotonic() - self._last_heard_at) / 4, 10)

    def _give_up_if_long_silent(self) -> None:
        if time.monotonic() - self._last_heard_at > self._max_outage_secs:
            self._connection.abort(
                f"for over {self._max_outage_secs:g} s (topology.max.outage.secs):"
                f" {self._connection.unreachable()}"
            )

    def _has_room(self) -> bool:
        return self._book.waiting < _AHEAD_RECORDS and self._book.waiting_bytes < _AHEAD_BYTES

    def _fetch(self) -> None:
        with self._changed:
            patience = 0 if self._paused else _PAUSE_AFTER_SECS
            self._changed.wait_for(lambda: self._closing or self._has_room(), patience)
            wanted = set(self._book.to_fetch() if self._has_room() and not self._closing else ())
        self._pause_all_but(wanted)
        # With a time-out, `consume` would wait for all of its count.
        messages = self._consumer.consume(_FETCH_RECORDS, 0) or self._consumer.consume(
            1, _POLL_SECS
        )
        with self._changed:
            self._add_messages(messages)
            # Commit at once where `latest` began, or a restart would skip to a later end.
            pin = messages and self._options.start == "latest" and self._book.has_new_position()
        if pin:
            self._commit()
        if not wanted:
            self._last_heard_at = time.monotonic()
        elif self._options.stop_at_end:
            self._give_up_if_long_silent()

    def _pause_all_but(self, wanted: set[Partition]) -> None:
        if resumed := self._paused & wanted:
            self._consumer.resume(_topic_partitions(resumed))
            self._paused -= resumed
        if self._options.stop_at_end or not wanted:
            assigned = set(_partitions(self._consumer.assignment()))
            if paused := assigned - wanted - self._paused:
                self._consumer.pause(_topic_partitions(paused))
                self._paused |= paused

    def _add_messages(self, messages: list[Any]) -> None:
        """Records come mixed with events, which are the messages that have an error."""
        start = 0
        for at in compress(range(len(messages)), map(Message.error, messages)):
            self._add_records(messages[start:at])
            event, start = messages[at], at + 1
            if event.error().name() == "_PARTITION_EOF":
                self._book.caught_up((event.topic(), event.partition()), event.offset())
                self._last_heard_at = time.monotonic()
            else:
                self._connection.report(event.error())
        self._add_records(messages[start:])

    def _add_records(self, messages: list[Any]) -> None:
        topics = self._options.topic_names
        for topic, of_topic in (
            groupby(messages, Message.topic) if topics[1:] else [(topics[0], iter(messages))]
        ):
            for number, run in groupby(of_topic, Message.partition):
                records = list(run)
                offsets: list[Any] = list(map(Message.offset, records))
                self._book.fetched((str(topic), number or 0), offsets, records)
                self._last_heard_at = time.monotonic()

    def _commit(self) -> bool:
        with self._changed:
            offsets = self._book.to_commit()
        try:
            if offsets:
                wanted = [TopicPartition(*partition, at) for partition, at in offsets.items()]
                _raise_any_error(self._consumer.commit(offsets=wanted, asynchronous=False))
        except KafkaException as error:
            self._note_failed_commit(error)
            return False
        finally:
            self._committed_at = time.monotonic()
        with self._changed:
            self._book.committed(offsets)
        self._commit_failure = None
        return True

    def _note_failed_commit(self, error: KafkaException) -> None:
        self._connection.abort_if_not_allowed(error.args[0])
        code = error.args[0].code()
        self._commit_failure = self._connection.conceal(text_of(error))
        if code == KafkaError.UNKNOWN_MEMBER_ID and self._options.stop_at_end:
            self._commit_failure = "it has live members, and `stop_at_end` needs it to itself"
        if code != KafkaError.REBALANCE_IN_PROGRESS:
            text = f"cannot commit to the group {self._options.group} yet: {self._commit_failure}"
            self._connection.warn(text, "commit")

    def _on_assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        with self._changed:
            for partition in _partitions(assigned):
                self._book.assign(partition)

    def _on_revoke(self, consumer: Consumer, revoked: list[TopicPartition]) -> None:
        """Let tuples in flight finish, so that the next owner repeats as little as may be."""
        partitions = _partitions(revoked)
        with self._changed:
            self._book.stop_emitting(partitions)
            self._changed.wait_for(
                lambda: self._closing or not self._book.in_flight(partitions), _HAND_OVER_SECS
            )
        self._commit()
        self._on_lost(consumer, revoked)

    def _on_lost(self, consumer: Consumer, lost: list[TopicPartition]) -> None:
        partitions = _partitions(lost)
        with self._changed:
            self._book.revoke(partitions)
        if paused := self._paused.intersection(partitions):  # a pause outlives the assignment
            self._consumer.resume(_topic_partitions(paused))
            self._paused -= paused


def _partitions(given: Iterable[TopicPartition]) -> list[Partition]:
    return [(each.topic, each.partition) for each in given]


def _topic_partitions(partitions: Iterable[Partition]) -> list[TopicPartition]:
    return [TopicPartition(*partition) for partition in partitions]


def _raise_any_error(results: Sequence[TopicPartition]) -> None:
    for result in results:
        if result.error:
            raise KafkaException(result.error)
