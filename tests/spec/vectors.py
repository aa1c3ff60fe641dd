"""The wire vectors and schemas, loaded for tests. protocol_spec/vectors/README.md has the format.

A vector has its file's keys as attributes, and None for those that it lacks. `json`, `msgpack` and
`batch` are bytes. `value`, `message`, `means` and `rows` are Python values.

    @pytest.mark.parametrize("vector", select(BATCH, sender="client", role="bolt"), ids=str)
"""

import json
import struct
from dataclasses import dataclass
from functools import cache
from typing import Any

import msgpack
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from anybolt_bridge.tagged import from_tagged, to_tagged
from anybolt_bridge.values import pack, unpack
from support import REPO

SPEC = REPO / "protocol_spec"
SCHEMAS = {path.stem: json.loads(path.read_bytes()) for path in (SPEC / "schemas").glob("*.json")}

_STATE_COLUMNS = ("keys", "values", "expires", "deleted")
_U32S = ("parents", "sizes", "repeats", "direct")


@dataclass(frozen=True)
class Vector:
    name: str
    sender: str | None = None
    role: str | None = None
    extension: bool | None = None
    handshake: bool | None = None
    schema: str | None = None
    rule: str | None = None
    value: Any = None
    message: Any = None
    means: list | None = None
    rows: list | None = None
    anchors: list | None = None
    json: bytes | None = None
    msgpack: bytes | None = None
    batch: bytes | None = None

    def __str__(self):
        return self.name


def _load(file):
    def integer(item):
        return int(item["$int"]) if item.keys() == {"$int"} else item

    def vector(item):
        keys = from_tagged(item)
        for key, to_bytes in (
            ("json", str.encode),
            ("msgpack", bytes.fromhex),
            ("batch", bytes.fromhex),
        ):
            if keys.get(key) is not None:
                keys[key] = to_bytes(keys[key])
        return Vector(**keys)

    lists = json.loads((SPEC / "vectors" / file).read_bytes(), object_hook=integer)
    return [[vector(item) for item in items] for items in lists.values()]


VALUES, SPELLINGS, INVALID_VALUES = _load("values.json")
CLASSIC, TOLERATED, INVALID_CLASSIC = _load("classic.json")
BATCH, INVALID_BATCH = _load("batch.json")


def select(vectors, dialect=None, role=None, **keys):
    """The vectors that have a form in `dialect`, apply to `role`, and have these other keys."""
    return [
        vector
        for vector in vectors
        if (dialect is None or getattr(vector, dialect) is not None)
        and (role is None or vector.role in (role, "any"))
        and all(getattr(vector, key) == value for key, value in keys.items())
    ]


def named(vectors, name):
    (vector,) = select(vectors, name=name)
    return vector


def same(one, other):
    """Equality that tells 1 from 1.0 and True, and 0.0 from -0.0, and holds for NaN."""
    one, other = (json.dumps(to_tagged(value), sort_keys=True) for value in (one, other))
    return one == other


def _convert_bins(message, column, u32s):
    def convert(key, value):
        if key == "columns":
            return [column(item) for item in value]
        if key in _STATE_COLUMNS:
            return column(value)
        return u32s(value) if key in _U32S else value

    return {key: convert(key, value) for key, value in message.items()}


def open_frame(payload):
    """A batch frame without its length, as a message with its columns and u32s opened."""
    return _convert_bins(
        unpack(payload), unpack, lambda data: [n for (n,) in struct.iter_unpack("<I", data)]
    )


def build_frame(message):
    """A message with opened columns and u32s, as a whole batch frame."""
    payload = msgpack.packb(
        _convert_bins(message, pack, lambda items: struct.pack(f"<{len(items)}I", *items))
    )
    return len(payload).to_bytes(4) + payload


@cache
def validator(schema):
    """For `handshake`, `classic-host`, `classic-client`, `batch-host` or `batch-client`."""
    resources = [(each["$id"], Resource.from_contents(each)) for each in SCHEMAS.values()]
    return Draft202012Validator(SCHEMAS[schema], registry=Registry().with_resources(resources))
