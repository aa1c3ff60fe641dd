"""Takes the values of some keys out of lines of JSON. No I/O."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, compress, repeat
from operator import add, is_not
from typing import Any, NamedTuple

from msgspec import UNSET, ValidationError, defstruct, json

from anybolt.connectors.files.options import FILE, OFFSET
from anybolt.connectors.json_fields import may_have_tags, pick
from anybolt_bridge.tagged import from_tagged
from anybolt_bridge.values import MAX_DEPTH, check_depth

Lines = Sequence[bytes]

_SCALAR: Any = bool | int | float | str | None
_NESTED = frozenset({list, dict})


class Picked(NamedTuple):
    columns: list[list[Any]]  # UNSET stands for a `file` or `offset` that a line lacks
    rows: Sequence[int]  # the lines that they come from


class JsonLines:
    """Unless `into` wants whole values, other keys are checked for syntax but never built."""

    def __init__(self, fields: Sequence[str], under: Sequence[str], into: str | None) -> None:
        self._fields, self._under, self._into = fields, under, into
        self._getters = [_getter(f"key{index}") for index in range(len(fields))]
        self._inner = [_getter("inner") for _ in under]
        self._decoders: dict[bool, json.Decoder[Any]] = {}  # by whether values must be scalars
        self._were_scalars = True
        if not into:
            with suppress(ValueError):  # a struct cannot have a key that needs an escape
                self._decoders = {True: self._decoder(_SCALAR), False: self._decoder(Any)}

    def pick(self, lines: Lines) -> Picked:
        """The lines must be UTF-8. Raises ValueError or RecursionError if any is wrong."""
        if self._decoders and self._were_scalars:
            with suppress(ValidationError):
                return self._from_structs(lines, scalars=True)
        picked = None
        if self._decoders:
            with suppress(ValidationError):  # The other way says better what is wrong.
                picked = self._from_structs(lines, scalars=False)
        columns, rows = picked or self._from_values(lines)
        nested = [at for at, it in enumerate(columns) if not _NESTED.isdisjoint(map(type, it))]
        self._were_scalars = not nested
        if nested and _may_nest_too_deep(lines):
            check_depth(chain.from_iterable(columns))
        if nested and may_have_tags(b"".join(lines).decode()):
            for at in nested:
                columns[at] = from_tagged(columns[at])
        return Picked(columns, rows)

    def keys_in(self, lines: Lines) -> set[str]:
        """Of the objects that fields are picked from. A line that is wrong has none."""
        keys: set[str] = set()
        for line in lines:
            with suppress(ValueError, RecursionError, TypeError):
                keys.update(*map(dict.keys, self._descend([json.decode(line)])[0]))
        return keys

    def keys_instead(self, lines: Lines) -> list[str]:
        """Of lines that are skipped: the paths that they have, as far down `under` as they go."""
        values, above = list(map(json.decode, lines)), ""
        for key in self._under[:-1]:
            if not (inner := [it[key] for it in values if it.get(key) is not None]):
                break
            values, above = inner, f"{above}{key}."
        return sorted(above + key for key in set().union(*values))

    def _decoder(self, kind: Any) -> json.Decoder[Any]:
        names = {f"key{index}": key for index, key in enumerate(self._fields)}
        fields = [(name, kind, _absent(key)) for name, key in names.items()]
        row: Any = defstruct("Row", fields, rename=names, gc=False)
        for key in reversed(self._under):
            row = defstruct("Outer", [("inner", row | None, None)], rename={"inner": key}, gc=False)
        return json.Decoder(row)

    def _from_structs(self, lines: Lines, scalars: bool) -> Picked:
        structs = list(map(self._decoders[scalars].decode, lines))
        rows: Sequence[int] = range(len(lines))
        for inner in self._inner:
            if not all(structs := inner(structs)):
                rows, structs = list(compress(rows, structs)), list(filter(None, structs))
        return Picked([getter(structs) for getter in self._getters], rows)

    def _from_values(self, lines: Lines) -> Picked:
        values, rows = self._descend(list(map(json.decode, lines)))
        into = self._into
        columns = [
            [UNSET] * len(values)
            if into and name != into and _absent(name) is UNSET
            else pick(values, name, into, repeat(_absent(name)))
            for name in self._fields
        ]
        return Picked(columns, rows)

    def _descend(self, values: list[Any]) -> tuple[list[Any], Sequence[int]]:
        rows: Sequence[int] = range(len(values))
        for depth, key in enumerate(self._under, 1):
            values = pick(values, key, None)
            present = list(map(is_not, values, repeat(None)))
            rows, values = list(compress(rows, present)), list(compress(values, present))
            needs_objects = depth < len(self._under) or not self._into
            if needs_objects and not {dict}.issuperset(map(type, values)):
                path = ".".join(self._under[:depth])
                raise ValueError(f"the value under {path!r} is not an object")
        return values, rows


def _getter(slot: str) -> Callable[[list[Any]], list[Any]]:
    """Python fits such a loop to the struct's class, so it does half the work of `attrgetter`."""
    return eval(f"lambda structs: [it.{slot} for it in structs]")  # type: ignore[no-any-return]


def _absent(key: str) -> Any:
    return UNSET if key in (FILE, OFFSET) else None


def _may_nest_too_deep(lines: Lines) -> bool:
    if max(map(len, lines)) <= 2 * MAX_DEPTH:
        return False
    lists, maps = map(bytes.count, lines, repeat(b"[")), map(bytes.count, lines, repeat(b"{"))
    return bool(max(map(add, lists, maps)) > MAX_DEPTH)
