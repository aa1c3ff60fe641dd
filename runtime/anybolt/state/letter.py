"""A line of the dead-letter file, read back."""

import json
import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

_CLOSE_FAILED = ("close_window failed: ", "closeWindow failed: ")
_REPLAYS_FAILED = re.compile(r"it failed \d+ times(\Z|: )")
_Index = Annotated[int, Meta(ge=0)]


class Letter(Struct, gc=False):
    """A root's letter has `spout`. A bolt's has `bolt`, `task` and `from`."""

    stream: str
    fields: tuple[str, ...]
    values: list[Any] = field(name="tuple")
    packed: list[int] = []
    reason: str = ""
    time: str = ""
    spout: str = ""
    direct: tuple[str, _Index] | None = None
    rejected: bool = False
    bolt: str = ""
    task: _Index = 0
    sender: str = field(name="from", default="")
    id: str = ""

    @property
    def component(self) -> str:
        return self.bolt or self.spout

    @property
    def is_window(self) -> bool:
        """A `WindowBolt` could not close it. Its `fields` are those of the results."""
        return self.rejected and len(self.values) == 4 and self.reason.startswith(_CLOSE_FAILED)

    @property
    def was_never_sent(self) -> bool:
        """A `ReliableSpout` also rejects the tuples that it has tired of replaying."""
        return self.rejected and not _REPLAYS_FAILED.match(self.reason)


class NotALetter(Struct):
    why: str


_decode = msgspec.json.Decoder(Letter).decode


def parse(text: bytes) -> Letter | NotALetter:
    try:
        return _decode(text)
    except (ValueError, RecursionError, msgspec.DecodeError):
        pass  # `json` is slower, but also reads lone surrogates and the like
    try:
        return msgspec.convert(json.loads(text), Letter)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        return NotALetter(f"it is not a dead letter: {error}")
