"""The built-in bolt `write_postgres`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

from anybolt.connectors.handshake import options_in, setting
from anybolt.connectors.postgres.errors import NumberError, SetupError, text_of
from anybolt.connectors.postgres.numbers import Number
from anybolt.connectors.postgres.spec import WriteOptions
from anybolt.connectors.postgres.writer import Part, Writer
from anybolt.connectors.sink import Group, RowFailure, Sink
from anybolt.connectors.system import in_background
from anybolt_client import Batch, Unavailable

_START_SECS = 3.0


@cache  # so that all the tasks of a process wait that long in all
def _start_deadline() -> float:
    return time.monotonic() + _START_SECS


class WritePostgres(Sink[Part]):
    """The thread that commits waits for the server. Another keeps the time meanwhile."""

    def wants_numbers(self, conf: dict[str, Any]) -> bool:
        return options_in(conf, WriteOptions).exact

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._options = options = options_in(conf, WriteOptions)
        inputs = dict.fromkeys(
            tuple(options.fields or context["source->stream->fields"][source][stream])
            for source, streams in context["source->stream->grouping"].items()
            for stream in streams
        )
        sink = self.sink()
        number = Number(sink, self.topology_name, self.component_name) if sink else None
        self._writer, self._busy = Writer(options, inputs, number, self.check_number), Lock()
        patience = min(setting(conf, "message_timeout_secs") / 8, 1)
        self.start(patience)
        in_background(lambda: self._keep_time(patience / 2))
        # A mistake should stop the run before any tuple moves, but a silent server should not.
        in_background(self._check).join(_start_deadline() - time.monotonic())

    def encode(self, batch: Batch) -> Part:
        fields = tuple(self._options.fields or batch.fields)
        return Part(fields, list(map(batch.column, fields)))

    def commit(self, group: Group[Part]) -> dict[int, RowFailure]:
        if not group.items:
            return {}
        with self._using_writer():
            refused = self._writer.write(group)
        return {row: RowFailure(text_of(error), "never") for row, error in refused.items()}

    def cleanup(self) -> None:
        """The run has given up on any tuple that is still held, so this does not wait long."""
        self.stop()
        if self._busy.acquire(blocking=False):
            self._writer.close()

    def _check(self) -> None:
        try:
            with self._using_writer():
                self._writer.check()
        except Unavailable as error:
            self.log(f"{error}. It will try again when it has tuples", "warn")

    @contextmanager
    def _using_writer(self) -> Iterator[None]:
        with self._busy:
            try:
                yield
            except (SetupError, NumberError) as error:
                self.abort_run(str(error))

    def _keep_time(self, interval: float) -> None:
        while True:
            time.sleep(interval)
            if self._busy.locked():
                self.keep_waiting()
                self._writer.cut_if_silent()


if __name__ == "__main__":
    WritePostgres().run()
