from collections import Counter
from typing import Any

from anybolt_client import Bolt, Tuple


class Count(Bolt):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.totals: Counter[str] = Counter()

    def process(self, tup: Tuple) -> None:
        self.totals[tup["word"]] += 1

    # Called once, when the input has ended.
    def cleanup(self) -> None:
        for word, count in self.totals.items():
            self.emit([word, count])


if __name__ == "__main__":
    Count().run()
