"""The built-in bolt `write_file`."""

import errno
import os
import sys
import time
from collections.abc import Sequence
from typing import Any

from anybolt.connectors.files.encoding import ENCODERS
from anybolt.connectors.files.output import Output
from anybolt.connectors.files.spec import STDIO, WriteOptions
from anybolt.connectors.handshake import options_in
from anybolt.connectors.sink import RowFailure, Sink
from anybolt_client import Batch, Unavailable

READER_GONE = 141  # as a shell reports SIGPIPE
_WRONG_PATH = {errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENOENT}


class WriteFile(Sink[bytes]):
    """Writes each batch at once. Only the sync is done in groups."""

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._options = options = options_in(conf, WriteOptions)
        stdout = int(os.environ["ANYBOLT_STDOUT_FD"]) if options.target == STDIO else None
        self._output = Output(options.target, self.keep_waiting, options.sync, stdout)
        self.start(patience=0.2)
        try:
            self._output.open()
        except OSError as error:
            if error.errno in _WRONG_PATH:  # other errors may be temporary, and count as outages
                self.abort_run(self._explain(error))

    def encode(self, batch: Batch) -> bytes:
        fields = self._options.fields or batch.fields
        return ENCODERS[self._options.format](fields, list(map(batch.column, fields)), len(batch))

    def write(self, batch: Batch, encoded: bytes) -> None:
        self._writing, self.extended_at = batch, time.monotonic()
        try:
            self._output.write(encoded)
        except OSError as error:
            if error.errno == errno.EPIPE and self._options.target == STDIO:
                sys.exit(READER_GONE)
            self.fail(batch, self._explain(error), kind="unavailable")
            return
        if self._output.needs_sync:
            self.groups.add((batch, b""))
        else:
            self.ack(batch)

    def waiting(self) -> list[Batch]:
        return [self._writing]

    def commit(self, group: Sequence[bytes]) -> dict[int, RowFailure]:
        try:
            self._output.sync()
        except OSError as error:
            raise Unavailable(self._explain(error)) from None
        return {}

    def flush(self) -> None:
        self.groups.wait()

    def cleanup(self) -> None:
        self.groups.wait()
        self._output.close()

    def _explain(self, error: OSError) -> str:
        name = "standard output" if self._options.target == STDIO else self._options.path
        return f"cannot write {name}: {error.strerror}"


if __name__ == "__main__":
    WriteFile().run()
