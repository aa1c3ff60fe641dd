"""Hides known values in text, however a message has escaped them or cut them short."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

_SHORTEST = 4  # anything shorter would be found in every message
DISTINCT = 8  # a value of this length, or this much of one, is not there by chance
_FLAGS = ("true", "false", "none", "null")
_ELLIPSIS = re.compile(r"['\"`]?(\.\.\.|…)")
_ENDS_WITH_ESCAPE = re.compile(r"(\\[a-z]|(%|\\x|\\u..)[0-9A-Fa-f]{2})\Z")
_URL_START = re.compile(r"[\w+]+://([^/@]*(/|\Z))?")  # many harmless addresses share this
_CREDENTIALS = (
    re.compile(r"://[^/:@\s]*:([^/\s]+)@"),
    re.compile(r"(?i)(?:password|pwd|secret|token|key)=([^\s;&]+)"),
    re.compile(r"(?i)\A(?:Bearer|Basic|Token) (\S+)"),
)
# A value in `a=…; b=…`, which a server may quote without its name. Short ones are settings.
_COOKIE_VALUE = re.compile(r'(?:\A|; ?)[^\s=;]+="?([^\s;"]{12,})"?(?=;|\Z)')

_Span = tuple[int, int, str]  # start, stop, and what to show in its place


def is_maskable(value: str) -> bool:
    return len(value.strip()) >= _SHORTEST and value.lower() not in _FLAGS


class Mask:
    """Call it with a text. `labels` has, for each value, what is shown in its place."""

    def __init__(self, labels: Mapping[str, str]) -> None:
        parts = {part: label for value, label in labels.items() for part in _parts(value)}
        parts |= {value.strip(): label for value, label in labels.items()}
        self._values = [_Value(it, label) for it, label in parts.items() if is_maskable(it)]
        self._labels = set(labels.values())
        # A quick test, which nearly every text fails.
        signs = [it.pattern for value in self._values for it in (value.first, value.last)]
        self._sign = re.compile("|".join(signs)) if signs else None

    def __call__(self, text: str) -> str:
        if not self._sign or not self._sign.search(text):
            return text
        spans = [span for value in self._values for span in value.spans_in(text)]
        for label in self._labels:  # so that masking a text twice changes nothing
            spans += [(*found.span(), label) for found in re.finditer(re.escape(label), text)]
        pieces, done = [], 0
        for start, stop, label in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start >= done:
                pieces += [text[done:start], label]
            done = max(done, stop)
        return "".join(pieces) + text[done:]

    def within(self, data: Any) -> Any:
        """A copy of plain data, with each text in it masked. A number may become text."""
        if isinstance(data, str):
            return self(data)
        if isinstance(data, dict):
            return {self.within(key): self.within(item) for key, item in data.items()}
        if isinstance(data, list | tuple):
            return [self.within(item) for item in data]
        if type(data) is int and data.bit_length() < 256 and self(str(data)) in self._labels:
            return self(str(data))
        return data


class _Value:
    def __init__(self, text: str, label: str) -> None:
        self._text, self._label = text, label
        self.first, self.last = _pattern(text[:_SHORTEST]), _pattern(text[-_SHORTEST:])
        url = _URL_START.match(text)
        # The start of a file's name, as in KEY_FILE, is the name of a folder.
        is_file = text.startswith("/") and os.path.exists(text)
        self._public = len(text) if is_file else url.end() if url else 0

    def spans_in(self, text: str) -> Iterator[_Span]:
        length = len(self._text)
        for found in _overlapping(self.first, text):
            count, stop = _follow(self._text, text, start := found.start())
            if count == length:
                hide = length >= DISTINCT or (_starts_word(text, start) and _ends_word(text, stop))
            else:  # its end was cut off
                least = _SHORTEST if _ELLIPSIS.match(text, stop) else DISTINCT
                hide = count - self._public >= least and _ends_word(text, stop)
            if hide:
                yield start, stop, self._label
        for found in _overlapping(self.last, text) if self._public < length else ():
            count, start = _follow(self._text, text, found.end(), backwards=True)
            if text.endswith(("...", "…"), 0, start) or (
                count >= DISTINCT and text[start - 1 : start] in ("", "\n")
            ):  # its start was cut off
                yield start, found.end(), self._label


def credentials_in(value: str) -> list[str]:
    """Those in a URL, a connection string or an HTTP header."""
    return [found for pattern in _CREDENTIALS for found in pattern.findall(value)]


def _parts(value: str) -> list[str]:
    """What may be shown without the rest: a log has lines, and a driver takes a URL apart."""
    lines = map(str.strip, value.splitlines())
    return [*lines, *credentials_in(value), *_COOKIE_VALUE.findall(value)]


@cache
def _spellings(character: str) -> tuple[str, ...]:
    """As it is, and in Python's and JSON's escapes, a URL or a shell's quotes."""
    if character.isascii() and character.isalnum():
        return (character,)
    data = character.encode(errors="surrogatepass")
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    escaped = {repr(character)[1:-1], ascii(character)[1:-1], repr(data)[2:-1]}
    escaped |= {json.dumps(character)[1:-1], "".join(f"\\u{unit}" for unit in units)}
    if character in "'/ $":
        escaped.add("\\" + character)
    # A message that holds an escape may be escaped in its turn.
    twice = {it.replace("\\", "\\\\") for it in escaped}
    twice |= {it.replace('"', '\\"') for it in twice}
    twice |= {"\\\\\\'", "'\"'\"'", "'\\''"} if character == "'" else set()
    percent = "".join(f"%{byte:02X}" for byte in data)
    urls = {percent, percent.lower(), percent.replace("%", "%25"), character.replace(" ", "+")}
    return tuple(sorted({character, *escaped, *twice, *urls}, key=lambda it: (-len(it), it)))


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile("".join(f"(?:{'|'.join(map(re.escape, _spellings(it)))})" for it in text))


def _overlapping(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    at = 0
    while found := pattern.search(text, at):
        yield found
        at = found.start() + 1


def _follow(value: str, text: str, at: int, backwards: bool = False) -> tuple[int, int]:
    """How many of the value's characters the text spells from there on, and where they end."""
    places, count = {at}, 0  # several, since a backslash may or may not start an escape
    for character in reversed(value) if backwards else value:
        further = {
            place - len(it) if backwards else place + len(it)
            for place in places
            for it in _spellings(character)
            if (text.endswith(it, 0, place) if backwards else text.startswith(it, place))
        }
        if not further:
            break
        places, count = further, count + 1
    return count, min(places) if backwards else max(places)


def _starts_word(text: str, at: int) -> bool:
    return not text[at - 1 : at].isalnum() or bool(_ENDS_WITH_ESCAPE.search(text, at - 6, at))


def _ends_word(text: str, at: int) -> bool:
    return not text[at : at + 1].isalnum()
