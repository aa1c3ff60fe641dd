"""The options of `read_file` and `write_file`, and the mistakes that can be made in them."""

import glob
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import islice
from typing import Annotated, Literal
from zlib import crc32

from msgspec import Meta, Raw, Struct, ValidationError, json

from anybolt.connectors.files.charset import charset_of
from anybolt.connectors.files.syntax import Syntax
from anybolt.topology.builtin import Builtin, Mistakes, Streams, Surroundings

STDIO = "-"
LINE, FILE, OFFSET = "line", "file", "offset"
_SAMPLE_FILES, _SAMPLE_BYTES = 10, 256 << 10
_LINES_WITH_A_START = 200  # a record, even a stack trace, is taken to be shorter
_LONGEST_NAME = 230  # so that its sidecar's fits in 255 bytes
_SIDECAR_SUFFIX = ".anybolt-numbers"
_STATE_FILES = (*(f"{os.sep}state.sqlite{end}" for end in ("", "-wal", "-shm")), _SIDECAR_SUFFIX)

Path = Annotated[str, Meta(min_length=1)]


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
    format: Literal["lines", "jsonl", "dead_letters"] = "lines"
    follow: bool = False
    start: Literal["beginning", "end"] = "beginning"
    encoding: str = "utf-8"
    multiline: Annotated[str, Meta(min_length=1)] | None = None  # fits a record's first line
    into: str | None = None  # jsonl: the field that takes each line's whole value
    spout: str | None = None  # dead_letters: replay only the tuples that this spout emitted
    bolt: str | None = None  # dead_letters: replay only those that this bolt got

    @property
    def patterns(self) -> list[str]:
        paths = [self.path] if isinstance(self.path, str) else self.path
        # The component's own /dev/stdin is not the run's.
        return [STDIO if path == "/dev/stdin" else os.path.expanduser(path) for path in paths]

    def is_glob(self, pattern: str, directory: str = ".") -> bool:
        return glob.escape(pattern) != pattern and not os.path.exists(
            os.path.join(directory, pattern)
        )

    def syntax(self, max_line: int) -> Syntax:
        record_start = re.compile(self.multiline) if self.multiline else None
        return Syntax(max_line, self.encoding, record_start, self.format == "jsonl")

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

    def files(self, directory: str, absolute_too: bool = True) -> Iterator[str]:
        for pattern in self.patterns:
            if pattern != STDIO and (absolute_too or not os.path.isabs(pattern)):
                yield from self.matches(pattern, directory)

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
    format: Literal["jsonl", "text"] = "jsonl"
    fields: Annotated[list[str], Meta(min_length=1)] | None = None
    sync: bool = True
    exact: bool = True  # it takes effect with `state:`

    @property
    def target(self) -> str:
        return STDIO if self.path == "/dev/stdout" else os.path.expanduser(self.path)

    def why_inexact(self) -> str | None:
        """As far as the options tell. The file itself may give another reason."""
        if self.target == STDIO:
            return "it writes to standard output"
        return None if self.exact else "it has `exact: false`"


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


def _files(options: ReadOptions, directory: str) -> Iterator[str]:
    return (os.path.join(directory, path) for path in options.files(directory))


def _dead_letter_fields(options: ReadOptions, directory: str) -> tuple[str, ...] | None:
    for path in filter(os.path.isfile, _files(options, directory)):
        with suppress(OSError, ValueError, RecursionError), open(path, "rb") as file:
            while line := file.readline(1 << 28):
                letter = json.decode(line, type=LetterHead)
                if not letter.rejected and options.wants(letter):
                    return letter.fields
    return None


def _read_streams(options: ReadOptions, around: Surroundings) -> Streams:
    fields = around.component.streams.get("default")
    if not fields and options.format == "dead_letters":
        fields = _dead_letter_fields(options, around.directory)
    return {"default": fields or (options.into or LINE,)}


