"""The built-in spout `read_file`."""

from collections.abc import Iterator, Sequence
from typing import Any

from anybolt.connectors.files.fileset import Share
from anybolt.connectors.files.reader import Reader, ReadError
from anybolt.connectors.files.spec import ReadOptions
from anybolt.connectors.handshake import options_in, place_among_tasks, setting
from anybolt.connectors.source import Accepted, Rejected
from anybolt.connectors.system import allow_open_files
from anybolt_client import Spout

_FRAME_OVERHEAD = 8192  # the rest of an emit: its keys, a file's name, a reason


class ReadFile(Spout):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        options = options_in(conf, ReadOptions)
        fields = context["stream->outputfields"]["default"]
        frame = setting(conf, "max_frame_bytes")
        max_line = max(frame - _FRAME_OVERHEAD, frame // 2)
        if options.follow:
            allow_open_files()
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

    def _send(self, pieces: Iterator[Accepted | Rejected]) -> None:
        try:
            for piece in pieces:
                if isinstance(piece, Accepted):
                    self.emit_columns(piece.columns, ids=piece.ids)
                else:
                    self.reject(*piece)
        except ReadError as error:
            self.abort_run(str(error))


if __name__ == "__main__":
    ReadFile().run()
