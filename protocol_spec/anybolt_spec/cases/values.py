import json
from functools import partial
from typing import Any

from anybolt_bridge.values import MAX_DEPTH, ExtType
from anybolt_spec.cases.registry import bolt_case, spout_case
from anybolt_spec.roles import BoltHost, SpoutHost
from anybolt_spec.wire.classic import JsonWire

_TEXT = ["", " a  b ", "end", "a\nend\n", "\"q\" 'q' \\ \\n /", "$(x) `x` *", "\t\r\x00\x1f\x7f"]
_WIDE_TEXT = ["é", "名前", "😀", "\u2028\x85\ufeff"]
_INTEGERS = [0, -1, 127, 128, -33, 2**31, -(2**31) - 1, 2**32, 2**53 - 1, 1 - 2**53]
_BIG_INTEGERS = [2**53 + 1, 2**63 - 1, -(2**63), 2**64 - 1, 2**64, -(2**63) - 1, 2**70, -(10**40)]
_MAPS = [{}, {"a": {"b": [1, None]}}, {"": 1, "__proto__": 2, "1": 3, "command": "sync"}]
_DEEP = json.loads("[" * MAX_DEPTH + "]" * MAX_DEPTH)

_ROUND_TRIPS: list[tuple[str, str, str, list[Any]]] = [
    ("constants", "null and booleans", "", [None, True, False]),
    ("integers", "integers", "", _INTEGERS),
    ("floats", "floats", "", [1.0, 1.5, 0.1 + 0.2, -1e-7, 5e-324, 1.7976931348623157e308]),
    ("text", "awkward text", "", [*_TEXT, "17", "null"]),
    ("unicode", "text outside ASCII", "", _WIDE_TEXT),
    ("lists", "lists", "", [[], [[]], [1, "a", None, [2.5, [True]]]]),
    ("maps", "maps", "", _MAPS),
    ("deep", f"lists nested {MAX_DEPTH} deep", "", [_DEEP]),
    ("big-integers", "integers past 53 and 64 bits", "big-integers", _BIG_INTEGERS),
    ("surrogates", "a lone surrogate", "surrogates json", ["a\ud800", "\udc80"]),
    ("bytes", "bytes", "bytes binary", [b"", b"text", bytes(range(256)), [b"\xff"]]),
    ("nan", "NaN and the infinities", "nan binary", [float(x) for x in ("nan", "inf", "-inf")]),
    ("map-keys", "maps whose keys are not text", "map-keys binary", [{1: "a", "1": "b", None: 2}]),
]


def _round_trip(values: list[Any], host: BoltHost) -> None:
    host.start()
    for value in values:
        host.expect_values(host.do("echo", value).emits, [value])


for _name, _what, _needs, _values in _ROUND_TRIPS:
    _declare = bolt_case(f"values/{_name}", "V1", f"Passes on {_what}", f"program {_needs}")
    _declare(partial(_round_trip, _values))

bolt_case(
    "values/extension-types",
    "V3",
    "Passes on an extension that it does not know",
    "program extension-types binary",
)(partial(_round_trip, [ExtType(99, b""), ExtType(16, b"\x01\x02\x03"), [ExtType(111, bytes(16))]]))


@bolt_case("values/raw-utf8", "V1", "Reads text that is not escaped, as Storm's", "program json")
def raw_utf8(host: BoltHost) -> None:
    assert isinstance(host.wire, JsonWire)
    host.wire.escapes_text = False
    _round_trip(_WIDE_TEXT, host)


@spout_case("values/conf", "V1", "Hands `conf` to user code unchanged", "program")
def conf(host: SpoutHost) -> None:
    values = [*_TEXT, *_WIDE_TEXT, *_INTEGERS, *_MAPS, 0.1, None]
    host.begin(["emit", values, None])
    host.expect_values(host.pull(1), [values])


def _refuses(action: str, host: BoltHost) -> None:
    host.start()
    host.refuse(action)


for _name, _what, _needs in [
    ("unencodable", "a value that has no wire form", "unencodable"),
    ("nan", "NaN, which JSON lacks", "nan json"),
    ("bytes", "bytes, which JSON lacks", "bytes json"),
]:
    _title = f"Does not ack after an emit of {_what}"
    bolt_case(f"values/refuses-{_name}", "V2", _title, f"program {_needs}")(
        partial(_refuses, _name)
    )