def _check_read_fields(options: ReadOptions, around: Surroundings) -> Iterator[str]:
    fields = around.component.streams.get("default", ())
    if around.component.streams.keys() - {"default"}:
        yield "read_file emits only on the default stream; name its columns with `fields`"
    if options.format == "lines":
        for field in fields:
            if field not in (LINE, FILE, OFFSET):
                yield (
                    f"read_file has no field {field!r}; choose from line, file and offset,"
                    " or pick keys of JSON objects with `format: jsonl`"
                )
    if options.format == "jsonl" and not fields and not options.into:
        yield (
            "`format: jsonl` needs `fields: [key, ...]` to pick keys as columns,"
            " or `into: NAME` under `with` to put each whole value in one field"
        )
    if fields and options.into and options.into not in fields:
        yield f"`into` names {options.into!r}; add that to `fields`"


def _sample_lines(options: ReadOptions, directory: str) -> Iterator[bytes]:
    from anybolt.connectors.files.content import read_start  # most topologies need no sample

    for path in islice(filter(os.path.isfile, _files(options, directory)), _SAMPLE_FILES):
        data = read_start(path, _SAMPLE_BYTES)
        yield from charset_of(options.encoding, data).plain(data, "replace").split(b"\n")


def _sample_keys(options: ReadOptions, directory: str) -> set[str]:
    keys: set[str] = set()
    for line in _sample_lines(options, directory):
        with suppress(ValueError, RecursionError):
            keys.update(json.decode(line, type=dict[str, Raw]))
    return keys


def _check_encoding(encoding: str) -> Iterator[str]:
    try:
        charset = charset_of(encoding)
    except (LookupError, ValueError):
        yield f"{encoding!r} is no known encoding; try utf-8, utf-16, latin-1 or cp1252"
    else:
        if charset.line_feed.strip(b"\0") != b"\n":
            yield f"{encoding} has no line feed byte; convert the file with `iconv -t utf-8`"


def _check_multiline(options: ReadOptions, directory: str) -> Iterator[str]:
    if options.format == "dead_letters":
        yield "each dead letter is one line; remove `multiline`"
    try:
        start = re.compile(options.multiline or "")
    except (re.error, RecursionError, OverflowError) as error:
        yield f"{options.multiline!r} is not a regular expression: {error}"
        return
    lines = [line.decode(errors="replace") for line in _sample_lines(options, directory)]
    if sum(map(bool, lines)) >= _LINES_WITH_A_START and not any(map(start.match, lines)):
        yield (
            f"none of the first {len(lines) - 1:,} lines begins with {start.pattern!r}, so they"
            f" would all be one record. It must fit a record's first line, like {lines[0][:80]!r}"
        )


def _check_spelling(options: ReadOptions, around: Surroundings) -> Iterator[str]:
    """A missing key may only be rare, so it is a mistake only if the sample has a similar one."""
    fields = around.component.streams.get("default", ())
    picked = options.picked_keys(fields)
    keys = _sample_keys(options, around.directory) if picked else set()
    unused = {key.lower(): key for key in sorted(keys.difference(fields))}
    for name in picked:
        if name not in keys and (close := get_close_matches(name.lower(), unused, 1, cutoff=0.75)):
            yield (
                f"the first lines have no key {name!r}, so it would be null. Did you mean"
                f" {unused[close[0]]!r}? If they are different keys, list both"
            )


def _check_source(options: ReadOptions, pattern: str, directory: str) -> Iterator[str]:
    found, follow = options.matches(pattern, directory), options.follow
    if os.path.isdir(os.path.join(directory, pattern)):
        yield f"{pattern} is a directory; use a glob such as {os.path.join(pattern, '*')}"
    elif not found and not follow:
        yield f"no file matches {pattern} in {directory}; `follow: true` would wait for one"
    # Of the files that a glob matches, each that cannot be read becomes a dead letter.
    for path in () if options.is_glob(pattern, directory) else found:
        if not os.path.exists(os.path.join(directory, path)):
            if not follow:
                yield f"{path} is a link to a file that does not exist"
        elif not os.access(os.path.join(directory, path), os.R_OK):
            yield f"{path} cannot be read: permission denied"


