from typing import Any

from anybolt_client import Bolt, Tuple


class Report(Bolt):
    auto_ack = False

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.totals: dict[str, int] = {}

    def process(self, tup: Tuple) -> None:
        self.totals[tup["word"]] = tup["count"]
        self.ack(tup)

    def cleanup(self) -> None:
        for word, count in sorted(self.totals.items()):
            print(f"{word}: {count}")


Report().run()
