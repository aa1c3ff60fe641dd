"""How a task's windows are kept in its state. No I/O.

This is format 1. Each value is msgpack in bytes, which the client need not watch for changes.

    anybolt.aggregates                  {"format": 1, "shape": the options that the rest depends on}
    anybolt.aggregates.mark             [mark, last mark]. Windows before the mark are closed. The
                                        last mark is null unless the input has ended and all is
                                        being closed. It is the mark to go on from afterwards
    anybolt.aggregates.rows.N.PIECE     a `Table`, as its three lists of columns. A column is
                                        [numpy's name for its type, bytes], or ["O", values], or
                                        ["set", a list of values for each row]
    anybolt.aggregates.results.N.PIECE  the columns of results that have yet to be emitted

Blocks are numbered by N, and cut into pieces to fit a frame. Each fold adds a block of rows with
only what it changed. The open windows are all those rows merged, less the windows that the mark
has passed. Once most stored rows are of no more use, one block takes the place of all.
"""

from collections import deque
from collections.abc import MutableMapping
from typing import Any

import numpy as np

from anybolt.connectors.window.summary import Columns
from anybolt.connectors.window.table import Array, Table, objects
from anybolt.connectors.window.values import hashable
from anybolt_bridge.values import pack, unpack

_FORMAT = 1
_HEADER = "anybolt.aggregates"
_MARK = f"{_HEADER}.mark"
_LARGEST_PIECE = 1 << 18
_SLACK_BYTES = 1 << 16  # So little is not worth a rewrite.
_WAY_OUT = (
    "have it start empty with `anybolt state reset FILE COMPONENT`, "
    "or discard all state with --fresh. Output that is already written stays"
)


class StoreError(Exception):
    """What is stored does not suit this window."""


class Store:
    def __init__(self, state: MutableMapping[Any, Any], frame_bytes: int) -> None:
        self._state, self._piece_bytes = state, min(_LARGEST_PIECE, frame_bytes // 4)
        # The keys of each block's pieces.
        self._blocks: dict[str, deque[list[str]]] = {"rows": deque(), "results": deque()}
        self._next_number = 0
        self._rows = self._bytes = 0
        self._rewritten = 0, 0  # those two, just after the last rewrite

    def open(self, shape: dict[str, Any]) -> tuple[float | None, float | None, list[Table]]:
        """The mark, the last mark, and the rows."""
        state = self._state
        if _HEADER not in state:
            if len(state):
                raise StoreError(f"its state was stored by another kind of bolt: {_WAY_OUT}")
            state[_HEADER] = pack({"format": _FORMAT, "shape": shape})
        _check(unpack(state[_HEADER]), unpack(pack(shape)))
        pieces: dict[tuple[int, str], dict[int, str]] = {}
        for key in state:
            if key not in (_HEADER, _MARK):
                kind, number, piece = key.split(".")[2:]
                pieces.setdefault((int(number), kind), {})[int(piece)] = key
        for (block, kind), keys in sorted(pieces.items()):
            self._blocks[kind].append([keys[at] for at in range(len(keys))])
            self._next_number = block + 1
        tables = [_table(self._read(keys)) for keys in self._blocks["rows"]]
        self._rows = sum(map(len, tables))
        self._bytes = sum(len(state[key]) for keys in self._blocks["rows"] for key in keys)
        mark, last_mark = unpack(state[_MARK]) if _MARK in state else (None, None)
        return mark, last_mark, tables

    def set_mark(self, mark: float, last_mark: float | None) -> None:
        self._state[_MARK] = pack([mark, last_mark])

    def add(self, rows: Table) -> None:
        self._rows += len(rows)
        self._bytes += self._write("rows", [list(map(_stored, kind)) for kind in rows.kinds])

    def is_wasteful(self, open_rows: int) -> bool:
        """Only after a doubling or a collapse, so that rewrites cost no more than the rest."""
        rows, size = self._rewritten
        if not open_rows or 4 * open_rows < rows:
            return self._rows > 0
        return self._rows > 2 * open_rows and self._bytes > 2 * size + _SLACK_BYTES

    def rewrite(self, tables: list[Table]) -> None:
        while self._blocks["rows"]:
            self._delete(self._blocks["rows"].pop())
        self._rows = self._bytes = 0
        for rows in tables:
            self.add(rows)
        self._rewritten = self._rows, self._bytes

    @property
    def has_results(self) -> bool:
        return bool(self._blocks["results"])

    def put_results(self, columns: Columns) -> None:
        self._write("results", columns)

    def take_results(self) -> Columns:
        keys = self._blocks["results"].popleft()
        columns: Columns = self._read(keys)
        self._delete(keys)
        return columns

    def _write(self, kind: str, value: Any) -> int:
        packed, size, keys = pack(value), self._piece_bytes, []
        for piece, at in enumerate(range(0, len(packed), size)):
            keys.append(f"{_HEADER}.{kind}.{self._next_number}.{piece}")
            self._state[keys[-1]] = packed[at : at + size]
        self._blocks[kind].append(keys)
        self._next_number += 1
        return len(packed)

    def _read(self, keys: list[str]) -> Any:
        return unpack(b"".join(self._state[key] for key in keys))

    def _delete(self, keys: list[str]) -> None:
        for key in keys:
            del self._state[key]


def _check(header: dict[str, Any], shape: dict[str, Any]) -> None:
    if header["format"] != _FORMAT:
        raise StoreError(f"its state is from a later version of anybolt: upgrade, or {_WAY_OUT}")
    for option, given in shape.items():
        if given != (stored := header["shape"].get(option)):
            was, now = ("none" if it is None else it for it in (stored, given))
            raise StoreError(
                f"its stored windows have `{option}` {was}, not {now}. Change it back, {_WAY_OUT}"
            )


def _stored(column: Array) -> list[Any]:
    if column.dtype != object:
        little = column.dtype.newbyteorder("<")
        return [little.str, column.astype(little, copy=False).tobytes()]
    if type(column[0]) in (set, tuple):  # A tuple value has lists in place of both.
        return ["set", list(map(tuple, column.tolist()))]
    return ["O", column.tolist()]


def _table(kinds: list[Any]) -> Table:
    return Table(*([_column(*stored) for stored in kind] for kind in kinds))


def _column(kind: str, data: Any) -> Array:
    if kind == "set":
        return objects([tuple(hashable(values)) for values in data])
    return objects(data) if kind == "O" else np.frombuffer(data, kind).copy()
