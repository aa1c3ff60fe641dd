"""The mutable values in state that user code can reach, and so may change in place."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from sys import getrefcount
from typing import Any, NoReturn

from anybolt_bridge.values import SCALARS
from anybolt_client._contents import Contents
from anybolt_client._mutables import ONLY_ITS_PARENT, Snapshot, canonical_key, is_held_elsewhere
from anybolt_client._state_values import CONTAINERS, StateValues
from anybolt_client.errors import StateError

# Values that user code still refers to are compared after every call if there are at most this
# many, and otherwise only before a send.
_CLOSELY_WATCHED = 8
_WORTH_TAKING_TOGETHER = 4


def _most_references(values: list[Any]) -> int:
    return max(map(getrefcount, values))


def _references_through_a_variable(parent: list[Any]) -> int:
    value = parent[0]
    return getrefcount(value)


_ALONE_IN_A_VARIABLE = _references_through_a_variable([[]])
_ALONE_IN_A_LIST = _most_references([[]]) + 1  # and in state


class Watch:
    """A value is `lent` when a call gets hold of it, and compared when the call ends.

    If user code still refers to it then, it stays under watch: in `lent`, or in `held` if there are
    many. Most values are flat and are not kept. For those `lent` has no Snapshot but only a copy,
    or the packed value if the call has set it itself.
    """

    __slots__ = ("_contents", "_values", "altered", "held", "lent", "orphans")

    def __init__(self, contents: Contents, values: StateValues) -> None:
        self._contents, self._values = contents, values
        self.lent: dict[Any, Any] = {}
        self.held: dict[Any, bytes] = {}
        self.altered: dict[Any, None] = {}  # Keys changed in place, and not yet in the journal.
        # By id: each value that an undo took out of state, then its key and what it held.
        self.orphans: dict[int, list[Any]] = {}

    def lend(self, key: Any, value: Any) -> None:
        """For one that is not flat."""
        packed = self._values.pack(key, value)
        is_kept = key in self.held
        if is_kept and self.held.pop(key) != packed:
            self.altered[key] = None
        self.lent[key] = Snapshot(value, packed, is_kept)

    def take_back_flat(self) -> Sequence[Any] | None:
        """If all that is lent is flat and not kept, end the loans and return the changed keys."""
        lent, flat = self.lent, self._contents.flat
        if len(lent) >= _WORTH_TAKING_TOGETHER:
            return self._take_back_together()
        pack_if_flat = self._values.pack_if_flat
        changed: tuple[Any, ...] = ()
        for key in lent:
            if key not in flat:
                return None
            value, before = flat[key], lent[key]
            if getrefcount(value) > _ALONE_IN_A_VARIABLE or not pack_if_flat(value):
                return None
            if type(before) is not bytes and (
                value != before or not self._values.are_alike(value, before)
            ):
                changed += (key,)
        lent.clear()
        return changed

    def _take_back_together(self) -> list[Any] | None:
        lent, are_alike = self.lent, self._values.are_alike
        try:
            values = list(map(self._contents.flat.__getitem__, lent))
        except KeyError:
            return None
        if _most_references(values) > _ALONE_IN_A_LIST or not self._values.are_flat(values):
            return None
        changed = [
            key
            for (key, before), value in zip(lent.items(), values)
            if type(before) is not bytes and (value != before or not are_alike(value, before))
        ]
        lent.clear()
        return changed

    def compare(self, with_held: bool) -> dict[Any, bytes]:
        """End the loans and note what is `altered`, or else raise StateError.

        Returns the values to give to `keep_watching`, once the client refers to none of them.
        """
        flat, rich, values = self._contents.flat, self._contents.rich, self._values
        self._snapshot(
            key
            for key in self.lent
            if key in flat
            and (getrefcount(flat[key]) > ONLY_ITS_PARENT or not values.pack_if_flat(flat[key]))
        )
        before = self.held.copy() if with_held else {}
        before |= {key: _packed(it) for key, it in self.lent.items() if key not in flat}
        now = {key: values.pack(key, rich[key]) for key in before}
        self.altered.update((key, None) for key in now if now[key] != before[key])
        for key in now:
            self.lent.pop(key, None)
        for key, copy in self.lent.items():
            if flat[key] != copy or not values.are_alike(flat[key], copy):
                self.altered[key] = None
        self.lent.clear()
        if with_held:
            self.held.clear()
        return now

    def keep_watching(self, compared: dict[Any, bytes]) -> None:
        """Those that user code still refers to."""
        rich, flat, held = self._contents.rich, self._contents.flat, {}
        for key, packed in compared.items():
            if is_held_elsewhere(rich, key):
                held[key] = packed
            elif type(rich[key]) in CONTAINERS and self._values.pack_if_flat(rich[key]):
                flat[canonical_key(key)] = rich.pop(key)
        if len(held) > _CLOSELY_WATCHED:
            self.held.update(held)
            return
        for key, packed in held.items():
            self.lent[key] = Snapshot(rich[key], packed, is_kept=True)

    def has_changed(self) -> bool:
        self._snapshot(self.lent.keys() & self._contents.flat.keys())
        before = self.held | {key: _packed(it) for key, it in self.lent.items()}
        rich = self._contents.rich
        try:
            return any(self._values.pack(key, rich[key]) != before[key] for key in before)
        except StateError:
            return True

    def check_held(self) -> None:
        for key, packed in self.held.items():
            if self._values.pack(key, self._contents.rich[key]) != packed:
                _restart_to_undo(key)  # Which call changed it is unknown.

    def revert(self, key: Any, value: Any, before: Any) -> Any:
        """Give a value back what it held when it was lent, and lend it again."""
        if type(before) is not Snapshot:
            before = self._snapshot_from(key, value, before)
        before.restore()
        with suppress(StateError):
            if self._values.pack(key, value) == before.packed:
                self.lent[key] = Snapshot(value, before.packed, before.is_kept)
                return value
        # A custom type could not be restored in place. A copy will do, unless user code refers to
        # the original: its later changes would be lost.
        if before.is_kept:
            _restart_to_undo(key)
        value = self._values.unpack(before.packed)
        if type(value) not in SCALARS:
            self.lent[key] = Snapshot(value, before.packed)
        return value

    def reset(self, value: Any, packed: bytes) -> None:
        """Give a flat value back what it held when it was set. User code may set it again."""
        Snapshot.from_copy(value, self._values.unpack(packed), packed).restore()

    def add_orphan(self, key: Any, value: Any) -> None:
        with suppress(StateError):
            self.orphans[id(value)] = [value, key, self._values.pack(key, value)]

    def check_orphans(self) -> None:
        """User code that kept a value from an undone call may still take it for state."""
        for number, orphan in list(self.orphans.items()):
            key, packed = orphan[1:]
            with suppress(StateError):
                if self._values.pack(key, orphan[0]) == packed:
                    if not is_held_elsewhere(orphan, 0):
                        del self.orphans[number]
                    continue
            _restart_to_undo(key)

    def _snapshot(self, keys: Iterable[Any]) -> None:
        """From now on, treat these flat values like any other that is lent."""
        for key in list(keys):
            value = self._contents.rich[canonical_key(key)] = self._contents.flat.pop(key)
            if type(copy := self.lent[key]) is not bytes:
                self.lent[key] = self._snapshot_from(key, value, copy)

    def _snapshot_from(self, key: Any, value: Any, copy: Any) -> Snapshot:
        return Snapshot.from_copy(value, copy, self._values.pack(key, copy))


def _packed(before: Snapshot | bytes) -> bytes:
    return before if isinstance(before, bytes) else before.packed


def _restart_to_undo(key: Any) -> NoReturn:
    """End the process. The next one starts from what was committed."""
    raise SystemExit(f"cannot undo a failed call's change to state key {key!r:.80}")
