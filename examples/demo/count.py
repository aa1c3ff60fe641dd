from collections import Counter
from typing import Any

from anybolt_client import Batch, Bolt


class Count(Bolt):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.totals: Counter[str] = Counter()

    def process_columns(self, batch: Batch) -> None:
        self.totals.update(batch.column("word"))

    def cleanup(self) -> None:
        for word, count in self.totals.most_common(12):
            self.emit([word, count])


Count().run()
