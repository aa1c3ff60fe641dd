"""Records for the store, made from plain values."""

import numpy as np

from anybolt import load_topology
from anybolt.core.records import Change, DeadLetters, Envelope, Part, Piece
from anybolt.state.dead_letters import dead_letter_path
from anybolt.state.store import claimed, opened
from anybolt_bridge.columns import PackedRows
from anybolt_bridge.values import pack, unpack

TASK = ("count", 0)
TO_COUNT = Envelope(("words", 0), "default", ("word",), TASK)
FROM_WORDS = Envelope(("words", 0), "default", ("word", "file", "offset"), TASK)


def change(keys, values, expires=None, deleted=None):
    return Change(pack(keys), pack(values), expires and pack(expires), deleted and pack(deleted))


def applied(changes, now=0):
    """What a client holds after these changes."""
    state = {}
    for keys, values, expires, deleted in (
        [part and unpack(part) for part in it] for it in changes
    ):
        state.update(zip(keys, zip(values, expires or [None] * len(keys))))
        for key in deleted or ():
            state.pop(key, None)
    return {key: it for key, it in state.items() if it[1] is None or it[1] > now}


def rows(*columns):
    return PackedRows(len(columns[0]), [pack(list(column)) for column in columns])


def piece(block, chosen=None, envelope=TO_COUNT):
    return Piece(envelope, block, chosen and np.array(chosen, "<u4").tobytes())


def letters(*words, envelope=TO_COUNT):
    return DeadLetters(envelope, rows(words), "it failed")


def part(number, worker=0, workers=1, epoch=0, **contents):
    empty = {"changes": [], "letters": [], "blocks": {}, "pieces": [], "tasks": []}
    return Part(epoch, number, worker, 0, workers, **empty | contents)


def save(directory, **contents):
    """Add a checkpoint, whose `tuples` are pairs of an envelope and rows."""
    tuples = contents.pop("tuples", [])
    contents["blocks"] = {block: it for block, (_, it) in enumerate(tuples)}
    contents["pieces"] = [piece(block, None, it) for block, (it, _) in enumerate(tuples)]
    with opened(directory) as store:
        last = store.last_checkpoint()
        store.save(part(last.number + 1, epoch=last.epoch, **contents), directory / "dead.jsonl")


def start(project, **options):
    """The checkpoint that a run would start from."""
    topology = load_topology(project.save())
    with claimed(topology, **options) as directory, opened(directory) as store:
        return store.begin_epoch(dead_letter_path(topology))


def flying(checkpoint):
    return [
        (it.envelope, *row) for it in checkpoint.in_flight for row in it.rows.unpacked().tuples()
    ]