def _check_read(options: ReadOptions, around: Surroundings) -> Mistakes:
    for pattern in options.patterns:
        if pattern != STDIO:
            for message in _check_source(options, pattern, around.directory):
                yield "path", message
    for message in _check_read_fields(options, around):
        yield "fields", message
    if problem := next(_check_encoding(options.encoding), None):
        yield "encoding", problem
    else:  # these two read a sample
        for message in _check_spelling(options, around):
            yield "fields", message
        for message in _check_multiline(options, around.directory) if options.multiline else ():
            yield "multiline", message
    if options.start == "end" and not options.follow:
        yield "start", "`start: end` would read nothing; add `follow: true`"
    if options.follow and options.format == "dead_letters":
        yield "follow", "following dead letters would replay each new failure for ever; remove it"
    if options.into and options.format != "jsonl":
        yield "into", "`into` needs `format: jsonl`"
    for name in ("spout", "bolt"):
        if getattr(options, name) and options.format != "dead_letters":
            yield name, f"`{name}` needs `format: dead_letters`"


def _read_once(options: ReadOptions, directory: str) -> str | None:
    if STDIO in options.patterns:
        return "standard input cannot be read twice"
    pipe = next(filter(is_pipe, _files(options, directory)), None)
    return pipe and f"the pipe {pipe} cannot be read twice"


def _glob_covers(pattern: Sequence[str], path: Sequence[str]) -> bool:
    """Whether a glob would match a path that need not exist yet. Both are split at slashes."""
    if not pattern or not path:
        return not pattern and not path
    if path[0].startswith(".") and not pattern[0].startswith("."):
        return pattern[0] == "**" and _glob_covers(pattern[1:], path)
    if pattern[0] == "**":
        return _glob_covers(pattern[1:] or ["*"], path) or _glob_covers(pattern, path[1:])
    return fnmatchcase(path[0], pattern[0]) and _glob_covers(pattern[1:], path[1:])


def _same_regular_file(one: str | int, other: str | int) -> bool:
    try:
        status = os.stat(one)
        return stat.S_ISREG(status.st_mode) and os.path.samestat(status, os.stat(other))
    except OSError:
        return False


def _reads(options: ReadOptions, directory: str, target: str | int) -> bool:
    """`target` is an absolute path or a descriptor."""
    sources: list[str | int] = [
        *_files(options, directory),
        *([0] if STDIO in options.patterns else []),
    ]
    if any(_same_regular_file(target, source) for source in sources):
        return True
    base = glob.escape(os.path.realpath(directory))
    return isinstance(target, str) and any(
        _glob_covers(
            os.path.normpath(os.path.join(base, pattern)).split(os.sep),
            spelling(target).split(os.sep),
        )
        for pattern in options.patterns
        for spelling in (os.path.normpath, os.path.realpath)
    )


def _check_write(options: WriteOptions, around: Surroundings) -> Mistakes:
    if options.target != STDIO and os.path.isdir(os.path.join(around.directory, options.target)):
        yield "path", f"{options.path} is a directory; name a file in it"
    target = 1 if options.target == STDIO else os.path.join(around.directory, options.target)
    for component, directory in around.upstream:
        with suppress(ValidationError):  # reported with that component
            if component.use == "read_file" and _reads(
                READ_FILE.parse(component), directory, target
            ):
                name = "standard output" if target == 1 else options.path
                yield "path", f"{component.name} would read what is written to {name}; move one"
    for (source, _), available in around.input_fields.items():
        for field in options.fields or ():
            if field not in available:
                yield "fields", f"{source} has no field {field!r}; it has {', '.join(available)}"


READ_FILE = Builtin(
    modules={"spout": "anybolt.connectors.files.spout"},
    options=ReadOptions,
    streams=_read_streams,
    check=_check_read,
    uses_stdio=lambda options: STDIO in options.patterns,
    irreplaceable=_read_once,
    finite=lambda options: not options.follow,
    pinned=True,
    input_files=lambda options, directory: options.files(directory, absolute_too=False),
    absolute_paths=lambda options: dict.fromkeys(
        options.patterns if options.follow else (),
        "would follow a file in {copy}, and miss what is added to yours",
    ),
)
WRITE_FILE = Builtin(
    modules={"bolt": "anybolt.connectors.files.bolt"},
    options=WriteOptions,
    check=_check_write,
    uses_stdio=lambda options: options.target == STDIO,
    is_sink=True,
    inexact=WriteOptions.why_inexact,
    pinned=True,
    absolute_paths=lambda options: {options.target: "would write into {copy}, which Ray deletes"},
)
