from collections import Counter
from typing import Any

from anybolt_client import Bolt, Tuple


class Count(Bolt):
    auto_ack = auto_anchor = False

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.totals: Counter[str] = Counter()

    def process(self, tup: Tuple) -> None:
        word = tup["word"]
        self.totals[word] += 1
        self.emit([word, self.totals[word]], anchors=[tup])
        self.ack(tup)


Count().run()
