"""The components of this folder's topologies. The first argument picks a class."""

import os
import sys
import time
from zlib import crc32

from anybolt_client import Bolt, NeverRetry, Spout, Unavailable
from anybolt_client.errors import abort_run

MARKUP = "<img src=x onerror=alert(1)><b id=injected>\x1b[2J</b>"


class Numbers(Spout):
    """A plain spout: the worker does not retry its tuples. It is never done."""

    def initialize(self, conf, context):
        self.number, self.limit, self.due = 0, conf.get("limit"), 0

    def next_tuple(self):
        if self.number != self.limit and time.monotonic() >= self.due:
            self.number, self.due = self.number + 1, time.monotonic() + 0.02
            self.emit([self.number, MARKUP], tup_id=self.number)


class Pass(Bolt):
    def process(self, tup):
        self.emit(tup.values)


class Slow(Bolt):
    def process(self, tup):
        time.sleep(0.1)


def is_refused(number):
    """The third, and one in three with no period, so that a trace cannot fall in step."""
    return number == 3 or crc32(b"%d" % number) % 3 == 0


class Picky(Bolt):
    def process(self, tup):
        if is_refused(tup.values[0]):
            raise ValueError(tup.values[1])


def price(item, ts):
    if item == "bomb":
        abort_run("the price list is gone")
    if item.startswith("offline"):
        raise Unavailable(f"the shop is shut for {item}")
    if item == "broken":
        raise NeverRetry("it is in pieces")
    if item.startswith("fig") and not os.path.exists("mended"):
        raise NeverRetry(f"no price for {item!r}")
    return item, ts


if __name__ == "__main__":
    globals()[sys.argv[1]]().run()
