"""When the last line or record of a file is whole, though nothing in the file says so."""

from collections.abc import Callable
from operator import attrgetter

from anybolt.connectors.files.cursor import Cursor
from anybolt.connectors.files.entries import Use
from anybolt.connectors.files.lines import Block
from anybolt.connectors.files.logs import Log
from anybolt.connectors.files.records import PAUSE_SECS
from anybolt.connectors.files.rotation import is_archived
from anybolt.connectors.files.scanner import COPY_WAIT_SECS

LINGER_SECS = 60  # a writer may go on with a file after it is rotated away or deleted
_CUT = "a rotation cut it in two, and its end is emitted as the first line of the next file"


class Endings:
    def __init__(self, follow: bool, is_durable: bool, leave: Callable[[str], None]) -> None:
        """`leave` is told of what is left for later."""
        self._follow = follow
        self._may_wait = follow or is_durable
        self._leave = leave

    def rest(self, log: Log, cursor: Cursor, now: float) -> list[Block]:
        """What is held back at the end of a file, if no more of it is to come."""
        quiet_secs = now - (cursor.last_change if self._follow else cursor.modified / 1e9)
        has_next_run = self._may_wait and not (self._follow or cursor.rotated or cursor.is_packed)
        if has_next_run and cursor.cutter.has_open_value():
            self._leave(f"the last row of {cursor.name} has a quote that is not closed yet")
            return []
        if cursor.is_cut and cursor.cutter.is_mid_row:
            blocks = self._splice(log, cursor, quiet_secs)
        else:
            is_over = self._is_over(log, cursor, quiet_secs)
            blocks = cursor.finish() if is_over else cursor.cutter.wait(now)
        if cursor.has_rest:
            what = "line" if cursor.cutter.unfinished else "record"
            self._leave(f"the last {what} of {cursor.name} is still being written")
        return blocks

    def awaits_splice(self, log: Log, cursor: Cursor) -> bool:
        """Whether its first line may be the end of an earlier generation's last."""
        if cursor.cutter.position.offset or (cursor.rotated and not cursor.is_before_another):
            return False
        return any(it.is_cut and it.owes_lines and it.order < cursor.order for it in log.cursors)

    def _is_over(self, log: Log, cursor: Cursor, quiet_secs: float) -> bool:
        content, cutter = cursor.content, cursor.cutter
        if content.compression or not self._may_wait:
            return True
        may_end = not self._follow or cursor.rotated
        if may_end and self._follow and not cursor.has_copy:
            # Under any other name, it may be about to be replaced by a longer copy.
            may_end = is_archived(content.path, log.name) or quiet_secs > COPY_WAIT_SECS
        has_ended = may_end and (
            not content.is_being_written() or (self._follow and quiet_secs > LINGER_SECS)
        )
        is_paused = not cutter.is_mid_row and quiet_secs > PAUSE_SECS
        # Only now, since a writer may have added more and closed the file.
        return (has_ended or is_paused) and content.look().stat.st_size <= cutter.offset

    def _splice(self, log: Log, cursor: Cursor, quiet_secs: float) -> list[Block]:
        """A writer with a buffer is mostly in mid-line when its log is copied and truncated."""
        later = [it for it in log.cursors if it.order > cursor.order and not it.is_inert]
        following = min(
            (it for it in later if not it.is_blank), key=attrgetter("order"), default=None
        )
        if following is None:
            return [] if self._may_wait and quiet_secs <= LINGER_SECS else cursor.finish()
        is_unread = following.use is Use.READ and not following.cutter.position.offset
        if is_unread and (ending := following.take_rest_of_row(cursor.cutter)):
            return cursor.finish(ending)
        return cursor.reject_rest(_CUT)
