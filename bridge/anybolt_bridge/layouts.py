"""Finds where the values of a packed column lie, so that numpy can move them with no objects.

msgpack can only be read from the front. So each layout is a guess, which is then proved.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Selection = slice | NDArray[np.intp]

_SHORT_TEXT = 0xA0  # the first byte of a text of up to 31 bytes, plus its length
_LONGEST = 32  # with that byte
# For each first byte of a number, a text or a bin, how many bytes give the value's size.
_SIZE_BYTES = dict.fromkeys([*range(0xA0, 0xC0), *range(0xCA, 0xD4)], 1) | {0xC4: 2, 0xD9: 2}
_NUMBER_SIZES = dict(zip(range(0xCA, 0xD4), (5, 9, 2, 3, 5, 9, 2, 3, 5, 9)))


@dataclass(slots=True)
class SameSize:
    """Values that all take as many bytes, as floats, times and ids often do."""

    count: int
    values: NDArray[np.void]

    @staticmethod
    def find(body: memoryview, count: int) -> "SameSize | None":
        size, rest = divmod(len(body), count)
        if rest or not (size == 1 or _all_have_size(body, size)):
            return None
        return SameSize(count, np.frombuffer(body, f"V{size}"))

    def take(self, rows: Selection) -> memoryview:
        taken = self.values[rows].copy() if isinstance(rows, slice) else self.values.take(rows)
        return taken.view(np.uint8).data


def _all_have_size(body: memoryview, size: int) -> bool:
    first = body[0]
    if not (known := _SIZE_BYTES.get(first)):
        return False
    own = 2 + body[1] if known == 2 else _NUMBER_SIZES.get(first, 1 + first - _SHORT_TEXT)
    data = np.frombuffer(body, np.uint8)
    return own == size and all((data[at::size] == body[at]).all() for at in range(known))


@dataclass(slots=True)
class ShortTexts:
    """Valid texts of up to 31 bytes each."""

    count: int
    data: NDArray[np.uint8]  # with room after the last, so that any can be read as the longest
    starts: NDArray[np.intp]
    sizes: NDArray[np.uint8]  # with the first byte

    @staticmethod
    def find(body: memoryview, count: int) -> "ShortTexts | None":
        if body[0] & 0xE0 != _SHORT_TEXT or len(body) > count * _LONGEST or not _assigns_in_order():
            return None
        data = np.frombuffer(b"".join((body, bytes(2 * _LONGEST))), np.uint8)
        is_start = data >= 0x80
        if not (is_ascii := np.count_nonzero(is_start) == count):
            _unmark_characters(data, is_start)
        if len(starts := is_start.nonzero()[0]) != count:
            return None
        sizes = data.take(starts) - np.uint8(_SHORT_TEXT - 1)
        ends = starts + sizes
        if not (0 < sizes.min() <= sizes.max() <= _LONGEST and starts[0] == 0):
            return None
        if ends[-1] != len(body) or (ends[:-1] != starts[1:]).any():
            return None
        is_valid = is_ascii or _is_utf8(data, starts)
        return ShortTexts(count, data, starts, sizes) if is_valid else None

    def take(self, rows: Selection) -> memoryview:
        starts, sizes = self.starts[rows], self.sizes[rows]
        if not len(starts):
            return memoryview(b"")
        if isinstance(rows, slice) and rows.step in (None, 1):
            return self.data[starts[0] : starts[-1] + sizes[-1]].data
        ends, width = sizes.astype(np.intp).cumsum(), _width(int(sizes.max()))
        taken = np.empty(ends[-1] + width, np.uint8)
        # Each is copied with what follows it, and the next overwrites that: `_assigns_in_order`.
        _windows(taken, width)[ends - sizes] = _windows(self.data, width)[starts]
        return taken[: ends[-1]].data

    def padded(self) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """A row for each text, filled up with zeros to a multiple of 4 bytes. And their lengths."""
        lengths = self.sizes - np.uint8(1)
        width = _width(int(lengths.max()))
        rows = _windows(self.data[1:], width)[self.starts].view(np.uint8).reshape(-1, width)
        rows &= (np.tri(width + 1, width, -1, np.uint8) * np.uint8(0xFF)).take(lengths, axis=0)
        return rows, lengths


def _unmark_characters(data: NDArray[np.uint8], is_start: NDArray[np.bool_]) -> None:
    """The first byte of a UTF-8 character says how many follow."""
    is_start &= data < 0xC0
    for distance, least in enumerate((0xC0, 0xE0, 0xF0), 1):
        is_start[distance:] &= data[:-distance] < least


def _is_utf8(data: NDArray[np.uint8], starts: NDArray[np.intp]) -> bool:
    texts = data.copy()
    texts[starts] = 0
    try:
        str(texts.data, "utf-8")
    except UnicodeDecodeError:
        return False
    return True


@cache
def _assigns_in_order() -> bool:
    """`ShortTexts.take` needs this. numpy does it, but does not promise to."""
    sizes = (np.arange(256) % _LONGEST + 1).astype(np.uint8)
    for longest in 8, 16, _LONGEST:
        own = sizes.clip(max=longest)
        data = np.arange(int(own.sum()) + _LONGEST).astype(np.uint8)
        starts, rows = own.cumsum(dtype=np.intp) - own, np.arange(len(own) - 1, -1, -1)
        wanted = [data[at : at + size].data for at, size in zip(starts.tolist(), own.tolist())]
        if ShortTexts(len(own), data, starts, own).take(rows) != b"".join(wanted[::-1]):
            return False
    return True


def _width(size: int) -> int:
    """numpy is quickest with these."""
    return 8 if size <= 8 else 16 if size <= 16 else _LONGEST


def _windows(data: NDArray[np.uint8], width: int) -> NDArray[Any]:
    """Item `i` is the `width` bytes from `data[i]` on."""
    return np.ndarray(len(data) - width + 1, f"V{width}", data, strides=(1,))
