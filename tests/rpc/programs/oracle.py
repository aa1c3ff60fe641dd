"""Each function is one way for a call to end."""

import os
from pathlib import Path

from anybolt_client import Bolt


class Oracle(Bolt):
    auto_ack = False

    def initialize(self, conf, context):
        self.held = []

    def process(self, tup):
        getattr(self, "on_" + tup.stream)(tup)
        if tup not in self.held:
            self.ack(tup)

    def on_echo(self, tup):
        self.emit(tup.values)

    def on_silent(self, tup):
        pass

    def on_twice(self, tup):
        self.emit(tup.values)
        self.emit(tup.values)

    def on_unanchored(self, tup):
        self.emit(tup.values, anchors=[])

    def on_regret(self, tup):
        self.emit(tup.values, need_task_ids=True)
        raise ValueError("changed my mind")

    def on_hold(self, tup):
        """Answers, says so by making the file that `args` names, and does not ack."""
        self.emit(tup.values, need_task_ids=True)
        self.held.append(tup)
        Path(tup["args"]).write_text(str(os.getpid()))

    def on_release(self, tup):
        self.ack(self.held)
        self.held = []
        self.emit(tup.values)


Oracle().run()
