"""What a source's bytes must be like, and what to tell the user if they are not. No I/O."""

import re
from codecs import BOM_UTF8
from dataclasses import dataclass

from anybolt.connectors.files.charset import Charset, charset_of
from anybolt.connectors.files.csv_layout import Header, Layout

LINES_WITH_A_START = 20  # if `multiline` fits none of so many first lines, it is taken to be wrong
_COMPRESSED = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\x28\xb5\x2f\xfd)|(?P<xz>\xfd7zXZ)|(?P<lz4>\x04\x22\x4d\x18)"
    rb"|(?P<bzip2>BZh\d(?:1AY&SY|\x17rE8P\x90))|(?P<zip>PK\x03\x04)"
)
_WORKBOOK = re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0")
_UNICODE = {  # the first that fits counts
    "utf-8": re.compile(BOM_UTF8),
    "utf-32": re.compile(rb"\xff\xfe\0\0|\0\0\xfe\xff|(?:[^\0]\0\0\0){4}"),
    "utf-32-be": re.compile(rb"(?:\0\0\0[^\0]){4}"),
    "utf-16": re.compile(rb"\xff\xfe|\xfe\xff|(?:[^\0]\0){4}"),
    "utf-16-be": re.compile(rb"(?:\0[^\0]){4}"),
}
_ASCII_LINE = re.compile(rb"[\t\r -~]{4,}\n[^\0]*")
_INDENTED_JSON = re.compile(rb"\s*(?:(?P<array>\[\n(?:\s*\{|[ \t]+\S))|\{\n[ \t]+\S)")


class UnreadableError(Exception):
    """A whole source cannot be read. The message is put after the source's name."""


def compression_of(head: bytes) -> str | None:
    found = _COMPRESSED.match(head)
    return found and found.lastgroup


@dataclass(frozen=True)
class Syntax:
    max_line: int
    encoding: str = "utf-8"
    record_start: re.Pattern[str] | None = None  # the option `multiline`
    is_json: bool = False
    csv: Layout | None = None
    header: Header | None = None  # of one CSV source, once it is known

    def charset(self, head: bytes) -> Charset:
        return charset_of(self.encoding, head)

    def check(self, head: bytes) -> None:
        """Raise UnreadableError if a source that begins so would be misread."""
        if self.csv and _WORKBOOK.match(head):
            raise UnreadableError(
                "is a workbook, such as .xlsx, or a zip archive; save it as CSV, or unpack it"
            )
        if kind := compression_of(head):
            unpack = "unzip -p" if kind == "zip" else f"{kind} -dc"
            raise UnreadableError(f"is compressed ({kind}); unpack it first, with `{unpack}`")
        charset = self.charset(head)
        if actual := _other_encoding(head, charset):
            raise UnreadableError(
                f"is {actual.upper()} text, not {self.encoding.upper()};"
                f" read it with `encoding: {actual}`"
            )
        may_span_lines = self.record_start or not self.is_json
        if not may_span_lines and (found := _INDENTED_JSON.match(charset.plain(head, "ignore"))):
            command = "jq -c '.[]'" if found["array"] else "jq -c ."
            raise UnreadableError(
                f"is JSON spread over several lines, not JSON Lines; convert it with `{command}`"
            )


def _other_encoding(head: bytes, charset: Charset) -> str | None:
    if len(head) < charset.width:
        return None
    for encoding, sign in _UNICODE.items():
        if sign.match(head):
            return None if charset_of(encoding, head) is charset else encoding
    return "utf-8" if charset.width > 1 and _ASCII_LINE.fullmatch(head) else None
