"""Writes each group in one transaction, together with the sink's number.

The number is a committed offset of a group that has the name of the transactional id. It is read
once for each producer, after `init_transactions` has ended whatever an earlier one left open. Any
other writer under that id would fence this one first, so the number cannot change unnoticed. After
a failure whose outcome is unknown, the producer is replaced, and so the number is read again.
"""

import gc
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from threading import Thread
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaException, TopicPartition

from anybolt.connectors.kafka.connection import Connection, raise_any_error
from anybolt.connectors.kafka.delivery import WAIT_SECS, Attempt, Delivery, timeout_ms
from anybolt.connectors.kafka.encoding import Records
from anybolt.connectors.kafka.numbers import Number, NumberError
from anybolt.connectors.kafka.spec import WriteOptions
from anybolt.connectors.sink import RowFailure
from anybolt_client import SinkRecord, Unavailable

Result = TypeVar("Result")

REFRESH_SECS = 600.0  # so that the number never expires while the topology runs
_RETRY_SECS = 1.0
_OVERDUE_SECS = 2.0
_TRANSACTION_MS = 60_000
_ALWAYS_THERE = "__consumer_offsets"
_NO_TRANSACTIONS = (
    "TRANSACTIONAL_ID_AUTHORIZATION_FAILED",
    "CLUSTER_AUTHORIZATION_FAILED",
    "GROUP_AUTHORIZATION_FAILED",
    "TOPIC_AUTHORIZATION_FAILED",
    "INVALID_TRANSACTION_TIMEOUT",
    "UNSUPPORTED_VERSION",
    "UNSUPPORTED_FOR_MESSAGE_FORMAT",
    "_UNSUPPORTED_FEATURE",
)
_OR_INEXACT = "or set `exact: false` to write at least once, with no transactions"


