"""One tuple out of a batch, as text of a bounded size."""

import json
from typing import Any

from msgspec import Struct

from anybolt_bridge import interleaved
from anybolt_bridge.columns import Rows
from anybolt_bridge.errors import BadValueError
from anybolt_bridge.streams import INTERLEAVED
from anybolt_bridge.tagged import to_tagged
from anybolt_bridge.values import ExtType

CUT = "…"
BRIEF_CHARACTERS = 200  # of a value in a trace
SAMPLE_SECS = 2e-5
_SECS_PER_VALUE = 6e-8
_SECS_PER_BYTE = 2e-9
_SECS_PER_CHARACTER = 1e-7
_DEEPEST = 20
_ITEM_CHARACTERS = 4
_LONGEST_INTEGER_BITS = 4096


class Sample(Struct):
    component: str
    task: int
    stream: str
    values: list[str]  # each as JSON, in the bridge's tagged form
    cut: bool = False

    @property
    def cost(self) -> float:
        return SAMPLE_SECS + _SECS_PER_CHARACTER * sum(map(len, self.values))


def opening_cost(rows: Rows) -> float:
    """About how long it takes to get at any of these rows."""
    return rows.count * len(rows.columns) * _SECS_PER_VALUE + rows.size * _SECS_PER_BYTE


def sample(sender: tuple[str, int, str], rows: Rows, row: int, characters: int) -> Sample:
    """Each value is cut to about that many characters."""
    if sender[2] == INTERLEAVED:
        ((stream, row, rows),) = interleaved.runs(INTERLEAVED, rows.take(slice(row, row + 1)))
        sender = *sender[:2], stream
    taken = Sample(*sender, [])
    for column in rows.columns:
        try:
            text, cut = as_json(column.take(slice(row, row + 1)).values()[0], characters)
        except BadValueError as error:
            text, cut = json.dumps(f"{CUT} ({error})"), True
        taken.values.append(text)
        taken.cut |= cut
    return taken


def as_json(value: Any, characters: int) -> tuple[str, bool]:
    """Return the text, and whether some of the value was left out."""
    pruner = _Pruner(characters)
    return json.dumps(to_tagged(pruner.prune(value, 0)), ensure_ascii=False), pruner.cut


class _Pruner:
    """Its work depends on the room that it is given, and not on the size of the value."""

    def __init__(self, room: int) -> None:
        self._room = room
        self.cut = False

    def prune(self, value: Any, depth: int) -> Any:
        self._room -= _ITEM_CHARACTERS
        if isinstance(value, ExtType):
            return ExtType(value.code, self.prune(value.data, depth))
        if isinstance(value, str | bytes):
            kept = value[: max(self._room, _ITEM_CHARACTERS)]
            self._room -= len(kept)
            if len(kept) == len(value):
                return value
            mark = self._cut()
            return kept + mark if isinstance(kept, str) else kept
        if isinstance(value, int) and value.bit_length() > _LONGEST_INTEGER_BITS:
            return self._cut()
        if isinstance(value, list | dict) and depth >= _DEEPEST:
            return self._cut()
        if isinstance(value, list):
            items: list[Any] = []
            for item in value:
                if self._room <= 0:
                    return [*items, self._cut()]
                items.append(self.prune(item, depth + 1))
            return items
        if isinstance(value, dict):
            pairs: dict[Any, Any] = {}
            for key, item in value.items():
                if self._room <= 0:
                    return {**pairs, CUT: self._cut()}
                key = self.prune(key, depth + 1)
                pairs[key] = self.prune(item, depth + 1)
            return pairs
        return value

    def _cut(self) -> str:
        self.cut = True
        return CUT
