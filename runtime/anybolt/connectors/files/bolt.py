"""The built-in bolt `write_file`."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from anybolt.connectors.files.encoding import ENCODERS
from anybolt.connectors.files.exact_output import ExactOutput
from anybolt.connectors.files.options import STDIO, WriteOptions
from anybolt.connectors.files.output import Output
from anybolt.connectors.files.sidecar import SidecarError, why_no_sidecar
from anybolt.connectors.handshake import options_in
from anybolt.connectors.sink import Group, RowFailure, Sink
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
        self.start(patience=0.2)
        try:
            if sink := self.sink():
                self._output = ExactOutput(options.target, self.keep_waiting, options.sync, sink.id)
                self.check_number(self._output.highest_number(), options.path)
            else:
                is_news = (
                    self.state_directory() and not options.why_inexact()
                )  # The run says those.
                if is_news and (why := why_no_sidecar(options.target)):
                    self.log(f"it is not exactly once: {why}", "warn")
                stdout = int(os.environ["ANYBOLT_STDOUT_FD"]) if options.target == STDIO else None
                self._output = Output(options.target, self.keep_waiting, options.sync, stdout)
                self._output.open()
        except SidecarError as error:
            self.abort_run(str(error))
        except OSError as error:
            if error.errno in _WRONG_PATH:  # other errors may be temporary, and count as outages
                self.abort_run(self._explain(error))

    def encode(self, batch: Batch) -> bytes:
        fields = self._options.fields or batch.fields
        return ENCODERS[self._options.format](fields, list(map(batch.column, fields)), len(batch))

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
        except SidecarError as error:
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
