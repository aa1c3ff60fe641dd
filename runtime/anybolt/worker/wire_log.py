"""A conversation's bytes as lines of text, one for each message, in any dialect. No I/O."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from msgspec import DecodeError

from anybolt.core.observe.samples import CUT, as_json
from anybolt.topology.model import Settings, config_key
from anybolt_bridge.columns import Column
from anybolt_bridge.errors import BadValueError, ProtocolError
from anybolt_bridge.framing import BatchFrames, JsonFrames, MsgpackFrames
from anybolt_bridge.session import Session
from anybolt_bridge.values import unpack

Side = Literal["host", "client"]

ARROWS = {"host": "<-", "client": "->"}  # as the component sees it
HIDDEN = "(hidden)"
_CHARACTERS = 10_000
_SHOWN_ROWS = 20
_NO_LIMIT = 1 << 32  # the session enforces the real one
_PUBLIC_KEYS = {"topology.name", "topology.debug", *map(config_key, Settings.__struct_fields__)}
_COLUMN_KEYS = ("keys", "values", "expires", "deleted")
_U32_KEYS = ("parents", "sizes", "repeats", "direct")
_CHOOSES_BATCH = re.compile(rb'"dialect"\s*:\s*"batch"')

Frames = JsonFrames | MsgpackFrames | BatchFrames
Line = Callable[[], str]  # a call, since making the text takes time


class WireReader:
    """It may join a conversation at any point, since the session knows where messages start."""

    def __init__(self) -> None:
        self._client_frames: Frames | None = None

    def skip(self, side: Side) -> None:
        """Some bytes went by unread."""
        if side == "client":
            self._client_frames = None

    def read(self, side: Side, data: bytes, session: Session) -> list[Line]:
        """Return a line for each message that is now whole."""
        frames = self._client_frames
        if side == "host":  # it writes only whole messages
            frames = _FRAMES[session.position()[0]](_NO_LIMIT)
        elif frames is None:
            dialect, unread = session.position()
            frames, data = _FRAMES[dialect](_NO_LIMIT), unread + data
            if session.greeted:
                self._client_frames = frames
            elif isinstance(frames, JsonFrames):
                return _greeting(frames, data)
        try:
            return _lines(frames, data)
        except ProtocolError:  # and the session is about to say the same, in more detail
            return [lambda: f"({len(data):,} bytes that are not in its dialect)"]


def _lines(frames: Frames, data: bytes) -> list[Line]:
    return [partial(_SHOW[type(frames)], frame) for frame in frames.feed(data)]


def _greeting(frames: JsonFrames, data: bytes) -> list[Line]:
    """The bytes after the pid may be in another dialect."""
    lines: list[Line] = []
    while whole := frames.feed(data, most=1):
        lines.append(partial(_show_json, whole[0]))
        data = b""
        if _CHOOSES_BATCH.search(whole[0]):
            return lines + _lines(BatchFrames(_NO_LIMIT), bytes(frames.unread))
    return lines


def _show(message: Any) -> str:
    # Options and config are where passwords are. A client may echo them too.
    if isinstance(message, dict) and isinstance(conf := message.get("conf"), dict):
        public = {key: value if key in _PUBLIC_KEYS else HIDDEN for key, value in conf.items()}
        message = message | {"conf": public}
    return as_json(message, _CHARACTERS)[0]


def _show_json(frame: bytes) -> str:
    try:
        return _show(json.loads(frame))
    except (ValueError, RecursionError):
        text, conf, _ = frame[:_CHARACTERS].partition(b'"conf"')
        return f"(not JSON) {text!r}{CUT if conf or len(frame) > _CHARACTERS else ''}"


def _show_batch(frame: bytes) -> str:
    try:
        message = unpack(frame)
        if isinstance(message, dict):
            return _show({key: _opened(key, value) for key, value in message.items()})
        return _show(message)
    except (BadValueError, DecodeError, ValueError, TypeError, RecursionError):
        return f"(a malformed frame) {frame[:200]!r}"


def _opened(key: object, value: Any) -> Any:
    if key == "columns":
        return [_first_values(packed) for packed in value]
    if key in _COLUMN_KEYS and value is not None:
        return _first_values(value)
    if key in _U32_KEYS and value is not None:
        return _shortened(np.frombuffer(value, "<u4")[: _SHOWN_ROWS + 1].tolist())
    if key == "times" and type(value) is bytes:
        return _shortened(np.frombuffer(value, "<f8")[: _SHOWN_ROWS + 1].tolist())
    return value


def _first_values(packed: bytes) -> list[Any]:
    return _shortened(Column(packed).take(slice(_SHOWN_ROWS + 1)).values())


def _shortened(values: list[Any]) -> list[Any]:
    return [*values[:_SHOWN_ROWS], CUT] if len(values) > _SHOWN_ROWS else values


_FRAMES: dict[str, type[Frames]] = {
    "json": JsonFrames,
    "msgpack": MsgpackFrames,
    "batch": BatchFrames,
}
_SHOW: dict[type, Callable[[Any], str]] = {
    JsonFrames: _show_json,
    MsgpackFrames: _show,
    BatchFrames: _show_batch,
}
