"""A task's state, as the mapping that user code sees."""

import time
from collections.abc import Iterator, MutableMapping
from typing import Any, NoReturn

from anybolt_bridge.values import SCALARS
from anybolt_client._contents import MISSING
from anybolt_client._journal import Journal
from anybolt_client._mutables import SEALED, canonical_key
from anybolt_client._state_values import CONTAINERS
from anybolt_client._wire import Wire
from anybolt_client.errors import StateError, abort_run


class State(MutableMapping[Any, Any]):
    """The commonest reads and writes go straight to the journal's parts, to save calls."""

    __slots__ = (
        "_contents",
        "_entries",
        "_expires",
        "_flat",
        "_journal",
        "_lent",
        "_orphans",
        "_pack_if_flat",
        "_plain",
    )

    def __init__(self, journal: Journal) -> None:
        self._journal, self._entries, self._lent = journal, journal.entries, journal.lent
        self._contents = contents = journal.contents
        self._plain, self._flat, self._expires = contents.plain, contents.flat, contents.expires
        self._pack_if_flat, self._orphans = journal.values.pack_if_flat, journal.watch.orphans

    def get(self, key: Any, default: Any = None) -> Any:
        try:
            value = self._plain.get(key, MISSING)
        except TypeError:
            return self.get(canonical_key(key), default)
        if value is not MISSING:
            return value
        if self._expires and self._contents.has_expired(key):
            return default
        if (value := self._flat.get(key)) is not None:
            if key not in self._lent:
                self._lent[key] = value.copy()
            return value
        if (value := self._contents.rich.get(key, MISSING)) is MISSING:
            return default
        if type(value) in SEALED:
            return value.opened()
        if type(value) not in SCALARS and key not in self._lent:
            self._journal.watch.lend(key, value)
        return value

    def __getitem__(self, key: Any) -> Any:
        value = self.get(key, MISSING)
        if value is MISSING:
            raise KeyError(key)
        return value

    def __contains__(self, key: Any) -> bool:
        try:
            if key in self._plain:
                return True
        except TypeError:
            return canonical_key(key) in self
        is_stored = key in self._flat or key in self._contents.rich
        return is_stored and not (self._expires and self._contents.has_expired(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        try:
            if type(value) is int:
                self._entries += key, self._plain[key]
                self._plain[key] = value
                return
            before = self._flat.get(key) if type(value) in CONTAINERS else None
        except (KeyError, TypeError):
            before = None
        pack_if_flat = self._pack_if_flat  # Python looks a method up more slowly.
        if (
            before is None
            or self._orphans
            or key in self._expires
            or not (packed := pack_if_flat(value))
        ):
            self._journal.set(key, value)
        elif value is not before:  # or else it is lent, and so will be compared
            entries, lent = self._entries, self._lent
            entries.append(key)
            entries.append((before, lent.get(key), None))
            self._flat[key], lent[key] = value, packed

    def set(self, key: Any, value: Any, ttl: float | None = None) -> None:
        """Set a key, which expires after `ttl` seconds if that is given."""
        expires = None if ttl is None else time.time() + ttl
        if expires is not None and expires - expires != 0:
            raise StateError(f"a ttl is a finite number of seconds, not {ttl}")
        self._journal.set(key, value, expires)

    def __delitem__(self, key: Any) -> None:
        if key not in self:
            raise KeyError(key)
        self._journal.delete(canonical_key(key))

    def pop(self, key: Any, default: Any = MISSING) -> Any:
        if (value := self.get(key, MISSING)) is not MISSING:
            self._journal.delete(canonical_key(key))
            return value
        if default is MISSING:
            raise KeyError(key)
        return default

    def __iter__(self) -> Iterator[Any]:
        self._journal.drop_expired()
        return iter([*self._plain, *self._flat, *self._contents.rich])

    def __len__(self) -> int:
        self._journal.drop_expired()
        return len(self._contents)

    def items(self) -> Any:
        """A list and not a view, since a key could expire while a view is being read."""
        pairs = [(key, self.get(key, MISSING)) for key in self]
        return [pair for pair in pairs if pair[1] is not MISSING]

    def values(self) -> Any:
        return [value for _, value in self.items()]

    def clear(self) -> None:
        for key in self:
            self._journal.delete(key)

    def __repr__(self) -> str:
        return f"<State with {len(self._contents)} keys>"


class NoState:
    """Stands in for `self.state` where the host keeps none. Any use of it ends the run."""

    def __init__(self, wire: Wire) -> None:
        self._on_anybolt = wire.extended

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        host = "" if self._on_anybolt else "run it on anybolt, and "
        abort_run(
            "this component uses `self.state`, but its host keeps none for it: "
            f"{host}add `state: DIRECTORY` at the top level of the topology"
        )

    __getitem__ = __setitem__ = __delitem__ = __contains__ = __iter__ = __len__ = _refuse
    get = set = setdefault = pop = popitem = update = clear = keys = values = items = _refuse
