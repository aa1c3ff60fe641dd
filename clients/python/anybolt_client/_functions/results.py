"""Turning what a function returns into a row of its output."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter, itemgetter
from types import AsyncGeneratorType, CoroutineType
from typing import Any

from anybolt_bridge.values import ALWAYS_JSON, SCALARS
from anybolt_client._streams import Streams
from anybolt_client._wire import Wire
from anybolt_client.errors import EmitError, abort_run


class Shape:
    """Rows are copies, since the function may go on to change what it has returned."""

    def __init__(self, streams: Streams, wire: Wire, has_state: bool) -> None:
        self.fields = streams.fields.get("default", ())
        self.plain = SCALARS if wire.is_msgpack else ALWAYS_JSON  # These need no copy or check.
        if has_state:  # A key's next call builds on this one, so no row may be refused later.
            self.plain -= {str}
        self.numbers = self.plain & {int, float}
        self._has_state = has_state
        self._streams = streams
        self._by_name = itemgetter(*self.fields or [0])

    def values_of(self, result: Any) -> Sequence[Any]:
        """All the values of the rows that one call gives, row after row."""
        if result is None:
            return ()
        if type(result) not in (tuple, dict, list):
            if isinstance(result, Iterator):
                return [value for item in result for value in self.row_of(item)]
            if isinstance(result, CoroutineType | AsyncGeneratorType):
                abort_run(
                    "the function is async behind a decorator. Give its bolt a `concurrency`."
                )
        return self.row_of(result)

    def row_of(self, item: Any) -> Sequence[Any]:
        width, row = len(self.fields), item
        if width < 2:
            row = (item,) * width
        elif type(item) is not tuple or len(item) != width:
            row = self._in_order(item)
        for value in row:
            if type(value) not in self.plain and not (type(value) is str and value.isascii()):
                return self._streams.freeze("default", row, encode=self._has_state)
        return row  # type: ignore[no-any-return]

    def _in_order(self, item: Any) -> Sequence[Any]:
        fields = self.fields
        if type(item) is dict or isinstance(item, Mapping):
            try:
                return self._by_name(item)  # type: ignore[no-any-return]
            except KeyError as error:
                what = f"a mapping with no {error}"
        elif isinstance(item, tuple) and {*fields} <= {*getattr(item, "_fields", ())}:
            return attrgetter(*fields)(item)
        elif isinstance(item, str | bytes | bytearray) or not _is_sequence(item):
            what = f"{item!r:.80}"
        elif len(item) == len(fields):
            return tuple(item)
        else:
            what = f"{len(item)} values"
        raise EmitError(
            f"the function gave {what} for the fields {list(fields)}. It needs a sequence with a "
            "value for each, or a mapping by name"
        )


def _is_sequence(item: Any) -> bool:
    return isinstance(item, Sequence) or getattr(item, "ndim", 0) > 0  # as a numpy array has
