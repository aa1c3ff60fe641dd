import json
import struct
import sys

import msgpack
import pytest

from anybolt_bridge.framing import JsonFrames, MsgpackFrames, length_prefixed
from anybolt_bridge.values import ExtType, pack
from anybolt_client._batch_wire import BatchWire
from anybolt_client._classic_wire import ClassicWire, JsonWire
from anybolt_client._emits import rows_per_call, unpack_u32s
from anybolt_client.values import Codec
from python_client.host import DIALECTS
from spec.vectors import BATCH, CLASSIC, SPELLINGS, VALUES, same, select, validator

ECHO = "class It(Bolt):\n def process(self, tup): self.emit(tup.values)"
POINT = """
    import collections, struct
    Point = collections.namedtuple("Point", "x y")
    register_type("point", Point, bytes, lambda data: Point(*data))
    class It(Bolt):
        def process_columns(self, batch):
            swap = lambda p: [Point(p.y, p.x)] if isinstance(p, Point) else p
            self.emit_columns([list(map(swap, batch.column(0)))])
"""


def new_wire(dialect):
    if dialect == "batch":
        return BatchWire(Codec({}), 1 << 20)
    if dialect == "json":
        return JsonWire(Codec({}), 1 << 20, True, 3, JsonFrames())
    return ClassicWire(Codec({}), 1 << 20, True, 3, MsgpackFrames())


@pytest.fixture(autouse=True)
def keep_the_limit_on_digits():
    limit = sys.get_int_max_str_digits()
    yield
    sys.set_int_max_str_digits(limit)


def send_packed(host, count, *columns):
    keys = {"task": 3, "comp": "up", "stream": "default", "source": 2, "first": host.sent + 1}
    host.write(
        length_prefixed(pack({"type": "tuples", "count": count, "columns": columns, **keys}))
    )
    host.sent += count
    host.asked += 1
    host.settle()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_value_vector_comes_back_unchanged(start, dialect):
    form = "json" if dialect in ("json", "storm") else "msgpack"
    vectors = select(VALUES + SPELLINGS, form)
    host = start(ECHO, dialect)
    for serial, vector in enumerate(vectors, 1):
        spelled = getattr(vector, form)
        if dialect == "batch":
            send_packed(host, 1, b"\x91" + spelled)
        else:
            tup = {"id": str(serial), "comp": "up", "stream": "default", "task": 2, "tuple": ["?"]}
            host.write(host.encode(tup).replace(b'"?"' if form == "json" else b"\xa1?", spelled))
            host.request("heartbeat")
        assert same(host.values[serial - 1], vector.value), vector.name


@pytest.mark.parametrize("dialect", ["batch", "json", "msgpack"])
def test_host_vectors_read_the_same_however_they_are_cut(dialect):
    vectors = select(BATCH if dialect == "batch" else CLASSIC, dialect, sender="host")
    for vector in [vector for vector in vectors if vector.schema != "handshake"]:
        data, wire = getattr(vector, dialect), new_wire(dialect)
        (whole,) = new_wire(dialect).feed(data)
        cut = [event for at in range(len(data)) for event in wire.feed(data[at : at + 1])]
        assert repr(cut) == repr([whole]), vector.name
        if whole["type"] == "tuples":
            rows = [[column[at] for column in whole["columns"]] for at in range(len(whole["ids"]))]
            assert same(rows, vector.rows or [vector.message["tuple"]]), vector.name


@pytest.mark.parametrize("dialect", DIALECTS)
def test_messages_satisfy_the_schemas(start, dialect):
    source = """
        class It(Bolt):
            def process(self, tup):
                self.emit([1]); self.emit([2], direct_task=4); self.emit([], stream="bare")
                self.logger.warning("a %s", "line"); self.log("\\ud800"); self.extend(tup)
                self.report_metric("seen", {"n": 1})
                assert tup[0]
    """
    host = start(source, dialect, streams={"default": ["out"], "bare": []})
    host.send(True, False)
    assert host.acked == [1], host.errors
    for message in host.messages:
        del message["name_"]
        validator("batch-client" if dialect == "batch" else "classic-client").validate(message)
    assert [(m["msg"], m["level"]) for m in host.messages[:3] if "level" in m] == [
        ("a line", 3),
        ("\\ud800", 2),
    ]
    assert [row.values for row in host.rows] == [[1], [2], []]
    assert ("anybolt" in json.dumps(host.reply)) == (dialect != "storm")
    assert (host.folder / str(host.reply["pid"])).exists()


@pytest.mark.parametrize("dialect", ["batch", "msgpack"])
def test_custom_types_are_decoded_or_passed_on_and_a_bad_one_fails_alone(start, dialect):
    host = start(POINT, dialect, conf={"topology.serializations": {"point": 16, "other": 17}})
    host.send(ExtType(16, b"\1\2"), ExtType(16, b"bad"), ExtType(17, b"?"))
    assert host.emitted == [([ExtType(16, b"\2\1")], [1]), (ExtType(17, b"?"), [3])]
    assert "'value'" in host.failed[2]["reason"]


def test_an_unreadable_value_fails_alone_and_a_short_column_fails_its_batch(start):
    host = start(ECHO)
    map_with_a_list_key = b"\x81\x90\x01"
    send_packed(host, 4, b"\x94\x01" + map_with_a_list_key + b"\xa1\xff\x04")
    send_packed(host, 2, msgpack.packb([1]))
    assert (host.values, list(host.failed)) == ([1, 4], [2, 3, 5, 6])


@pytest.mark.parametrize("width", [1, 2, 3, 7])
def test_rows_per_call_undoes_a_running_count(width):
    counts = (0, 5, 0, 0, 1, 70_000, 255, 256, 0)
    marks = [width * sum(counts[: at + 1]) for at in range(len(counts))]
    assert unpack_u32s(rows_per_call(marks, width)) == counts
    assert rows_per_call([width], width) == struct.pack("<I", 1)
