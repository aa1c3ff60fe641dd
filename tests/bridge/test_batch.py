"""Small frames that would make the host allocate a great deal."""

import pytest

from anybolt_bridge.errors import ProtocolError
from anybolt_bridge.messages import MAX_ROWS
from anybolt_bridge.values import pack
from bridge.conversing import greeted, hear


def emit(**keys):
    frame = pack({"type": "emit", "task": 3, "stream": "default", "columns": []} | keys)
    [event] = hear(greeted("batch"), len(frame).to_bytes(4) + frame)
    return event


def u32s(*numbers):
    return b"".join(number.to_bytes(4, "little") for number in numbers)


def test_an_emit_with_no_fields_has_at_most_a_million_rows():
    assert emit(count=1_000_000).count == 1_000_000
    with pytest.raises(ProtocolError, match="no fields has over 1,000,000 rows"):
        emit(count=1_000_001)


def test_sizes_may_promise_as_many_parents_as_a_batch_has_rows():
    sizes = u32s(MAX_ROWS - 1, 1)
    assert emit(count=2, base=1, sizes=sizes).sizes == sizes


@pytest.mark.parametrize(
    "anchors",
    [
        {"count": 1, "sizes": u32s(MAX_ROWS + 1)},
        {"count": 2, "sizes": u32s(MAX_ROWS, 1)},
        {"count": 2, "sizes": u32s(2**32 - 1, 2)},
        {"count": 1, "sizes": u32s(3), "parents": u32s(0, 1)},
    ],
    ids=["one set", "in sum", "a sum that wraps in 32 bits", "more than are listed"],
)
def test_sizes_that_promise_too_many_parents_are_refused(anchors):
    with pytest.raises(ProtocolError, match="do not fit together"):
        emit(base=1, **anchors)
