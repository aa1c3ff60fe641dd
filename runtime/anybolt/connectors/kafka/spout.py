"""The built-in spout `read_kafka`."""

from collections.abc import Sequence
from typing import Any

from confluent_kafka import Message

from anybolt.connectors.handshake import options_in, place_among_tasks, setting
from anybolt.connectors.kafka.connection import Connection
from anybolt.connectors.kafka.fetcher import Fetcher
from anybolt.connectors.kafka.schemes import Scheme
from anybolt.connectors.kafka.spec import ReadOptions
from anybolt.connectors.source import Accepted, Rejected
from anybolt_client import Spout


class ReadKafka(Spout):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._options = options = options_in(conf, ReadOptions)
        self._connection = Connection(self, options)
        try:
            self._scheme = Scheme(options.scheme, context["stream->outputfields"]["default"])
        except Exception as error:
            self._connection.abort(f"the scheme {options.scheme} cannot be loaded: {error!r}")
        outage_secs = setting(conf, "max_outage_secs")
        self._fetcher = Fetcher(self._connection, options, *place_among_tasks(context), outage_secs)

    def next_columns(self, count: int) -> None:
        taken = self._fetcher.take(count)
        if not taken.ids:
            if self._fetcher.exhausted:
                self.done()
            return
        keys = list(map(Message.key, taken.records))
        values = list(map(Message.value, taken.records))
        raw: list[list[Any]] = [taken.topics, taken.partitions, taken.offsets, keys, values]
        for piece in self._scheme.read(raw, taken.ids):
            if isinstance(piece, Accepted):
                self.emit_columns(piece.columns, ids=piece.ids)
            elif isinstance(piece, Rejected):
                self.reject(*piece)
            else:
                self.ack_many([piece.id])

    def ack_many(self, ids: Sequence[int]) -> None:
        self._fetcher.ack([ids] if isinstance(ids, range) else [range(at, at + 1) for at in ids])

    def cleanup(self) -> None:
        if why := self._fetcher.close():
            group = self._options.group
            text = f"the next run will repeat records: cannot commit to the group {group}: {why}"
            if self._options.stop_at_end:
                self.abort_run(text)
            self.log(text, "warn")


if __name__ == "__main__":
    ReadKafka().run()
