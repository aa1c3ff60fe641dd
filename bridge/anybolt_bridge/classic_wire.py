"""Storm's multilang messages as JSON or msgpack bytes, read as leniently as is safe. No I/O."""

import json
import re
from typing import Any

import msgspec
from msgspec import Struct

from anybolt_bridge.columns import Column
from anybolt_bridge.errors import BadValueError, ProtocolError
from anybolt_bridge.framing import JSON_END, JsonFrames, MsgpackFrames, array_header
from anybolt_bridge.messages import FailKind
from anybolt_bridge.values import ALWAYS_JSON, check_json, pack


class ClassicMessage(Struct, gc=False):
    """Any classic message from a client. One loose shape decodes faster than a union."""

    command: str | None = None
    id: Any = None
    tuple: list[Any] | None = None
    stream: str | None = None
    task: int | None = None
    anchors: list[str | int] | str | None = None
    need_task_ids: bool | None = None
    msg: Any = None
    level: Any = None
    name: Any = None
    params: Any = None
    pid: int | str | None = None
    anybolt: dict[str, Any] | None = None
    reason: str | None = None
    kind: FailKind | None = None
    alone: bool | None = None
    inferred: bool | None = None
    inputs: list[str | int] | None = None
    notify: bool | None = None
    reject: str | None = None
    keys: list[Any] | None = None
    values: list[Any] | None = None
    expires: list[float | None] | None = None
    deleted: list[Any] | None = None


STRAY = "stray output"  # the `command` of what was found between messages; `reason` says what it is

_MESSAGE_LIST = list[ClassicMessage]
_decode_json = msgspec.json.Decoder(ClassicMessage).decode
_encode_lines = msgspec.json.Encoder().encode_lines
_encode_escaped = json.JSONEncoder(separators=(",", ":")).encode
_read_object = json.JSONDecoder().raw_decode
_OBJECT_START = re.compile(r'\{\s*"')
_LINE_END = re.compile(r"[ \t\r]*(\n|$)")
_MOST_FALSE_STARTS = 200
_COMMAND = re.compile(r"""(?:["']command["']|[{,]\s*command)\s*(?::|=>)\s*["'](\w{1,20})["']""")
_PID = re.compile(r"""\s*\{\s*["']?pid\b""")
_ESSENTIAL = ("emit", "ack", "fail", "sync", "state")
_PRINTED = "printed to stdout, which carries the protocol"


class JsonWire:
    def __init__(self, limit: int) -> None:
        self.frames = JsonFrames(limit)

    def read(self, data: bytes, most: int = 0) -> list[ClassicMessage]:
        frames, messages = self.frames.feed(data, most), []
        try:
            return list(map(_decode_json, frames))
        except (msgspec.DecodeError, ValueError, RecursionError):
            pass
        for frame in frames:
            try:
                messages.append(_decode_json(frame))
            except (msgspec.DecodeError, ValueError, RecursionError):
                messages += _read_leniently(frame)
        return messages

    @staticmethod
    def write(messages: list[Any]) -> bytes:
        """ASCII only, since one client corrupts raw UTF-8. Values must have passed `check`."""
        try:
            lines = _encode_lines(messages)
            if lines.isascii():
                return lines.replace(b"\n", JSON_END)
        except ValueError:  # a lone surrogate, or what the standard library refuses too
            pass
        try:
            return b"".join([_encode_escaped(message).encode() + JSON_END for message in messages])
        except ValueError:
            raise BadValueError("it has more digits than JSON readers take (4,300)") from None

    @staticmethod
    def check(column: Column) -> list[Any]:
        values = column.values()
        if not ALWAYS_JSON.issuperset(map(type, values)):
            check_json(values)
        return values


