"""The built-in spout `read_file`."""

from collections.abc import Callable, Iterator
from typing import Any

from anybolt.connectors.files.options import ReadOptions
from anybolt.connectors.files.parsing import Accepted, Rejected
from anybolt.connectors.files.reader import Reader, ReadError
from anybolt.connectors.files.sharing import Share
from anybolt.connectors.handshake import options_in, place_among_tasks, setting
from anybolt.connectors.system import allow_open_files
from anybolt_client import Spout

_FRAME_OVERHEAD = 8192  # the rest of an emit: its keys, a file's name, a reason


class ReadFile(Spout):
    keeps_position = names_origins = True

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        options = options_in(conf, ReadOptions)
        fields = context["stream->outputfields"]["default"]
        frame = setting(conf, "max_frame_bytes")
        max_line = max(frame - _FRAME_OVERHEAD, frame // 2)
        if options.follow:
            allow_open_files()
        share = Share(*place_among_tasks(context))
        # Without checkpoints, a position counts only once its turn's lines are acked. If they are
        # lost with their worker and their file, an earlier position has to say that they existed.
        announce = None if self.state_directory() else self._announce
        self._unused_count = 0
        warn = self.logger.warning
        try:
            self._reader = Reader(
                options, fields, share, max_line, self.state, self.origins, warn, announce=announce
            )
        except ReadError as error:
            self.abort_run(str(error))

    def next_columns(self, count: int) -> None:
        self._unused_count = count
        self._send(self._reader.take(count))
        if self._reader.exhausted:
            self.done()

    def catch_up(self, origins: list[str]) -> Callable[[], bool]:
        return self._reader.catch_up(origins)

    def measure_lag(self) -> dict[str, int | bool]:
        return self._reader.measure_lag()

    def deactivate(self) -> None:
        self._unused_count = 0
        self._send(self._reader.take_unrepeatable())

    def cleanup(self) -> None:
        self._reader.close()

    def _announce(self) -> None:
        self.when_saved(self._finish_turn)

    def _finish_turn(self) -> None:
        """After a turn with no tuples, the host may wait long before it asks again."""
        count, self._unused_count = self._unused_count, 0
        self._send(self._reader.take(count))

    def _send(self, pieces: Iterator[Accepted | Rejected]) -> None:
        try:
            for piece in pieces:
                self._unused_count = 0
                if isinstance(piece, Accepted):
                    self.emit_columns(piece.columns, origin=piece.origin)
                else:
                    self.reject(piece.values, reason=piece.reason)
        except ReadError as error:
            self.abort_run(str(error))


if __name__ == "__main__":
    ReadFile().run()