class Transactions:
    """One thread uses it. Its methods raise Unavailable for an outage."""

    def __init__(
        self,
        connection: Connection,
        options: WriteOptions,
        sink: SinkRecord,
        keep_waiting: Callable[[], None],
    ) -> None:
        self._connection, self._options, self._keep_waiting = connection, options, keep_waiting
        self._id = options.id_prefix + sink.id
        self._number_topic = options.number_topic or options.topic or _ALWAYS_THERE
        self._number = Number(sink.id, sink.acked, sink.last, time.time())
        self._timeout = (timeout_ms(options) or _TRANSACTION_MS) / 1000
        self._group = _metadata_of(self._id)
        self._delivery = self._new_delivery()
        self._is_ready = False
        self._refresh_at = 0.0

    def own_number(self, received: int = 0) -> int:
        """`received` is the highest number that the host has sent."""
        self._number.received(received)
        if not self._is_ready:
            with self._renewing():
                self._begin_session()
        return self._number.own

    def write(self, records: Records, number: int) -> dict[int, RowFailure]:
        """Store all the records and the number. Or store nothing, and return the bad rows."""
        with self._renewing():
            pieces: list[Sequence[int]] = [range(len(records.values))]
            whole = False
            while not whole:
                pieces, failures, whole = self._send(records, pieces)
                if not whole:
                    self._start_over()
                if failures:
                    return failures
            self._commit(number)
        return {}

    def tend(self) -> None:
        """Call this while there is nothing to write."""
        try:
            with self._renewing():
                self._delivery.listen()
                if time.monotonic() >= self._refresh_at:
                    self._store_number() if self._is_ready else self._begin_session()
        except Unavailable as error:
            self._connection.warn(f"{error}. Still trying", "number")

    def _new_delivery(self) -> Delivery:
        own = {
            "transactional.id": self._id,
            "transaction.timeout.ms": max(_TRANSACTION_MS, timeout_ms(self._options)),
        }
        return Delivery(self._connection, self._options, self._keep_waiting, own)

    @contextmanager
    def _renewing(self) -> Iterator[None]:
        try:
            yield
            return
        except KafkaException as error:
            reason = self._explain(error.args[0])
        except Unavailable as error:
            reason = str(error)
        self._replace_producer()
        self._is_ready, self._refresh_at = False, time.monotonic() + _RETRY_SECS
        raise Unavailable(reason)

    def _replace_producer(self) -> None:
        self._delivery.producer.purge(blocking=False)
        self._delivery = self._new_delivery()
        gc.collect()  # tracebacks hold earlier ones, and each has threads and connections

    def _explain(self, error: Any) -> str:
        if error.name() in _NO_TRANSACTIONS or "authorization failed" in error.str().lower():
            self._connection.abort(
                f"Kafka at {self._options.servers} does not allow this sink's transactions:"
                f" {error.str()}. It needs to write the transactional ids, and read the groups,"
                f" that begin with {self._options.id_prefix}, and to read the topic"
                f" {self._number_topic} (`number_topic`). Allow that, {_OR_INEXACT}"
            )
        if error.name() in ("_TIMED_OUT", "_TIMED_OUT_QUEUE", "_TRANSPORT"):
            return self._connection.unreachable()
        return f"a transaction failed: {error.str()}"

    def _begin_session(self) -> None:
        self._wait_for_number_topic()
        self._take_over()
        self._store_number()
        self._is_ready = True

    def _start_over(self) -> None:
        """Abort by a new producer. A refusal can spoil the later transactions of the old one."""
        own = self._number.own
        self._replace_producer()
        self._take_over()
        if self._number.own != own:
            raise Unavailable("another process has written for this task")

    def _take_over(self) -> None:
        try:
            self._call(lambda: self._delivery.producer.init_transactions(self._timeout))
        except KafkaException as error:
            if error.args[0].name() != "_TIMED_OUT":
                raise
            raise Unavailable(
                f"Kafka at {self._options.servers} answers, but starts no transaction:"
                f" {error.args[0].str()}. If that lasts, check that it has as many brokers as its"
                f" transaction.state.log.replication.factor, {_OR_INEXACT}"
            ) from None
        try:
            self._number.found(self._read_number())
        except NumberError as error:
            self._connection.abort(f"the group {self._id} at {self._options.servers} {error}")

    def _wait_for_number_topic(self) -> None:
        """A broker takes an offset only for a topic that exists."""
        name, producer = self._number_topic, self._delivery.producer
        if name == _ALWAYS_THERE:  # a new cluster makes it when a group is first looked for
            self._read_number()
        for _ in range(10):  # the first request may be what creates it
            topic = self._call(lambda: producer.list_topics(name, self._timeout)).topics[name]
            if not topic.error:
                return
            producer.poll(WAIT_SECS)
        if name == self._options.topic:
            raise Unavailable(f"cannot write to the topic {name}: {topic.error.str()}")
        raise Unavailable(
            f"cannot keep the sink's number under the topic {name}: {topic.error.str()}."
            f" Set `number_topic` to one that it may read, {_OR_INEXACT}"
        )

    def _read_number(self) -> int | None:
        # Not with an AdminClient, which crashes the process if the coordinator has moved.
        own = {"group.id": self._id, "isolation.level": "read_committed"}
        consumer = self._connection.open(Consumer, {}, own)
        return self._call(lambda: _committed(consumer, self._number_topic, self._timeout))

    def _store_number(self) -> None:
        self._delivery.producer.begin_transaction()
        self._commit(self._number.own)

    def _send(
        self, records: Records, pieces: list[Sequence[int]]
    ) -> tuple[list[Sequence[int]], dict[int, RowFailure], bool]:
        """Begin a transaction, and send the pieces one by one, halving any that is refused.

        Return those that passed, the bad rows, and whether the open transaction holds all rows.
        """
        self._delivery.producer.begin_transaction()
        to_try, whole, refused, must_abort = deque(pieces), True, False, False
        passed: list[Sequence[int]] = []
        failures: dict[int, RowFailure] = {}
        while to_try:
            rows = to_try.popleft()
            try:
                if must_abort:
                    self._call(lambda: self._delivery.producer.abort_transaction(self._timeout))
                    self._delivery.producer.begin_transaction()
                attempt = self._attempt(
                    records.pick(rows) if len(rows) < len(records[0]) else records
                )
            except KafkaException:
                if not refused:
                    raise
                self._start_over()
                self._delivery.producer.begin_transaction()
                refused = must_abort = False
                to_try.appendleft(rows)
                continue
            if not (must_abort := any(attempt)):
                passed.append(rows)
                continue
            whole, refused = False, True
            failures |= {rows[at]: failure for at, failure in attempt.failures.items()}
            if attempt.suspects or attempt.dropped:
                rest = [row for row in rows if row not in failures]
                middle = len(rest) // 2 if attempt.suspects else 0
                to_try.extendleft(filter(None, (rest[middle:], rest[:middle])))
        return passed, failures, whole

    def _attempt(self, records: Records) -> Attempt:
        attempt = self._delivery.attempt(records)
        if attempt.dropped and not attempt.failures and not attempt.suspects:
            attempt = self._blame_for_drop(records)
        for reason, kind in attempt.failures.values():
            if kind != "never":
                raise Unavailable(reason)
        return attempt

    def _blame_for_drop(self, records: Records) -> Attempt:
        """The transaction failed with no word on any record. The next call on it says why."""
        try:
            self._send_number(self._number.own)
        except KafkaException as error:
            if error.args[0].name() != "TOPIC_AUTHORIZATION_FAILED":
                raise
            rows = list(range(len(records.topics)))
            if len(set(records.topics)) > 1:
                return Attempt({}, rows, True)
            failure = self._delivery.failure(error.args[0], records.topics[0])
            return Attempt(dict.fromkeys(rows, failure), [], False)
        raise Unavailable("the Kafka client dropped records")

    def _send_number(self, number: int) -> None:
        offsets, producer = [TopicPartition(self._number_topic, 0, number)], self._delivery.producer
        self._call(
            lambda: producer.send_offsets_to_transaction(offsets, self._group, self._timeout)
        )

    def _commit(self, number: int) -> None:
        self._send_number(number)
        self._number.committing(number)
        self._call(lambda: self._delivery.producer.commit_transaction(self._timeout))
        self._number.committed()
        self._refresh_at = time.monotonic() + REFRESH_SECS

    def _call(self, blocking: Callable[[], Result]) -> Result:
        """Make the call on another thread, since this one has tuples to keep from timing out."""
        future: Future[Result] = Future()

        def run() -> None:
            try:
                future.set_result(blocking())
            except Exception as error:
                future.set_exception(error)

        Thread(target=run, daemon=True).start()
        # After a broker's restart, `send_offsets_to_transaction` can ignore its time-out for ever.
        deadline = time.monotonic() + self._timeout + _OVERDUE_SECS
        while wait([future], WAIT_SECS).not_done:
            if time.monotonic() > deadline:
                raise Unavailable(self._connection.unreachable())
            self._keep_waiting()
            self._delivery.listen()
        self._keep_waiting()
        return future.result()


def _committed(consumer: Consumer, topic: str, timeout: float) -> int | None:
    """This closes the consumer."""
    deadline = time.monotonic() + timeout
    try:
        while True:
            left = max(deadline - time.monotonic(), WAIT_SECS)
            try:
                raise_any_error(found := consumer.committed([TopicPartition(topic, 0)], left))
                return found[0].offset if found[0].offset >= 0 else None
            except KafkaException as error:
                if "COORDINATOR" not in error.args[0].name() or left == WAIT_SECS:
                    raise
            time.sleep(WAIT_SECS)
    finally:
        consumer.close()


def _metadata_of(group: str) -> Any:
    """Only a consumer can make this. With no brokers, it connects to nothing."""
    consumer = Consumer({"group.id": group, "log_level": 0})
    try:
        return consumer.consumer_group_metadata()
    finally:
        consumer.close()
