"""Adds each payment to its customer's total once, however often it comes."""

from anybolt_client import Bolt, Tuple

REMEMBER_SECS = 7 * 24 * 3600  # longer than any outage after which a tuple could be replayed


class Totals(Bolt):
    def process(self, tup: Tuple) -> None:
        customer, seen = tup["customer"], ("seen", tup["file"], tup["offset"])
        if seen not in self.state:
            self.state.set(seen, True, ttl=REMEMBER_SECS)
            self.state[customer] = self.state.get(customer, 0) + tup["cents"]
        # A replay emits too, since it may be the emit that was lost.
        self.emit([customer, self.state[customer]])


Totals().run()
