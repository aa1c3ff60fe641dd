"""The thread that owns a task's consumer: it fetches ahead, commits, and never stops polling."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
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

from anybolt.connectors.kafka.connection import Connection, raise_any_error, text_of
from anybolt.connectors.kafka.dealing import Committed, Mark
from anybolt.connectors.kafka.ends import EndFinder, Ends, EndWatch
from anybolt.connectors.kafka.offsets import Claim, NextRecords, OffsetBook, Partition
from anybolt.connectors.kafka.pacing import Pacer
from anybolt.connectors.kafka.spec import ReadOptions
from anybolt.connectors.system import in_background

RETRY_SECS = 0.1  # after a failed look-up

_FETCH_RECORDS = 8192
_AHEAD_RECORDS = 32_768
_AHEAD_BYTES = 16 << 20
_POLL_SECS = 0.05
_PAUSE_AFTER_SECS = 1.0  # wait first, since a pause drops what librdkafka has prefetched
_COMMIT_SECS = 1.0
_LOOKUP_SECS = 2.0
_OUTAGE_SECS = 15.0  # with no answer from a broker; joining a group may take 10

_DEFAULTS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "isolation.level": "read_committed",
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
    """A subclass gets the task its partitions."""

    def __init__(self, connection: Connection, options: ReadOptions, reset: str) -> None:
        """`reset` is what librdkafka does about an offset that the log does not have."""
        self._connection = connection
        self._options = options
        self._book = OffsetBook()
        self._changed = Condition()  # guards the book and the pacer
        self._pacer = Pacer()
        self._end_watch = EndWatch(lambda partitions: self._end_finder.ask(partitions))
        self._is_full = False  # so all partitions are paused
        self._paused: set[Partition] = set()
        self._closing = False
        self._commit_failure: str | None = None
        self._last_heard_at = self._committed_at = time.monotonic()
        classic = options.settings.get("group.protocol", "classic") == "classic"
        strategy = (_CLASSIC_GROUP | options.settings)["partition.assignment.strategy"]
        self._is_cooperative = not classic or strategy == "cooperative-sticky"
        own = {"group.id": options.group, "auto.offset.reset": reset}
        defaults = _DEFAULTS | (_CLASSIC_GROUP if classic else {})
        self._open_consumer = partial(connection.open, Consumer, defaults, own)
        self._consumer: Consumer = self._open_consumer()
        connection.on_reset = self._note_reset

    def start(self) -> None:
        self._thread = in_background(self._run)

    def take(self, count: int) -> NextRecords:
        with self._changed:
            self._changed.notify()
            taken = self._book.take(count)
            taken.last = self._is_exhausted()
            return taken

    def advise(self, behind: Sequence[Partition]) -> None:
        with self._changed:
            self._pacer.advice = behind

    def catch_up(self, partitions: list[Partition]) -> Callable[[], bool]:
        with self._changed:
            self._pacer.renew(partitions)
        return partial(self._has_emitted, self._end_finder.ask(partitions), partitions.copy())

    def measure_lag(self) -> dict[str, object] | None:
        """The ends are looked up, since a paused consumer hears nothing of them."""
        now, is_finite = time.monotonic(), self._options.stop_at_end
        with self._changed:
            is_dealt, partitions = self._book.is_dealt, self._book.to_fetch()
        if not is_finite:
            self._end_watch.look(partitions, now)
        with self._changed:
            records = self._book.unemitted(self._end_watch.offsets)
        is_awaited = not is_dealt or (is_finite and partitions)
        silent_secs = now - self._last_heard_at if is_awaited else self._end_watch.waited_secs(now)
        outage = self._connection.unreachable() if silent_secs > _OUTAGE_SECS else None
        if not (is_dealt or outage):
            return None
        return {"records": records, "finite": is_finite and is_dealt, "outage": outage}

    @cached_property
    def _end_finder(self) -> EndFinder:
        return EndFinder(self._open_consumer(), self._look_up_ends)

    def _has_emitted(self, ends: Ends, unreached: list[Partition]) -> bool:
        offsets = ends.offsets or {}
        with self._changed:
            while unreached and self._has_reached(unreached[-1], offsets.get(unreached[-1])):
                unreached.pop()
        return not unreached

    def _has_reached(self, partition: Partition, end: int | None) -> bool:
        return self._book.has_emitted(partition, end)

    def saved(self, moved: Mapping[Claim, int]) -> None:
        with self._changed:
            self._book.saved(moved)
            self._changed.notify()

    def close(self, timeout: float) -> str | None:
        """Commit, and leave the group. Return why the commit failed, if it did."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join(timeout)
        with self._changed:
            if not self._book.to_commit():
                return None
        return self._commit_failure or self._connection.unreachable()

    def _tend_partitions(self) -> None:
        """Called before each fetch."""

    def _is_exhausted(self) -> bool:
        return False

    def _run(self) -> None:
        while not self._closing:
            self._tend_partitions()
            self._fetch()
            with self._changed:
                # Commit at once where `latest` began, or the next run would skip to a later end.
                pin = self._options.start == "latest" and self._book.has_new_position()
            due = time.monotonic() - self._committed_at >= _COMMIT_SECS
            if due or (pin and not self._commit_failure):
                self._commit()
        while not self._commit():
            self._fetch()  # a rebalance may have to finish first
            time.sleep(_POLL_SECS)
        self._consumer.close()

    def _has_room(self) -> bool:
        return self._book.waiting < _AHEAD_RECORDS and self._book.waiting_bytes < _AHEAD_BYTES

    def _fetch(self) -> None:
        with self._changed:
            patience = 0 if self._is_full else _PAUSE_AFTER_SECS
            self._changed.wait_for(lambda: self._closing or self._has_room(), patience)
            # With nothing left to read, it waits here, where `close` can wake it.
            if has_ended := self._is_exhausted():
                self._changed.wait_for(lambda: self._closing, _POLL_SECS)
            self._is_full = not self._has_room()
            wanted = set(() if self._is_full or self._closing else self._book.to_fetch())
            ahead = self._pacer.too_far_ahead(wanted, self._has_backlog)
        self._pause_all_but(wanted - ahead, self._options.stop_at_end or bool(ahead) or not wanted)
        # With a time-out, `consume` would wait for all of its count.
        messages = self._consumer.consume(_FETCH_RECORDS, 0) or self._consumer.consume(
            1, 0 if has_ended else _POLL_SECS
        )
        with self._changed:
            self._add_messages(messages)
        if self._is_full:  # silence is then no outage
            self._last_heard_at = time.monotonic()

    def _has_backlog(self, partition: Partition) -> bool:
        edges = self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
        return self._book.lag(partition, edges[1]) > _FETCH_RECORDS

    def _pause_all_but(self, wanted: set[Partition], has_others: bool) -> None:
        if resumed := self._paused & wanted:
            self._consumer.resume(topic_partitions(resumed))
            self._paused -= resumed
        if has_others:
            assigned = set(partitions_of(self._consumer.assignment()))
            if paused := assigned - wanted - self._paused:
                self._consumer.pause(topic_partitions(paused))
                self._paused |= paused

    def _add_messages(self, messages: list[Any]) -> None:
        """Records come mixed with events, which are the messages that have an error."""
        start = 0
        for at in compress(range(len(messages)), map(Message.error, messages)):
            self._add_records(messages[start:at])
            event, start = messages[at], at + 1
            if event.error().name() == "_PARTITION_EOF":
                partition = event.topic(), event.partition()
                self._book.caught_up(partition, event.offset())
                self._pacer.renew([partition])
                self._last_heard_at = time.monotonic()
            else:
                self._on_error(event)
        self._add_records(messages[start:])

    def _add_records(self, messages: list[Any]) -> None:
        topics = self._options.topic_names
        for topic, of_topic in (
            groupby(messages, Message.topic) if topics[1:] else [(topics[0], iter(messages))]
        ):
            for number, run in groupby(of_topic, Message.partition):
                records = list(run)
                offsets: list[Any] = list(map(Message.offset, records))
                self._book.fetched(partition := (str(topic), number or 0), offsets, records)
                self._pacer.fetched(partition, len(records))
                self._last_heard_at = time.monotonic()

    def _note_reset(self, partition: Partition, offset: int) -> None:
        with self._changed:
            self._book.was_reset(partition, offset)

    def _on_error(self, event: Any) -> None:
        self._connection.report(event.error())

    def _look_up_edge(
        self, partitions: Collection[Partition], edge: int, consumer: Consumer | None = None
    ) -> dict[Partition, int]:
        """A log's end follows `isolation.level`, so by default it is the last stable offset."""
        wanted = [TopicPartition(*partition, edge) for partition in partitions]
        consumer = self._consumer if consumer is None else consumer
        found = consumer.offsets_for_times(wanted, self._lookup_timeout()) if wanted else []
        raise_any_error(found)
        return {(each.topic, each.partition): each.offset for each in found}

    def _look_up_group(
        self, partitions: list[Partition], consumer: Consumer | None = None
    ) -> dict[Partition, Committed]:
        wanted = topic_partitions(partitions)
        consumer = self._consumer if consumer is None else consumer
        found = consumer.committed(wanted, self._lookup_timeout()) if wanted else []
        raise_any_error(found)
        return {
            (each.topic, each.partition): Committed(each.offset, Mark.parse(each.metadata))
            for each in found
            if each.offset >= 0
        }

    def _look_up_ends(
        self, consumer: Consumer, partitions: Collection[Partition]
    ) -> dict[Partition, int]:
        with self._changed:  # one that is no longer the task's may no longer exist
            own = [one for one in partitions if not self._book.has_emitted(one, None)]
        ends = self._look_up_edge(own, OFFSET_END, consumer)
        if any(offset < 0 for offset in ends.values()):  # a broker that has just become the leader
            raise KafkaException(KafkaError(KafkaError.OFFSET_NOT_AVAILABLE))
        if self._is_full:
            with suppress(KafkaException):  # only the lag needs it
                self._place_unfetched(consumer, ends)
        return dict.fromkeys(partitions, 0) | ends

    def _place_unfetched(self, consumer: Consumer, ends: Mapping[Partition, int]) -> None:
        """A member learns where a partition stands from its first fetch, which has to wait."""
        with self._changed:
            unplaced = [partition for partition in self._book.unplaced() if partition in ends]
        starts = {partition: ends[partition] for partition in unplaced}
        if self._options.start != "latest":
            starts = self._look_up_edge(unplaced, OFFSET_BEGINNING, consumer)
        starts |= {key: it.offset for key, it in self._look_up_group(unplaced, consumer).items()}
        with self._changed:
            self._book.place(starts)

    def _lookup_timeout(self) -> float:
        """A slow network gets more time with each try."""
        return min(_LOOKUP_SECS + (time.monotonic() - self._last_heard_at) / 4, 10)

    def _commit(self) -> bool:
        try:
            self._before_commit()
            with self._changed:
                offsets = self._book.to_commit()
            if offsets:
                wanted = [self._to_store(partition, at) for partition, at in offsets.items()]
                raise_any_error(self._consumer.commit(offsets=wanted, asynchronous=False))
        except KafkaException as error:
            self._note_failed_commit(error)
            return False
        finally:
            self._committed_at = time.monotonic()
        with self._changed:
            self._book.committed(offsets)
        self._commit_failure = None
        return True

    def _before_commit(self) -> None:
        pass

    def _to_store(self, partition: Partition, offset: int) -> TopicPartition:
        return TopicPartition(*partition, offset)

    def _note_failed_commit(self, error: KafkaException) -> None:
        self._connection.abort_if_not_allowed(error.args[0])
        self._commit_failure = self._explain(error)
        if error.args[0].code() != KafkaError.REBALANCE_IN_PROGRESS:
            text = f"cannot commit to the group {self._options.group} yet: {self._commit_failure}"
            self._connection.warn(text, "commit")

    def _explain(self, error: KafkaException) -> str:
        return text_of(error)


def partitions_of(given: Iterable[TopicPartition]) -> list[Partition]:
    return [(each.topic, each.partition) for each in given]


def topic_partitions(partitions: Iterable[Partition]) -> list[TopicPartition]:
    return [TopicPartition(*partition) for partition in partitions]
