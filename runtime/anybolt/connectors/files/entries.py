"""What `read_file` keeps in its state, and how the entries of earlier versions are read. No I/O."""

from enum import StrEnum
from typing import Any

from msgspec import Struct, convert, to_builtins

from anybolt.connectors.files.lines import WINDOW

BEGUN = "begun"  # there once the task has run, so that `start: end` applies only once
FIRST_USED = "first used"  # when each pattern was, in nanoseconds. All other keys are numbers.


class Use(StrEnum):
    """What this task does with a file. It keeps track of all, so that it takes none for new."""

    READ = "read"
    UNSHARED = "unshared"  # it is not known yet which task reads it
    FOREIGN = "foreign"  # another task does
    OLD = "old"  # rotated before its log was first read; it is read if `path` comes to match it
    COPY = "copy"  # its lines are read from the file that it is a copy of
    SKIPPED = "skipped"


class Entry(Struct, omit_defaults=True):
    """One file's. Paths are bytes, since not every name is text."""

    pattern: bytes
    name: bytes
    inode: int
    modified: int
    size: int = 0
    position: tuple[int, int | None, int] = (0, 1, 0)
    due: int = 0
    use: Use = Use.READ
    signature: tuple[int | None, int, int, bool] = (None, 0, 0, False)
    rotated: bool = False
    unfinished: bool = False
    cut: bool = False
    problem: str | None = None
    inode_generation: int | None = None
    # These three are left out if they equal `name`.
    path: bytes | None = None
    log: bytes | None = None
    origin: bytes | None = None
    first_rows: tuple[int, int] | None = None  # the rest of the signature


def is_earlier(stored: object) -> bool:
    return isinstance(stored, list)


def encode(entry: Entry) -> Any:
    return to_builtins(entry, builtin_types=(bytes,))


def decode(stored: Any) -> Entry:
    if not is_earlier(stored):
        return convert(stored, Entry)
    # The list grew from version to version. It has a first line only while lines are unread.
    pattern, name, inode, rotated, offset, line, mark = stored[:7]
    modified, first_line, origin = [*stored[7:], None, None, None][:3]
    is_unread = first_line is not None
    return Entry(
        pattern,
        name,
        inode,
        modified or 0,
        size=offset,
        position=(offset, line, mark),
        due=offset + is_unread,
        use=Use.READ if offset or is_unread else Use.UNSHARED,
        signature=(first_line, 0, 0, offset >= WINDOW),
        rotated=rotated,
        origin=origin,
    )
