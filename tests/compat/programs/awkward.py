"""Sends, passes on or judges awkward values, as ROLE says. awkward.js has the same values."""

import json
import os
import struct
from dataclasses import astuple, dataclass

from anybolt_client import Bolt, register_type


@dataclass
class Point:
    x: int
    y: int


VALUES = {
    "emoji": '👩‍👩‍👧 é\nend\n"\x00\u2028',
    "surrogate": "\ud83d",
    "bytes": b"\x00\xff\n",
    "nan": float("nan"),
    "infinity": float("-inf"),
    "big": [2**70, -(2**70), 2**64 - 1, 2**53 + 1, -(2**63)],
    "floats": [0.1, 1e-300, 0.30000000000000004],
    "nested": {"a": {"b": [{"__proto__": None, "": True}, [], {}]}},
    "number keys": {1: "one"},
    "point": Point(3, -4),
    "buried": {"in": [Point(1, 2), b"x"]},
}


class Sender(Bolt):
    def process(self, tup):
        self.emit([tup["name"], VALUES[tup["name"]]], stream=tup["receiver"])


class Relay(Bolt):
    def process(self, tup):
        assert not isinstance(tup["payload"], Point)
        self.emit(tup.values)


class Judge(Bolt):
    def process(self, tup):
        same = repr(tup["payload"]) == repr(VALUES[tup["name"]])
        with open("arrivals", "a") as file:
            file.write(json.dumps([tup.component, self.component_name, tup["name"], same]) + "\n")


if os.environ["ROLE"] != "Relay":
    layout = struct.Struct(">hh")
    register_type(
        "point", Point, lambda it: layout.pack(*astuple(it)), lambda it: Point(*layout.unpack(it))
    )
globals()[os.environ["ROLE"]]().run()
