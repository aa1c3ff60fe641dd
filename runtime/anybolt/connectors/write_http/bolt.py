"""The built-in bolt `write_http`."""

import asyncio
import time
from pathlib import Path
from secrets import token_hex
from typing import Any

from anybolt.connectors.files.encoding import encode_jsonl
from anybolt.connectors.handshake import options_in, setting
from anybolt.connectors.sink import encode_by_halves
from anybolt.connectors.system import allow_open_files, crash, in_background
from anybolt.connectors.write_http.dispatch import Dispatch
from anybolt.connectors.write_http.held import Held, Numbered, Unnumbered
from anybolt.connectors.write_http.journal import Journal
from anybolt.connectors.write_http.planner import Planner
from anybolt.connectors.write_http.sender import Sender
from anybolt.connectors.write_http.spec import Options
from anybolt.state.errors import DiskFullError, StateError
from anybolt.state.journals import FOLDER_KEY
from anybolt_client import Batch, ExactSink, SinkRecord

_CLOSING_SECS = 2.0  # a name's look-up cannot be cancelled


class WriteHttp(ExactSink):
    """This thread encodes tuples. A `Sender` does all else, on an event loop of its own."""

    auto_ack = False
    _tasks = 0  # in this process

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        WriteHttp._tasks += 1
        self._options = options = options_in(conf, Options)
        message_timeout = setting(conf, "message_timeout_secs")
        held: Held
        if sink := self.sink():
            journal, planner = self._resume(sink, Path(conf[FOLDER_KEY]))
            held = Numbered(planner)
        else:
            journal, planner = None, Planner(options.batch, options.concurrency)
            held = Unnumbered(planner, message_timeout)
        allow_open_files()
        dispatch = Dispatch(planner, held, options.timeout)
        name, patience = sink.id if sink else token_hex(12), min(message_timeout / 8, 1)
        self._sender = Sender(self, options, dispatch, journal, name, patience)
        self._thread = in_background(lambda: asyncio.run(self._sender.run()))
        self._sender.started.wait()

    def process_columns(self, batch: Batch) -> None:
        self._sender.hand_over(list(encode_by_halves(batch, self._encode)), self._tasks)

    def cleanup(self) -> None:
        """The run has given up on any tuple that is still held, so this waits for no answer."""
        self._sender.stop()
        self._thread.join(_CLOSING_SECS)

    def _encode(self, batch: Batch) -> list[bytes]:
        fields = self._options.fields or batch.fields
        lines = encode_jsonl(fields, list(map(batch.column, fields)), len(batch))
        return lines.split(b"\n")[:-1]

    def _resume(self, sink: SinkRecord, folder: Path) -> tuple[Journal, Planner]:
        try:
            journal = Journal(folder, sink.id)
            requests, done = journal.take_over(sink.last)
        except DiskFullError as error:
            crash(str(error))  # the worker tries again
        except StateError as error:
            self.abort_run(str(error))
        for request in requests:
            request.doubted_at = time.monotonic()
        options = self._options
        return journal, Planner(options.batch, options.concurrency, max(done, sink.acked), requests)


if __name__ == "__main__":
    WriteHttp().run()
