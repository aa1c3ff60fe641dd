"""Working off the dead-letter file while its topology may be running. All may raise StateError."""

from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from anybolt.core.records import InFlight, TaskKey
from anybolt.state import dead_letters
from anybolt.state.dead_letters import dead_letter_path, mark
from anybolt.state.json_rows import joined
from anybolt.state.letter import parse
from anybolt.state.letter_groups import EVERY_LETTER, Selector
from anybolt.state.redrive import Judge, fresh_id_of, stored_directory
from anybolt.state.store import opened
from anybolt.topology.model import Topology

BATCH_LETTERS = 2000
_BATCH_BYTES = 4 << 20


class Share(NamedTuple):
    """One worker's letters."""

    tuples: list[InFlight]
    marks: list[bytes]


def select(topology: Topology, selector: Selector) -> Counter[bytes]:
    """The marks of the letters that it picks. Lines without an id may be alike."""
    lines = dead_letters.read(dead_letter_path(topology))
    if selector != EVERY_LETTER:
        lines = (text for text in lines if selector.picks(parse(text)))
    return Counter(map(mark, lines))


def batches(
    topology: Topology, wanted: Mapping[bytes, int], workers: Mapping[TaskKey, int]
) -> Generator[dict[int, Share], None, None]:
    """The wanted letters that are in the file and can be sent, by the worker that has their task.

    Lines that are alike go together. Their removal may be done again after a kill, and must then
    find none that is still to be sent.
    """
    judge, left = Judge(topology, fresh_id_of(topology)), dict(wanted)
    shares: dict[int, Share] = {}
    count = size = 0
    for text in dead_letters.read(dead_letter_path(topology)):
        if not (copies := left.pop(its_mark := mark(text), 0)):
            continue
        if delivery := judge.line(text, parse(text)).delivery:
            share = shares.setdefault(workers[delivery.envelope.holder], Share([], []))
            share.tuples.extend([delivery] * copies)
            share.marks.extend([its_mark] * copies)
            count, size = count + copies, size + copies * len(text)
        if count >= BATCH_LETTERS or size >= _BATCH_BYTES:
            yield _joined(shares)
            shares, count, size = {}, 0, 0
    if shares:
        yield _joined(shares)


def drop(topology: Topology, selector: Selector) -> int:
    settle(topology)  # a line that a kill has cut off is whole after this
    marks = select(topology, selector)
    with _settled(topology):
        return dead_letters.remove(dead_letter_path(topology), marks.elements())


def settle(topology: Topology) -> int:
    """Bring the file into line with the state. Return how many letters have been redriven ever."""
    with _settled(topology) as count:
        return count


def forget_redriven(topology: Topology) -> None:
    """Finish a redrive that was killed. Unless there was one, this writes nothing."""
    if directory := stored_directory(topology):
        with opened(directory, read_only=True) as store:
            is_due = store.has_redriven_letters()
        if is_due:
            settle(topology)


@contextmanager
def _settled(topology: Topology) -> Iterator[int]:
    if not (directory := stored_directory(topology)):
        yield 0
        return
    with opened(directory) as store, store.letters_settled(dead_letter_path(topology)):
        yield store.letters_removed()


def _joined(shares: dict[int, Share]) -> dict[int, Share]:
    """Each task's tuples keep their order, and come together in few batches."""
    return {
        worker: Share(joined(sorted(share.tuples, key=lambda it: it.envelope.holder)), share.marks)
        for worker, share in shares.items()
    }
