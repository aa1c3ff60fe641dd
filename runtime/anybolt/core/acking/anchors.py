"""Ties emitted tuples into their parents' trees."""

from collections.abc import Callable
from typing import Any

import numpy as np

from anybolt.core.acking.acker import Acker
from anybolt.core.arrays import Edges, Refs, u32s, xor_runs
from anybolt.core.executors.held import Held, Places
from anybolt_bridge.messages import Emit


def anchor(
    emit: Emit,
    places: Places,
    sent: Edges,
    held: Held,
    acker: Acker[Any],
    draw_edges: Callable[[int], Edges],
    now: float,
) -> Refs:
    """Return each row's tree. `places` are those of its parents.

    `sent` is, for each row, the XOR of the edges to its recipients.
    """
    repeats = None if emit.repeats is None else u32s(emit.repeats)
    set_edges = sent if repeats is None else xor_runs(sent, repeats)
    if emit.sizes is None:
        set_refs = held.add_children(places, set_edges)
    else:
        sizes = u32s(emit.sizes)
        sets, starts = np.arange(len(sizes)).repeat(sizes), sizes.cumsum() - sizes
        trees, firsts = held.refs[places], starts[sets]
        # Parents in one tree get no joint. The child stays in that tree, where an abort finds it.
        mixed = np.bincount(sets, trees != trees[firsts], len(sizes)) > 0
        # Rows that went nowhere leave no trace in their parents' trees.
        joined = mixed & (set_edges != 0)
        of_joint = joined.repeat(sizes)
        parent_edges = set_edges.repeat(sizes)
        parent_edges[firsts != np.arange(len(sets))] = 0
        parent_edges[of_joint] = joint_edges = draw_edges(int(np.count_nonzero(of_joint)))
        parent_refs = held.add_children(places, parent_edges)
        set_refs = np.zeros(len(sizes), np.uint64)
        plain = ~mixed & (sizes > 0)
        set_refs[plain] = parent_refs[starts[plain]]
        if parent_refs[of_joint].any():
            set_refs[joined] = acker.join(
                parent_refs[of_joint], joint_edges, sizes[joined], set_edges[joined], now
            )
    return set_refs if repeats is None else set_refs.repeat(repeats)
