"""One file's worth of lines: which file holds them now, and how far they have been read."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress

from anybolt.connectors.files.content import ChangedError, Content, OpenFiles
from anybolt.connectors.files.csv_seeking import LOOK_BACK, end_of_first_rows, last_row, with_header
from anybolt.connectors.files.entries import Entry, Use
from anybolt.connectors.files.lines import (
    READ_SIZE,
    WINDOW,
    Block,
    LineCutter,
    Position,
    fingerprint,
)
from anybolt.connectors.files.records import new_cutter
from anybolt.connectors.files.rotation import Found
from anybolt.connectors.files.signature import Signature
from anybolt.connectors.files.syntax import Syntax, UnreadableError

_CHECKED_AT_ONCE = 4 << 20  # a position further into a packed file is checked when it is reached
_OVERRUN = 16 << 10  # so far beyond the last look is the end of a row of several lines sought
_LOST = "the file went away, or was replaced, so any lines that it had from here on are lost"
_GREW = "it was emitted before its end was written. The whole line is now emitted as well"


class Cursor:
    def __init__(self, key: int, entry: Entry, syntax: Syntax, open_files: OpenFiles) -> None:
        self.key = key  # of its entry in state
        self.pattern = os.fsdecode(entry.pattern)
        self.name = os.fsdecode(entry.name)  # the path under which it last matched the pattern
        self.origin = os.fsdecode(entry.origin or entry.name)  # for windows
        self.use = entry.use
        self.rotated = entry.rotated  # it is not under its log's own name
        self.size, self.modified = entry.size, entry.modified  # when last looked at
        self.due = entry.due  # bytes before this offset are known to exist, and must be emitted
        self.problem = entry.problem  # why it cannot be read, once a dead letter has said so
        self.content = Content(os.fsdecode(entry.path or entry.name), (0, entry.inode), open_files)
        self.cutter = new_cutter(syntax, Position(*entry.position))
        self.changed = entry.unfinished  # since it was last read to its end
        self.last_change = 0.0
        self.limit = math.inf  # lines that begin after this offset are left for the next run
        self.is_gone = False  # no file holds it; it stays until a dead letter has said so
        self.is_retired = False
        self.retry_at = 0.0  # with a `problem`
        self.has_copy = False  # its deleted file was compressed or copied first
        self.is_cut = entry.cut  # it was copied from a log that went on, perhaps in mid-line
        self.is_packed = False
        self.signature = Signature(*entry.signature, entry.first_rows)
        self._is_checked = not self.cutter.offset  # the cutter has the bytes before its position
        self._was_unfinished = entry.unfinished
        self._read_size = READ_SIZE  # if it is set lower, it doubles with each read
        self._inode_generation = entry.inode_generation
        self._open_files = open_files

    def entry(self, log: str, position: Position) -> Entry:
        name, *paths = map(os.fsencode, (self.name, self.content.path, log, self.origin))
        path, log_name, origin = (None if path == name else path for path in paths)
        due = max(self.due, self.cutter.offset)
        return Entry(
            os.fsencode(self.pattern),
            name,
            self.content.identity[1],
            self.modified,
            self.size,
            (position.offset, position.line, position.fingerprint),
            due if due > position.offset else 0,
            self.use,
            self.signature[:4],
            self.rotated,
            self._was_unfinished,
            self.is_cut,
            self.problem,
            self._inode_generation,
            path,
            log_name,
            origin,
            self.signature.rows,
        )

    @property
    def is_inert(self) -> bool:
        """No task will read it."""
        return self.use in (Use.OLD, Use.COPY, Use.SKIPPED)

    @property
    def is_blank(self) -> bool:
        """It has had no whole line, so there is no content to know it by."""
        return self.signature.first_line is None and not self.cutter.position.offset

    @property
    def is_read_for_good(self) -> bool:
        """It is compressed, so it does not grow, and nothing in it is left for this task."""
        return self.is_packed and not (self.changed or self.problem or self.has_rest)

    @property
    def is_before_another(self) -> bool:
        """It had its origin's name, which a later file may have now."""
        has_left = self.is_gone or self.content.is_nameless or self.origin != self.content.path
        return self.rotated and has_left

    @property
    def order(self) -> tuple[float, int]:
        return self.modified if self.is_before_another else math.inf, self.key

    @property
    def wants_a_turn(self) -> bool:
        return bool(self.changed or self.has_rest or self.problem or self.is_gone)

    @property
    def is_foreign(self) -> bool:
        """It will bring this task no lines."""
        return self.use not in (Use.READ, Use.UNSHARED) or bool(self.problem)

    @property
    def known_length(self) -> int:
        """A file must be this long to have all that it is known by."""
        return max(self.cutter.position.offset, self.signature.length)

    @property
    def stored_offset(self) -> int:
        """How much of its file has been read, as that is on the disk."""
        return self.content.stored_offset if self.is_packed else self.cutter.offset

    @property
    def has_rest(self) -> bool:
        """Bytes were read that are not yet a whole line or record."""
        return self.cutter.offset > self.cutter.position.offset

    @property
    def owes_lines(self) -> bool:
        is_owed = self.due > self.cutter.position.offset or self.has_rest or self._was_unfinished
        return is_owed and self.use is Use.READ and not self.problem

    def differs_from(self, file: Found) -> bool:
        return (file.stat.st_size, file.modified) != (self.size, self.modified)

    def may_be_another(self, file: Found) -> bool:
        """Whether a rotation may not show in the file: it had little, or is rewritten as it was."""
        is_rewritten = self.differs_from(file) and file.stat.st_size <= self.size
        return is_rewritten or not self.signature.is_sure

    def is_in(self, content: Content) -> bool:
        """Whether a file has the bytes that were read, as far as the checksums tell."""
        position, head = self.cutter.position, content.head()
        if not (self.signature.is_in(head) and self.signature.rows_are_in(content)):
            return False
        if content.is_packed and position.offset > _CHECKED_AT_ONCE:
            return len(head) == WINDOW
        before = content.before(position.offset)
        return fingerprint(head, before, position.offset) == position.fingerprint

    def keeps_its_place(self, file: Found) -> bool:
        """Whether its own file still has what was read, but for half a line that was taken back."""
        if self.differs_from(file):
            self.content.forget()
        elif self.content.is_packed:
            return self.signature.fits(self.content.head())
        if not self.is_in(self.content):
            return False
        cutter = self.cutter
        if self.content.is_packed:
            self._rewind()
        elif not self._is_checked or self.content.before(cutter.offset) != cutter.tail:
            return self._check_position()
        return True

    def keeps_its_place_as(self, file: Found) -> bool:
        """The same for the file that has its inode now. If so, it takes that file's name."""
        content, is_kept = self.content, False
        before = content.path, content.identity
        content.rename(file.path, file.identity)
        try:
            generations = {self._inode_generation, content.inode_generation()} - {None}
            is_kept = len(generations) < 2 and self.keeps_its_place(file)
        except OSError:  # reading it will say why
            is_kept = file.path == before[0] or not self.differs_from(file)
        finally:
            if not is_kept:
                content.rename(*before)
        return is_kept

    def move_to(self, file: Found, now: float, is_cut: bool) -> None:
        """Go on in a copy, which may lack the last bytes that were read."""
        self.is_cut |= is_cut
        was_read = not (self.changed or self.owes_lines) and self.size <= self.cutter.offset
        is_same = self.modified == file.modified  # compressing keeps a file's time
        self.content.close()
        self.content = Content(file.path, file.identity, self._open_files)
        self.due = max(self.due, self.cutter.offset if self.has_rest else 0)
        self.limit, self.has_copy = math.inf, False
        self.signature, self._inode_generation = Signature(self.signature.first_line), None
        self._rewind()
        self.size, self.modified, self.last_change = file.stat.st_size, file.modified, now
        self.changed = not (was_read and is_same)

    def look(self, file: Found, now: float) -> None:
        """Take in the size and time of its file, which has just been checked."""
        if self.differs_from(file):
            self.size, self.modified = file.stat.st_size, file.modified
            self.changed, self.last_change = True, now

    def note_place(self, is_rotated: bool, now: float) -> None:
        if is_rotated != self.rotated or not self.last_change:
            self.rotated, self.last_change = is_rotated, now

    def note_match(self, pattern: str, name: str) -> None:
        self.pattern, self.name = pattern, name

    def note_copy(self) -> None:
        self.has_copy = True

    def note_missed(self, origin: str, is_cut: bool) -> None:
        """It is a generation that came and went between two looks at its log."""
        self.origin, self.is_cut = origin, is_cut

    def note_problem(self, problem: str | None, retry_at: float = math.inf) -> None:
        self.problem, self.retry_at = problem, retry_at
        self.changed &= not problem

    def number(self, key: int) -> None:
        self.key = key

    def assign(self, use: Use) -> None:
        self.use, self.changed = use, True
        self.note_content()

    def freeze_end(self) -> None:
        """Without `follow`: it gets one turn, and what is added from now on is not read."""
        self.limit = math.inf if self.is_packed else self.size
        self.changed = self.use is Use.READ

    def pass_turn(self) -> None:
        self.changed = False

    def begin_small(self, read_size: int) -> None:
        if not self.cutter.offset:
            self._read_size = read_size

    def give_up(self, may_have_grown: bool) -> None:
        self.is_gone = self.rotated = True
        self.due = max(self.due, self.cutter.offset + may_have_grown)

    def retire(self) -> None:
        self.content.close()
        self.is_retired = True

    def note_content(self) -> None:
        """Remember what the file begins with and how much it has, in case it goes away."""
        if not self.size:
            return
        if not self.signature.is_in(head := self.content.head()):
            raise ChangedError
        self.is_packed = self.content.is_packed
        if self._inode_generation is None:
            self._inode_generation = self.content.inode_generation()
        if not self.signature.is_sure or self.signature.length < WINDOW:
            self._extend_signature(head)
        if self.use not in (Use.READ, Use.UNSHARED):
            self.skip_to_end()
        elif self.is_packed:
            self._was_unfinished = self.changed = self.changed or self.due > self.cutter.offset
        else:
            self.due = max(self.size, self.due if self.rotated else 0)
            self.changed |= self.due > self.cutter.offset

    def skip_to_end(self) -> None:
        """Go to the start of the line that is being written, or will be next."""
        if self.changed and not self.content.compression:
            self._go_to_last_row(self.size, None, is_emitted=False)
        self.changed, self._was_unfinished, self.due = self.use is Use.READ, False, 0

    def start_over(self, use: Use) -> None:
        self._go_to(0, 1)
        self.signature, self.due = Signature(), 0
        self.assign(use)

    def blocks(self) -> Iterator[list[Block]]:
        """Read the lines that had begun when the file was last looked at."""
        # Files such as those in /proc have content but no size.
        is_sizeless = not (self.size or self.rotated or self.content.look().stat.st_size)
        while self.size or is_sizeless:
            if self.cutter.lacks_header:
                self._learn_header()
            if not self._is_checked:
                yield from self._reach_position()
            is_endless = is_sizeless or self.content.is_packed
            left = math.inf if is_endless else min(self.size, self.limit) - self.cutter.offset
            is_begun = self.cutter.unfinished or (self.cutter.is_mid_row and left > -_OVERRUN)
            if (left <= 0 and not is_begun) or not (data := self._read()):
                break
            if self.cutter.lengthens_last_line(data):
                yield [self._take_back_last_line()]
                continue
            if left < len(data):
                end = self.cutter.marks(data).find(b"\n", max(0, int(left) - 1)) + 1
                data = data[:end] if end else data
            blocks = self.cutter.feed(data)
            del data  # thousands of files may be half read at once
            yield blocks
        yield from self._at_end()

    def finish(self, ending: bytes = b"") -> list[Block]:
        """No more will be written: what is unfinished is the last line, or begins it."""
        cutter, (_, line, _) = self.cutter, self.cutter.line_start
        offset, head, tail = cutter.offset, cutter.head, cutter.tail
        line = line and line + bool(cutter.unfinished)
        blocks = (cutter.feed(ending) if ending else []) + cutter.finish()
        end = Position(offset, line, fingerprint(head, tail, offset))
        self.cutter = new_cutter(cutter.syntax, end, head, tail)
        return blocks

    def reject_rest(self, problem: str) -> list[Block]:
        blocks = self.cutter.flush()
        blocks.append(self.cutter.dead_letter(problem, self.cutter.begun_row()))
        self.finish()
        return blocks

    def take_rest_of_row(self, begun: LineCutter) -> bytes:
        """Go on after it. Nothing if it is not to be had in one read."""
        data = self.content.read(READ_SIZE, 0)
        if not self.signature.is_in(data):
            raise ChangedError
        if self.cutter.charset.width > 1 or not (end := begun.rest_of_row(data)):
            return b""
        self._go_to(end, 1 + data.count(b"\n", 0, end))
        return data[:end].lstrip(b"\0")

    def last_words(self) -> Iterator[list[Block]]:
        """Once it is gone: the record that was held back, and a dead letter for what is lost."""
        yield self.cutter.flush()
        if self.owes_lines:
            letter = self.cutter.dead_letter(_LOST, self.cutter.begun_row())
            self._rewind()
            self.due, self._was_unfinished = 0, False
            yield [letter]

    def _at_end(self) -> Iterator[list[Block]]:
        if damage := self.content.damage:
            yield self.cutter.flush()
            raise UnreadableError(f"cannot be unpacked from here on: {damage}")
        is_short = self.cutter.offset < min(self.due, self.limit)
        if is_short and not self.content.is_packed and self.differs_from(self.content.look()):
            raise ChangedError
        if self.content.is_packed:
            self.content.forget()
        self.changed = self._was_unfinished = False
        if is_short:
            self.due = 0
            if self.rotated:  # these lines came between the copy and the truncation
                yield [self.cutter.dead_letter(_LOST)]

    def _reach_position(self) -> Iterator[list[Block]]:
        offset, length = self.cutter.position.offset, self.size
        if self.content.is_packed:
            yield from ([] for _ in self.content.approach(offset - WINDOW))
            length = self.content.length_up_to(offset)
        if length < offset:  # a copy that was made before the last lines that were read
            self.due = length + (self.due > offset)
            self._go_to(length, None)
            return
        if not self._check_position():
            if not self.content.is_packed:
                raise ChangedError
            # It is another generation, which only begins alike.
            letter = self.cutter.dead_letter(_LOST)
            self.start_over(self.use)
            yield [letter]

    def _take_back_last_line(self) -> Block:
        offset, line, _ = self.cutter.position
        self._go_to_last_row(offset, line and line - 1, is_emitted=True)
        start = self.cutter.offset
        return self.cutter.dead_letter(_GREW, self.content.read(min(offset - start, WINDOW), start))

    def _go_to_last_row(self, end: int, line: int | None, is_emitted: bool) -> None:
        """`line` is the number of the line that is unfinished at `end`."""
        offset = self._line_start(end)
        if self.cutter.syntax.csv and self.use in (Use.READ, Use.UNSHARED):
            with suppress(UnreadableError):  # reading it will say why
                syntax = with_header(self.cutter.syntax, self.content, self.signature)
                begin = self._line_start(max(0, offset - LOOK_BACK))
                self.cutter.syntax = syntax
                cutter = self._cutter_at(begin, None if begin else 1)
                offset, line = last_row(cutter, self.content, end, is_emitted)
        self._go_to(offset, line if offset else 1)

    def _learn_header(self) -> None:
        syntax = self.cutter.syntax = with_header(self.cutter.syntax, self.content, self.signature)
        if not syntax.header or syntax.header.end > self.cutter.offset:  # no row has been read
            self._go_to(0, 1)

    def _read(self) -> bytes:
        # One call reads the new bytes and those before them, so no truncation can slip between.
        tail, offset = self.cutter.tail, self.cutter.offset
        data = self.content.read(len(tail) + self._read_size, offset - len(tail))
        self._read_size = min(2 * self._read_size, READ_SIZE)
        if not data.startswith(tail) or (offset < WINDOW and not self.signature.is_in(data)):
            raise ChangedError
        is_in_header = (
            self.signature.rows and offset < self.signature.rows[0] and not self.is_packed
        )
        if is_in_header and not self.signature.rows_are_in(self.content):
            raise ChangedError
        if self.is_blank and self.size and self.differs_from(self.content.look()):
            raise ChangedError  # no checksum can tell whether this is still the same content
        return data[len(tail) :]

    def _extend_signature(self, head: bytes) -> None:
        signature, syntax = self.signature, self.cutter.syntax
        is_telling = not syntax.csv or bool(signature.rows)
        if signature.length == WINDOW and is_telling:
            self.signature = signature._replace(is_sure=True)
            return
        is_sought = len(head) == WINDOW and not is_telling
        if is_sought and (end := end_of_first_rows(syntax, self.content)):
            signature, is_telling = signature.with_rows(self.content, end), True
        # If it has changed since it was looked at, a whole rotation may lie in between.
        if (file := self.content.look()).stat.st_size < self.size:
            raise ChangedError
        is_full = len(head) == WINDOW and self._has_long_beginning()
        is_sure = is_full and is_telling and not self.differs_from(file)
        self.signature = signature.grown(head, is_full, is_sure)

    def _has_long_beginning(self) -> bool:
        """Whether its first window is all whole lines, which no writer takes back."""
        is_read = self.is_packed or self.cutter.position.offset >= WINDOW
        return is_read or b"\n" in self.content.read(8 * WINDOW, WINDOW - 1)

    def _line_start(self, offset: int) -> int:
        charset, step = self.cutter.syntax.charset(self.content.head()), WINDOW
        while offset:
            start = max(0, offset - step) // WINDOW * WINDOW  # so that no character is split
            if whole := charset.marks(self.content.read(offset - start, start)).rfind(b"\n") + 1:
                return start + whole
            offset, step = start, READ_SIZE
        return 0

    def _rewind(self) -> None:
        """To the first byte that is in no block. Its place is checked before the next read."""
        self.cutter = new_cutter(self.cutter.syntax, self.cutter.position)
        self._is_checked = not self.cutter.offset

    def _check_position(self) -> bool:
        offset, line, _ = position = self.cutter.position
        if is_right := (cutter := self._cutter_at(offset, line)).position == position:
            self.cutter, self._is_checked = cutter, True
        return is_right

    def _go_to(self, offset: int, line: int | None) -> None:
        self.cutter, self._is_checked = self._cutter_at(offset, line), True

    def _cutter_at(self, offset: int, line: int | None) -> LineCutter:
        head = self.content.head()[:offset] if offset else b""
        before = self.content.before(offset)
        position = Position(offset, line, fingerprint(head, before, offset))
        return new_cutter(self.cutter.syntax, position, head, before)
