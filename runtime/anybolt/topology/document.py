"""Reads YAML into dicts, lists and `Scalar`s, and notes the line of each.

A scalar keeps its spelling until the definition says what type is wanted there. So a field may be
named `no`, and an argument may be `1.10`.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from anybolt.topology.problems import Keys, Place, Report, TopologyError, refusal

MAX_BYTES = 8 << 20
MAX_DEPTH = 64
MAX_VALUES = 250_000  # with aliases expanded

_TAG = "tag:yaml.org,2002:"
TYPED = "!typed"  # a variable's value is to have a type, as it has without quotes in Flux
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,999})|0x[0-9a-fA-F]{1,999}|0o[0-7]{1,999}")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*|(?=[eE]))|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.inf|\.nan", re.IGNORECASE)
_ESCAPE = re.compile(r"(\\u[dD][89abAB]..\\u[dD][c-fC-F]..)|\\.")  # group 1: a surrogate pair


@dataclass(frozen=True, slots=True)
class Scalar:
    text: str  # what it means where text is wanted
    value: Any  # what it means where any type will do
    template: str | None = None  # as written, if variables were put into it
    variables: tuple[str, ...] = ()  # their names
    quoted: bool = False
    typed: bool = False


def plain_value(text: str) -> Any:
    """YAML 1.2's types, but `007` is text: as a number it would lose its zeros."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    return float(text) if _FLOAT.fullmatch(text) else text


