"""Dead letters, read back as tuples to deliver."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from anybolt.core.records import Envelope, InFlight
from anybolt.state import dead_letters
from anybolt.state.adoption import adopt
from anybolt.state.database import exists
from anybolt.state.fitting import MisfitError, regrouper
from anybolt.state.json_rows import from_json, joined
from anybolt.state.letter import Letter, NotALetter, parse
from anybolt.state.letter_groups import EVERY_LETTER, Selector
from anybolt.state.store import Tell, locked, opened
from anybolt.topology.model import Topology
from anybolt_bridge.columns import PackedRows
from anybolt_bridge.errors import BadValueError

_MOST_ENVELOPES = 1024
_DISCARDED = (
    "it is from before --fresh, so its input may have been read again. If not, remove its `id`"
)


class Line(NamedTuple):
    """A line of the file. It has either a tuple to deliver, or a reason why it stays."""

    text: bytes
    letter: Letter | None
    delivery: InFlight | None = None
    stays: str = ""


def stored_directory(topology: Topology) -> Path | None:
    """Its state directory, if it has one yet."""
    directory = None if topology.state is None else Path(topology.directory, topology.state)
    return directory if directory and exists(directory) else None


def fresh_id_of(topology: Topology) -> str | None:
    """The id of its state directory, if `--fresh` made that."""
    if not (directory := stored_directory(topology)):
        return None
    with opened(directory, read_only=True) as store:
        return store.fresh_id()


def read_lines(
    topology: Topology, fresh_id: str | None = None, selector: Selector = EVERY_LETTER
) -> Iterator[Line]:
    judge = Judge(topology, fresh_id)
    for text in dead_letters.read(dead_letters.dead_letter_path(topology)):
        if selector.picks(letter := parse(text)):
            yield judge.line(text, letter)


class Judge:
    """Says where each letter goes in a topology, or why it stays."""

    def __init__(self, topology: Topology, fresh_id: str | None) -> None:
        self._fresh_id = fresh_id
        self._regrouper = lru_cache(_MOST_ENVELOPES)(partial(_regrouper, topology))

    def line(self, text: bytes, letter: Letter | NotALetter) -> Line:
        if isinstance(letter, NotALetter):
            return Line(text, None, stays=letter.why)
        if self._fresh_id and letter.id and not letter.id.startswith(self._fresh_id):
            return Line(text, letter, stays=_DISCARDED)
        try:
            return Line(text, letter, self._delivery(letter))
        except (MisfitError, BadValueError) as error:
            return Line(text, letter, stays=str(error))

    def _delivery(self, letter: Letter) -> InFlight:
        if letter.is_window:
            raise MisfitError("it is a window that failed to close, not a tuple")
        if letter.was_never_sent:
            raise MisfitError("its source rejected it")
        if len(letter.values) != len(letter.fields):
            raise MisfitError("`tuple` and `fields` differ in length")
        sender = letter.sender if letter.bolt else letter.spout
        receiver = (letter.bolt, letter.task) if letter.bolt else None
        envelope = Envelope((sender, 0), letter.stream, letter.fields, receiver, letter.direct)
        rows = from_json(letter.values, letter.packed)
        (delivery,) = self._regrouper(envelope)(rows)
        return delivery


def deliveries(lines: list[Line]) -> list[InFlight]:
    return joined(line.delivery for line in lines if line.delivery)


def put_in_flight(
    topology: Topology, directory: Path, tell: Tell, selector: Selector = EVERY_LETTER
) -> tuple[list[Line], int]:
    """Move letters from the file to the store. Return the lines picked, and all that is in flight.

    One transaction stores their tuples and notes their lines, so after a kill they are either
    still letters, or are in flight and leave the file before anything else reads it.
    """
    path = dead_letters.dead_letter_path(topology)
    with locked(directory), opened(directory) as store:
        store.settle_letters(path)
        with store.revising(tell) as revision:
            adopt(revision, topology)
            lines = list(read_lines(topology, revision.fresh_id, selector))
            revision.in_flight += deliveries(lines)
            revision.take_letters([line.text for line in lines if line.delivery])
        store.settle_letters(path)
    return lines, sum(each.rows.length for each in revision.in_flight)


def _regrouper(topology: Topology, envelope: Envelope) -> Callable[[PackedRows], list[InFlight]]:
    regroup, sender = regrouper(envelope, topology), envelope.sender[0]
    if not topology.subscribers(sender, envelope.stream):
        raise MisfitError(f"no bolt reads the stream {envelope.stream!r} of {sender!r}")
    return regroup
