"""Tuple values, and their msgpack form."""

from collections.abc import Callable, Iterable
from typing import Any

import msgpack
from msgpack import ExtType as ExtType  # re-exported

from anybolt_bridge.errors import BadValueError

BIG_INTEGER = 1
USER_CODES = range(16, 112)
MAX_DEPTH = 200
SCALARS = frozenset({type(None), bool, int, float, str, bytes})
ALWAYS_JSON = frozenset({type(None), bool, int, str})

_TOO_DEEP = f"it nests more than {MAX_DEPTH} levels deep"


def encode_extension(value: object) -> ExtType:
    """Encode what msgpack has no type for."""
    if isinstance(value, int):
        return ExtType(BIG_INTEGER, value.to_bytes(value.bit_length() // 8 + 1, signed=True))
    raise TypeError(f"a {type(value).__name__} is not a tuple value")


def decode_extension(code: int, data: bytes) -> Any:
    return int.from_bytes(data, signed=True) if code == BIG_INTEGER else ExtType(code, data)


def pack(value: object, default: Callable[[Any], Any] = encode_extension) -> bytes:
    try:
        packed: bytes = msgpack.packb(value, default=default)
    except UnicodeEncodeError:
        raise BadValueError("msgpack cannot carry text with a lone surrogate") from None
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise BadValueError(str(error)) from error
    return packed


def unpack(data: bytes, ext_hook: Callable[[int, bytes], Any] = decode_extension) -> Any:
    try:
        return msgpack.unpackb(data, ext_hook=ext_hook, strict_map_key=False)
    except msgpack.StackError:
        raise BadValueError(_TOO_DEEP) from None
    except (TypeError, ValueError, OverflowError) as error:
        raise BadValueError(f"unreadable msgpack: {error or type(error).__name__}") from error


def check_depth(values: Iterable[Any], depth: int = 0) -> None:
    """Raise BadValueError if any of these values nests past the limit."""
    if depth > MAX_DEPTH:
        raise BadValueError(_TOO_DEEP)
    for value in values:
        if type(value) is list:
            check_depth(value, depth + 1)
        elif type(value) is dict:
            check_depth(value.values(), depth + 1)


def check_json(values: Iterable[Any], depth: int = 0) -> None:
    """Raise BadValueError if JSON would refuse or alter any of these values."""
    if depth > MAX_DEPTH:
        raise BadValueError(_TOO_DEEP)
    for value in values:
        if type(value) in ALWAYS_JSON or isinstance(value, str | int):
            continue
        if isinstance(value, float):
            if value - value != 0:
                raise BadValueError(f"JSON cannot carry the float {value}")
        elif isinstance(value, ExtType):
            raise BadValueError(f"JSON cannot carry a custom type (code {value.code})")
        elif isinstance(value, list | tuple):
            check_json(value, depth + 1)
        elif isinstance(value, dict):
            if not all(isinstance(key, str) for key in value):
                raise BadValueError("JSON cannot carry a map whose keys are not text")
            check_json(value.values(), depth + 1)
        else:
            raise BadValueError(f"JSON cannot carry a value of type {type(value).__name__}")
