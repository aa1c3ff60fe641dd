"""Any tuple value as plain JSON, for files and screens.

What JSON lacks becomes a one-key object: {"$bytes": base64}, {"$float": "nan"},
{"$ext": [code, base64]} or {"$map": [[key, value], ...]}. A user's map that looks like one of
these is written as a "$map", so nothing is ambiguous.
"""

from base64 import b64decode, b64encode
from typing import Any

from msgpack import Timestamp

from anybolt_bridge.errors import BadValueError
from anybolt_bridge.values import ExtType, decode_extension, encode_extension

_TAGS = frozenset({"$bytes", "$float", "$ext", "$map"})
_TIMESTAMP_CODE = -1
_MOST_BITS_IN_DIGITS = 14_280  # Python converts at most 4,300 digits


def to_tagged(value: Any) -> Any:
    if isinstance(value, float):
        return value if value - value == 0 else {"$float": repr(value)}
    if isinstance(value, int) and value.bit_length() > _MOST_BITS_IN_DIGITS:
        return to_tagged(encode_extension(value))
    if isinstance(value, bytes):
        return {"$bytes": b64encode(value).decode()}
    if isinstance(value, ExtType):
        return {"$ext": [value.code, b64encode(value.data).decode()]}
    if isinstance(value, Timestamp):
        return {"$ext": [_TIMESTAMP_CODE, b64encode(value.to_bytes()).decode()]}
    if isinstance(value, list | tuple):
        return [to_tagged(item) for item in value]
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value) and not _is_tag(value):
            return {key: to_tagged(item) for key, item in value.items()}
        return {"$map": [[to_tagged(key), to_tagged(item)] for key, item in value.items()]}
    return value


def from_tagged(value: Any) -> Any:
    if isinstance(value, list):
        return [from_tagged(item) for item in value]
    if not isinstance(value, dict):
        return value
    if not _is_tag(value):
        return {key: from_tagged(item) for key, item in value.items()}
    ((tag, body),) = value.items()
    try:
        return _untag(tag, body)
    except (TypeError, ValueError) as error:
        raise BadValueError(f"a malformed {tag} value: {error}") from error


def _is_tag(value: dict[Any, Any]) -> bool:
    return len(value) == 1 and not _TAGS.isdisjoint(value)


def _untag(tag: str, body: Any) -> Any:
    if tag == "$bytes":
        return b64decode(body, validate=True)
    if tag == "$float":
        return float(body)
    if tag == "$map":
        return {from_tagged(key): from_tagged(item) for key, item in body}
    code, text = body
    data = b64decode(text, validate=True)
    return Timestamp.from_bytes(data) if code == _TIMESTAMP_CODE else decode_extension(code, data)
