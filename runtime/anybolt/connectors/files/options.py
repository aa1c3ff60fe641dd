"""The options of `read_file` and `write_file`."""

import glob
import os
import re
import stat
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal
from zlib import crc32

from msgspec import Meta, Struct

from anybolt.connectors.files.csv_layout import Layout, folded
from anybolt.connectors.files.syntax import Syntax

STDIO = "-"
LINE, FILE, OFFSET = "line", "file", "offset"
_LONGEST_NAME = 230  # so that its sidecar's fits in 255 bytes
_SIDECAR_SUFFIX = ".anybolt-numbers"
_STATE_FILES = (*(f"{os.sep}state.sqlite{end}" for end in ("", "-wal", "-shm")), _SIDECAR_SUFFIX)

Path = Annotated[str, Meta(min_length=1)]
CSV_READ_OPTIONS = (
    "types",
    "separator",
    "header_line",
    "columns",
    "decimal",
    "quotes",
    "trim",
    "thousands",
    "extra_rows",
)
CSV_WRITE_OPTIONS = "separator", "escape_formulas"


class LetterHead(Struct, rename={"sender": "from"}):
    """A dead letter is a spout's own, or a tuple as a bolt got it from its sender."""

    spout: str | None = None
    bolt: str | None = None
    sender: str | None = None
    fields: tuple[str, ...] = ()
    rejected: bool = False

    def __post_init__(self) -> None:
        if self.spout is None and self.bolt is None:
            raise ValueError("not a dead letter, since it has neither `spout` nor `bolt`")


class ReadOptions(Struct, frozen=True, forbid_unknown_fields=True):
    path: Path | Annotated[list[Path], Meta(min_length=1)]
    format: Literal["lines", "jsonl", "csv", "dead_letters"] = "lines"
    follow: bool = False
    start: Literal["beginning", "end"] = "beginning"
    encoding: str = "utf-8"
    multiline: Annotated[str, Meta(min_length=1)] | None = None  # fits a record's first line
    into: str | None = None  # jsonl: the field that takes each line's whole value
    # jsonl: the keys that lead to the object with the fields. Lines without it are skipped.
    under: Path | Annotated[list[str], Meta(min_length=1)] | None = None
    spout: str | None = None  # dead_letters: replay only the tuples that this spout emitted
    bolt: str | None = None  # dead_letters: replay only those that this bolt got
    # The rest are for csv.
    types: dict[str, Literal["text", "int", "float", "bool"]] | None = None
    separator: str | None = None
    header_line: Annotated[int, Meta(ge=1)] | None = None
    columns: Annotated[list[str], Meta(min_length=1)] | None = None  # in place of a header's
    decimal: Literal[".", ","] | None = None
    thousands: Literal[",", ".", " ", "'"] | None = None
    quotes: bool = True
    trim: bool = True
    extra_rows: Literal["skip", "keep"] | None = None  # those like totals, units or a header

    @property
    def patterns(self) -> list[str]:
        paths = [self.path] if isinstance(self.path, str) else self.path
        # The component's own /dev/stdin is not the run's.
        return [STDIO if path == "/dev/stdin" else os.path.expanduser(path) for path in paths]

    @property
    def keys_above(self) -> list[str]:
        return self.under.split(".") if isinstance(self.under, str) else self.under or []

    def is_glob(self, pattern: str, directory: str = ".") -> bool:
        return glob.escape(pattern) != pattern and not os.path.exists(
            os.path.join(directory, pattern)
        )

    def syntax(self, max_line: int, fields: Sequence[str] = ()) -> Syntax:
        record_start = re.compile(self.multiline) if self.multiline else None
        layout = self.layout(fields) if self.format == "csv" else None
        return Syntax(max_line, self.encoding, record_start, self.format == "jsonl", layout)

    def layout(self, fields: Sequence[str]) -> Layout:
        wanted = tuple(name for name in fields if name not in (FILE, OFFSET))
        separator = self.separator and separator_of(self.separator)
        columns = tuple(self.columns) if self.columns else None
        given = separator, self.header_line, columns, self.quotes, self.trim
        return Layout(wanted, *given, seeks_other_headers=self.extra_rows != "keep")

    def type_of(self, field: str) -> str:
        types = self.types or {}
        alike = (kind for name, kind in types.items() if folded(name) == folded(field))
        return types.get(field) or next(alike, "text")

    def matches(self, pattern: str, directory: str = ".") -> list[str]:
        """The files that a path or glob names now, in order, spelled as the pattern is."""
        if os.path.exists(os.path.join(directory, pattern)):
            found = [pattern]
        else:  # a glob must not pick up the run's own state or dead letters
            wants_dead = self.format == "dead_letters" or "dead" in os.path.basename(pattern)
            own = _STATE_FILES if wants_dead else (*_STATE_FILES, ".dead.jsonl")
            found = glob.glob(pattern, root_dir=directory, recursive=True)
            found = [path for path in found if not (os.sep + path).endswith(own)]
        return sorted(path for path in found if not os.path.isdir(os.path.join(directory, path)))

    def closed_directories(self, pattern: str) -> Iterator[str]:
        """Those that a glob would search, but may not. `glob` passes over them in silence."""
        parent = os.path.dirname(pattern) if self.is_glob(pattern) else ""
        for directory in glob.glob(os.path.join(parent, ""), recursive=True) if parent else ():
            try:
                os.scandir(directory.rstrip(os.sep) or os.sep).close()
            except OSError:
                yield directory

    def files(self, directory: str, absolute_too: bool = True) -> Iterator[str]:
        for pattern in self.patterns:
            if pattern != STDIO and (absolute_too or not os.path.isabs(pattern)):
                yield from self.matches(pattern, directory)

    def paths(self, directory: str) -> Iterator[str]:
        return (os.path.join(directory, path) for path in self.files(directory))

    def wants(self, letter: LetterHead) -> bool:
        return self.spout in (None, letter.spout or letter.sender) and self.bolt in (
            None,
            letter.bolt,
        )

    def picked_keys(self, fields: Sequence[str]) -> list[str]:
        """The fields that only a line's own keys can fill."""
        others = (FILE, OFFSET, self.into)
        return [name for name in fields if name not in others and self.format == "jsonl"]


class WriteOptions(Struct, frozen=True, forbid_unknown_fields=True):
    path: Path
    format: Literal["jsonl", "text", "csv"] = "jsonl"
    fields: Annotated[list[str], Meta(min_length=1)] | None = None
    sync: bool = True
    exact: bool = True  # it takes effect with `state:`
    # These are for csv.
    separator: str = ","
    escape_formulas: bool = True

    @property
    def target(self) -> str:
        return STDIO if self.path == "/dev/stdout" else os.path.expanduser(self.path)

    def why_inexact(self) -> str | None:
        """As far as the options tell. The file itself may give another reason."""
        if self.target == STDIO:
            return "it writes to standard output"
        return None if self.exact else "it has `exact: false`"


def separator_of(option: str) -> str:
    """A tab is hard to type, and outside double quotes YAML leaves `\\t` as it is."""
    return "\t" if option in ("tab", "\\t") else option


def sidecar_of(path: str) -> str:
    """The hidden file in which exact writers of this one keep their numbers."""
    directory, name = os.path.split(path)
    if len(os.fsencode(name)) > _LONGEST_NAME:
        name = f"{name[:50]}{crc32(os.fsencode(name)):08x}"
    return os.path.join(directory, f".{name}{_SIDECAR_SUFFIX}")


def is_pipe(path: str) -> bool:
    """Whether reading this path uses up what it holds."""
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode)
