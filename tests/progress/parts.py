"""The components of this folder's topologies. The first argument picks one."""

import os
import sys
import time

from anybolt_client import Bolt, NeverRetry, Unavailable


class Gate(Bolt):
    """It is in an outage while the file `down` exists."""

    def process(self, tup):
        if os.path.exists("down"):
            raise Unavailable("the gate is down")
        if tup.values[0] % 2:
            raise NeverRetry("it is odd")


class Brake(Bolt):
    """It is slow until the file `go` exists."""

    def process(self, tup):
        if not os.path.exists("go"):
            time.sleep(0.001)


if __name__ == "__main__":
    globals()[sys.argv[1]]().run()
