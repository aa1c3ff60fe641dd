"""What the spout and the bolt share: making a librdkafka client, and reporting its errors."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from anybolt.connectors.kafka.spec import ClientOptions
from anybolt.connectors.system import crash
from anybolt_client import Component

Client = TypeVar("Client")

# How soon new topics and partitions are noticed.
REFRESH_SETTING, REFRESH_MS = "topic.metadata.refresh.interval.ms", 10_000

_OFFSET_RESET = re.compile(r"(\S+) \[(\d+)\]: offset reset \(at offset (\d+)")
_SECS_BETWEEN_WARNINGS = 10.0
_UNREACHABLE = ("_TRANSPORT", "_RESOLVE", "_SSL", "_AUTHENTICATION")  # names of KafkaErrors
_NOT_ALLOWED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)
_HEARD_ELSEWHERE = ("FAIL", "TXNERR", "GETPID")  # by `report`, or by the call that fails
_DEFAULTS = {
    "client.id": "anybolt",
    "reconnect.backoff.max.ms": 2000,
    REFRESH_SETTING: REFRESH_MS,
}


class Connection:
    def __init__(self, component: Component, options: ClientOptions, renews: bool = False) -> None:
        """`renews`: the owner hears of a client's end from its calls, and opens another."""
        self._renews = renews
        self._component = component
        self._options = options
        self._warned: dict[object, float] = {}
        self._last_cause = ""
        # For a consumer that has jumped from an offset. librdkafka tells this only to its log.
        self.on_reset: Callable[[tuple[str, int], int], None] = lambda partition, offset: None

    def open(
        self,
        make: Callable[[dict[str, Any]], Client],
        defaults: Mapping[str, Any],
        fixed: Mapping[str, Any] | None = None,
    ) -> Client:
        """The user's settings replace `defaults`, but not `fixed`."""
        own = {"bootstrap.servers": self._options.servers, "error_cb": self.report, "logger": self}
        settings = dict(self._options.settings)
        settings.pop("delivery.report.only.error", None)  # always on; as text it is refused
        try:
            return make({**_DEFAULTS, **defaults, **settings, **own, **(fixed or {})})
        except (KafkaException, TypeError, ValueError) as error:
            self.abort(f"librdkafka refuses `settings`: {text_of(error)}")

    def abort(self, reason: str) -> NoReturn:
        self._component.abort_run(reason)

    def warn(self, text: str, kind: object) -> None:
        """Warnings of one kind come seldom."""
        if (now := time.monotonic()) >= self._warned.get(kind, now):
            self._warned[kind] = now + _SECS_BETWEEN_WARNINGS
            self._component.log(text, "warn")

    def unreachable(self) -> str:
        return f"cannot reach Kafka at {self._options.servers}{self._last_cause}"

    def abort_if_not_allowed(self, error: KafkaError) -> None:
        if error.code() in _NOT_ALLOWED:
            self.abort(f"Kafka refuses access: {error.str()}")

    def report(self, error: KafkaError) -> None:
        """librdkafka recovers by itself from most errors."""
        name, text = error.name(), error.str()
        if self._renews and (error.fatal() or error.code() in _NOT_ALLOWED):
            return
        self.abort_if_not_allowed(error)
        # After a failed fetch of offsets, it would leave its partitions unread for ever.
        if error.fatal() or text.startswith("Failed to fetch committed offset"):
            crash(f"the Kafka client cannot go on: {text}")
        # A connection that is lost while logging in has this name too, so the text decides.
        if name == "_AUTHENTICATION" and "SASL authentication error" in text:
            self.abort(f"Kafka at {self._options.servers} refuses the credentials: {text}")
        if name in _UNREACHABLE:
            self._last_cause = f": {text}"
            self.warn(f"{self.unreachable()}. Still trying", "unreachable")
        elif name != "_ALL_BROKERS_DOWN":
            self.warn(f"Kafka: {text}", error.code())

    def log(self, level: int, template: str, facility: str, client: str, text: str) -> None:
        """Called as a `logging.Logger` would be."""
        line = f"librdkafka {facility}: {text}"
        if facility == "OFFSET" and level >= 30 and (reset := _OFFSET_RESET.search(text)):
            self.on_reset((reset[1], int(reset[2])), int(reset[3]))
        elif "debug" in self._options.settings:
            self._component.log(line, "info")
        elif level >= 30 and facility not in _HEARD_ELSEWHERE:
            self.warn(line, facility)


def text_of(error: Exception) -> str:
    return error.args[0].str() if isinstance(error, KafkaException) else str(error)


def raise_any_error(results: Sequence[TopicPartition]) -> None:
    for result in results:
        if result.error:
            raise KafkaException(result.error)
