"""The built-in bolt `write_kafka`."""

from itertools import chain
from typing import Any

from anybolt.connectors.handshake import options_in, setting
from anybolt.connectors.kafka.connection import Connection
from anybolt.connectors.kafka.delivery import Delivery
from anybolt.connectors.kafka.encoding import Records, encode
from anybolt.connectors.kafka.spec import WriteOptions
from anybolt.connectors.kafka.transactions import Transactions
from anybolt.connectors.sink import Group, RowFailure, Sink
from anybolt_client import Batch


class WriteKafka(Sink[Records]):
    """The thread that commits groups owns the producer, and waits for the broker once a group."""

    def wants_numbers(self, conf: dict[str, Any]) -> bool:
        return options_in(conf, WriteOptions).exact

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._options = options = options_in(conf, WriteOptions)
        sink = self.sink()
        connection = Connection(self, options, renews=sink is not None)
        self._writer: Transactions | Delivery
        if sink:
            self._writer = Transactions(connection, options, sink, self.keep_waiting)
            idle = self._writer.tend
        else:
            self._writer = Delivery(connection, options, self.keep_waiting)
            idle = self._writer.listen
        self.start(min(setting(conf, "message_timeout_secs") / 8, 1), idle)

    def encode(self, batch: Batch) -> Records:
        return encode(self._options, dict(zip(batch.fields, batch.columns)))

    def commit(self, group: Group[Records]) -> dict[int, RowFailure]:
        if isinstance(self._writer, Delivery):
            return self._writer.send(_joined(group.items)) if group.items else {}
        group.skip_to(self._writer.own_number(group.last))
        return self._writer.write(_joined(group.items), group.last) if group.items else {}

    def cleanup(self) -> None:
        """The run has given up on any tuple that is still held, so this does not wait long."""
        self.stop()


def _joined(items: list[Records]) -> Records:
    return Records(*(list(chain.from_iterable(parts)) for parts in zip(*items)))


if __name__ == "__main__":
    WriteKafka().run()
