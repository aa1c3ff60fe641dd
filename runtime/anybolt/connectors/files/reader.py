"""All that one task of `read_file` does, apart from speaking to the host."""

import os
import time
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from typing import Any

from anybolt.connectors.files.backlog import Backlog
from anybolt.connectors.files.cursor import Cursor
from anybolt.connectors.files.fileset import FileSet, Share
from anybolt.connectors.files.lines import Block, UnreadableError
from anybolt.connectors.files.parsing import Accepted, Parser, Rejected, label
from anybolt.connectors.files.pipes import Pipe
from anybolt.connectors.files.spec import STDIO, ReadOptions, is_pipe

SCAN_SECS = 0.002  # the worker asks a quiet spout ever more seldom, so this costs nothing then
_TURN_SECS = 0.2
_RECORDS_TO_SHOW_KEYS = 10_000  # a key that none of this many has is reported


class ReadError(Exception):
    """Reading cannot go on. The message is for the user."""


class Reader:
    """`state` holds the position after the last line that has been taken from each file."""

    def __init__(
        self,
        options: ReadOptions,
        fields: Sequence[str],
        share: Share,
        max_line: int,
        state: MutableMapping[Any, Any],
        warn: Callable[[str], None],
        clock: Callable[[], float] = time.time,
        announce: Callable[[], None] | None = None,
    ) -> None:
        """If `announce` is given, a turn that finds new lines notes them, calls it and ends."""
        self._options = options
        self._share = share
        self._max_line = max_line
        self._warn = warn
        self._clock = clock
        self._announce = announce
        self._parser = Parser(options, fields, max_line)
        self._backlog = Backlog[Cursor | Pipe]()
        self._files = FileSet(options, share, max_line, state, warn, self._backlog.first_position)
        self._pipes: dict[str, Pipe] = {}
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
        return self._files_ended and pipes_ended and not self._backlog

    def take(self, count: int) -> Iterator[Accepted | Rejected]:
        """Up to `count` lines, without waiting for any."""
        left, deadline = count, time.monotonic() + _TURN_SECS
        while left > 0 and (self._backlog or (time.monotonic() < deadline and self._read(count))):
            for piece in self._pop(left) if self._backlog else ():
                left -= piece.lines if isinstance(piece, Accepted) else 1
                yield piece

    def take_unrepeatable(self) -> Iterator[Accepted | Rejected]:
        """Before a stop: every line that came from a pipe, since nobody can read it again."""
        for pipe in self._pipes.values():
            with _as_read_error(pipe.name):
                self._queue(pipe, pipe.finish_line())
        while self._pipes and self._backlog:
            yield from self._pop(1 << 62)

    def close(self) -> None:
        self._files.close()
        self._warn_of_unseen_keys(1)
        if bolts := ", ".join(sorted(self._parser.bolts_passed_over)):
            self._warn(f"the dead letters of {bolts} were passed over; `bolt` chooses a bolt's")
        for pipe in self._pipes.values():
            if start := bytes(pipe.cutter.unfinished[:200]):
                self._warn(f"{_label(pipe.name)} had not finished its last line: {start!r}")
            pipe.close()

    def _pop(self, count: int) -> list[Accepted | Rejected]:
        source, pieces = self._backlog.take(count)
        if isinstance(source, Cursor):
            self._files.save(source)
        return pieces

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
            with _as_read_error(", ".join(self._options.patterns)):
                is_news = self._options.follow and self._files.note_new_lines()
            if is_news and self._announce:
                self._announce()
                yield False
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
        for block in blocks:
            self._backlog.add(source, block, self._parser.parse(block, _printable(source.name)))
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
