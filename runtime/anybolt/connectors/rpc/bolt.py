"""What `rpc_results` runs."""

from typing import Any

import msgspec

from anybolt.connectors.rpc.spec import ANSWERS, ResultsOptions
from anybolt.topology.builtin import OPTIONS_KEY
from anybolt_client import Batch, Bolt


class Results(Bolt):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._field = msgspec.convert(conf[OPTIONS_KEY], ResultsOptions).field or 1

    def process_columns(self, batch: Batch) -> None:
        self.emit_columns([batch.column(0), batch.column(self._field)], stream=ANSWERS)


if __name__ == "__main__":
    Results().run()
