"""The same filter as a class, for a checkout that has no functions."""

from anybolt_client import Bolt, Tuple


class Served(Bolt):
    def process(self, tup: Tuple) -> None:
        if tup["status"] == 200:
            self.emit(tup.values[:3])


Served().run()
