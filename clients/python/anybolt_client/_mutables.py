"""Helpers for state that is made of users' own Python objects."""

from sys import getrefcount
from typing import Any

from anybolt_bridge.values import SCALARS, ExtType
from anybolt_client.errors import StateError


def canonical_key(key: Any) -> Any:
    """The one hashable form of all the keys that Python takes as equal to this one."""
    if key is None or type(key) is bytes:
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


def _references(parent: Any, key: Any) -> int:
    return getrefcount(parent[key])


_ONLY_ITS_PARENT = _references([[]], 0)


def is_held_elsewhere(parent: Any, key: Any) -> bool:
    """Whether `parent[key]`, or a part of it, could be changed without going through `parent`."""
    if type(parent[key]) in SCALARS:
        return False
    shared = _references(parent, key) > _ONLY_ITS_PARENT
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


def restore_in_place(live: Any, old: Any) -> Any:
    """Return the old value, as the live objects where it can, so that references to them hold."""
    if isinstance(live, list) and isinstance(old, list):
        live[:] = [*map(restore_in_place, live, old), *old[len(live) :]]
    elif isinstance(live, tuple) and isinstance(old, list):
        for part, old_part in zip(live, old):
            restore_in_place(part, old_part)
    elif isinstance(live, dict) and isinstance(old, dict):
        parts = {key: restore_in_place(live.get(key), part) for key, part in old.items()}
        live.clear()
        for key, part in parts.items():
            live[key] = part
    elif type(live) is type(old) and hasattr(live, "__dict__") and live is not old:
        restore_in_place(vars(live), vars(old))
    else:
        return old
    return live
