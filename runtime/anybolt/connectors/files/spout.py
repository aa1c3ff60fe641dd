"""The built-in spout `read_file`."""

import resource
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from anybolt.connectors.files.fileset import Share
from anybolt.connectors.files.reader import Reader, ReadError, Rejected, Rows
from anybolt.connectors.files.spec import ReadOptions
from anybolt.connectors.handshake import place_among_tasks, setting
from anybolt.topology.builtin import OPTIONS_KEY
from anybolt_client import Spout

_FRAME_OVERHEAD = 8192  # the rest of an emit: its keys, a file's name, a reason


class ReadFile(Spout):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        options = msgspec.convert(conf[OPTIONS_KEY], ReadOptions)
        fields = context["stream->outputfields"]["default"]
        frame = setting(conf, "max_frame_bytes")
        max_line = max(frame - _FRAME_OVERHEAD, frame // 2)
        if options.follow:
            _allow_many_open_files()
        share = Share(*place_among_tasks(context))
        try:
            self._reader = Reader(options, fields, share, max_line, self.state, self.logger.warning)
        except ReadError as error:
            self.abort_run(str(error))

    def next_columns(self, count: int) -> None:
        self._send(self._reader.take(count))
        if self._reader.exhausted:
            self.done()

    def ack_many(self, ids: Sequence[int]) -> None:
        self._reader.ack(ids)

    def deactivate(self) -> None:
        self._send(self._reader.take_unrepeatable())

    def cleanup(self) -> None:
        self._reader.close()

    def _send(self, pieces: Iterator[Rows | Rejected]) -> None:
        try:
            for piece in pieces:
                if isinstance(piece, Rows):
                    self.emit_columns(piece.columns, ids=piece.ids)
                else:
                    self.reject(*piece)
        except ReadError as error:
            self.abort_run(str(error))


def _allow_many_open_files() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS refuses its own unlimited ceiling
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


if __name__ == "__main__":
    ReadFile().run()
