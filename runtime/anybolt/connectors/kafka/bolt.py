"""The built-in bolt `write_kafka`.

A thread owns the producer. It sends all that gathered during its last round, waits for the broker
once, and settles those tuples. So a slow link makes rounds larger, and not the bolt slower.
"""

import time
from collections import defaultdict
from itertools import chain
from threading import Condition
from typing import Any

import msgspec

from anybolt.connectors.kafka.connection import Connection
from anybolt.connectors.kafka.delivery import Delivery, Failure
from anybolt.connectors.kafka.encoding import Records, encode
from anybolt.connectors.kafka.spec import WriteOptions
from anybolt.topology.builtin import OPTIONS_KEY
from anybolt.topology.model import config_key
from anybolt_client import Batch, Bolt, Tuple

_MOST_QUEUED = 32_768
_IDLE_SECS = 0.2


class WriteKafka(Bolt):
    auto_ack = False

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._options = msgspec.convert(conf[OPTIONS_KEY], WriteOptions)
        self._patience = min(conf[config_key("message_timeout_secs")] / 8, 1)
        self._changed = Condition()
        self._queued: list[tuple[Batch, Records]] = []
        self._sending: list[tuple[Batch, Records]] = []
        self._queued_rows = 0
        self._extended = 0.0
        self._closing = False
        connection = Connection(self, self._options)
        self._delivery = Delivery(connection, self._options, self._keep_waiting)
        self._thread = connection.in_background(self._send_rounds)

    def process_columns(self, batch: Batch) -> None:
        try:
            records = encode(self._options, dict(zip(batch.fields, batch.columns)))
        except ValueError as error:
            if len(batch) == 1:
                self.fail(batch, str(error), kind="never", alone=True)
            else:
                self.process_columns(batch[: len(batch) // 2])
                self.process_columns(batch[len(batch) // 2 :])
            return
        with self._changed:
            self._queued.append((batch, records))
            self._queued_rows += len(batch)
            self._changed.notify()
            # This slows the worker down. Not for ever: a tuple still unread cannot be extended.
            self._changed.wait_for(lambda: self._queued_rows < _MOST_QUEUED, self._patience)

    def cleanup(self) -> None:
        """Whatever is still held here, the run has given up on."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join(self._patience)

    def _send_rounds(self) -> None:
        while not self._closing:
            with self._changed:
                self._changed.wait_for(lambda: self._queued or self._closing, _IDLE_SECS)
                self._sending, self._queued, self._queued_rows = self._queued, [], 0
                self._changed.notify()
            if not self._sending:
                self._delivery.listen()
                continue
            batches, parts = zip(*self._sending)
            records = Records(*(list(chain.from_iterable(columns)) for columns in zip(*parts)))
            self._settle(batches, self._delivery.send(records))

    def _settle(self, batches: tuple[Batch, ...], failures: dict[int, Failure]) -> None:
        failed: dict[Failure, list[Tuple]] = defaultdict(list)
        for row, tup in enumerate(chain.from_iterable(batches) if failures else ()):
            if row in failures:
                failed[failures[row]].append(tup)
        for (reason, kind), tuples in failed.items():
            self.fail(tuples, reason, kind, alone=kind == "never")
        self.ack(batches)  # the first verdict on a tuple stands

    def _keep_waiting(self) -> None:
        if (now := time.monotonic()) - self._extended > self._patience:
            self._extended = now
            with self._changed:
                held = [batch for batch, _ in self._sending + self._queued]
            self.extend(held)


if __name__ == "__main__":
    WriteKafka().run()
