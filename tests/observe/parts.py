"""The components of this folder's topologies. The first argument picks one."""

import sys
import time

from anybolt_client import Bolt, Spout

MARKUP = "<img src=x onerror=alert(1)><b id=injected>\x1b[2J</b>"


class Numbers(Spout):
    """It never says that it is done, even at its limit."""

    def initialize(self, conf, context):
        self.number, self.limit = 0, conf.get("limit")

    def next_tuple(self):
        if self.number != self.limit:
            self.number += 1
            self.emit([self.number, MARKUP], tup_id=self.number)


class Fan(Bolt):
    def process(self, tup):
        for _ in range(3):
            self.emit(tup.values)


class Slow(Bolt):
    def process(self, tup):
        time.sleep(0.1)


class Forgetful(Bolt):
    auto_ack = False

    def process(self, tup):
        pass


class Picky(Bolt):
    def process(self, tup):
        self.report_metric('seen "so far"\n', 1)
        if tup.values[0] % 10 == 0:
            raise ValueError(tup.values[1])


class Wordy(Bolt):
    """Its last lines are more than a socket's buffer holds."""

    def process(self, tup):
        self.logger.warning("hello")

    def cleanup(self):
        for number in range(500):
            self.logger.warning(f"goodbye {number} {'.' * 1000}")


if __name__ == "__main__":
    globals()[sys.argv[1]]().run()
