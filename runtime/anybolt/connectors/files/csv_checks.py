"""Validation for `format: csv`: its options, and whether they fit the first lines of the files."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from anybolt.connectors.files.csv_cutter import CsvCutter
from anybolt.connectors.files.csv_header import header_for_fields
from anybolt.connectors.files.csv_layout import folded, listed
from anybolt.connectors.files.csv_parsing import CsvParser
from anybolt.connectors.files.csv_rows import lines_of, text_of
from anybolt.connectors.files.options import ReadOptions, WriteOptions, separator_of
from anybolt.connectors.files.samples import SAMPLE_BYTES, file_starts
from anybolt.connectors.files.syntax import UnreadableError
from anybolt.topology.connector import Mistakes, Surroundings

_ROWS_TO_BLAME_TYPE = 10  # if so many first rows, and nine in ten, do not fit `types`


class _NoFieldsError(Exception):
    pass


def header_fields(options: ReadOptions, directory: str) -> tuple[str, ...] | None:
    with suppress(_NoFieldsError, LookupError, ValueError, TypeError):  # `check_read` says why
        return _header_fields(options, directory)
    return None


def check_read(options: ReadOptions, around: Surroundings) -> Mistakes:
    if options.multiline:
        yield "multiline", "in CSV, quotes say which lines belong together; remove `multiline`"
        return
    if options.separator is not None and (problem := _check_separator(options.separator)):
        yield "separator", problem
        return
    if options.decimal and options.decimal == options.thousands:
        yield "thousands", "`thousands` and `decimal` must be different marks"
    try:
        fields = around.component.streams.get("default") or _header_fields(
            options, around.directory
        )
    except _NoFieldsError as error:
        yield "path", str(error)
        return
    for name in options.types or ():
        if folded(name) not in map(folded, fields):
            yield "types", f"`types` names {name!r}, but the fields are {listed(fields)}"
    columns = set(map(folded, options.columns or ()))
    for name in options.layout(fields).wanted if columns else ():
        if folded(name) not in columns:
            yield "columns", f"`fields` has {name!r}, but `columns` does not"
            return
    yield from _check_samples(options, fields, around.directory)


def check_write(options: WriteOptions, around: Surroundings) -> Mistakes:
    if problem := _check_separator(options.separator):
        yield "separator", problem
    inputs = [(source, fields) for (source, _), fields in around.input_fields.items()]
    for source, fields in () if options.fields else inputs:
        if not fields:
            yield "format", f"{source} has no fields, so there would be no column"
        elif set(fields) != set(inputs[0][1]):
            yield (
                "fields",
                f"a CSV file has one header, but {inputs[0][0]} has {listed(inputs[0][1])} and"
                f" {source} has {listed(fields)}. Name those that they share in `fields` under"
                " `with`, or give each a file of its own",
            )


def _check_separator(option: str) -> str | None:
    separator = separator_of(option)
    if len(separator) != 1 or separator in '"\r\n ' or separator.isalnum():
        return f'{option!r} is no separator; give one sign in quotes, such as ";", or `tab`'
    return None


def _header_fields(options: ReadOptions, directory: str) -> tuple[str, ...]:
    if options.columns:
        return _distinct([name for name in options.columns if name], "`columns`")
    syntax, found = options.syntax(SAMPLE_BYTES), dict[str, tuple[str, ...]]()
    for name, data in file_starts(options, directory):
        try:
            syntax.check(data[:1024])
            lines = lines_of(text_of(data, syntax.charset(data))[0])
            whole = lines[:-1] or lines if len(data) == SAMPLE_BYTES else lines
            if header := header_for_fields(whole, options.layout(())):
                names = [name.strip() for name in header.names[: len(header.keys)]]
                found[name] = _distinct(names, f"the header of {name}")
        except UnreadableError as error:
            raise _NoFieldsError(f"{name} {error}") from None
    if not found:
        raise _NoFieldsError(
            "`format: csv` needs `fields: [name, ...]` here, since no file has a header now that"
            " could name them. A pipe cannot be read ahead"
        )
    (first, fields), *others = found.items()
    for name, other in others:
        if set(map(folded, other)) != set(map(folded, fields)):
            raise _NoFieldsError(
                f"{first} has the columns {listed(fields)}, but {name} has {listed(other)};"
                " name those that you want in `fields`"
            )
    return fields


def _distinct(names: list[str], where: str) -> tuple[str, ...]:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise _NoFieldsError(
                f"{where} has {name!r} twice; pick the others with `fields`, or give each column a"
                " name of its own with `columns` and `header_line`"
            )
        seen.add(name)
    return tuple(names)


def _check_samples(options: ReadOptions, fields: Sequence[str], directory: str) -> Mistakes:
    """One odd file among others is a dead letter. Only what fits none is the topology's fault."""
    problems = []
    for name, data in file_starts(options, directory):
        if not (problem := next(_problems(options, fields, name, data), None)):
            return
        problems.append(problem)
    yield from problems[:1]


def _problems(
    options: ReadOptions, fields: Sequence[str], name: str, data: bytes
) -> Iterator[tuple[str, str]]:
    cutter = CsvCutter(options.syntax(8 * SAMPLE_BYTES, fields))
    try:
        blocks = cutter.feed(data)
        is_half_written = options.follow and not cutter.line_start.offset
        blocks += [] if len(data) == SAMPLE_BYTES or is_half_written else cutter.finish()
    except UnreadableError as error:
        yield "path", f"{name} {error}"
        return
    if options.start == "end":
        return
    parser = CsvParser(options, fields, cutter.syntax.max_line)
    for parsed in (parser.parse(block, name) for block in blocks[:1]):
        reasons = [it.reason for it in parsed.rejected if ": column " in it.reason]
        if len(reasons) >= max(_ROWS_TO_BLAME_TYPE, 9 * len(parsed.rows)):
            yield "types", f"hardly any of the first rows fits `types`: {reasons[0]}"
