"""A task's state: a mapping whose changes are journalled, to be sent with acks or undone."""

import heapq
import time
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sized
from contextlib import suppress
from itertools import count, repeat
from typing import Any, NamedTuple, NoReturn

import msgpack

from anybolt_bridge.errors import BadValueError
from anybolt_bridge.values import MAX_DEPTH, SCALARS, pack
from anybolt_client._mutables import (
    SEALED,
    Sealed,
    SealedTuple,
    Snapshot,
    canonical_key,
    canonical_keys,
    is_held_elsewhere,
    opened_together,
)
from anybolt_client._wire import Changes, Event, Wire
from anybolt_client.errors import StateError, abort_run

_MISSING: Any = object()
_FRAME_OVERHEAD = 256
_SMALL_PARTS = 3  # A key of so many small scalars fits in that overhead.
# Values that user code still refers to are compared after every call if there are at most this
# many, and otherwise only before a send.
_CLOSELY_WATCHED = 8


class _Was(NamedTuple):
    """What a key held, if that was mutable or had a time to live."""

    value: Any
    snapshot: Snapshot | None
    expires: float | None


class Direct(NamedTuple):
    """Access by canonical key, for values that user code never holds, and so need no watching."""

    plain: Mapping[Any, Any]  # the scalars that have no time to live
    read: Callable[[Any], tuple[Any, float | None]]  # the value or None, and its expiry
    sealed: Callable[[Any, Any], Any]  # a checked copy of a key's value, to give to `write`
    write: Callable[[Any, Any, float | None], None]  # None deletes the key
    write_plain: Callable[[dict[Any, float]], None]


class Journal(NamedTuple):
    """The runner's handle on a State. It is apart so that users see nothing but a mapping."""

    entries: Sized  # Its length before a call is the position that `undo` goes back to.
    lent: Sized  # While it is empty, `end_call` may be skipped.
    unwatched: Sized  # Unless it is empty, any call may have made a change that has no entry yet.
    end_call: Callable[[], None]
    undo: Callable[[int], None]
    has_changed: Callable[[int], bool]
    in_use: Callable[[], bool]
    take_changes: Callable[[], Changes | None]
    restore: Callable[[Event], None]
    # Like setting a canonical key, but quicker, since later changes to the value do not show.
    seal: Callable[[Any, Any], None]
    direct: Direct


