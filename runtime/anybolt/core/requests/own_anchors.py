"""Ties a tuple that is anchored to several requests to its own request alone.

An abort stops tuples by their tree. One that hung from several would get past it, and be counted
with the next request of that id.
"""

import numpy as np
from msgspec.structs import replace

from anybolt.core.arrays import packed_u32s
from anybolt.core.executors.anchoring import Anchoring
from anybolt.core.executors.held import Held
from anybolt_bridge.columns import Column
from anybolt_bridge.errors import BadValueError
from anybolt_bridge.messages import Emit


def with_own_anchors(emit: Emit, held: Held) -> Emit:
    """A row's request is its first value. One that names none of its anchors' keeps them all."""
    anchoring = Anchoring(emit, held)
    if not emit.columns or not anchoring.strays(mixed=True, lost=False)[0].any():
        return emit
    ids: dict[int, str] = {}
    try:
        for batch, places, rows in held.by_batch(np.unique(anchoring.places)):
            for first in batch.rows.columns[:1]:
                ids.update(zip(places.tolist(), _ids(first.take(rows))))
        row_ids = _ids(emit.columns[0])
    except BadValueError:
        return emit
    sets: list[dict[str | None, list[int]]] = [{None: []} for _ in anchoring.repeats]
    offsets = (anchoring.parents - (emit.base or 0)).tolist()
    for at, place, offset in zip(anchoring.set_of_parent, anchoring.places.tolist(), offsets):
        sets[at][None].append(offset)
        if place in ids:
            sets[at].setdefault(ids[place], []).append(offset)
    set_of_row = np.arange(len(sets)).repeat(anchoring.repeats)
    own = [sets[at].get(id_, sets[at][None]) for at, id_ in zip(set_of_row, row_ids)]
    # Rows in a run with the same anchors stay one set.
    starts = [row for row in range(emit.count) if not row or own[row] is not own[row - 1]]
    return replace(
        emit,
        parents=packed_u32s([offset for row in starts for offset in own[row]]),
        sizes=packed_u32s([len(own[row]) for row in starts]),
        repeats=packed_u32s(np.diff([*starts, emit.count]).tolist()),
    )


def _ids(column: Column) -> list[str]:
    return list(map(repr, column.values()))
