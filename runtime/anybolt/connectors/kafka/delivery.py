"""Sends records, waits for the broker, and finds out which of them failed and why."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from anybolt.connectors.kafka.connection import Connection
from anybolt.connectors.kafka.encoding import Records
from anybolt.connectors.kafka.spec import WriteOptions
from anybolt.connectors.sink import RowFailure

WAIT_SECS = 0.2
_DEFAULTS = {
    "enable.idempotence": True,
    "acks": "all",
    "delivery.report.only.error": True,
    "linger.ms": 10,  # so the broker stores a large group while it is queued. A flush does not wait
    "partitioner": "murmur2_random",  # a key goes where Java's client would put it
    "queue.buffering.max.messages": 1_000_000,
    "topic.metadata.propagation.max.ms": 5000,
}
_TIMEOUT_MS = 15_000
_TIMEOUT_SETTINGS = ("delivery.timeout.ms", "message.timeout.ms")  # aliases
# For these a broker refuses a whole message set, so the bad record is found by bisection.
_BAD_RECORD = ("MSG_SIZE_TOO_LARGE", "RECORD_LIST_TOO_LARGE", "INVALID_RECORD", "INVALID_TIMESTAMP")
_BAD_TOPIC = (
    "UNKNOWN_TOPIC_OR_PART",
    "_UNKNOWN_TOPIC",
    "TOPIC_EXCEPTION",
    "TOPIC_AUTHORIZATION_FAILED",
)
# Once one record fails, so does its transaction, and the others are dropped.
_DROPPED = ("_PURGE_QUEUE", "_PURGE_INFLIGHT", "_STATE")


class Attempt(NamedTuple):
    failures: dict[int, RowFailure]
    suspects: list[int]  # rows that were refused together, perhaps for one of them
    dropped: bool  # some were not tried, since their transaction had failed


def timeout_ms(options: WriteOptions) -> int:
    """How long the broker may be silent before that is an outage. 0 is for ever."""
    given = [value for name, value in options.settings.items() if name.endswith(_TIMEOUT_SETTINGS)]
    return int(given[-1]) if given and given[-1].isdecimal() else _TIMEOUT_MS


class Delivery:
    """One thread uses it. While it waits for the broker, it calls `keep_waiting` now and then."""

    def __init__(
        self,
        connection: Connection,
        options: WriteOptions,
        keep_waiting: Callable[[], None],
        more_defaults: Mapping[str, Any] | None = None,
    ) -> None:
        self._connection = connection
        self._topic_is_fixed = options.topic is not None
        self._keep_waiting = keep_waiting
        # The callback must not refer to `self`, or a producer that is dropped would stay open.
        self._reports: dict[tuple[Any, ...], KafkaError] = {}
        defaults = _DEFAULTS | {"on_delivery": partial(_note_failure, self._reports)}
        if "delivery.timeout.ms" not in options.settings:
            defaults["message.timeout.ms"] = _TIMEOUT_MS
        self.producer = connection.open(Producer, {**defaults, **(more_defaults or {})})

    def listen(self) -> None:
        """Let librdkafka report errors while there is nothing to send."""
        self.producer.poll(0)

    def send(self, records: Records) -> dict[int, RowFailure]:
        """Outside a transaction: return the rows that the broker did not store."""
        failures, suspects, _ = self.attempt(records)
        middle = len(suspects) // 2
        for rows in filter(None, (suspects[:middle], suspects[middle:])):
            failures |= {rows[at]: it for at, it in self.send(records.pick(rows)).items()}
        return failures

    def attempt(self, records: Records) -> Attempt:
        refused_here = self._produce(records)
        self._flush()
        errors = dict(refused_here)
        # A report does not name its row, so equal records fail together. At worst one repeats.
        for row, identity in enumerate(starmap(_identity, zip(*records)) if self._reports else ()):
            if (error := self._reports.get(identity)) is not None:
                errors.setdefault(row, error)
        self._reports.clear()
        failures, suspects, dropped = {}, [], False
        for row, error in errors.items():
            if error.name() in _DROPPED:
                dropped = True
            elif error.name() in _BAD_RECORD and row not in refused_here and records.values[1:]:
                suspects.append(row)
            else:
                failures[row] = self.failure(error, records.topics[row])
        return Attempt(failures, suspects, dropped)

    def _produce(self, records: Records) -> dict[int, KafkaError]:
        """Queue the records, and return those that librdkafka itself refuses."""
        refused = {}
        done: list[None] = []
        rows = zip(*records)
        again: list[tuple[Any, ...]] = []
        while len(done) < len(records.values):
            try:
                # After an exception, `done` keeps its length and `rows` its place.
                done.extend(starmap(self.producer.produce, again or rows))
            except BufferError:
                if len(self.producer) or not again:
                    self._flush()
                    again = [tuple(column[len(done)] for column in records)]
                    continue
                refused[len(done)] = KafkaError(KafkaError.MSG_SIZE_TOO_LARGE)
                done.append(None)
            except KafkaException as error:
                refused[len(done)] = error.args[0]
                done.append(None)
            again = []
        return refused

    def _flush(self) -> None:
        while self.producer.flush(WAIT_SECS):
            self._keep_waiting()
        self._keep_waiting()

    def failure(self, error: KafkaError, topic: str) -> RowFailure:
        name = error.name()
        if name == "_MSG_TIMED_OUT":
            return RowFailure(self._connection.unreachable(), "unavailable")
        # A fixed topic that is bad fails every tuple, so that is an outage.
        permanent = name in _BAD_RECORD or (name in _BAD_TOPIC and not self._topic_is_fixed)
        reason = f"cannot write to the topic {topic}: {error.str()}"
        return RowFailure(reason, "never" if permanent else "unavailable")


def _note_failure(
    reports: dict[tuple[Any, ...], KafkaError], error: KafkaError | None, record: Message
) -> None:
    if error is not None:
        identity = _identity(record.topic(), record.value(), record.key())
        if identity not in reports or error.name() not in _DROPPED:
            reports[identity] = error


def _identity(*parts: str | bytes | None) -> tuple[bytes, ...]:
    return tuple(part.encode() if isinstance(part, str) else part or b"" for part in parts)
