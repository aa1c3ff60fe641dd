"""The vectors, the schemas and SPEC.md agree with one another."""

import json
import re
import struct
from itertools import count, islice

import pytest
from jsonschema import Draft202012Validator

from anybolt_bridge.errors import BadValueError
from anybolt_bridge.values import check_json, pack, unpack
from spec import vectors
from spec.vectors import SCHEMAS, build_frame, open_frame, same, select, validator

TEXT = (vectors.SPEC / "SPEC.md").read_text(encoding="utf-8")
END = b"\nend\n"


def each(items):
    return pytest.mark.parametrize("vector", items, ids=str)


def anchors_of(emit):
    """Each row's parents, straight from the specification's words."""
    if "base" not in emit:
        return [[]] * emit["count"]
    repeats = emit.get("repeats", [1] * emit["count"])
    sizes = emit.get("sizes", [1] * len(repeats))
    if "parents" in emit and len(emit["parents"]) != sum(sizes):
        raise ValueError("the sets do not use up the parents")
    offsets = iter(emit.get("parents", count()))
    rows = []
    for size, repeat in zip(sizes, repeats, strict=True):
        rows += [[emit["base"] + offset for offset in islice(offsets, size)]] * repeat
    return rows


def opened(frame):
    """As the vectors and schemas show a message, which is with its floats opened too."""
    message = open_frame(frame[4:])
    if "times" in message:
        message["times"] = [time for (time,) in struct.iter_unpack("<d", message["times"])]
    return message


def is_valid_frame(frame, sender):
    """The schema, and the lengths that a schema cannot compare."""
    try:
        message = opened(frame)
        if not validator(f"batch-{sender}").is_valid(message):
            return False
        per_row = [*message.get("columns", []), *filter(None, [message.get("direct")])]
        if message["type"] == "emit":
            per_row.append(anchors_of(message))
        ranges = message.get("ranges", message.get("inputs", []))
        return (
            all(len(items) == message["count"] for items in per_row)
            and all(start < stop for start, stop in zip(ranges[::2], ranges[1::2], strict=True))
            and (
                "times" not in message
                or len(message["times"]) == sum(ranges[1::2]) - sum(ranges[::2])
            )
            and len(message.get("keys", [])) == len(message.get("values", []))
        )
    except (BadValueError, AttributeError, ValueError, struct.error):
        return False


@pytest.mark.parametrize("name", sorted(SCHEMAS))
def test_schema_is_well_formed(name):
    Draft202012Validator.check_schema(SCHEMAS[name])


@pytest.mark.parametrize("name", sorted(SCHEMAS.keys() - {"common"}))
def test_every_message_has_a_vector(name):
    messages = [vector.message for vector in select(vectors.CLASSIC + vectors.BATCH, schema=name)]
    for message_name, schema in SCHEMAS[name]["$defs"].items():
        assert any(map(validator(name).evolve(schema=schema).is_valid, messages)), message_name


@each(vectors.VALUES + vectors.SPELLINGS)
def test_value_is_read_from_its_bytes(vector):
    assert vector.json is None or same(json.loads(vector.json), vector.value)
    assert vector.msgpack is None or same(unpack(vector.msgpack), vector.value)


@each(vectors.VALUES)
def test_bridge_writes_a_value_or_refuses_it_as_the_vector_says(vector):
    if vector.json is None:
        with pytest.raises(BadValueError):
            check_json([vector.value])
    else:
        check_json([vector.value])
    if vector.msgpack is None:
        with pytest.raises(BadValueError):
            pack(vector.value)
    else:
        assert pack(vector.value) == vector.msgpack


@each(vectors.INVALID_VALUES)
def test_invalid_value_cannot_be_read(vector):
    if vector.json is not None:
        with pytest.raises(json.JSONDecodeError):
            json.loads(vector.json)
    if vector.msgpack is not None:
        with pytest.raises(BadValueError):
            unpack(vector.msgpack)


