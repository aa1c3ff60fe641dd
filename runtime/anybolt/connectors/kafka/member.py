"""An endless task without `state:` is a member of the group, which gives it its partitions."""

import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from anybolt.connectors.kafka.connection import Connection, text_of
from anybolt.connectors.kafka.fetcher import RETRY_SECS, Fetcher, partitions_of, topic_partitions
from anybolt.connectors.kafka.offsets import Partition
from anybolt.connectors.kafka.spec import ReadOptions

_HAND_OVER_SECS = 2.0


class Member(Fetcher):
    def __init__(self, connection: Connection, options: ReadOptions) -> None:
        # `start` is only for a partition with no offset, and `_on_assign` sees to that.
        super().__init__(connection, options, "earliest")
        self._missing: set[str] = set()
        # For a moment, a partition that has left this task belongs to none. So no window may pass
        # it until the group has committed what it held. That end is looked up when first awaited.
        self._leaving: dict[Partition, int | None] = {}
        self._awaited: set[Partition] = set()
        self._look_at = 0.0
        self._consumer.subscribe(
            options.topic_names,
            on_assign=self._on_assign,
            on_revoke=self._on_revoke,
            on_lost=self._on_lost,
        )

    def _has_reached(self, partition: Partition, end: int | None) -> bool:
        if partition in self._leaving:
            self._awaited.add(partition)
            return False
        return super()._has_reached(partition, end)

    def _tend_partitions(self) -> None:
        with self._changed:
            awaited = list(self._awaited) if time.monotonic() >= self._look_at else []
        for partition in awaited:
            with suppress(KafkaException):
                if self._is_taken_over(partition):
                    with self._changed:
                        del self._leaving[partition]
                        self._awaited.remove(partition)
            self._look_at = time.monotonic() + RETRY_SECS

    def _is_taken_over(self, partition: Partition) -> bool:
        name, number = partition
        topic = self._consumer.list_topics(name, self._lookup_timeout()).topics[name]
        if topic.error and topic.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            return False
        if number not in topic.partitions:  # it has been deleted
            return True
        if (end := self._leaving[partition]) is None:
            if (end := self._look_up_edge([partition], OFFSET_END)[partition]) < 0:
                return False  # its broker has just become the leader
            self._leaving[partition] = end
        committed = self._look_up_group([partition]).get(partition)
        return (committed.offset if committed else 0) >= end

    def _on_assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        if self._options.start == "latest":
            if (known := self._await_group(partitions_of(assigned))) is None:
                return  # with no claim, nothing is emitted or committed
            for each in assigned:
                if (each.topic, each.partition) not in known:
                    each.offset = OFFSET_END
            (consumer.incremental_assign if self._is_cooperative else consumer.assign)(assigned)
        with self._changed:
            self._book.assign(partitions_of(assigned))

    def _await_group(self, partitions: list[Partition]) -> Collection[Partition] | None:
        """Those for which the group has an offset. None if the task is closed first."""
        while not self._closing:
            try:
                return self._look_up_group(partitions)
            except KafkaException as error:
                self._connection.abort_if_not_allowed(error.args[0])
                text = f"cannot read the offsets of the group {self._options.group} yet"
                self._connection.warn(f"{text}: {text_of(error)}", "offsets")
                time.sleep(RETRY_SECS)
        return None

    def _on_error(self, event: Any) -> None:
        super()._on_error(event)
        if event.error().code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            self._missing.add(event.topic())
            # With no topic it does not join the group, and windows must not wait for that.
            if self._missing.issuperset(self._options.topic_names):
                self._book.assign([])

    def _on_revoke(self, consumer: Consumer, revoked: list[TopicPartition]) -> None:
        """Let tuples in flight finish, so that the next owner repeats as little as may be."""
        partitions = partitions_of(revoked)
        with self._changed:
            self._book.stop_emitting(partitions)
            self._changed.wait_for(
                lambda: self._closing or not self._book.in_flight(partitions), _HAND_OVER_SECS
            )
        self._commit()
        self._on_lost(consumer, revoked)

    def _on_lost(self, consumer: Consumer, lost: list[TopicPartition]) -> None:
        partitions = partitions_of(lost)
        with self._changed:
            self._book.revoke(partitions)
            self._leaving |= dict.fromkeys(partitions)
        if paused := self._paused.intersection(partitions):  # a pause outlives the assignment
            self._consumer.resume(topic_partitions(paused))
            self._paused -= paused
