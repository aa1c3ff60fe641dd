"""An emit may have rows with anchors and rows without. Only the latter belong to a marked step."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from anybolt.core.arrays import packed_u32s, u32s
from anybolt_bridge.messages import Emit


def unmixed(emit: Emit) -> Iterator[Emit]:
    """Its runs of each kind, in their order."""
    if emit.base is None or emit.sizes is None or (sizes := u32s(emit.sizes)).all():
        yield emit
        return
    repeats = np.ones_like(sizes) if emit.repeats is None else u32s(emit.repeats)
    parents = np.arange(sizes.sum()) if emit.parents is None else u32s(emit.parents)
    rows_before, parents_before = np.append(0, repeats.cumsum()), np.append(0, sizes.cumsum())
    changes = np.flatnonzero(np.diff(sizes == 0)) + 1
    for first, last in pairwise([0, *changes.tolist(), len(sizes)]):
        if (start := int(rows_before[first])) == (stop := int(rows_before[last])):
            continue
        refused = {
            row - start: it for row, it in (emit.refused or {}).items() if start <= row < stop
        }
        yield replace(
            emit,
            count=stop - start,
            columns=[column.take(slice(start, stop)) for column in emit.columns],
            base=emit.base if sizes[first] else None,
            parents=packed_u32s(parents[parents_before[first] : parents_before[last]]),
            sizes=emit.sizes[4 * first : 4 * last],
            repeats=packed_u32s(repeats[first:last]),
            direct=emit.direct and emit.direct[4 * start : 4 * stop],
            size=emit.size * (stop - start) // emit.count,
            refused=refused or None,
        )
