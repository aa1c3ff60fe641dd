"""Where lines end in a file's encoding, and their text as UTF-8. No I/O."""

import codecs
import re
from functools import cache

_MARKS = re.compile(b"\n(?:%b)+" % codecs.BOM_UTF8)
_WIDE = ("utf-16", "utf-32")


class Charset:
    """An encoding with a known byte order."""

    def __init__(self, codec: str) -> None:
        self.codec = codec
        self.line_feed = "\n".encode(codec)
        self.line_ends = self.line_feed, "\r\n".encode(codec)
        self.width = len(self.line_feed)

    def marks(self, data: bytes, offset: int = 0, before: bytes = b"") -> bytes:
        """As many bytes as `data`, with b"\\n" just where a line feed ends.

        In UTF-16 and UTF-32 that byte is also part of other characters, and a read can end inside
        one. So this needs the offset of `data`, and the bytes before it.
        """
        if self.width == 1:
            return data
        import numpy  # slow to import, and few files are wide

        begun = offset % self.width
        whole = before[len(before) - begun :] + data
        units = numpy.frombuffer(whole, f"<u{self.width}", len(whole) // self.width)
        marks = numpy.zeros(len(whole), numpy.uint8)
        is_line_feed = units == int.from_bytes(self.line_feed, "little")
        marks[self.width - 1 :: self.width] = is_line_feed * ord("\n")
        return marks[begun:].tobytes()

    def plain(self, lines: bytes, errors: str = "strict") -> bytes:
        """As UTF-8, with no CR at a line's end and no byte order mark at its start."""
        if self.codec != "utf-8":
            lines = lines.decode(self.codec, errors).encode()
        if b"\xef" in lines:  # a search for one byte is many times quicker
            lines = _MARKS.sub(b"\n", b"\n" + lines)[1:]
        return lines.replace(b"\r\n", b"\n") if b"\r" in lines else lines


_charset = cache(Charset)


@cache
def _codec(encoding: str) -> str:
    return codecs.lookup(encoding).name.removesuffix("-sig")


def charset_of(encoding: str, head: bytes = b"") -> Charset:
    """`head` is a file's first bytes. Raises LookupError or ValueError for no text encoding."""
    if (codec := _codec(encoding)) in _WIDE:
        codec += "-be" if head.startswith("\ufeff".encode(f"{codec}-be")) else "-le"
    return _charset(codec)
