"""The built-in bolt `rpc_results`."""

from typing import Any

from anybolt.connectors.handshake import options_in
from anybolt.connectors.rpc.spec import ANSWERS, ResultsOptions
from anybolt_client import Batch, Bolt


class RpcResults(Bolt):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._field = options_in(conf, ResultsOptions).field or 1

    def process_columns(self, batch: Batch) -> None:
        self.emit_columns([batch.column(0), batch.column(self._field)], stream=ANSWERS)


if __name__ == "__main__":
    RpcResults().run()