@each(vectors.CLASSIC)
def test_classic_message_matches_its_schema_and_bytes(vector):
    validator(vector.schema).validate(vector.message)
    assert vector.json.endswith(END)
    assert same(json.loads(vector.json.removesuffix(END)), vector.message)
    assert same(unpack(vector.msgpack), vector.message)


@each(vectors.TOLERATED)
def test_tolerated_input_means_valid_messages(vector):
    for message in vector.means:
        validator("handshake" if "pid" in message else "classic-client").validate(message)


@each(vectors.INVALID_CLASSIC)
def test_invalid_classic_message_is_unreadable_or_breaks_the_schema(vector):
    assert f"**{vector.rule}**" in TEXT
    for wire, read in (vector.json, json.loads), (vector.msgpack, unpack):
        if wire is None:
            continue
        if vector.rule == "F1":
            with pytest.raises((json.JSONDecodeError, BadValueError)):
                read(wire.removesuffix(END))
        else:
            assert not validator("classic-client").is_valid(read(wire.removesuffix(END)))


@each(vectors.BATCH)
def test_batch_message_matches_its_schema_bytes_and_meaning(vector):
    message = vector.message
    assert is_valid_frame(vector.batch, vector.sender)
    assert same(opened(vector.batch), message)
    assert build_frame(open_frame(vector.batch[4:])) == vector.batch
    if "columns" in message:
        rows = [[column[row] for column in message["columns"]] for row in range(message["count"])]
        assert same(rows, vector.rows)
    if message["type"] == "emit":
        assert anchors_of(message) == vector.anchors


@each(vectors.INVALID_BATCH)
def test_invalid_frame_is_invalid(vector):
    assert f"**{vector.rule}**" in TEXT
    assert not is_valid_frame(vector.batch, vector.sender)


def test_the_examples_in_the_specification_are_valid():
    blocks = re.findall(r"```json\n(.*?)```", TEXT, re.DOTALL)
    inline = [text for text in re.findall(r'`(\{".*?\})`', TEXT) if "…" not in text]
    handshake, offer, sinks = (
        next(block for block in blocks if block.startswith(start))
        for start in ('{"pidDir"', '"anybolt"', '"sinks"')
    )
    blocks[blocks.index(offer)] = f"{handshake.rstrip()[:-1]}, {offer}}}"
    blocks[blocks.index(sinks)] = f"{handshake.rstrip()[:-1]}, {offer.rstrip()[:-1]}, {sinks}}}}}"
    assert len(blocks) >= 4 and len(inline) >= 15
    schemas = ["handshake", "classic-host", "classic-client"]
    for text in blocks + inline:
        assert any(validator(name).is_valid(json.loads(text)) for name in schemas), text


@pytest.mark.parametrize("sender", ["host", "client"])
def test_the_batch_schemas_have_the_types_and_keys_in_the_specification(sender):
    def table(heading):
        rows = TEXT.split(f"| {heading} |")[1].split("\n\n")[0].splitlines()[2:]
        return [[re.findall(r"`(.*?)`", cell) for cell in row.split("|")[1:3]] for row in rows]

    specified = {name: set(keys) for names, keys in table(f"From the {sender}") for name in names}
    if sender == "client":
        specified["emit"].update(key for keys, _ in table("Key of `emit`") for key in keys)
    role = "host" if sender == "host" else "bolt|spout"
    for name, keys in re.findall(rf"^\| (?:{role}) \| `(\w+)` \|(.*?)\|", TEXT, re.MULTILINE):
        # A row that adds to an earlier type does not make its keys required.
        added = {key + "?" * (name in specified) for key in re.findall(r"`(.*?)`", keys)}
        specified[name] = specified.get(name, set()) | added
    described = {
        name: {key + "?" * (key not in schema["required"]) for key in schema["properties"]}
        - {"type"}
        for name, schema in SCHEMAS[f"batch-{sender}"]["$defs"].items()
    }
    assert described == specified
