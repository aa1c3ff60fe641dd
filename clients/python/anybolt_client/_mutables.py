"""Helpers for state that is made of users' own Python objects."""

from contextlib import suppress
from copy import deepcopy
from itertools import chain
from sys import getrefcount
from typing import Any

from msgpack import Packer, unpackb

from anybolt_bridge.values import SCALARS, ExtType
from anybolt_client.errors import StateError

CANONICAL = frozenset({str, bytes, int, type(None)})


def canonical_key(key: Any) -> Any:
    """The one hashable form of all the keys that Python takes as equal to this one."""
    if type(key) in CANONICAL or (type(key) is tuple and CANONICAL.issuperset(map(type, key))):
        return key
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, float):
        if key == key:
            return int(key) if key.is_integer() else float(key)
    elif isinstance(key, (list, tuple)):
        if not isinstance(key, ExtType):
            return tuple(map(canonical_key, key))
    elif hasattr(key, "__index__"):
        return int(key)
    raise StateError(
        f"{key!r:.80} cannot be a state key: use text, bytes, a number, None or a tuple of those"
    )


def canonical_keys(keys: list[Any]) -> list[Any]:
    kinds = set(map(type, keys))
    if kinds == {tuple}:
        kinds = set(map(type, chain.from_iterable(keys)))
    return keys if kinds <= CANONICAL else list(map(canonical_key, keys))


def _is_immutable(value: Any) -> bool:
    return value is None or isinstance(value, (str, int, float, bytes, ExtType, type))


def _references(parent: Any, key: Any) -> int:
    return getrefcount(parent[key])


ONLY_ITS_PARENT = _references([[]], 0)


def is_held_elsewhere(parent: Any, key: Any) -> bool:
    """Whether `parent[key]`, or a part of it, could be changed without going through `parent`."""
    if _is_immutable(parent[key]):
        return False
    shared = _references(parent, key) > ONLY_ITS_PARENT
    value = parent[key]
    if isinstance(value, (list, tuple)):
        if SCALARS.issuperset(map(type, value)):
            return shared and isinstance(value, list)
        parts: Any = range(len(value))
    elif isinstance(value, dict):
        parts = () if SCALARS.issuperset(map(type, value.values())) else value
    else:
        value = parts = getattr(value, "__dict__", {})
    return shared or any(is_held_elsewhere(value, part) for part in parts)


def copy_of(value: Any) -> Any:
    """As `deepcopy`, but quick for what most tuples hold."""
    if type(value) in SCALARS:
        return value
    if type(value) is list:
        return list(map(copy_of, value))
    if type(value) is dict:
        return dict(zip(value, map(copy_of, value.values())))
    return deepcopy(value)


class Sealed(bytes):
    """A packed value. Each reader gets a copy, so nobody has to watch it for changes."""

    __slots__ = ()

    def opened(self) -> Any:
        return unpackb(self, strict_map_key=False)


class SealedTuple(Sealed):
    __slots__ = ()

    def opened(self) -> Any:
        return tuple(unpackb(self, strict_map_key=False))


SEALED = frozenset({Sealed, SealedTuple})


def copy_of_sealed(value: Any) -> Any:
    return value.opened() if type(value) in SEALED else copy_of(value)


def opened_together(values: list[Sealed]) -> list[Any]:
    """Quicker than one by one. Tuples come back as lists."""
    header = Packer().pack_array_header(len(values))
    opened: list[Any] = unpackb(header + b"".join(values), strict_map_key=False)
    return opened


class Snapshot:
    """A value's bytes, to detect a change, and its containers' contents, to undo one in place."""

    __slots__ = ("_contents", "is_kept", "packed")

    def __init__(self, value: Any, packed: bytes, is_kept: bool = False) -> None:
        self.packed = packed
        self.is_kept = is_kept  # User code has a reference to the value from an earlier call.
        self._contents: dict[int, tuple[Any, Any]] = {}
        self._note(value)

    @staticmethod
    def from_copy(value: Any, copy: Any, packed: bytes) -> "Snapshot":
        """For a dict or a list of scalars, which held what `copy` does."""
        snapshot = Snapshot(None, packed)
        snapshot._contents[id(value)] = (value, copy)
        return snapshot

    def _note(self, value: Any) -> None:
        if _is_immutable(value):
            return
        if not isinstance(value, (list, tuple, dict)):
            if isinstance(value, bytearray) or type(value).__name__ == "ndarray":
                self._contents[id(value)] = (value, value.copy())
                return
            value = getattr(value, "__dict__", ())
        if id(value) in self._contents:
            return
        is_dict = isinstance(value, dict)
        if not isinstance(value, tuple):
            self._contents[id(value)] = (value, dict(value) if is_dict else list(value))
        parts = value.values() if is_dict else value
        if not SCALARS.issuperset(map(type, parts)):
            for part in parts:
                self._note(part)

    def restore(self) -> None:
        for container, contents in self._contents.values():
            if isinstance(container, dict):
                container.clear()
                for key, part in contents.items():  # A Counter's `update` would add.
                    container[key] = part
            else:
                with suppress(ValueError):  # as for an array that is read-only
                    container[:] = contents
