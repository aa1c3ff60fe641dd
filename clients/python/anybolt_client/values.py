"""Users' values on their way to the wire and back: copies, and custom types."""

import gc
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from msgpack import Timestamp

from anybolt_bridge.errors import BadValueError
from anybolt_bridge.values import MAX_DEPTH, SCALARS, ExtType, decode_extension, pack, unpack

__all__ = ["Codec", "ExtType", "register_type"]

T = TypeVar("T")

_LONG_COLUMN = 32
_WORTH_AN_IMPORT = 500_000  # values. A shorter job ends before msgspec has paid for its loading.

_registered: dict[str, tuple[type, Callable[[Any], bytes], Callable[[bytes], Any]]] = {}
# These give the plain value of a subclass, such as an enum's member, whatever it overrides.
_PLAIN_FORMS: tuple[tuple[Any, Callable[[Any], Any]], ...] = (
    (str, str.__str__),
    (int, int.__int__),
    (float, float.__float__),
    (bytes | bytearray | memoryview, bytes),
)


def register_type(
    name: str, cls: type[T], encode: Callable[[T], bytes], decode: Callable[[bytes], T]
) -> None:
    """Give a codec to the type that `topology.serializations` calls `name`. Call before `run`."""
    _registered[name] = (cls, encode, decode)


@cache
def _quick_encoder() -> Callable[[Any], bytes] | None:
    try:
        from msgspec.msgpack import encode
    except ImportError:
        return None
    return encode


class Codec:
    """Copies, packs and unpacks values. It knows the registered types that have a code."""

    def __init__(self, codes: Mapping[str, int], decodes: bool = True) -> None:
        known = [(codes[name], *codec) for name, codec in _registered.items() if name in codes]
        self._encoders = {cls: (code, encode) for code, cls, encode, _ in known}
        self._decoders = {code: decode for code, _, _, decode in known if decodes}
        self._long_values = 0  # in all the long columns so far

    def unpack(self, data: bytes) -> Any:
        return unpack(data, self._decode_extension)

    def decode(self, value: Any) -> Any:
        """Turn the extensions in an unpacked value into users' types."""
        return self.unpack(pack(value)) if self._decoders else value

    def _decode_extension(self, code: int, data: bytes) -> Any:
        if code not in self._decoders:
            return decode_extension(code, data)
        try:
            return self._decoders[code](data)
        except Exception as error:
            raise BadValueError(f"the decoder of custom type {code} raised {error!r}") from error

    def pack_flat(self, column: Sequence[Any]) -> bytes | None:
        """What `pack` would give for a long column of scalars, in a third of the time. Or None."""
        if len(column) < _LONG_COLUMN or type(column[0]) not in SCALARS:
            return None
        if not (encode := self._encoder_for(column)):
            return None
        # msgspec has its own forms for enums and the like. Each refers at least to its class.
        if gc.get_referents(*(column := tuple(column))):
            return None
        try:
            packed = encode(column)
        except (TypeError, ValueError, OverflowError):
            return None
        return packed if self.is_plain(column) else None

    def pack_plain(self, column: Sequence[Any]) -> bytes | None:
        """Like `pack_flat`, for values known to be scalars, or dicts and lists of those."""
        with suppress(ValueError, OverflowError):
            if encode := self._encoder_for(column):
                return encode(column)
        return None

    def _encoder_for(self, column: Sequence[Any]) -> Callable[[Any], bytes] | None:
        if len(column) < _LONG_COLUMN:
            return None
        self._long_values += len(column)
        return _quick_encoder() if self._long_values >= _WORTH_AN_IMPORT else None

    def pack_column(self, column: Sequence[Any]) -> bytes:
        if packed := self.pack_flat(column):
            return packed
        with suppress(BadValueError):
            packed = pack(column)  # First, since it refuses a cycle, which `is_plain` does not.
            if self.is_plain(column):
                return packed
        return pack(self.freeze(column, depth=-1))

    def is_plain(self, column: Sequence[Any]) -> bool:
        """True only if `freeze` would make an equal copy."""
        if not self._encoders:
            # These two look at each value's type several times as quickly as `map` does.
            try:
                if type(column[0]) is str:
                    "".startswith(tuple(column), 1)  # past the end nothing matches, so all are seen
                    return True
                if type(column[0]) is int and type(sum(column)) is int:
                    return True
            except (TypeError, ArithmeticError):
                pass
        level = column
        for _ in range(MAX_DEPTH):
            if not (others := set(map(type, level)) - SCALARS):
                return True
            if not others <= {list, dict}:
                break
            level = gc.get_referents(*level)  # the items, and any keys that are not all text
        return False

    def freeze(self, value: Any, depth: int = 0) -> Any:
        """Copy a value into the wire's own types, so that later changes to it do not show."""
        cls = type(value)
        if cls in SCALARS or cls is ExtType or cls is Timestamp:
            return value
        if cls is not list and cls is not dict:
            for custom in cls.__mro__:
                if custom in self._encoders:
                    return self._encode(custom, value)
        if isinstance(value, dict | list | tuple):
            return self._freeze_container(value, depth + 1)
        for base, plain in _PLAIN_FORMS:
            if isinstance(value, base):
                return plain(value)
        if cls.__module__ == "numpy" and type(item := value.tolist()) is not cls:
            return self.freeze(item, depth)
        for name, (custom, _, _) in _registered.items():
            if isinstance(value, custom):
                raise BadValueError(f"the type {name!r} has no code in topology.serializations")
        raise BadValueError(f"a {cls.__name__} is not a tuple value")

    def _freeze_container(self, value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise BadValueError(f"it nests more than {MAX_DEPTH} levels deep")
        if not isinstance(value, dict):
            if SCALARS.issuperset(map(type, value)):
                return list(value)
            return [self.freeze(item, depth) for item in value]
        if not SCALARS.issuperset(map(type, value)):
            keys = [self.freeze(key, depth) for key in value]
            if any(type(key) in (list, dict) for key in keys):
                raise BadValueError("a map's key cannot be a tuple")
            value = dict(zip(keys, value.values()))
        if SCALARS.issuperset(map(type, value.values())):
            return dict(value)
        return {key: self.freeze(item, depth) for key, item in value.items()}

    def _encode(self, cls: type, value: Any) -> Any:
        code, encode = self._encoders[cls]
        try:
            return ExtType(code, encode(value))
        except Exception as error:
            raise BadValueError(f"encoding a {cls.__name__} raised {error!r}") from error


def printable(text: object) -> str:
    """Text that any dialect can carry, cut to a length that suits a log."""
    return str(text)[:100_000].encode(errors="backslashreplace").decode()
