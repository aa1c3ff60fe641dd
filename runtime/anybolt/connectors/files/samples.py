"""What validation learns from the first lines of the files that `read_file` will read."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice

from msgspec import Raw, json

from anybolt.connectors.files.charset import charset_of
from anybolt.connectors.files.options import LetterHead, ReadOptions
from anybolt.connectors.files.syntax import LINES_WITH_A_START
from anybolt.topology.connector import Mistakes, Surroundings

_SAMPLE_FILES, SAMPLE_BYTES = 10, 256 << 10


def dead_letter_fields(options: ReadOptions, directory: str) -> tuple[str, ...] | None:
    for path in filter(os.path.isfile, options.paths(directory)):
        with suppress(OSError, ValueError, RecursionError), open(path, "rb") as file:
            while line := file.readline(1 << 28):
                letter = json.decode(line, type=LetterHead)
                if not letter.rejected and options.wants(letter):
                    return letter.fields
    return None


def file_starts(options: ReadOptions, directory: str) -> Iterator[tuple[str, bytes]]:
    """The name and the first bytes of each of the first files."""
    from anybolt.connectors.files.content import read_start  # most topologies need no sample

    paths = ((name, os.path.join(directory, name)) for name in options.files(directory))
    for name, path in islice((it for it in paths if os.path.isfile(it[1])), _SAMPLE_FILES):
        yield name, read_start(path, SAMPLE_BYTES)


def _sample_lines(options: ReadOptions, directory: str) -> Iterator[bytes]:
    for _, data in file_starts(options, directory):
        yield from charset_of(options.encoding, data).plain(data, "replace").split(b"\n")


def _objects(texts: Iterable[bytes | Raw]) -> Iterator[dict[str, Raw]]:
    for text in texts:
        with suppress(ValueError, RecursionError):
            yield json.decode(text, type=dict[str, Raw])


def check_multiline(options: ReadOptions, directory: str) -> Iterator[str]:
    if options.format == "dead_letters":
        yield "each dead letter is one line; remove `multiline`"
    try:
        start = re.compile(options.multiline or "")
    except (re.error, RecursionError, OverflowError) as error:
        yield f"{options.multiline!r} is not a regular expression: {error}"
        return
    lines = [line.decode(errors="replace") for line in _sample_lines(options, directory)]
    if sum(map(bool, lines)) >= LINES_WITH_A_START and not any(map(start.match, lines)):
        yield (
            f"none of the first {len(lines) - 1:,} lines begins with {start.pattern!r}, so they"
            f" would all be one record. It must fit a record's first line, like {lines[0][:80]!r}"
        )


def check_spelling(options: ReadOptions, around: Surroundings) -> Mistakes:
    """A missing key may only be rare, so it is a mistake only if the sample has a similar one."""
    fields = around.component.streams.get("default", ())
    picked = options.picked_keys(fields)
    if options.format != "jsonl" or not (picked or options.under):
        return
    objects = list(_objects(_sample_lines(options, around.directory)))
    for key in options.keys_above:
        if meant := _meant(key, set().union(*objects), ()):
            why = f"the first lines have no key {key!r}, so they would be skipped"
            yield "under", f"{why}. Did you mean {meant!r}?"
        objects = list(_objects(it[key] for it in objects if key in it))
    keys = set().union(*objects)
    if picked and keys.isdisjoint(picked) and (holder := _holder(picked, objects)):
        path = ".".join([*options.keys_above, holder])
        yield (
            "fields",
            f"the first lines have these keys only inside {holder!r}, so they would be null. Set"
            f" `under: {path}`, and name the keys as they are in there. If they are different"
            f" keys, list {holder!r} too",
        )
        return
    for name in picked:
        if meant := _meant(name, keys, fields):
            yield (
                "fields",
                f"the first lines have no key {name!r}, so it would be null. Did you mean"
                f" {meant!r}? If they are different keys, list both",
            )


def _holder(names: Iterable[str], objects: list[dict[str, Raw]]) -> str | None:
    """A key whose object has all the names, which may be written as `key.name`."""
    for outer in objects:
        for key, value in outer.items():
            for inner in _objects([value]):
                if all(name.removeprefix(f"{key}.") in inner for name in names):
                    return key
    return None


def _meant(name: str, keys: set[str], taken: Sequence[str]) -> str | None:
    unused = {key.lower(): key for key in sorted(keys.difference(taken))}
    close = [] if name in keys else get_close_matches(name.lower(), unused, 1, cutoff=0.75)
    return unused[close[0]] if close else None
