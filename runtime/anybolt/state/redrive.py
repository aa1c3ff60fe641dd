"""Dead letters, read back as tuples to deliver."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct, field

from anybolt.core.records import Envelope, InFlight
from anybolt.state import dead_letters
from anybolt.state.adoption import adopt
from anybolt.state.database import exists
from anybolt.state.fitting import MisfitError, regrouped
from anybolt.state.json_rows import from_json, joined
from anybolt.state.store import Tell, locked, opened
from anybolt.topology.model import Topology
from anybolt_bridge.errors import BadValueError

_DISCARDED = (
    "it is from before --fresh, so its input may have been read again. If not, remove its `id`"
)
_CLOSE_FAILED = ("close_window failed: ", "closeWindow failed: ")
_Index = Annotated[int, Meta(ge=0)]


class Letter(Struct):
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
    def is_window(self) -> bool:
        """A `WindowBolt` could not close it. Its `fields` are those of the results."""
        return self.rejected and len(self.values) == 4 and self.reason.startswith(_CLOSE_FAILED)


class Line(NamedTuple):
    """A line of the file. It has either a tuple to deliver, or a reason why it stays."""

    text: bytes
    letter: Letter | None
    delivery: InFlight | None = None
    stays: str = ""


def fresh_id_of(topology: Topology) -> str | None:
    """The id of its state directory, if `--fresh` made that."""
    if topology.state is None or not exists(directory := Path(topology.directory, topology.state)):
        return None
    with opened(directory, read_only=True) as store:
        checkpoint = store.last_checkpoint()
    return checkpoint.directory_id if checkpoint.fresh else None


def read_lines(topology: Topology, fresh_id: str | None = None) -> Iterator[Line]:
    for text in dead_letters.read(dead_letters.dead_letter_path(topology)):
        if not text.strip():
            continue
        try:
            letter = msgspec.convert(json.loads(text), Letter)
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            yield Line(text, None, stays=f"it is not a dead letter: {error}")
            continue
        if fresh_id and letter.id and not letter.id.startswith(fresh_id):
            yield Line(text, letter, stays=_DISCARDED)
            continue
        try:
            yield Line(text, letter, _delivery(letter, topology))
        except (MisfitError, BadValueError) as error:
            yield Line(text, letter, stays=str(error))


def deliveries(lines: list[Line]) -> list[InFlight]:
    return joined(line.delivery for line in lines if line.delivery)


def put_in_flight(topology: Topology, directory: Path, tell: Tell) -> tuple[list[Line], int]:
    """Move letters from the file to the store. Return all lines, and how many are now in flight.

    One transaction stores their tuples and notes their lines, so after a kill they are either
    still letters, or are in flight and leave the file before anything else reads it.
    """
    path = dead_letters.dead_letter_path(topology)
    with locked(directory), opened(directory) as store:
        store.settle_letters(path)
        with store.revising(tell) as revision:
            adopt(revision, topology)
            lines = list(read_lines(topology, revision.fresh_id))
            revision.in_flight += deliveries(lines)
            revision.take_letters([line.text for line in lines if line.delivery])
        store.settle_letters(path)
    return lines, sum(each.rows.length for each in revision.in_flight)


def _delivery(letter: Letter, topology: Topology) -> InFlight:
    if letter.is_window:
        raise MisfitError("it is a window that failed to close, not a tuple")
    if letter.rejected:
        raise MisfitError("its source rejected it")
    if len(letter.values) != len(letter.fields):
        raise MisfitError("`tuple` and `fields` differ in length")
    sender = letter.sender if letter.bolt else letter.spout
    receiver = (letter.bolt, letter.task) if letter.bolt else None
    envelope = Envelope((sender, 0), letter.stream, letter.fields, receiver, letter.direct)
    (delivery,) = regrouped(InFlight(envelope, from_json(letter.values, letter.packed)), topology)
    if not topology.subscribers(sender, letter.stream):
        raise MisfitError(f"no bolt reads the stream {letter.stream!r} of {sender!r}")
    return delivery
