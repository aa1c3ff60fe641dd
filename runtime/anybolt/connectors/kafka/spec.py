"""The options of `read_kafka` and `write_kafka`, and the mistakes that can be made in them.

No message here shows the value of a setting, since any of them may be a secret.
"""

import os
import re
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Annotated, Literal

from msgspec import Meta, Struct

from anybolt.topology.connector import Connector, Mistakes, Streams, Surroundings
from anybolt.topology.problems import suggest

RECORD_FIELDS = ("topic", "partition", "offset", "key", "value")
SCHEMES = ("text", "bytes", "json")
TOPIC_NAME = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")
TOPIC_RULE = "a topic's name is 1 to 249 ASCII letters, digits, dots, dashes and underscores"

Name = Annotated[str, Meta(min_length=1)]
Names = Name | Annotated[list[Name], Meta(min_length=1)]
# For each setting: the values that it may be given, and why no other.
Reserved = Mapping[str, tuple[tuple[str, ...], str]]

_SECRET_SETTINGS = r"password|passphrase|secret|key\.pem|sasl\.username|\.config$"
_TRUE, _FALSE = ("true", "t", "1"), ("false", "f", "0")
_RESERVED: Reserved = dict.fromkeys(
    ("bootstrap.servers", "metadata.broker.list"), ((), "use the option `brokers`")
)
_RESERVED_IN_READING: Reserved = {
    **_RESERVED,
    **dict.fromkeys(
        ("enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store"),
        (_FALSE, "it would commit records that are not yet acked, and a crash would lose them"),
    ),
    "group.id": ((), "use the option `group`"),
    "auto.offset.reset": ((), "use the option `start`"),
    "enable.partition.eof": (_TRUE, "read_kafka needs to hear where each partition ends"),
}
_RESERVED_IN_WRITING: Reserved = {
    **_RESERVED,
    **dict.fromkeys(
        ("acks", "request.required.acks"),
        (("all", "-1"), "tuples would be acked before their records are safe"),
    ),
    "transactional.id": ((), "each task makes its own; the option `id_prefix` sets its start"),
    "delivery.report.only.error": (_TRUE, "write_kafka handles delivery reports itself"),
}


def _listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names


class ClientOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    brokers: Names
    settings: dict[str, str] = {}  # librdkafka's

    @property
    def servers(self) -> str:
        return ",".join(_listed(self.brokers))


class ReadOptions(ClientOptions, frozen=True, kw_only=True):
    topics: Names
    group: Name
    scheme: Name = "text"  # one of SCHEMES, "file.py:function" or "package.module:function"
    start: Literal["earliest", "latest"] = "earliest"
    stop_at_end: bool = False

    @property
    def topic_names(self) -> list[str]:
        return sorted(set(_listed(self.topics)))


class WriteOptions(ClientOptions, frozen=True, kw_only=True):
    topic: Name | None = None
    topic_field: Name | None = None
    value: Names = "value"  # several fields make a JSON object
    key: Name | bool = True  # True: the field `key`, if there is one
    format: Literal["auto", "json"] = "auto"
    exact: bool = True  # only with `state:`
    id_prefix: Name = "anybolt-"
    number_topic: Name | None = None


def _check_client(options: ClientOptions, reserved: Reserved) -> Mistakes:
    if find_spec("confluent_kafka") is None:
        yield "use", "this needs the `kafka` extra; install it with: pip install 'anybolt[kafka]'"
    if "@" in options.servers:
        yield "brokers", "give only HOST:PORT; sasl.username and sasl.password go under `settings`"
    for name, value in options.settings.items():
        # librdkafka also takes a topic's settings with this prefix.
        if rule := reserved.get(name.removeprefix("topic.")):
            allowed, why = rule
            if value.strip().lower() not in allowed:
                yield "settings", f"remove {name}: {why}"


def _check_scheme(scheme: str, directory: str) -> Iterator[str]:
    where, _, function = scheme.rpartition(":")
    if not where or not function.isidentifier():
        yield f"is no scheme, nor a function as in `file.py:name`. {suggest(scheme, SCHEMES)}"
    elif where.endswith(".py") and not os.path.isfile(os.path.join(directory, where)):
        yield f"there is no file {where} in {directory}"


def _check_read(options: ReadOptions, around: Surroundings) -> Mistakes:
    yield from _check_client(options, _RESERVED_IN_READING)
    for topic in options.topic_names:
        if not TOPIC_NAME.fullmatch(topic):
            yield "topics", f"{topic!r} cannot be a topic: {TOPIC_RULE}; list several as [a, b]"
    if options.scheme not in SCHEMES:
        for message in _check_scheme(options.scheme, around.directory):
            yield "scheme", message
    streams = around.component.streams
    if streams.keys() - {"default"}:
        yield "streams", "read_kafka emits only on the default stream; use `fields`"
    for field in streams.get("default", ()):
        if options.scheme in ("text", "bytes") and field not in RECORD_FIELDS:
            choices = f"choose from {', '.join(RECORD_FIELDS)}, or pick keys with `scheme: json`"
            yield "fields", f"read_kafka has no field {field!r}; {choices}"


def _read_streams(options: ReadOptions, around: Surroundings) -> Streams:
    return {"default": around.component.streams.get("default") or RECORD_FIELDS}


def _check_write(options: WriteOptions, around: Surroundings) -> Mistakes:
    yield from _check_client(options, _RESERVED_IN_WRITING)
    if (options.topic is None) == (options.topic_field is None):
        yield "topic", "give either `topic`, or `topic_field` to name the field that holds it"
    for option, topic in (("topic", options.topic), ("number_topic", options.number_topic)):
        if topic and not TOPIC_NAME.fullmatch(topic):
            yield option, f"{topic!r} cannot be a topic: {TOPIC_RULE}"
    idempotence = options.settings.get("enable.idempotence", "").strip().lower()
    if options.exact and around.has_state and idempotence in _FALSE:
        yield "settings", "transactions need enable.idempotence; remove it, or set `exact: false`"
    wanted = [("value", field) for field in _listed(options.value)]
    for option, field in (("key", options.key), ("topic_field", options.topic_field)):
        if isinstance(field, str):
            wanted.append((option, field))
    for (source, _), available in around.input_fields.items():
        for option, field in wanted:
            if field not in available:
                fix = f"set `{option}` to one of {', '.join(available)}"
                yield option, f"{source} has no field {field!r}; {fix}"


READ_KAFKA = Connector(
    modules={"spout": "anybolt.connectors.kafka.spout"},
    options=ReadOptions,
    streams=_read_streams,
    check=_check_read,
    stateless=lambda options: True,
    finite=lambda options: options.stop_at_end,
    secret_options=_SECRET_SETTINGS,
)
WRITE_KAFKA = Connector(
    modules={"bolt": "anybolt.connectors.kafka.bolt"},
    options=WriteOptions,
    check=_check_write,
    stateless=lambda options: True,
    is_sink=True,
    inexact=lambda options: None if options.exact else "it has `exact: false`",
    secret_options=_SECRET_SETTINGS,
)
