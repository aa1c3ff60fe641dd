"""The job as an anybolt bolt, in columns or, with the argument `tuples`, a tuple at a time."""

import sys

from anybolt_client import Batch, Bolt, Tuple


class ByColumns(Bolt):
    def process_columns(self, batch: Batch) -> None:
        values = [value.upper() for value in batch.column("value")]
        self.emit_columns([batch.column("key"), values])


class ByTuples(Bolt):
    def process(self, tup: Tuple) -> None:
        key, value = tup.values
        self.emit([key, value.upper()])


(ByTuples if sys.argv[1] == "tuples" else ByColumns)().run()
