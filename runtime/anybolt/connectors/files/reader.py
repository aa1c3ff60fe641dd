"""All that one task of `read_file` does, apart from speaking to the host."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from typing import Any

from anybolt.connectors.files.backlog import Backlog
from anybolt.connectors.files.csv_parsing import CsvParser
from anybolt.connectors.files.cursor import Cursor
from anybolt.connectors.files.fileset import FileSet
from anybolt.connectors.files.lines import Block
from anybolt.connectors.files.options import STDIO, ReadOptions, is_pipe
from anybolt.connectors.files.origins import FileOrigins, Source
from anybolt.connectors.files.parsing import Accepted, Parser, Rejected, label, printable
from anybolt.connectors.files.pipes import Pipe
from anybolt.connectors.files.sharing import Share
from anybolt.connectors.files.syntax import UnreadableError
from anybolt.connectors.files.turns import SAMPLE_SIZE, Turns
from anybolt.connectors.json_fields import RECORDS_TO_SHOW_KEYS
from anybolt_client import Origins

SCAN_SECS = 0.002  # the worker asks a quiet spout ever more seldom, so this costs nothing then
_BUSY_SCAN_SECS = 0.1  # while a backlog is read for a window
_TURN_SECS = 0.2
_KEYS_TO_SHOW = 10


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
        origins: Origins,
        warn: Callable[[str], None],
        clock: Callable[[], float] = time.time,
        announce: Callable[[], None] | None = None,
    ) -> None:
        """`announce` is given if `state` does not outlive the run. A turn that finds new lines
        then notes them, calls it and ends.
        """
        self._options = options
        self._share = share
        self._syntax = options.syntax(max_line, fields)
        self._warn = warn
        self._clock = clock
        self._announce = announce
        self._parser = (CsvParser if self._syntax.csv else Parser)(options, fields, max_line)
        self._backlog = Backlog[Source]()
        self._origins = origins
        self._no_advice = origins.behind
        self._turns = Turns()
        self._files = FileSet(
            options, share, self._syntax, state, not announce, warn, self._backlog.first_position
        )
        self._listing = FileOrigins(
            origins, share, options.follow, self._backlog, self._files.is_settled
        )
        self._broken: set[str] = set()  # paths that lead to no file, and have had their dead letter
        self._pipes: dict[str, Pipe] = {}
        self._files_ended = False
        self._has_warned_of_skips = False
        self._bytes_read = 0  # from files, as they are on the disk
        for pattern in options.patterns:
            self._check_matches(pattern)
        with _as_read_error(", ".join(options.patterns)):
            self._files.start(clock())
        self._open_pipes()
        self._file_steps = self._read_files()

    @property
    def exhausted(self) -> bool:
        pipes_ended = all(pipe.ended for pipe in self._pipes.values())
        is_reported = self._broken.issuperset(self._files.broken)
        return self._files_ended and pipes_ended and is_reported and not self._backlog

    def take(self, count: int) -> Iterator[Accepted | Rejected]:
        """Up to `count` lines, without waiting for any."""
        left, deadline = count, time.monotonic() + _TURN_SECS
        for path, why in list(self._files.broken.items()):
            if left and path not in self._broken:
                self._broken.add(path)
                left -= 1
                yield Rejected([""], 0, f"{printable(path)} cannot be read: {why}")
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

    def catch_up(self, origins: list[str]) -> Callable[[], bool]:
        self._turns.prompt(origins)
        return self._listing.catch_up(origins)

    def measure_lag(self) -> dict[str, int | bool]:
        """In bytes as they are on the disk. A line that is still being written is not left."""
        pipes = self._pipes.values()
        unread = 0 if self._files_ended else self._files.unread_bytes()
        unread += sum(max(pipe.present_end() - pipe.cutter.offset, 0) for pipe in pipes)
        unemitted = sum(_as_stored(source, size) for source, size in self._backlog.sizes())
        read = self._bytes_read + sum(pipe.cutter.offset for pipe in pipes)
        is_finite = not self._options.follow and all(pipe.is_file for pipe in pipes)
        return {"bytes": unread + unemitted, "read": max(read - unemitted, 0), "finite": is_finite}

    def close(self) -> None:
        self._files.close()
        self._warn_of_unseen_keys(1)
        self._warn_if_all_skipped(1)
        if bolts := ", ".join(sorted(self._parser.bolts_passed_over)):
            self._warn(f"the dead letters of {bolts} were passed over; `bolt` chooses a bolt's")
        for pipe in self._pipes.values():
            if start := pipe.cutter.begun_row()[:200]:
                self._warn(f"{_label(pipe.name)} had not finished its last line: {start!r}")
            pipe.close()

    def _check_matches(self, pattern: str) -> None:
        for directory in self._options.closed_directories(pattern) if not self._share.index else ():
            self._warn(f"{printable(directory)} cannot be listed, so no file in it is read")
        if pattern == STDIO or self._options.matches(pattern):
            return
        message = f"no file matches {printable(pattern)} in {os.getcwd()}"
        if self._options.follow:
            if self._share.index == 0:
                self._warn(f"{message} yet; waiting for one")
        elif not self._files.has_known(pattern):  # it has gone since validation
            raise ReadError(message)

    def _pop(self, count: int) -> list[Accepted | Rejected]:
        source, pieces = self._backlog.take(count)
        if isinstance(source, Cursor):
            self._files.save(source)
        if pieces and isinstance(pieces[0], Accepted):
            pieces[0] = pieces[0]._replace(origin=self._listing.name_of(source))
        return pieces

    def _read(self, lines_wanted: int) -> bool:
        """Read once from the files and from each pipe. False if none had anything."""
        busy = next(self._file_steps, False)
        for pipe in self._pipes.values():
            if pipe.ended:
                self._origins.end([self._listing.name_of(pipe)])
            with _as_read_error(pipe.name):
                if (blocks := pipe.read(lines_wanted, self._clock())) is not None:
                    self._queue(pipe, blocks)
                    busy = True
        return busy

    def _read_files(self) -> Iterator[bool]:
        pause, is_first_pass = SCAN_SECS, True
        while True:
            scanned = self._clock()
            is_news = self._options.follow and self._files.has_new_lines()
            readers = self._list_origins() if self._origins.wanted else None
            if is_news and self._announce:
                self._announce()
                yield False
            if readers is None:
                yield from (True for _ in self._read_each(self._files.cursors))
            else:
                yield from self._read_in_turns(readers, max(pause, _BUSY_SCAN_SECS))
            if not self._options.follow:
                self._files_ended = True
                return
            if is_first_pass:  # More may never come, and the run has no end at which to say it.
                self._warn_if_all_skipped(1)
            is_first_pass = False
            while 0 <= self._clock() - scanned < pause:
                yield False
            began = time.process_time()
            with _as_read_error(", ".join(self._options.patterns)):
                self._files.rescan(self._clock())
            self._open_pipes()
            # However many files there are, looking at them takes at most a tenth of a core.
            pause = max(SCAN_SECS, 10 * (time.process_time() - began))

    def _read_each(self, cursors: Iterable[Cursor]) -> Iterator[int]:
        """Read one file after the other. Yield the size of each read."""
        for cursor in cursors:
            with _as_read_error(cursor.name):
                offset, stored = cursor.cutter.offset, cursor.stored_offset
                for blocks in self._files.read(cursor, self._clock()):
                    self._queue(cursor, blocks)
                    blocks.clear()  # or they would stay in memory until this file's next turn
                    self._bytes_read += max(0, cursor.stored_offset - stored)
                    yield max(0, cursor.cutter.offset - offset)
                    offset, stored = cursor.cutter.offset, cursor.stored_offset

    def _list_origins(self) -> dict[str, Iterator[int]]:
        """Take in a scan. Return a reader for each origin that may have something to read."""
        self._listing.update(self._files.cursors, self._pipes.values(), self._clock())
        readers, unread = {}, {}
        for origin, cursors in self._listing.files.items():
            if cursors := [cursor for cursor in cursors if cursor.wants_a_turn]:
                readers[origin] = self._read_each(cursors)
                unread[origin] = sum(max(0, it.size - it.cutter.offset) for it in cursors)
            for cursor in cursors:
                cursor.begin_small(SAMPLE_SIZE)
        self._turns.offer(unread)
        self._turns.prompt(self._listing.freeze_ends())
        return readers

    def _read_in_turns(self, readers: dict[str, Iterator[int]], secs: float) -> Iterator[bool]:
        """Followed files are read only for `secs`, since a window may be waiting for a scan."""
        follow, began = self._options.follow, self._clock()
        while (origin := self._turns.choose(self._advice())) is not None:
            if (size := next(readers[origin], None)) is None:
                self._turns.drop(origin)
                if not follow:
                    self._origins.end([origin])
                continue
            self._turns.note_read(origin, size)
            yield True
            # A window advises only a task that has several origins.
            may_be_awaited = self._advice() is not None or not self._listing.are_several
            if follow and may_be_awaited and not 0 <= self._clock() - began < secs:
                return

    def _advice(self) -> Sequence[str] | None:
        return None if self._origins.behind is self._no_advice else self._origins.behind

    def _open_pipes(self) -> None:
        for pattern in self._options.patterns:
            for name in (
                [STDIO] if pattern == STDIO else filter(is_pipe, self._options.matches(pattern))
            ):
                if name not in self._pipes and self._share.owns_name(name):
                    with _as_read_error(name):
                        self._pipes[name] = Pipe(name, self._syntax, self._options.follow)

    def _queue(self, source: Source, blocks: list[Block]) -> None:
        for block in blocks:
            self._backlog.add(source, block, self._parser.parse(block, printable(source.name)))
        self._warn_of_unseen_keys(RECORDS_TO_SHOW_KEYS)
        if self._options.follow or self._pipes:
            self._warn_if_all_skipped(RECORDS_TO_SHOW_KEYS)

    def _warn_if_all_skipped(self, least_lines: int) -> None:
        parser = self._parser
        if parser.records or parser.skipped < least_lines or self._has_warned_of_skips:
            return
        self._has_warned_of_skips = True
        under = self._options.under
        message = (
            f"no line in this run has had anything under {under!r} ({parser.skipped:,} skipped)"
        )
        if keys := parser.keys_instead[:_KEYS_TO_SHOW]:
            message += f". The first have {', '.join(map(repr, keys))}"
        if not self._announce:
            message += ". If `under` is wrong, mend it and add `--fresh` to read them again"
        self._warn(message)

    def _warn_of_unseen_keys(self, least_records: int) -> None:
        parser = self._parser
        if parser.records >= least_records:
            for key in sorted(parser.unseen_keys):
                self._warn(f"no line so far has had the key {key!r}, so that field is all null")
            parser.unseen_keys.clear()


def _as_stored(source: Source, size: int) -> int:
    if isinstance(source, Cursor) and source.is_packed:
        return max(size * source.stored_offset // max(source.cutter.offset, 1), 1)
    return size


def _label(path: str) -> str:
    return label(printable(path))


@contextmanager
def _as_read_error(path: str) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        raise ReadError(f"{_label(path)} {error}") from error
    except OSError as error:
        name = _label(error.filename or path)
        raise ReadError(f"{name} cannot be read: {error.strerror}") from error
