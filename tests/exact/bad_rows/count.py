"""Each way to write a bolt. It counts a row before it finds that the row is bad."""

import sys

from anybolt_client import BatchingBolt, Bolt, ExtType, NeverRetry, WindowBolt

SHAPE, FAULT = sys.argv[1:]


def check(bolt, tup, anchors=None):
    if not tup["bad"]:
        return
    if FAULT == "fail":
        bolt.fail(tup, "it is bad", "never")
    elif FAULT == "emit":
        bolt.emit([{"a set"}], anchors=anchors)
    elif FAULT == "key":  # Only the worker knows that this cannot be grouped.
        bolt.emit([ExtType(16, b"")], anchors=anchors)
    else:
        raise (NeverRetry if FAULT == "never" else ValueError)("it is bad")


def count(bolt, tups, anchors=None):
    for tup in tups:
        if bolt.state_directory():
            bolt.state["n"] = bolt.state.get("n", 0) + 1
        check(bolt, tup, anchors)


class Each(Bolt):
    def process(self, tup):
        count(self, [tup])


class Columns(Bolt):
    def process_columns(self, batch):
        count(self, batch, batch)


class Batching(BatchingBolt):
    batch_size, secs_between_batches = 7, 0.01

    def process_batch(self, key, tups):
        count(self, tups)


class Holding(Bolt):
    auto_ack = False

    def initialize(self, conf, context):
        self.held = []

    def process(self, tup):
        self.held.append(tup)
        if len(self.held) == 7:
            self.flush()

    def flush(self):
        held, self.held = self.held, []
        count(self, held, held)
        self.ack(held)


class Window(WindowBolt):
    by, size, slide = "time", 2000, 1000

    def initial(self):
        return 0

    def fold(self, value, tup):
        check(self, tup)
        return value + 1

    def close_window(self, window):
        self.emit([window.value])


globals()[SHAPE.title()]().run()