class MsgpackWire:
    def __init__(self, limit: int) -> None:
        self.frames = MsgpackFrames(limit)

    def read(self, data: bytes, most: int = 0) -> list[ClassicMessage]:
        messages = self.frames.feed(data)
        if not all(type(message) is dict for message in messages):
            start = next(at for at, message in enumerate(messages) if type(message) is not dict)
            shown = b"".join(map(pack, messages[start : start + 80]))[:80]
            expected = f"expected a msgpack map, got {shown!r}"
            if type(messages[start]) is not int:  # as each character of ASCII text is
                raise ProtocolError(expected, "M1")
            hint = "Does it speak JSON?" if shown.startswith(b"{") else "Does it print to stdout?"
            raise ProtocolError(f"{expected}. {hint}", "F1")
        try:
            return msgspec.convert(messages, _MESSAGE_LIST)
        except (msgspec.ValidationError, UnicodeEncodeError):
            return list(map(_convert, messages))  # which names the bad one

    @staticmethod
    def write(messages: list[Any]) -> bytes:
        """As one array, which is far quicker to pack, without its header."""
        return pack(messages)[len(array_header(len(messages))) :]

    @staticmethod
    def check(column: Column) -> list[Any]:
        column.packed()
        return column.values()


def _convert(message: dict[Any, Any]) -> ClassicMessage:
    try:
        return msgspec.convert(message, ClassicMessage)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise ProtocolError(
            f"a malformed {message.get('command')!r:.40} message: {error}", "M1"
        ) from None


def _read_leniently(frame: bytes) -> list[ClassicMessage]:
    """Read what msgspec refuses: NaN, lone surrogates, and printed lines around the message."""
    text = frame.decode(errors="surrogateescape")
    found: tuple[dict[str, Any], int, int] | None = None
    at = false_starts = 0
    while false_starts < _MOST_FALSE_STARTS and (start := _OBJECT_START.search(text, at)):
        try:
            message, at = _read_object(text, start.start())
        except RecursionError:
            raise ProtocolError("a message nests too deep to read", "F1") from None
        except ValueError:
            at = start.end()
            false_starts += 1
            continue
        if ("command" in message or "pid" in message) and _LINE_END.match(text, at):
            found = message, start.start(), at
    stray = text[: found[1]] + text[found[2] :] if found else text
    messages = _strays(stray.encode(errors="surrogateescape").decode(errors="replace"), not found)
    if found:
        try:
            text[found[1] : found[2]].encode()
        except UnicodeEncodeError:
            raise ProtocolError(f"a message is not valid UTF-8: {frame[:200]!r}", "F1") from None
        messages.append(_convert(found[0]))
    return messages or [ClassicMessage(STRAY, msg="end", reason=_PRINTED)]


def _strays(text: str, is_alone: bool) -> list[ClassicMessage]:
    """`is_alone` says that no message came with it, so the line `end` was meant for this text."""
    # Beside a message, one in Python's or Ruby's own notation is a print for debugging.
    commands = [it for it in _COMMAND.finditer(text) if is_alone or it[0].startswith('"command"')]
    # Skipping a broken emit and then taking its ack would lose a tuple.
    if essential := next((it for it in commands if it[1] in _ESSENTIAL), None):
        what, shown = _flaw(text, essential)
        raise ProtocolError(f"it sent {what}: {shown}", "F1")
    printed, broken = text, []
    if commands:
        what, shown = _flaw(text, commands[0])
        printed = text[: text.rfind("\n", 0, commands[0].start()) + 1]
        broken = [ClassicMessage(STRAY, msg=shown, reason=f"sent {what}")]
    elif is_alone and _PID.match(text):
        raise ProtocolError(f"it sent a pid message that is not valid JSON: {text[:200]}", "F1")
    elif is_alone and text[: _json_end(text)].strip() == text.strip() != "":
        return [ClassicMessage()]  # a value that is no map has no `command`
    lines = filter(str.strip, printed.splitlines())
    return [ClassicMessage(STRAY, msg=line, reason=_PRINTED) for line in lines] + broken


def _flaw(text: str, command: re.Match[str]) -> tuple[str, str]:
    """What is wrong with the message that has this command, and its start."""
    rest = text[max(text.rfind("\n", 0, command.start()), 0) :].lstrip()
    name = f"{'an' if command[1][0] in 'aeiou' else 'a'} `{command[1]}` message"
    if (end := _json_end(rest)) and rest.startswith("{") and rest[end:].lstrip()[:1] in ("", "{"):
        return f"{name} with no line `end` after it", rest[: min(end, 200)]
    return f"{name} that is not valid JSON", rest[:200].rstrip()


def _json_end(text: str) -> int:
    """Where the value that it starts with ends, or 0 if there is none."""
    try:
        return _read_object(text)[1]
    except (ValueError, RecursionError):
        return 0
