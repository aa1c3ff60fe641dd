"""Adds each payment to its customer's total."""

from anybolt_client import Bolt, Tuple


class Totals(Bolt):
    def process(self, tup: Tuple) -> None:
        customer = tup["customer"]
        self.state[customer] = total = self.state.get(customer, 0) + tup["cents"]
        self.emit([customer, total])


Totals().run()
