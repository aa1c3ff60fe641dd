"""Records for the store, made from plain values."""

import numpy as np

from anybolt.core.records import Change, DeadLetters, Envelope, Part, Piece
from anybolt_bridge.columns import PackedRows
from anybolt_bridge.values import pack, unpack

TASK = ("count", 0)
TO_COUNT = Envelope(("words", 0), "default", ("word",), TASK)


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


def flying(checkpoint):
    return [
        (it.envelope, *row) for it in checkpoint.in_flight for row in it.rows.unpacked().tuples()
    ]
