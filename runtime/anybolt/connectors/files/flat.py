"""A quick way through JSON lines that are flat objects with known keys, as most are. No I/O.

It decodes a block in one call, into structs. Every key is decoded, wanted or not, so a line that
passes here would pass the general way too. Any other block is left to that.
"""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import Any

from msgspec import defstruct, json

_MOST_KEYS = 100
_FREE_MISSES = 8  # after that many, it goes on only while few blocks miss
_HITS_PER_MISS = 4
_SCALAR: Any = bool | int | float | str | None


class FlatObjects:
    def __init__(self) -> None:
        self.keys: dict[str, str] = {}  # each with its attribute
        self._decoder: json.Decoder[Any] | None = None
        self._hits = self._misses = 0

    def decode(self, data: bytes, count: int) -> list[Any] | None:
        # `decode_lines` goes by values, not lines. No value can hold "}\n{", so these agree.
        if self._decoder and self._pays() and data.count(b"}\n{") == count - 1:
            with suppress(ValueError):
                if len(rows := self._decoder.decode_lines(data)) == count:
                    self._hits += 1
                    return rows
        self._misses += 1
        return None

    def column(self, rows: list[Any], key: str) -> list[Any]:
        if key not in self.keys:
            return [None] * len(rows)
        return list(map(attrgetter(self.keys[key]), rows))

    def learn(self, objects: Iterable[dict[str, Any]]) -> None:
        """Take the keys of lines that went the general way."""
        if not self._pays():
            return
        keys = dict.fromkeys(chain(self.keys, chain.from_iterable(objects)))
        if len(self.keys) < len(keys) <= _MOST_KEYS:
            names = {f"key{index}": key for index, key in enumerate(keys)}
            fields = [(name, _SCALAR, None) for name in names]
            with suppress(ValueError):  # a struct cannot have a key that needs an escape
                row = defstruct("Row", fields, rename=names, forbid_unknown_fields=True, gc=False)
                self._decoder, self.keys = json.Decoder(row), dict(zip(keys, names))

    def _pays(self) -> bool:
        return self._misses <= _FREE_MISSES + self._hits // _HITS_PER_MISS
