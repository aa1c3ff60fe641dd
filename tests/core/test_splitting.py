"""The quick ways to hash and split a column give what the plain way gives."""

import random
from bisect import bisect

import msgpack
import numpy as np
import pytest

from anybolt.core.routing.groupings import Fields, PartialKey
from anybolt.core.routing.keys import hash_key, hash_keys
from anybolt_bridge import layouts
from anybolt_bridge.columns import Column, Rows
from anybolt_bridge.errors import BadValueError
from anybolt_bridge.framing import array_header
from anybolt_bridge.layouts import SameSize, ShortTexts
from anybolt_bridge.values import ExtType, pack

MANY = 1200


def text(rng, letters, longest):
    return "".join(rng.choices(letters, k=rng.randint(0, longest)))


KINDS = {
    "words": lambda rng: text(rng, "abc\0\x7f", 7),
    "longer words": lambda rng: text(rng, "abc", 16),
    "the longest short texts": lambda rng: text(rng, "abc", 31),
    "longer texts": lambda rng: text(rng, "abc", 33),
    "not ASCII": lambda rng: text(rng, "aé¡ءࠀ€😀", 7),
    "empty": lambda rng: "",
    "codes": lambda rng: f"{rng.getrandbits(20):05x}",
    "ids": lambda rng: f"{rng.getrandbits(128):036x}",
    "digests": lambda rng: rng.randbytes(16),
    "floats": lambda rng: rng.choice([rng.random(), 2.0]),
    "times": lambda rng: 2**40 + rng.getrandbits(30),
    "single bytes": lambda rng: rng.choice([None, True, 5, -3, "", []]),
    "integers": lambda rng: rng.getrandbits(rng.randint(1, 62)) * rng.choice([1, -1]),
    "huge integers": lambda rng: rng.getrandbits(rng.choice([3, 64, 90])),
    "texts and integers": lambda rng: rng.choice(["ab", "ab", 7, 0xA1, 0xA161]),
    "anything": lambda rng: rng.choice(["a", 1.5, None, [1, "é"], {"a": [2]}, b"\xa1a", -9]),
}


@pytest.mark.parametrize("count", [1, 2, 40, MANY])
@pytest.mark.parametrize("kind", KINDS)
def test_hashes_and_parts_are_those_of_the_values_one_by_one(kind, count):
    rng = random.Random(count)
    values = [KINDS[kind](rng) for _ in range(count)]
    others = [rng.randint(-5, 5) for _ in values]
    expected = [hash_key([values, others], row) for row in range(count)]
    chosen = [np.array(rng.choices(range(count), k=size), np.intp) for size in (0, 1, count)]
    for column in Column(pack(values)), Column(values=values):
        unhashed = Column(pack(values))
        assert hash_keys([column, Column(pack(others))]).tolist() == expected
        for rows in *chosen, slice(count // 3, None), slice(0), slice(None, None, -2):
            wanted = pack([values[at] for at in np.arange(count)[rows]])
            assert column.take(rows).packed() == unhashed.take(rows).packed() == wanted
        assert Column.join([column, column.take(slice(1))]).values() == values + values[:1]


def test_the_usual_kinds_are_moved_with_no_object_for_each_value():
    def is_found(layout, kind):
        rng = random.Random(1)
        body = b"".join(pack(KINDS[kind](rng)) for _ in range(MANY))
        return layout.find(memoryview(body), MANY) is not None

    assert all(is_found(ShortTexts, kind) for kind in ("words", "not ASCII", "empty"))
    assert all(is_found(SameSize, kind) for kind in ("ids", "digests", "floats", "times"))


def test_a_layout_is_never_found_in_bytes_that_only_look_like_it():
    rng = random.Random(1)
    pieces = [b"\xa0", b"\xa1a", b"\xa1\xa1", b"\xa2\xc3\xa9", b"\xa1\xc3", b"\xa2\xa1a", b"\x05"]
    pieces += [b"\xcc\xa1", b"\xcd\xa1a", b"\x91\xa0", b"\xd9\x01a", b"\xa3\xed\xa0\x80"]
    for _ in range(5000):
        values = rng.choices(rng.sample(pieces, 2), k=rng.randint(1, 4))
        for layout in SameSize, ShortTexts:
            if found := layout.find(memoryview(b"".join(values)), len(values)):
                assert [bytes(found.take(np.array([at]))) for at in range(len(values))] == values
                if layout is ShortTexts:
                    assert {type(msgpack.unpackb(value)) for value in values} == {str}


@pytest.mark.parametrize("count", [1, 3, MANY])
@pytest.mark.parametrize("bad", [b"\xa2a\xff", b"\xa2\xa1\xa1", pack(ExtType(20, b"x"))])
def test_only_the_row_with_a_bad_key_is_refused(count, bad):
    column = Column(array_header(count) + pack("ok") * (count - 1) + bad)
    choice = Fields([1, 2], ["key"], ["key"]).choose(Rows(count, [column], 0), 0, None)
    assert list(choice.refused) == [count - 1]


def test_texts_are_split_rightly_by_a_numpy_that_assigns_in_another_order(monkeypatch):
    class Backwards(np.ndarray):
        def __setitem__(self, places, values):
            super().__setitem__(places[::-1].copy(), values[::-1].copy())

    windows = layouts._windows
    monkeypatch.setattr(layouts, "_windows", lambda *given: windows(*given).view(Backwards))
    monkeypatch.setattr(layouts, "_assigns_in_order", layouts._assigns_in_order.__wrapped__)
    words = [str(n) for n in range(MANY)]
    assert Column(pack(words)).take(np.arange(0, MANY, 3)).values() == words[::3]


def test_the_deepest_key_that_passes_the_check_is_refused_without_a_crash():
    def column(depth):
        return Column(array_header(2) + pack(1) + array_header(1) * depth + pack(1))

    def is_too_deep(depth):
        try:
            return not column(depth).checked_length()
        except BadValueError:
            return True

    rows = Rows(2, [column(bisect(range(1 << 20), False, key=is_too_deep) - 1)], 0)
    assert list(Fields([1, 2], ["key"], ["key"]).choose(rows, 0, None).refused) == [1]


@pytest.mark.parametrize("cut", [0, 3, 4])
def test_a_column_that_is_cut_short_cannot_be_split(cut):
    with pytest.raises(BadValueError):
        Column(pack(["ab"] * MANY)[:cut]).take(slice(1))


@pytest.mark.parametrize("tasks", [3, 7])
@pytest.mark.parametrize("grouping", [Fields, PartialKey])
def test_a_key_has_the_same_tasks_in_a_batch_of_any_size(grouping, tasks):
    def tasks_of(key, size):
        chooser = grouping(range(tasks), ["other", "key"], ["key"])
        rows = Rows(size, [Column(pack([0] * size)), Column(pack([key] * size))], 0)
        return {task for _ in range(4) for task, _ in chooser.choose(rows, 0, None).shares}

    for key in "abcdefgh":
        assert tasks_of(key, 1) == tasks_of(key, 5) == tasks_of(key, 50) == tasks_of(key, MANY)


@pytest.mark.parametrize("count", [5, 50])
def test_each_row_of_a_batch_goes_where_it_would_go_alone(count):
    def tasks_of(keys):
        rows = Rows(len(keys), [Column(pack(keys))], 0)
        return Fields([4, 5, 6], ["key"], ["key"]).choose(rows, 0, None).tasks_by_row(len(keys))

    assert tasks_of(list(range(count))) == [tasks_of([key])[0] for key in range(count)]
