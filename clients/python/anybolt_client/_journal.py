"""The changes to a task's state, which are sent with acks or undone."""

from itertools import repeat
from typing import Any

from anybolt_bridge.values import SCALARS
from anybolt_client._contents import MISSING, Contents
from anybolt_client._mutables import SEALED, Snapshot, canonical_keys
from anybolt_client._state_values import CONTAINERS, StateValues, is_small
from anybolt_client._watch import Watch
from anybolt_client._wire import Changes, Event, Wire


class Journal:
    """The library's handle on state. Users have a State, which is nothing but a mapping.

    For each change, `entries` has the key and what it held before. That is the bare value, or else
    a tuple of the value, what `lent` had for it and its expiry. Its length before a call is the
    position that `undo` goes back to.
    """

    def __init__(self, wire: Wire) -> None:
        self.contents, self.values = Contents(), StateValues(wire)
        self.watch = Watch(self.contents, self.values)
        self.entries: list[Any] = []
        self.lent = self.watch.lent  # While it is empty, `end_call` may be skipped.
        # Unless it is empty, any call may have made a change that has no entry yet.
        self.unwatched = self.watch.held
        self._final = 0  # The entries up to here can no longer be undone.
        self._touched = False

    def in_use(self) -> bool:
        return self._touched or bool(self.contents)

    def set(self, key: Any, value: Any, expires: float | None = None) -> None:
        """The value stays user code's own, so later changes to it are saved too."""
        if not is_small(key):
            key = self.values.checked_key(key)
        flat = self.values.pack_if_flat(value) if type(value) in CONTAINERS else b""
        packed = flat or (b"" if is_small(value) else self.values.pack(key, value))
        self._record(key)
        self.contents.put(key, value, expires, bool(flat))
        if type(value) not in SCALARS:
            self.lent[key] = flat or Snapshot(value, packed)
            self.watch.orphans.pop(id(value), None)

    def delete(self, key: Any) -> None:
        self.write(key, None, None)

    def drop_expired(self) -> None:
        for key in self.contents.expired():
            self.delete(key)

    # These take canonical keys, and values that user code never holds, which need no watching.

    def seal(self, key: Any, value: Any) -> None:
        """Like `set`, but quicker, since later changes to the value do not show."""
        plain, rich = self.contents.plain, self.contents.rich
        if type(value) in SCALARS and key in plain and is_small(value):
            self.entries += key, plain[key]
            plain[key] = value
        elif (sealed := self.values.packed_whole(value)) is None:
            self.set(key, value)
        elif type(before := rich.get(key)) in SEALED:
            self.entries += key, before
            rich[key] = sealed
        else:
            self.write(self.values.checked_key(key), sealed, None)

    def write(self, key: Any, sealed: Any, expires: float | None) -> None:
        """None deletes the key."""
        self._record(key)
        self.contents.put(key, MISSING if sealed is None else sealed, expires)

    def write_all(self, values: dict[Any, Any], are_flat: bool) -> None:
        """They are all flat or all numbers, and never expire."""
        contents = self.contents
        home = contents.flat if are_flat else contents.plain
        for other in contents.plain, contents.flat, contents.rich, contents.expires:
            if other and other is not home:
                for key in values.keys() & other.keys():
                    self.delete(key)
        entries: list[Any] = [None] * (2 * len(values))
        entries[::2], entries[1::2] = values, map(home.get, values, repeat(MISSING))
        self.entries += entries
        home.update(values)

    # The end of a call

    def end_call(self) -> None:
        """Raises StateError, and can then be undone, if a value can no longer be kept."""
        if (changed := self.watch.take_back_flat()) is None:
            self._compare(with_held=False)
        elif changed:
            entries = self.entries
            for key in changed:
                entries += key, None

    def has_changed(self, position: int) -> bool:
        """Whether the present call, which began at this position, has a change to undo."""
        return len(self.entries) > position or self.watch.has_changed()

    def undo(self, position: int) -> None:
        """Take back the present call's changes, which start at this position."""
        entries, contents, watch, lent = self.entries, self.contents, self.watch, self.lent
        watch.check_held()
        touched = {key: contents.find(key) for key in lent}
        for key, before in lent.items():
            entries += key, (touched[key], before, contents.expires.get(key))
        # These go first, since a value that the call set may be one that it got from another key.
        for was in reversed(entries[position + 1 :: 2]):
            if type(was) is tuple and type(was[1]) is bytes:
                watch.reset(was[0], was[1])
        while len(entries) > position:
            was, key = entries.pop(), entries.pop()
            lent.pop(key, None)
            value, before, expires = was if type(was) is tuple else (was, None, None)
            if before is not None and type(before) is not bytes:
                value = watch.revert(key, value, before)
            contents.put(key, value, expires)
        back = {id(contents.find(key)) for key in lent}  # perhaps under another key
        for key, value in touched.items():
            if id(value) not in back:
                watch.add_orphan(key, value)

    # To and from the host

    def take_changes(self) -> Changes | None:
        """Encode them before the next call, since flat values are not copied."""
        entries, contents, watch = self.entries, self.contents, self.watch
        if contents.may_expire():
            self.drop_expired()
        if watch.orphans:
            watch.check_orphans()
        if watch.lent or watch.held:
            self._compare(with_held=True)
        if not entries and not watch.altered:
            return None
        self._touched = True
        keys = list(dict.fromkeys(entries[::2]) | watch.altered)
        entries.clear()
        watch.altered.clear()
        self._final = 0
        home = contents.plain if keys[0] in contents.plain else contents.flat
        try:
            values, deleted, are_plain = list(map(home.__getitem__, keys)), [], True
        except KeyError:
            found, are_plain = list(map(contents.find, keys)), False
            deleted = [key for key, value in zip(keys, found) if value is MISSING]
            if deleted:
                keys = [key for key, value in zip(keys, found) if value is not MISSING]
            values = self.values.frozen([value for value in found if value is not MISSING])
        expires = list(map(contents.expires.get, keys)) if contents.expires else None
        if expires and not any(expires):
            expires = None
        return Changes(canonical_keys(keys), values, expires, canonical_keys(deleted), are_plain)

    def restore(self, event: Event) -> None:
        contents, pack_if_flat = self.contents, self.values.pack_if_flat
        keys, values = canonical_keys(event.get("keys") or []), event.get("values") or []
        expires = event.get("expires") or []
        if any(expires) or not SCALARS.issuperset(map(type, values)):
            for key, value, when in zip(keys, values, expires or [None] * len(keys)):
                is_flat = type(value) in CONTAINERS and bool(pack_if_flat(value))
                contents.put(key, value, when, is_flat)
        else:
            for other in contents.flat, contents.rich:
                for key in other.keys() & keys if other else ():
                    contents.put(key, MISSING, None)
            contents.plain.update(zip(keys, values))
        for key in canonical_keys(event.get("deleted") or []):
            contents.put(key, MISSING, None)

    def _record(self, key: Any) -> None:
        """Note what a key holds, before it is replaced."""
        self._touched = True
        contents = self.contents
        if key in contents.flat:
            value = contents.flat[key]
        elif key in contents.rich:
            value = contents.rich[key]
            if type(value) not in SEALED and type(value) not in SCALARS and key not in self.lent:
                self.watch.lend(key, value)
        else:
            self.entries += key, contents.plain.get(key, MISSING)
            return
        self.entries += key, (value, self.lent.pop(key, None), contents.expires.get(key))

    def _compare(self, with_held: bool) -> None:
        entries, watch = self.entries, self.watch
        compared = watch.compare(with_held)
        for key in watch.altered:
            entries += key, None
        watch.altered.clear()
        # Drop the client's own references, so that any left must be user code's.
        entries[self._final + 1 :: 2] = [None] * ((len(entries) - self._final) // 2)
        self._final = len(entries)
        watch.keep_watching(compared)
