"""Arguments and answers as the bodies of HTTP messages."""

import re
from email.message import Message
from io import BufferedIOBase
from typing import Any

import msgspec

from anybolt.connectors.rpc.errors import BadCallError, TooLargeError
from anybolt_bridge.errors import BadValueError
from anybolt_bridge.values import check_depth, check_json, pack, unpack

FOLDER = "rpc"  # of the sockets for calls by name, in anybolt's home
MSGPACK = "application/msgpack"
JSON = "application/json"

_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,16})(;.*)?\r\n")
_LONGEST_LINE = 1024


def read_body(headers: Message, source: BufferedIOBase, limit: int) -> bytes:
    framing = [*headers.get_all("Content-Length", []), *headers.get_all("Transfer-Encoding", [])]
    if len(framing) > 1:
        raise BadCallError("send one Content-Length or one Transfer-Encoding")
    if headers.get("Transfer-Encoding", "").lower() == "chunked":
        body = bytearray()
        while size := _chunk_size(source):
            if len(body) + size > limit:
                raise TooLargeError.over(limit)
            body += _exactly(source, size)
            _end_of_line(source)
        _end_of_line(source)
        return bytes(body)
    if framing and not re.fullmatch("[0-9]{1,18}", headers.get("Content-Length", "")):
        raise BadCallError("send the body with a Content-Length, or chunked")
    if (size := int(headers.get("Content-Length", 0))) > limit:
        raise TooLargeError.over(limit)
    return _exactly(source, size)


def decode_args(body: bytes, content_type: str) -> Any:
    """As in Storm, any body is text. Only msgpack is a value."""
    try:
        if content_type != MSGPACK:
            return body.decode()
        check_depth([args := unpack(body)])
    except UnicodeDecodeError:
        raise BadCallError(f"the arguments are not UTF-8; send other bytes as {MSGPACK}") from None
    except BadValueError as error:
        raise BadCallError(f"the arguments are not a tuple value: {error}") from None
    return args


def encode_answer(answer: Any, as_msgpack: bool) -> tuple[str, bytes]:
    """The content type and the body. Raises BadValueError."""
    if as_msgpack:
        return MSGPACK, pack(answer)
    if isinstance(answer, str):
        return "text/plain; charset=utf-8", answer.encode()
    if isinstance(answer, bytes):
        return "application/octet-stream", answer
    return JSON, as_json_body(answer)


def as_json_body(answer: Any) -> bytes:
    check_json([answer])
    return msgspec.json.encode(answer)


def _chunk_size(source: BufferedIOBase) -> int:
    if not (found := _CHUNK_SIZE.fullmatch(source.readline(_LONGEST_LINE))):
        raise BadCallError("a chunk of the body has no size")
    return int(found[1], 16)


def _end_of_line(source: BufferedIOBase) -> None:
    if source.read(2) != b"\r\n":
        raise BadCallError("a chunk of the body does not end where it says")


def _exactly(source: BufferedIOBase, size: int) -> bytes:
    if len(data := source.read(size)) < size:
        raise BadCallError("the body ends early")
    return data
