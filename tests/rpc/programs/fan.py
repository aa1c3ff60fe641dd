"""Passes on each order of a call, on the function's stream. It never settles `hold`."""

from anybolt_client import Bolt


class Fan(Bolt):
    auto_ack = False

    def process(self, tup):
        request, orders = tup.values
        for order in orders:
            if order != "hold":
                self.emit([request, order], stream=tup.stream)
        if "hold" not in orders:
            self.ack(tup)


Fan().run()