class State(MutableMapping[Any, Any]):
    """Scalars with no time to live are in `_plain`, the quick path. All else is in `_rich`.

    A mutable value is snapshotted when a call gets hold of it (`_lent`), and compared when the call
    ends. If user code still refers to it then, it stays under watch (`_held`).
    """

    __slots__ = (
        "_altered",
        "_deadlines",
        "_expires",
        "_final",
        "_held",
        "_journal",
        "_lent",
        "_order",
        "_orphans",
        "_pack_strictly",
        "_plain",
        "_rich",
        "_touched",
        "_wire",
    )

    def __init__(self, wire: Wire, give_journal: Callable[[Journal], None]) -> None:
        self._wire = wire
        self._plain: dict[Any, Any] = {}
        self._rich: dict[Any, Any] = {}
        self._expires: dict[Any, float] = {}
        self._deadlines: list[tuple[float, int, Any]] = []
        self._order = count()
        self._journal: list[Any] = []  # A key and what it held before, for each change.
        self._final = 0  # The journal up to here can no longer be undone.
        self._altered: dict[Any, None] = {}  # Keys changed in place, and not yet in the journal.
        self._lent: dict[Any, Snapshot] = {}
        self._held: dict[Any, bytes] = {}
        # By id: each value that an undo took out of state, then its key and what it held.
        self._orphans: dict[int, list[Any]] = {}
        self._touched = False
        self._pack_strictly = msgpack.Packer(strict_types=True).pack
        calls = self._end_call, self._undo, self._has_changed
        sends = self._in_use, self._take_changes, self._restore
        direct = Direct(self._plain, self._read, self._sealed, self._write, self._write_plain)
        watched = self._journal, self._lent, self._held
        give_journal(Journal(*watched, *calls, *sends, self._seal, direct))

    def get(self, key: Any, default: Any = None) -> Any:
        try:
            value = self._plain.get(key, _MISSING)
        except TypeError:
            return self.get(canonical_key(key), default)
        if value is not _MISSING:
            return value
        if type(value := self._rich.get(key, _MISSING)) in SEALED:
            return value.opened()
        if value is _MISSING or self._has_expired(key):
            return default
        if type(value) not in SCALARS and key not in self._lent:
            self._lend(key, value)
        return value

    def __getitem__(self, key: Any) -> Any:
        value = self.get(key, _MISSING)
        if value is _MISSING:
            raise KeyError(key)
        return value

    def __contains__(self, key: Any) -> bool:
        try:
            return key in self._plain or (key in self._rich and not self._has_expired(key))
        except TypeError:
            return canonical_key(key) in self

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(value) is int:
            try:
                self._journal += key, self._plain[key]
            except (KeyError, TypeError):
                pass
            else:
                self._plain[key] = value
                return
        self.set(key, value)

    def set(self, key: Any, value: Any, ttl: float | None = None) -> None:
        """Set a key, which expires after `ttl` seconds if that is given."""
        expires = None if ttl is None else time.time() + ttl
        if expires is not None and expires - expires != 0:
            raise StateError(f"a ttl is a finite number of seconds, not {ttl}")
        if not _is_small(key):
            key = self._checked(key)
        packed = None if _is_small(value) else self._pack(key, value)
        self._record(key)
        self._put(key, value, expires)
        if packed and type(value) not in SCALARS:
            self._lent[key] = Snapshot(value, packed)
            self._orphans.pop(id(value), None)

    def __delitem__(self, key: Any) -> None:
        if key not in self:
            raise KeyError(key)
        self._delete(canonical_key(key))

    def pop(self, key: Any, default: Any = _MISSING) -> Any:
        if (value := self.get(key, _MISSING)) is not _MISSING:
            self._delete(canonical_key(key))
            return value
        if default is _MISSING:
            raise KeyError(key)
        return default

    def __iter__(self) -> Iterator[Any]:
        self._drop_expired()
        return iter([*self._plain, *self._rich])

    def __len__(self) -> int:
        self._drop_expired()
        return len(self._plain) + len(self._rich)

    def items(self) -> Any:
        """A list and not a view, since a key could expire while a view is being read."""
        pairs = [(key, self.get(key, _MISSING)) for key in self]
        return [pair for pair in pairs if pair[1] is not _MISSING]

    def values(self) -> Any:
        return [value for _, value in self.items()]

    def clear(self) -> None:
        for key in self:
            self._delete(key)

    def __repr__(self) -> str:
        return f"<State with {len(self._plain) + len(self._rich)} keys>"

    def _checked(self, key: Any) -> Any:
        if type(key) is bool:
            return key
        key = canonical_key(key)
        if not (type(key) is tuple and len(key) <= _SMALL_PARTS and all(map(_is_small, key))):
            self._pack(key, key)
        return key

    def _seal(self, key: Any, value: Any) -> None:
        if type(value) in SCALARS and key in self._plain and _is_small(value):
            self._journal += key, self._plain[key]
            self._plain[key] = value
        elif (sealed := self._packed_whole(value)) is None:
            self.set(key, value)
        elif type(before := self._rich.get(key)) in SEALED:
            self._journal += key, before
            self._rich[key] = sealed
        else:
            self._record(key := self._checked(key))
            self._put(key, sealed, None)

    def _packed_whole(self, value: Any) -> Sealed | None:
        """None unless it is a container that would come back just as it is."""
        kind = type(value)
        try:
            if kind is list or kind is dict:
                sealed = Sealed(self._pack_strictly(value))
            elif kind is tuple:
                sealed = SealedTuple(self._pack_strictly(list(value)))
            else:
                return None
        except (TypeError, ValueError, OverflowError):
            return None
        return sealed if len(sealed) <= MAX_DEPTH or self._can_send(sealed, value) else None

    def _read(self, key: Any) -> tuple[Any, float | None]:
        if key not in self._rich:
            return self._plain.get(key), None
        value = self._rich[key]
        return self._packed_whole(value) or value, self._expires.get(key)

    def _sealed(self, key: Any, value: Any) -> Any:
        """As it would come back after a restart, so that a crash can change no result."""
        if _is_small(value):
            return value
        if type(value) is tuple:
            value = list(value)
        if self._wire.is_msgpack and (sealed := self._packed_whole(value)):
            return sealed
        value = self._wire.codec.unpack(self._pack(key, value))
        return self._packed_whole(value) or value

    def _write(self, key: Any, sealed: Any, expires: float | None) -> None:
        self._record(key)
        self._put(key, _MISSING if sealed is None else sealed, expires)

    def _write_plain(self, values: dict[Any, float]) -> None:
        for key in values.keys() & self._rich.keys() if self._rich else ():
            self._delete(key)
        entries: list[Any] = [None] * (2 * len(values))
        entries[::2], entries[1::2] = values, map(self._plain.get, values, repeat(_MISSING))
        self._journal += entries
        self._plain.update(values)

    def _can_send(self, packed: bytes, value: Any) -> bool:
        wire, parts = self._wire, list(value) if type(value) is tuple else value
        return len(packed) + _FRAME_OVERHEAD <= wire.limit and wire.codec.is_plain([parts])

    def _pack(self, key: Any, value: Any) -> bytes:
        wire = self._wire
        try:
            frozen = wire.codec.freeze(value)
            packed = pack(frozen)
            size = len(packed if wire.is_msgpack else wire.encode_value(frozen))
            if size + _FRAME_OVERHEAD > wire.limit:
                raise BadValueError(f"it is over the frame limit of {wire.limit:,} bytes")
        except BadValueError as error:
            raise StateError(f"cannot keep the state key {key!r:.80}: {error}") from None
        return packed

    def _lend(self, key: Any, value: Any) -> None:
        packed = self._pack(key, value)
        is_kept = key in self._held
        if is_kept and self._held.pop(key) != packed:
            self._altered[key] = None
        self._lent[key] = Snapshot(value, packed, is_kept)
        self._touched = True

    def _record(self, key: Any) -> None:
        """Journal what a key holds, before it is replaced."""
        self._touched = True
        if key not in self._rich:
            self._journal += key, self._plain.get(key, _MISSING)
            return
        if type(value := self._rich[key]) in SEALED:
            expires = self._expires.get(key)
            self._journal += key, value if expires is None else _Was(value, None, expires)
            return
        if type(value) not in SCALARS and key not in self._lent:
            self._lend(key, value)
        self._journal += key, _Was(value, self._lent.pop(key, None), self._expires.get(key))

    def _put(self, key: Any, value: Any, expires: float | None) -> None:
        if expires is None:
            self._expires.pop(key, None)
        else:
            # Only a key's earliest deadline is queued. `_drop_expired` then queues any later one.
            if expires < self._expires.get(key, float("inf")):
                heapq.heappush(self._deadlines, (expires, next(self._order), key))
            self._expires[key] = expires
        plain = expires is None and type(value) in SCALARS
        home, other = (self._plain, self._rich) if plain else (self._rich, self._plain)
        other.pop(key, None)
        if value is _MISSING:
            home.pop(key, None)
        else:
            home[key] = value

    def _delete(self, key: Any) -> None:
        self._record(key)
        self._put(key, _MISSING, None)

    def _has_expired(self, key: Any) -> bool:
        return key in self._expires and self._expires[key] <= time.time()

    def _drop_expired(self) -> None:
        if len(self._deadlines) > 2 * len(self._expires) + 1000:  # Most are of deleted keys.
            self._deadlines = [(at, next(self._order), key) for key, at in self._expires.items()]
            heapq.heapify(self._deadlines)
        now = time.time()
        while self._deadlines and self._deadlines[0][0] <= now:
            key = heapq.heappop(self._deadlines)[2]
            if (expires := self._expires.get(key)) is None:
                continue
            if expires <= now:
                self._delete(key)
            else:
                heapq.heappush(self._deadlines, (expires, next(self._order), key))

    def _compare(self, held: dict[Any, bytes]) -> None:
        """Note which of these and the lent values changed in place. Watch those still held."""
        before = held | {key: snapshot.packed for key, snapshot in self._lent.items()}
        now = {key: self._pack(key, self._rich[key]) for key in before}
        self._altered.update((key, None) for key in now if now[key] != before[key])
        # Drop the client's own references, so that any left must be user code's.
        self._lent.clear()
        journal = self._journal
        for key in self._altered:
            journal += key, None
        self._altered.clear()
        journal[self._final + 1 :: 2] = [None] * ((len(journal) - self._final) // 2)
        self._final = len(journal)
        held = {key: now[key] for key in now if is_held_elsewhere(self._rich, key)}
        if len(held) > _CLOSELY_WATCHED:
            self._held.update(held)
            return
        for key, packed in held.items():
            self._lent[key] = Snapshot(self._rich[key], packed, is_kept=True)

    def _in_use(self) -> bool:
        return self._touched or bool(self._plain or self._rich)

    def _end_call(self) -> None:
        if self._lent:
            self._compare({})

    def _has_changed(self, position: int) -> bool:
        """Whether the present call, which began at this position, has a change to undo."""
        if len(self._journal) > position:
            return True
        before = self._held | {key: snapshot.packed for key, snapshot in self._lent.items()}
        try:
            return any(self._pack(key, self._rich[key]) != before[key] for key in before)
        except StateError:
            return True

    def _undo(self, position: int) -> None:
        """Take back the present call's changes, which start at this position in the journal."""
        journal, lent = self._journal, self._lent
        for key, packed in self._held.items():
            if self._pack(key, self._rich[key]) != packed:
                _restart_to_undo(key)  # Which call changed it is unknown.
        touched = {key: self._rich[key] for key in lent}
        for key, snapshot in lent.items():
            journal += key, _Was(self._rich[key], snapshot, self._expires.get(key))
        while len(journal) > position:
            was, key = journal.pop(), journal.pop()
            lent.pop(key, None)
            if type(was) is not _Was:
                self._put(key, was, None)
            elif was.snapshot is None:
                self._put(key, was.value, was.expires)
            else:
                value = self._revert(key, was.value, was.snapshot)
                self._put(key, value, was.expires)
                if type(value) not in SCALARS:
                    lent[key] = Snapshot(value, was.snapshot.packed, was.snapshot.is_kept)
        for key, value in touched.items():
            if self._rich.get(key) is not value:
                with suppress(StateError):
                    self._orphans[id(value)] = [value, key, self._pack(key, value)]

    def _check_orphans(self) -> None:
        """User code that kept a value from an undone call may still take it for state."""
        for number, orphan in list(self._orphans.items()):
            key, packed = orphan[1:]
            with suppress(StateError):
                if self._pack(key, orphan[0]) == packed:
                    if not is_held_elsewhere(orphan, 0):
                        del self._orphans[number]
                    continue
            _restart_to_undo(key)

    def _revert(self, key: Any, value: Any, snapshot: Snapshot) -> Any:
        snapshot.restore()
        with suppress(StateError):
            if self._pack(key, value) == snapshot.packed:
                return value
        # A custom type could not be restored in place. A copy will do, unless user code refers to
        # the original: its later changes would be lost.
        if snapshot.is_kept:
            _restart_to_undo(key)
        return self._wire.codec.unpack(snapshot.packed)

    def _take_changes(self) -> Changes | None:
        if self._deadlines:
            self._drop_expired()
        if self._orphans:
            self._check_orphans()
        if self._lent or self._held:
            held = self._held.copy()
            self._held.clear()
            self._compare(held)
        if not self._journal and not self._altered:
            return None
        self._touched = True
        keys = list(dict.fromkeys(self._journal[::2]) | self._altered)
        self._journal.clear()
        self._altered.clear()
        self._final = 0
        plain, rich = self._plain, self._rich
        try:
            values, deleted, expires = list(map(plain.__getitem__, keys)), [], None
        except KeyError:
            found = [rich.get(key, _MISSING) if key not in plain else plain[key] for key in keys]
            deleted = [key for key, value in zip(keys, found) if value is _MISSING]
            if deleted:
                keys = [key for key, value in zip(keys, found) if value is not _MISSING]
            values = self._frozen([value for value in found if value is not _MISSING])
            expires = list(map(self._expires.get, keys)) if self._expires else None
        if expires and not any(expires):
            expires = None
        return Changes(canonical_keys(keys), values, expires, canonical_keys(deleted))

    def _frozen(self, values: list[Any]) -> list[Any]:
        if SEALED.issuperset(map(type, values)):
            return opened_together(values)
        freeze = self._wire.codec.freeze
        return [Sealed.opened(it) if type(it) in SEALED else freeze(it) for it in values]

    def _restore(self, event: Event) -> None:
        keys, values = canonical_keys(event.get("keys") or []), event.get("values") or []
        expires = event.get("expires") or []
        if any(expires) or not SCALARS.issuperset(map(type, values)):
            for key, value, when in zip(keys, values, expires or [None] * len(keys)):
                self._put(key, value, when)
        else:
            for key in self._rich.keys() & keys if self._rich else ():
                self._put(key, _MISSING, None)
            self._plain.update(zip(keys, values))
        for key in canonical_keys(event.get("deleted") or []):
            self._put(key, _MISSING, None)


def _restart_to_undo(key: Any) -> NoReturn:
    """End the process. The next one starts from what was committed."""
    raise SystemExit(f"cannot undo a failed call's change to state key {key!r:.80}")


def _is_small(value: Any) -> bool:
    """Whether every dialect can surely carry this scalar."""
    if type(value) is str:
        return value.isascii() and len(value) < _FRAME_OVERHEAD // 4
    if type(value) is float:
        return value - value == 0
    return type(value) is int or value is None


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
