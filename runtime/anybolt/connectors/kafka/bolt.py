"""The built-in bolt `write_kafka`."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from anybolt.connectors.handshake import options_in, setting
from anybolt.connectors.kafka.connection import Connection
from anybolt.connectors.kafka.delivery import Delivery
from anybolt.connectors.kafka.encoding import Records, encode
from anybolt.connectors.kafka.spec import WriteOptions
from anybolt.connectors.sink import RowFailure, Sink
from anybolt_client import Batch


class WriteKafka(Sink[Records]):
    """The thread that commits groups owns the producer, and waits for the broker once a group."""

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._options = options_in(conf, WriteOptions)
        connection = Connection(self, self._options)
        self._delivery = Delivery(connection, self._options, self.keep_waiting)
        patience = min(setting(conf, "message_timeout_secs") / 8, 1)
        self._thread = self.start(patience, self._delivery.listen, connection.conceal)

    def encode(self, batch: Batch) -> Records:
        return encode(self._options, dict(zip(batch.fields, batch.columns)))

    def commit(self, group: Sequence[Records]) -> dict[int, RowFailure]:
        columns = (list(chain.from_iterable(parts)) for parts in zip(*group))
        return self._delivery.send(Records(*columns))

    def cleanup(self) -> None:
        """The run has given up on any tuple that is still held, so this does not wait long."""
        self.groups.close()
        self._thread.join(self.patience)


if __name__ == "__main__":
    WriteKafka().run()
