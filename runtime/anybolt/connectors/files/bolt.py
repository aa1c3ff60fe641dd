"""The built-in bolt `write_file`."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from anybolt.connectors.files.csv_encoding import encode_csv
from anybolt.connectors.files.csv_framing import CsvFraming, OtherColumnsError
from anybolt.connectors.files.encoding import ENCODERS
from anybolt.connectors.files.exact_output import ExactOutput
from anybolt.connectors.files.framing import LINES
from anybolt.connectors.files.options import STDIO, WriteOptions, separator_of
from anybolt.connectors.files.output import Output
from anybolt.connectors.files.sidecar import SidecarError, why_no_sidecar
from anybolt.connectors.handshake import first_input_fields, options_in
from anybolt.connectors.sink import Group, RowFailure, Sink
from anybolt.topology.connector import OPTIONS_KEY
from anybolt_client import Batch, Unavailable

READER_GONE = 141  # as a shell reports SIGPIPE
_WRONG_PATH = {errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENOENT}


class WriteFile(Sink[bytes]):
    """Numbered rows are written in groups. Others are written at once, and synced in groups."""

    _output: Output | ExactOutput

    def wants_numbers(self, conf: dict[str, Any]) -> bool:
        options = options_in(conf, WriteOptions)
        return not (options.why_inexact() or why_no_sidecar(options.target))

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._options = options = options_in(conf, WriteOptions)
        self._fields, framing = options.fields, LINES
        if options.format == "csv":
            self._fields = options.fields or first_input_fields(context)
            notes = os.environ.get("ANYBOLT_RUN_SCRATCH")
            framing = CsvFraming(options, self._fields, notes)
        elif options.path.lower().endswith(".csv") and "format" not in conf[OPTIONS_KEY]:
            self.log(f"{options.path} gets JSON Lines; set `format` to `csv` or `jsonl`", "warn")
        self.start(patience=0.2)
        try:
            if sink := self.sink():
                self._output = ExactOutput(
                    options.target, self.keep_waiting, options.sync, sink.id, framing
                )
                self.check_number(self._output.highest_number(), options.path)
            else:
                is_news = (
                    self.state_directory() and not options.why_inexact()
                )  # The run says those.
                if is_news and (why := why_no_sidecar(options.target)):
                    self.log(f"it is not exactly once: {why}", "warn")
                stdout = int(os.environ["ANYBOLT_STDOUT_FD"]) if options.target == STDIO else None
                self._output = Output(
                    options.target, self.keep_waiting, options.sync, stdout, framing
                )
                self._output.open()
            if options.format == "csv":
                self._output.begin()
        except (SidecarError, OtherColumnsError) as error:
            self.abort_run(str(error))
        except OSError as error:
            if error.errno in _WRONG_PATH:  # other errors may be temporary, and count as outages
                self.abort_run(self._explain(error))

    def encode(self, batch: Batch) -> bytes:
        options, fields = self._options, self._fields or batch.fields
        columns = list(map(batch.column, fields))
        if options.format == "csv":
            return encode_csv(columns, separator_of(options.separator), options.escape_formulas)
        return ENCODERS[options.format](fields, columns, len(batch))

    def write_at_once(self, encoded: bytes) -> bool:
        assert isinstance(self._output, Output)
        with self._as_outage():
            self._output.write(encoded)
        return not self._output.needs_sync

    def commit(self, group: Group[bytes]) -> dict[int, RowFailure]:
        with self._as_outage():
            if isinstance(self._output, ExactOutput):
                self._output.write(group)
            else:
                self._output.sync()
        return {}

    def flush(self) -> None:
        self.drain()

    def cleanup(self) -> None:
        self.drain()
        self._output.close()

    @contextmanager
    def _as_outage(self) -> Iterator[None]:
        try:
            yield
        except (SidecarError, OtherColumnsError) as error:
            self.abort_run(str(error))
        except OSError as error:
            if error.errno == errno.EPIPE and self._options.target == STDIO:
                sys.exit(READER_GONE)
            raise Unavailable(self._explain(error)) from None

    def _explain(self, error: OSError) -> str:
        name = "standard output" if self._options.target == STDIO else self._options.path
        return f"cannot write {name}: {error.strerror}"


if __name__ == "__main__":
    WriteFile().run()
