"""Counts each key, and stores every kind of key and value at the first tuple."""

import time

from anybolt_client import Bolt, ExtType

VALUES = {
    "null": None,
    "booleans": [True, False],
    "integers": [0, -1, 2**63, -(2**100)],
    "floats": [1.0, -0.0, 0.1, float("nan"), float("inf")],
    "text": "é\n\0\u2028🙂",
    "bytes": b"\0\xff",
    "maps": [{"a": {"b": []}}, {1: 2}, {"$bytes": "not a tag"}],
    "custom": ExtType(16, b"xy"),
}
KEYS = [None, -7, 2**70, 0.5, b"\xff", ("list", 1, (2,))]


class Values(Bolt):
    def process(self, tup):
        state = self.state
        state[tup["key"]] = state.get(tup["key"], 0) + 1
        if tup["n"] == 1:
            time.time = lambda: 1e9  # Expiries must not depend on when the test runs.
            state.update(VALUES | dict.fromkeys(KEYS, "odd key") | {"deleted": 1})
            state.set("expired", 1, ttl=60)
            state.set("expires", 1, ttl=9e9)
        elif tup["n"] == 4:
            del state["deleted"]

    def cleanup(self):
        for key, value in self.state.items() if self.input_ended else ():
            self.emit([key, value])


Values().run()
