"""The built-in bolt `write_file`."""

import errno
import os
import sys
import time
from typing import Any

import msgspec

from anybolt.connectors.files.encoding import ENCODERS
from anybolt.connectors.files.group_sync import GroupSync
from anybolt.connectors.files.output import Output
from anybolt.connectors.files.spec import STDIO, WriteOptions
from anybolt.topology.builtin import OPTIONS_KEY
from anybolt_client import Batch, Bolt

READER_GONE = 141  # as a shell reports SIGPIPE
_EXTEND_SECS = 0.2
_WRONG_PATH = {errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENOENT}


class WriteFile(Bolt):
    auto_ack = False

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._options = options = msgspec.convert(conf[OPTIONS_KEY], WriteOptions)
        self._encode = ENCODERS[options.format]
        stdout = int(os.environ["ANYBOLT_STDOUT_FD"]) if options.target == STDIO else None
        self._output = Output(options.target, self._keep_waiting, options.sync, stdout)
        self._syncing = GroupSync(self._output.sync, self._settle)
        try:
            self._output.open()
        except OSError as error:  # any other may pass, and is an outage once there is a tuple
            if error.errno in _WRONG_PATH:
                self.abort_run(self._explain(error))

    def process_columns(self, batch: Batch) -> None:
        fields = self._options.fields or batch.fields
        try:
            lines = self._encode(fields, [batch.column(field) for field in fields], len(batch))
        except (ValueError, TypeError, RecursionError) as error:
            if len(batch) == 1:
                self.fail(batch, str(error), kind="never", alone=True)
            else:
                middle = len(batch) // 2
                self.process_columns(batch[:middle])
                self.process_columns(batch[middle:])
        else:
            self._write(batch, lines)

    def flush(self) -> None:
        self._syncing.wait()

    def cleanup(self) -> None:
        self._syncing.wait()
        self._output.close()

    def _write(self, batch: Batch, lines: bytes) -> None:
        self._writing, self._extended = batch, time.monotonic()
        try:
            self._output.write(lines)
        except OSError as error:
            if error.errno == errno.EPIPE and self._options.target == STDIO:
                sys.exit(READER_GONE)
            self._settle(batch, error)
            return
        if self._output.needs_sync:
            self._syncing.add(batch)
        else:
            self.ack(batch)

    def _keep_waiting(self) -> None:
        """A slow reader, such as a pager, is neither a hang nor a time-out."""
        if (now := time.monotonic()) - self._extended > _EXTEND_SECS:
            self._extended = now
            self.extend(self._writing)

    def _settle(self, batch: Batch, error: OSError | None) -> None:
        if error:
            self.fail(batch, self._explain(error), kind="unavailable")
        else:
            self.ack(batch)

    def _explain(self, error: OSError) -> str:
        name = "standard output" if self._options.target == STDIO else self._options.path
        return f"cannot write {name}: {error.strerror}"


if __name__ == "__main__":
    WriteFile().run()
