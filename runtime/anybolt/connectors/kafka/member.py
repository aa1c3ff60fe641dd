"""An endless task without `state:` is a member of the group, which gives it its partitions."""

from typing import Any

from confluent_kafka import Consumer, KafkaError, TopicPartition

from anybolt.connectors.kafka.connection import Connection
from anybolt.connectors.kafka.fetcher import Fetcher, partitions_of, topic_partitions
from anybolt.connectors.kafka.spec import ReadOptions

_HAND_OVER_SECS = 2.0


class Member(Fetcher):
    def __init__(self, connection: Connection, options: ReadOptions) -> None:
        super().__init__(connection, options, options.start)
        self._missing: set[str] = set()
        self._consumer.subscribe(
            options.topic_names,
            on_assign=self._on_assign,
            on_revoke=self._on_revoke,
            on_lost=self._on_lost,
        )

    def _on_assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        with self._changed:
            self._book.assign(partitions_of(assigned))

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
        if paused := self._paused.intersection(partitions):  # a pause outlives the assignment
            self._consumer.resume(topic_partitions(paused))
            self._paused -= paused
