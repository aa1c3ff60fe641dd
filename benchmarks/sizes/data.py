"""Input that no other section uses, and what must come of it."""

import csv
import gzip
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from io import StringIO
from itertools import count, islice
from pathlib import Path

import numpy as np
from msgspec import Struct, json

from benchmarks.harness import expect

FIELDS = ["n", "key", "ts", "note"]
LATENESS = 3
_START, _ROWS_PER_SEC, _KEYS, _NOTES = 1_812_345_678, 1700, 300_000, 5003
_PREFIXES = ["u", "acct-", "customer/eu-west/", "k", "id:", "Größe ", "user_", "東京-", "s", "🙂"]
_WORDS = ["ok", "late", "paid", "by card", "see,", 'the "blue" one', "at 10:45", "naïve", "привет"]


class Row(Struct, gc=False):
    n: int
    key: str
    ts: int
    note: str


class Data:
    """Keys are log-normal, times are up to 2 s out of order, and notes have from 0 to 40 words.

    A smaller size is the first rows of the largest, so each text here is made only once.
    """

    def __init__(self, folder: Path, size: int) -> None:
        self._folder, rng = folder, np.random.default_rng(8_675_309)
        names = [f"{_PREFIXES[at % 10]}{at * 7907 % 1_000_003:x}" for at in range(_KEYS)]
        lengths = np.minimum(rng.geometric(0.3, _NOTES) - 1, 40)
        notes = [" ".join(rng.choice(_WORDS, it)) for it in lengths]
        self.keys = np.array(names, object)[rng.lognormal(7, 2, size).astype(int) % _KEYS].tolist()
        self.notes = rng.choice(np.array(notes, object), size).tolist()
        self.times = (_START + np.arange(size) // _ROWS_PER_SEC - rng.integers(0, 3, size)).tolist()

    def rows(self) -> Iterator[Row]:
        return map(Row, count(), self.keys, self.times, self.notes)

    @cached_property
    def jsonl(self) -> bytes:
        return json.Encoder().encode_lines(self.rows())

    @cached_property
    def csv(self) -> bytes:
        writer = csv.writer(text := StringIO(), lineterminator="\n")
        writer.writerow(FIELDS)
        writer.writerows(zip(count(), self.keys, self.times, self.notes))
        return text.getvalue().encode()

    @cached_property
    def pairs(self) -> bytes:
        """Each row's number and key."""
        return _tabbed(count(), self.keys)

    @cached_property
    def totals(self) -> bytes:
        """Each row's running total and key."""
        counters = defaultdict[str, Iterator[int]](lambda: count(1))
        return _tabbed(map(next, map(counters.__getitem__, self.keys)), self.keys)

    def file(self, kind: str, size: int) -> Path:
        if not (path := self._folder / f"{size}.{kind}").exists():
            path.write_bytes(self._content(kind, size))
        return path

    def _content(self, kind: str, size: int) -> bytes:
        match kind:
            case "jsonl":
                return first_lines(self.jsonl, size)
            case "csv":
                return first_lines(self.csv, size + 1)
            case "gz":
                return gzip.compress(self._content("jsonl", size), 1)
            case "utf-16":
                return self._content("jsonl", size).decode().encode(kind)
            case "indented":
                return self._content("jsonl", size).replace(b',"ts":', b',\n  "ts":')
            case "hits":  # as the section `windows` names them
                text = self._content("jsonl", size).replace(b'{"n":', b'{"size":')
                return text.replace(b',"key":', b',"page":')
            case "unique":
                rows = (Row(it.n, f"{it.key}/{it.n}", it.ts, "") for it in self.rows())
                return json.Encoder().encode_lines(islice(rows, size))
            case "keys":
                return "\n".join(self.keys[:size]).encode()
        raise ValueError(kind)


def _tabbed(numbers: Iterable[int], keys: list[str]) -> bytes:
    return "".join(map("{}\t{}\n".format, numbers, keys)).encode()


def first_lines(text: bytes, lines: int) -> bytes:
    start, stride = 0, 1 << 20
    while (within := text.count(b"\n", start, start + stride)) < lines:
        start, lines = start + stride, lines - within
    return text[: start + sum(map(len, text[start : start + stride].split(b"\n")[:lines])) + lines]


def expect_lines(got: bytes, text: bytes, lines: int) -> None:
    """That `got` is the first lines of the text, in any order."""
    if got != (wanted := first_lines(text, lines)):
        expect(sorted(got.split(b"\n")), sorted(wanted.split(b"\n")))
