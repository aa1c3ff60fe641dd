"""All that one task of `read_file` does, apart from speaking to the host."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from typing import Any

from anybolt.connectors.files.cursor import Cursor
from anybolt.connectors.files.fileset import FileSet, Share
from anybolt.connectors.files.lines import Block, UnreadableError
from anybolt.connectors.files.parsing import Parser, label
from anybolt.connectors.files.pipes import Pipe
from anybolt.connectors.files.progress import Progress
from anybolt.connectors.files.spec import STDIO, ReadOptions, is_pipe
from anybolt.connectors.source import Accepted, Rejected

SCAN_SECS = 0.05
_TURN_SECS = 0.2
_RECORDS_TO_SHOW_KEYS = 10_000  # a key that none of this many has is reported


class ReadError(Exception):
    """Reading cannot go on. The message is for the user."""


class Reader:
    def __init__(
        self,
        options: ReadOptions,
        fields: Sequence[str],
        share: Share,
        max_line: int,
        state: MutableMapping[Any, Any],
        warn: Callable[[str], None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._options = options
        self._share = share
        self._max_line = max_line
        self._warn = warn
        self._clock = clock
        self._parser = Parser(options, fields, max_line)
        self._progress = Progress[Cursor | Pipe]()
        self._files = FileSet(options, share, max_line, state, warn, self._progress.first_unacked)
        self._pipes: dict[str, Pipe] = {}
        self._ready: deque[Accepted | Rejected] = deque()
        self._taken = 0  # how many rows of the first piece in `_ready` are emitted
        self._files_ended = False
        for pattern in () if options.follow else options.patterns:
            if pattern != STDIO and not options.matches(pattern):  # it has gone since validation
                raise ReadError(f"no file matches {_printable(pattern)} in {os.getcwd()}")
        with _as_read_error(", ".join(options.patterns)):
            for cursor, block in self._files.start(clock()):
                self._queue(cursor, [block])
        self._open_pipes()
        self._file_steps = self._read_files()

    @property
    def exhausted(self) -> bool:
        pipes_ended = all(pipe.ended for pipe in self._pipes.values())
        return self._files_ended and pipes_ended and not self._ready

    def take(self, count: int) -> Iterator[Accepted | Rejected]:
        """Up to `count` lines, without waiting for any."""
        left, deadline = count, time.monotonic() + _TURN_SECS
        while left > 0 and (self._ready or (time.monotonic() < deadline and self._read(count))):
            if self._ready:
                piece = self._pop(left)
                left -= len(piece.ids) if isinstance(piece, Accepted) else 1
                yield piece

    def take_unrepeatable(self) -> Iterator[Accepted | Rejected]:
        """Before a stop: every line that came from a pipe, since nobody can read it again."""
        for pipe in self._pipes.values():
            with _as_read_error(pipe.name):
                self._queue(pipe, pipe.finish_line())
        while self._pipes and self._ready:
            yield self._pop(1 << 62)

    def ack(self, ids: Sequence[int]) -> None:
        """Ack some of the ids of one piece."""
        if isinstance(ids, range):
            moved = {self._progress.ack(ids.start, ids.stop)}
        else:
            moved = {self._progress.ack(line_id, line_id + 1) for line_id in ids}
        for source in moved:
            if isinstance(source, Cursor):
                self._files.save(source)

    def close(self) -> None:
        self._files.close()
        self._warn_of_unseen_keys(1)
        for pipe in self._pipes.values():
            if start := bytes(pipe.cutter.unfinished[:200]):
                self._warn(f"{_label(pipe.name)} had not finished its last line: {start!r}")
            pipe.close()

    def _pop(self, count: int) -> Accepted | Rejected:
        piece = self._ready[0]
        if isinstance(piece, Rejected) or (not self._taken and count >= len(piece.ids)):
            return self._ready.popleft()
        part = slice(self._taken, self._taken + count)
        self._taken += count
        if self._taken >= len(piece.ids):
            self._ready.popleft()
            self._taken = 0
        return Accepted([column[part] for column in piece.columns], piece.ids[part])

    def _read(self, lines_wanted: int) -> bool:
        """Read once from the files and from each pipe. False if none had anything."""
        busy = next(self._file_steps, False)
        for pipe in self._pipes.values():
            with _as_read_error(pipe.name):
                if (blocks := pipe.read(lines_wanted)) is not None:
                    self._queue(pipe, blocks)
                    busy = True
        return busy

    def _read_files(self) -> Iterator[bool]:
        pause = SCAN_SECS
        while True:
            scanned = self._clock()
            for cursor in self._files.cursors:
                with _as_read_error(cursor.name):
                    for blocks in self._files.read(cursor, self._clock()):
                        self._queue(cursor, blocks)
                        yield True
            if not self._options.follow:
                self._files_ended = True
                return
            while 0 <= self._clock() - scanned < pause:
                yield False
            began = time.process_time()
            with _as_read_error(", ".join(self._options.patterns)):
                self._files.rescan(self._clock())
            self._open_pipes()
            # However many files there are, looking at them takes at most a tenth of a core.
            pause = max(SCAN_SECS, 10 * (time.process_time() - began))

    def _open_pipes(self) -> None:
        for pattern in self._options.patterns:
            for name in (
                [STDIO] if pattern == STDIO else filter(is_pipe, self._options.matches(pattern))
            ):
                if name not in self._pipes and self._share.owns(os.fsencode(name)):
                    with _as_read_error(name):
                        self._pipes[name] = Pipe(name, self._max_line, self._options.follow)

    def _queue(self, source: Cursor | Pipe, blocks: list[Block]) -> None:
        # Register every block first, or an ack could store a position past the later ones.
        for block, ids in [(block, self._progress.add(source, block)) for block in blocks]:
            self._queue_block(block, ids, _printable(source.name))

    def _queue_block(self, block: Block, ids: range, file: str) -> None:
        parsed = self._parser.parse(block, file)
        if parsed.rows:
            row_ids = ids if len(parsed.rows) == len(ids) else [ids[row] for row in parsed.rows]
            self._ready.append(Accepted(parsed.columns, row_ids))
        self._ready.extend(Rejected(values, ids[i], why) for values, i, why in parsed.rejected)
        self.ack([ids[index] for index in parsed.skipped])
        self._warn_of_unseen_keys(_RECORDS_TO_SHOW_KEYS)

    def _warn_of_unseen_keys(self, least_records: int) -> None:
        parser = self._parser
        if parser.records >= least_records:
            for key in sorted(parser.unseen_keys):
                self._warn(f"no line so far has had the key {key!r}, so that field is all null")
            parser.unseen_keys.clear()


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _label(path: str) -> str:
    return label(_printable(path))


@contextmanager
def _as_read_error(path: str) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        raise ReadError(f"{_label(path)} {error}") from error
    except OSError as error:
        name = _label(error.filename or path)
        raise ReadError(f"{name} cannot be read: {error.strerror}") from error
