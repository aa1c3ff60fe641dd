"""Long columns are packed by msgspec where it is installed, to the very same bytes."""

import dataclasses
import datetime
import decimal
import enum
import sys

import numpy as np
import pytest

from anybolt_bridge.errors import BadValueError
from anybolt_client import values
from anybolt_client.values import Codec, ExtType


class Labelled(enum.StrEnum):
    ONE = "label"

    def __new__(cls, label):
        member = str.__new__(cls, label)
        member._value_ = "other"
        return member


@dataclasses.dataclass
class Money:
    cents: int

    def __radd__(self, other):
        return other + self.cents


PLAIN = ["é", "x" * 40, 5, -(2**63), 2**64 - 1, True, None, 1.5, float("nan"), b"x", [], {}]
ODD = [2**70, "\ud800", Labelled.ONE, Money(1), set(), (), [1], bytearray(b"x"), ExtType(20, b"")]
ODD += [datetime.date.min, decimal.Decimal(1), np.int64(1), np.str_("a"), np.float64(1), object()]


def outcome(codec, column):
    try:
        return codec.pack_column(column)
    except BadValueError as error:
        return str(error)


@pytest.mark.parametrize("usual", ["a", 1, 0.5, None])
def test_a_long_column_packs_as_it_does_before_msgspec_is_loaded(usual):
    seasoned = Codec({})
    assert seasoned.pack_flat([0] * 500_000)
    for value in PLAIN + ODD:
        column = [usual] * 50 + [value]
        assert Codec({}).pack_flat(column) is None
        assert outcome(seasoned, column) == outcome(Codec({}), column)
    assert all(seasoned.pack_flat([usual] * 50 + [value]) for value in PLAIN)


def test_msgspec_is_not_needed(monkeypatch):
    monkeypatch.setitem(sys.modules, "msgspec.msgpack", None)
    monkeypatch.setattr(values, "_quick_encoder", values._quick_encoder.__wrapped__)
    assert Codec({}).pack_column([0] * 500_000).endswith(bytes(500_000))


def test_every_value_is_looked_at_even_after_an_empty_text():
    assert Codec({}).is_plain(["", "a"]) and not Codec({}).is_plain(["", "a", object()])
