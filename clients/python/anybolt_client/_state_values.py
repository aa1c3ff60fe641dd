"""What state can keep, and the forms in which it does."""

from collections.abc import Callable
from gc import get_referents, is_tracked
from typing import Any

from msgpack import Packer

from anybolt_bridge.errors import BadValueError
from anybolt_bridge.values import MAX_DEPTH, SCALARS, pack
from anybolt_client._mutables import SEALED, Sealed, SealedTuple, canonical_key, opened_together
from anybolt_client._wire import Wire
from anybolt_client.errors import StateError

CONTAINERS = frozenset({dict, list})
_FRAME_OVERHEAD = 256
_SMALL_PARTS = 3  # A key of so many small scalars fits in that overhead.
_REFUSALS = (TypeError, ValueError, OverflowError)
_SHORT, _SHORT_BINARY = 256, 0xC4  # msgpack begins each binary under that length with this byte


def is_small(value: Any) -> bool:
    """Whether every dialect can surely carry this scalar."""
    if type(value) is str:
        return value.isascii() and len(value) < _FRAME_OVERHEAD // 4
    if type(value) is float:
        return value - value == 0
    return type(value) is int or value is None


class StateValues:
    """A flat value is a dict or a list of scalars that can be sent. `copy` takes all of it."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._pack_strictly = Packer(strict_types=True).pack
        self._flat_bytes = wire.limit - _FRAME_OVERHEAD if wire.is_msgpack else 0
        self.pack_if_flat = _flat_packer(self._pack_strictly, self._flat_bytes)

    def are_flat(self, containers: list[Any]) -> bool:
        """Quicker than one by one. It may miss that they are."""
        parts = get_referents(*containers)  # the items, and any keys that are not all text
        if not SCALARS.issuperset(map(type, parts)):
            return False
        try:
            packed = self._wire.codec.pack_plain(containers) or self._pack_strictly(containers)
        except _REFUSALS:
            return False
        return len(packed) <= self._flat_bytes

    def are_alike(self, flat: Any, equal: Any) -> bool:
        """Python takes 1, 1.0 and True as equal, and dicts in any order."""
        return self._pack_strictly(flat) == self._pack_strictly(equal)  # type: ignore[no-any-return]

    def checked_key(self, key: Any) -> Any:
        if type(key) is bool:
            return key
        key = canonical_key(key)
        if not (type(key) is tuple and len(key) <= _SMALL_PARTS and all(map(is_small, key))):
            self.pack(key, key)
        return key

    def pack(self, key: Any, value: Any) -> bytes:
        wire = self._wire
        if type(value) in CONTAINERS and wire.is_msgpack and (whole := self._strictly(value)):
            return whole
        try:
            frozen = wire.codec.freeze(value)
            packed = pack(frozen)
            size = len(packed if wire.is_msgpack else wire.encode_value(frozen))
            if size + _FRAME_OVERHEAD > wire.limit:
                raise BadValueError(f"it is over the frame limit of {wire.limit:,} bytes")
        except BadValueError as error:
            raise StateError(f"cannot keep the state key {key!r:.80}: {error}") from None
        return packed

    def unpack(self, packed: bytes) -> Any:
        return self._wire.codec.unpack(packed)

    def packed_whole(self, value: Any) -> Sealed | None:
        """None unless it is a container that would come back just as it is."""
        if type(value) in CONTAINERS:
            return Sealed(packed) if (packed := self._strictly(value)) else None
        if type(value) is tuple and (packed := self._strictly(list(value))):
            return SealedTuple(packed)
        return None

    def sealed(self, key: Any, value: Any) -> Any:
        """A checked copy, as it would come back after a restart, so a crash changes no result."""
        if is_small(value):
            return value
        if type(value) is tuple:
            value = list(value)
        if self._wire.is_msgpack and (sealed := self.packed_whole(value)):
            return sealed
        value = self.unpack(self.pack(key, value))
        return self.packed_whole(value) or value

    def frozen(self, values: list[Any]) -> list[Any]:
        """In the wire's own types."""
        if SEALED.issuperset(map(type, values)):
            return opened_together(values)
        freeze = self._wire.codec.freeze
        return [Sealed.opened(it) if type(it) in SEALED else freeze(it) for it in values]

    def _strictly(self, container: Any) -> bytes | None:
        try:
            packed: bytes = self._pack_strictly(container)
        except _REFUSALS:
            return None
        if len(packed) + _FRAME_OVERHEAD > self._wire.limit:
            return None
        is_shallow = len(packed) <= MAX_DEPTH or self._wire.codec.is_plain([container])
        return packed if is_shallow else None


def _flat_packer(pack_strictly: Callable[[Any], bytes], most_bytes: int) -> Callable[[Any], bytes]:
    short = min(_SHORT, most_bytes)

    def pack_if_flat(container: Any) -> bytes:
        """Or else no bytes."""
        try:
            packed = pack_strictly(container)
        except _REFUSALS:
            return b""
        # The collector tracks a dict that holds any container. Of all else that msgpack takes, only
        # a bytearray can change. So this saves a look at each item.
        if len(packed) < short and _SHORT_BINARY not in packed and not is_tracked(container):
            return packed
        is_flat = SCALARS.issuperset(map(type, get_referents(container)))
        return packed if is_flat and len(packed) <= most_bytes else b""

    return pack_if_flat
