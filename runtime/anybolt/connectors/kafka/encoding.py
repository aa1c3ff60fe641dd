"""Turns columns into records. No I/O, and no bytecode per tuple for columns of one kind."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from msgspec import json

from anybolt.connectors.kafka.spec import TOPIC_NAME, TOPIC_RULE, WriteOptions

Column = list[Any]

_AS_THEY_ARE = frozenset({str, bytes, type(None)})


class Records(NamedTuple):
    """Columns, in the order of `Producer.produce`'s arguments. Text will go as UTF-8."""

    topics: Column
    values: Column
    keys: Column

    def pick(self, rows: Sequence[int]) -> "Records":
        return Records(*([column[row] for row in rows] for column in self))


def encode(options: WriteOptions, columns: Mapping[str, Column]) -> Records:
    """Raises ValueError if any row cannot be written."""
    if isinstance(options.value, list):
        rows = zip(*(columns[field] for field in options.value))
        values = _json(list(map(dict, map(zip, repeat(options.value), rows))), "value")
    elif options.format == "json":
        values = _json(columns[options.value], "value")
    else:
        values = _auto(columns[options.value], "value")
    key = "key" if options.key is True else options.key
    keys = _auto(columns[key], "key") if key and key in columns else [None] * len(values)
    if not options.topic_field:
        return Records([options.topic] * len(values), values, keys)
    topics = columns[options.topic_field]
    for topic in set(topics) if set(map(type, topics)) == {str} else topics:
        if type(topic) is not str or not TOPIC_NAME.fullmatch(topic):
            raise ValueError(f"{topic!r:.300} cannot be a topic: {TOPIC_RULE}")
    return Records(topics, values, keys)


def _auto(column: Column, part: str) -> Column:
    types = set(map(type, column))
    if types <= _AS_THEY_ARE:
        return column
    if types.isdisjoint(_AS_THEY_ARE):
        return _json(column, part)
    return [value if type(value) in _AS_THEY_ARE else _json([value], part)[0] for value in column]


def _json(column: Column, part: str) -> Column:
    """Null stays null, so that a tombstone stays one."""
    try:
        encoded = list(map(json.encode, column))
        # The encoder would quietly turn NaN into null, and bytes into base64.
        exact = list(map(json.decode, encoded)) == column
    except TypeError:
        exact = False
    if not exact:
        raise ValueError(
            f"JSON cannot carry the {part}: it holds bytes, NaN, an infinity, a custom type"
            " or a map key that is not text"
        )
    if None in column:
        return [None if value is None else data for value, data in zip(column, encoded)]
    return encoded
