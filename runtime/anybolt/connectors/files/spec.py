"""`read_file` and `write_file` as built-ins, and the mistakes that can be made in their options."""

import glob
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from importlib import import_module
from types import ModuleType

from msgspec import Struct, ValidationError, structs

from anybolt.connectors.files.charset import charset_of
from anybolt.connectors.files.options import (
    CSV_READ_OPTIONS,
    CSV_WRITE_OPTIONS,
    FILE,
    LINE,
    OFFSET,
    STDIO,
    ReadOptions,
    WriteOptions,
    is_pipe,
)
from anybolt.connectors.files.samples import check_multiline, check_spelling, dead_letter_fields
from anybolt.connectors.json_fields import check_fields
from anybolt.topology.connector import Connector, Mistakes, Streams, Surroundings


def _csv_checks() -> ModuleType:
    return import_module("anybolt.connectors.files.csv_checks")  # most topologies have no CSV


def _check_csv_only(options: Struct, names: Sequence[str]) -> Mistakes:
    for option in structs.fields(options):
        if option.name in names and getattr(options, option.name) != option.default:
            yield option.name, f"`{option.name}` needs `format: csv`"


def _read_streams(options: ReadOptions, around: Surroundings) -> Streams:
    fields = around.component.streams.get("default")
    if not fields and options.format == "dead_letters":
        fields = dead_letter_fields(options, around.directory)
    if not fields and options.format == "csv":
        fields = _csv_checks().header_fields(options, around.directory)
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
                    " or pick keys of JSON objects with `format: jsonl`, or columns with"
                    " `format: csv`"
                )
    if options.format == "jsonl":
        yield from check_fields(fields, options.into, "`format: jsonl`")


def _check_encoding(encoding: str) -> Iterator[str]:
    try:
        charset = charset_of(encoding)
    except (LookupError, ValueError):
        yield f"{encoding!r} is no known encoding; try utf-8, utf-16, latin-1 or cp1252"
    else:
        if charset.line_feed.strip(b"\0") != b"\n":
            yield f"{encoding} has no line feed byte; convert the file with `iconv -t utf-8`"


def _is_rotated_away(path: str, directory: str) -> bool:
    """A log's writer may make the next file only when it has a line for it."""
    return any(glob.iglob(f"{path}[-._][0-9]*", root_dir=directory, recursive=True))


def _check_source(options: ReadOptions, pattern: str, around: Surroundings) -> Iterator[str]:
    directory = around.directory
    found, follow = options.matches(pattern, directory), options.follow
    if os.path.isdir(os.path.join(directory, pattern)):
        yield f"{pattern} is a directory; use a glob such as {os.path.join(pattern, '*')}"
    elif not (found or follow or (around.has_state and _is_rotated_away(pattern, directory))):
        yield f"no file matches {pattern} in {directory}; `follow: true` would wait for one"
    # Of the files that a glob matches, each that cannot be read becomes a dead letter.
    for path in () if options.is_glob(pattern, directory) else found:
        if not os.path.exists(os.path.join(directory, path)):
            if not follow:
                yield f"{path} is a link to a file that does not exist"
        elif not os.access(os.path.join(directory, path), os.R_OK):
            yield f"{path} cannot be read: permission denied"


def _check_read(options: ReadOptions, around: Surroundings) -> Mistakes:
    patterns = (pattern for pattern in options.patterns if pattern != STDIO)
    absent = [message for it in patterns for message in _check_source(options, it, around)]
    yield from (("path", message) for message in absent)
    if options.format != "csv":
        yield from _check_csv_only(options, CSV_READ_OPTIONS)
    for message in _check_read_fields(options, around):
        yield "fields", message
    if problem := next(_check_encoding(options.encoding), None):
        yield "encoding", problem
    elif options.format == "csv":
        yield from () if absent else _csv_checks().check_read(options, around)
    else:  # these two read a sample
        yield from check_spelling(options, around)
        for message in check_multiline(options, around.directory) if options.multiline else ():
            yield "multiline", message
    if options.start == "end" and not options.follow:
        yield "start", "`start: end` would read nothing; add `follow: true`"
    if options.follow and options.format == "dead_letters":
        yield "follow", "following dead letters would replay each new failure for ever; remove it"
    for name in ("into", "under"):
        if getattr(options, name) and options.format != "jsonl":
            yield name, f"`{name}` needs `format: jsonl`"
    for name in ("spout", "bolt"):
        if getattr(options, name) and options.format != "dead_letters":
            yield name, f"`{name}` needs `format: dead_letters`"


def _read_once(options: ReadOptions, directory: str) -> str | None:
    if STDIO in options.patterns:
        return "standard input cannot be read twice"
    pipe = next(filter(is_pipe, options.paths(directory)), None)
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
        *options.paths(directory),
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
    if options.format == "csv":
        yield from _csv_checks().check_write(options, around)
    else:
        yield from _check_csv_only(options, CSV_WRITE_OPTIONS)
    for (source, _), available in around.input_fields.items():
        for field in options.fields or ():
            if field not in available:
                yield "fields", f"{source} has no field {field!r}; it has {', '.join(available)}"


READ_FILE = Connector(
    modules={"spout": "anybolt.connectors.files.spout"},
    options=ReadOptions,
    streams=_read_streams,
    check=_check_read,
    stateless=lambda options: True,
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
WRITE_FILE = Connector(
    modules={"bolt": "anybolt.connectors.files.bolt"},
    options=WriteOptions,
    check=_check_write,
    stateless=lambda options: True,
    uses_stdio=lambda options: options.target == STDIO,
    is_sink=True,
    inexact=WriteOptions.why_inexact,
    pinned=True,
    absolute_paths=lambda options: {options.target: "would write into {copy}, which Ray deletes"},
)
