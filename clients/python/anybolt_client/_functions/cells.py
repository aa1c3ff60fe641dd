"""A task's state as cells, with the changes that wait to be committed."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from anybolt_client._contents import MISSING
from anybolt_client._journal import Journal
from anybolt_client._mutables import canonical_key, canonical_keys, copy_of_sealed
from anybolt_client._state_values import CONTAINERS
from anybolt_client.cell import Cell
from anybolt_client.errors import StateError


class Kept(NamedTuple):
    """A key's value, in a form that user code cannot reach, and its expiry."""

    sealed: Any
    expires: float | None


class Cells:
    """`pending` lies over the state. It holds a Kept, or for speed a bare number or flat value."""

    def __init__(self, journal: Journal) -> None:
        self.pending: dict[Any, Any] = {}
        contents = journal.contents
        # A value that is found in the first two needs no more than that, unless it expires.
        self.plain, self.flat, self.expires = contents.plain, contents.flat, contents.expires
        self.is_flat = journal.values.pack_if_flat
        self._journal, self._values = journal, journal.values

    def open(self, key: Any, cell: Cell) -> Kept:
        """Fill the cell with a copy of the key's state. Return what that was."""
        if isinstance(key, StateError):
            raise key
        if (kept := self.pending.get(key)) is None:
            stored = self._journal.contents.find(key)
            kept = Kept(None if stored is MISSING else stored, self.expires.get(key))
        elif type(kept) is not Kept:
            kept = Kept(kept, None)
        if kept.expires is not None and kept.expires <= time.time():
            kept = Kept(None, None)
        cell.value, cell.expires = copy_of_sealed(kept.sealed), kept.expires
        return kept

    def close(self, key: Any, cell: Cell, before: Any) -> Kept | None:
        """Take over what the cell holds, and return that if it is new. Raises StateError."""
        if cell.value is None:
            kept = Kept(None, None)
        else:
            kept = Kept(self._values.sealed(key, cell.value), cell.expires)
        sealed, expires = before if isinstance(before, Kept) else (before, None)
        if type(sealed) in CONTAINERS:
            sealed = self._values.packed_whole(sealed)
        if kept.expires == expires and _is_same(kept.sealed, sealed):
            return None
        self.pending[key] = kept
        return kept

    def commit(self, key: Any, kept: Kept) -> None:
        if self.pending.get(key) is kept:
            del self.pending[key]
        self._journal.write(key, *kept)

    def commit_all(self) -> None:
        pending, self.pending = self.pending, {}
        kinds = set(map(type, pending.values()))
        if Kept in kinds:
            kinds.remove(Kept)
            for key in [key for key, kept in pending.items() if type(kept) is Kept]:
                self._journal.write(key, *pending.pop(key))
        if kinds & CONTAINERS and kinds - CONTAINERS:
            flat = [key for key, value in pending.items() if type(value) in CONTAINERS]
            self._journal.write_all({key: pending.pop(key) for key in flat}, are_flat=True)
        self._journal.write_all(pending, are_flat=kinds <= CONTAINERS)


def _is_same(new: Any, old: Any) -> bool:
    return new is old or (isinstance(new, str | bytes) and type(new) is type(old) and new == old)


def keys_from(columns: Sequence[list[Any]]) -> list[Any]:
    """A StateError stands in for each key that state cannot have."""
    keys = columns[0] if len(columns) == 1 else list(zip(*columns))
    try:
        return canonical_keys(keys)
    except StateError:
        return list(map(_key_or_error, keys))


def _key_or_error(key: Any) -> Any:
    try:
        return canonical_key(key)
    except StateError as error:
        return error