def read_document(path: Path) -> tuple[Any, Report]:
    """Raises TopologyError if the file is not YAML. Lesser problems go into the report."""
    file = str(path)
    try:
        with path.open("rb") as stream:
            source = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise refusal(Place(file), f"cannot be read: {error.strerror}.") from None
    if len(source) > MAX_BYTES:
        raise refusal(Place(file), f"is over {MAX_BYTES >> 20} MiB, too large for a topology.")
    source = _join_surrogates(source)
    reader = _Reader(file, yaml.parse(source, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    try:
        return reader.document(), reader.report
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(file, source, error) from None
    except yaml.reader.ReaderError as error:
        place = Place(file, source.count(b"\n", 0, error.position) + 1)
        raise refusal(place, f"is not text ({error.reason}). Save it as UTF-8.") from None


def is_flux(written: Any) -> bool:
    """Flux lists its components, with Java's class names, where anybolt maps names to them."""
    if not isinstance(written, dict):
        return False
    sections = [written.get(key) for key in ("spouts", "bolts")]
    entries = [entry for section in sections if isinstance(section, list) for entry in section]
    return bool(written.keys() & {"includes", "topologySource"}) or any(
        isinstance(entry, dict) and entry.keys() & {"id", "className"} for entry in entries
    )


def _join_surrogates(source: bytes) -> bytes:
    """JSON escapes an emoji as two halves, which YAML's parser refuses. It takes one long escape.

    Only JSON is changed, since in YAML a backslash may be outside double quotes, and so plain text.
    """

    def join(escape: re.Match[str]) -> str:
        pair = escape[1]
        return "\\U" + format(ord(json.loads(f'"{pair}"')), "08x") if pair else escape[0]

    with suppress(ValueError, RecursionError):
        text = source.decode(json.detect_encoding(source))
        json.loads(text)
        return _ESCAPE.sub(join, text).encode()
    return source


def _syntax_error(file: str, source: bytes, error: yaml.MarkedYAMLError) -> TopologyError:
    lines = source.replace(b"\0", b"").splitlines()
    number = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    message = f"is not valid YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f", {error.context} from line {error.context_mark.line + 1}"
    if re.match(rb" *\t", lines[number]):
        message += ". Indent with spaces, not tabs"
    elif any(
        "\N{NO-BREAK SPACE}".encode() in line for line in lines[max(number - 1, 0) : number + 1]
    ):
        message += ". Replace the no-break space here, or on the line before, with a plain one"
    elif lines[number].startswith(b"```"):
        message += ". Remove the Markdown fence"
    elif b"${" in lines[number] and "flow" in message:
        message += '. Inside {…} or […], put a variable in quotes: "${NAME}"'
    elif "Unicode character escape" in message:
        message += r". Write the character itself, or one escape for all of it, as in \U0001F600"
    elif "mapping values" in message:
        message += ". Check the indentation, and put a value that holds `: ` in quotes"
    return refusal(Place(file, number + 1), message + ".")


class _Reader:
    def __init__(self, file: str, events: Iterator[Any]) -> None:
        self.file = file
        self.events = events
        self.report = Report({(): Place(file, 1)})
        self.anchors: dict[str, tuple[Any, Keys]] = {}
        self.values = 0

    def document(self) -> Any:
        documents: list[Any] = []
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self.read(next(self.events), ())
                if value == Scalar("", None):
                    continue
                if documents:
                    raise refusal(self.place(event), "starts a second document. Keep one a file.")
                documents.append(value)
        if not documents:
            raise refusal(Place(self.file), "is empty. A topology has `spouts` and `bolts`.")
        return documents[0]

    def place(self, event: Any) -> Place:
        return Place(self.file, event.start_mark.line + 1)

    def count(self, keys: Keys) -> None:
        self.values += 1
        if len(keys) > MAX_DEPTH:
            raise refusal(self.report.place(keys), f"nests more than {MAX_DEPTH} deep.")
        if self.values > MAX_VALUES:
            message = f"holds over {MAX_VALUES:,} values, with its aliases expanded."
            raise refusal(self.report.place(keys), message)

    def read(self, event: Any, keys: Keys) -> Any:
        self.report.places.setdefault(keys, self.place(event))
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                message = f"no whole value &{event.anchor} comes before *{event.anchor}."
                raise refusal(self.place(event), message + " If it is text, put it in quotes.")
            return self.copy(*self.anchors[event.anchor], keys)
        self.count(keys)
        tag = (event.tag or "").removeprefix(_TAG)
        if tag not in ("", "str", "int", "float", "bool", "null", "seq", "map", TYPED):
            self.report.add(keys, f"the tag `{tag}` means nothing here. Put text in quotes.")
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            text, quoted = event.value, tag == "str" if tag else bool(event.style)
            value = Scalar(
                text, text if quoted else plain_value(text), quoted=quoted, typed=tag == TYPED
            )
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.read(item, (*keys, index)) for index, item in enumerate(self.items())]
        else:
            value = self.mapping(keys)
        if event.anchor:
            self.anchors[event.anchor] = (value, keys)
        return value

    def items(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, keys: Keys) -> dict[str, Any]:
        result: dict[str, Any] = {}
        merged: list[tuple[Any, Keys]] = []
        for event in self.items():
            if not isinstance(event, yaml.ScalarEvent):
                message = "a key must be text. Put a value that starts with `{` in quotes."
                raise refusal(self.place(event), message)
            key, inner = event.value, (*keys, event.value)
            if key in result:
                first = self.report.place(inner).line
                message = f"is already given on line {first}. Remove or rename one."
                self.report.add(inner, message, self.place(event))
            self.report.places.setdefault(inner, self.place(event))
            value = self.read(next(self.events), inner)
            if key != "<<" or event.style:
                result.setdefault(key, value)
            elif isinstance(value, list):
                merged += [(item, (*inner, index)) for index, item in enumerate(value)]
            else:
                merged.append((value, inner))
        for other, origin in merged:
            if not isinstance(other, dict):
                self.report.add(origin, "merges only maps, as in `<<: *defaults`.")
                continue
            for key in [key for key in other if key not in result]:
                result[key] = self.copy(other[key], (*origin, key), (*keys, key))
        return result

    def copy(self, value: Any, origin: Keys, keys: Keys) -> Any:
        self.count(keys)
        self.report.places.setdefault(keys, self.report.place(origin))
        if isinstance(value, dict):
            return {k: self.copy(item, (*origin, k), (*keys, k)) for k, item in value.items()}
        if isinstance(value, list):
            return [self.copy(item, (*origin, i), (*keys, i)) for i, item in enumerate(value)]
        return value
