from anybolt_client import Bolt, Tuple


class Split(Bolt):
    # The emits are anchored to the input. It is acked on return, and fails on an exception.
    def process(self, tup: Tuple) -> None:
        for word in tup["line"].lower().split():
            self.emit([word])


if __name__ == "__main__":
    Split().run()
