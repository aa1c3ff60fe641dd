"""A bundle is the inputs that go to a script together, and succeed or fail together. No I/O."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, repeat
from operator import sub

from anybolt.connectors.script.lines import write_lines
from anybolt.connectors.script.script import Script
from anybolt.connectors.script.spec import sent_fields
from anybolt.connectors.sink import encode_by_halves
from anybolt_client import Batch

_GROWTH = 16


@dataclass(frozen=True)
class Piece:
    """Tuples that arrived together, with their lines."""

    batch: Batch
    data: bytes

    def split(self, count: int) -> tuple["Piece", "Piece"]:
        rest = self.data.split(b"\n", count)[-1]
        first = self.data[: len(self.data) - len(rest)]
        return Piece(self.batch[:count], first), Piece(self.batch[count:], rest)


def to_pieces(batch: Batch, script: Script) -> Iterator[Piece | tuple[Batch, str]]:
    """The batch as pieces, in order. A tuple that cannot be sent comes alone, with the reason."""
    fields = sent_fields(script.options, batch.fields)
    if not fields:
        yield Piece(batch, b"")
        return

    def encode(part: Batch) -> bytes:
        columns = list(map(part.column, fields))
        return write_lines(columns, fields, script.input_format, script.options.encoding)

    for part, data in encode_by_halves(batch, encode):
        yield Piece(part, data) if isinstance(data, bytes) else (part, str(data))


class Bundle:
    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces = pieces
        self.batches = [piece.batch for piece in pieces]
        self._starts = list(accumulate(map(len, self.batches), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    @property
    def data(self) -> bytes:
        return b"".join([piece.data for piece in self.pieces])

    def split(self, count: int) -> tuple["Bundle", "Bundle"]:
        index = bisect_right(self._starts, count) - 1
        before, after = list(self.pieces[:index]), list(self.pieces[index:])
        if after and (inside := count - self._starts[index]):
            first, after[0] = after[0].split(inside)
            before.append(first)
        return Bundle(before), Bundle(after)

    def runs(self, parents: Sequence[int]) -> Iterator[tuple[Batch, list[int]]]:
        """Indexes into the bundle, in order, as runs of indexes into one batch each."""
        position = 0
        for following, run in groupby(map(bisect_right, repeat(self._starts), parents)):
            indexes = parents[position : (position := position + len(list(run)))]
            start = self._starts[following - 1]
            yield self.batches[following - 1], list(map(sub, indexes, repeat(start)))


class BundleSizer:
    """Sizes bundles so that each takes at most about `target` seconds."""

    def __init__(self, most: int, target: float) -> None:
        self.size = 1
        self._most = most
        self._target = target

    def record(self, lines: int, seconds: float) -> None:
        fitting = int(lines * self._target / max(seconds, 1e-6))
        if seconds <= self._target:  # it may have been small only for lack of input
            fitting = max(fitting, self.size)
        self.size = max(1, min(fitting, self.size * _GROWTH, self._most))
