"""Ties emitted tuples into their parents' trees."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anybolt.core.acking.acker import Acker
from anybolt.core.arrays import Edges, Indexes, Refs, u32s, xor_runs
from anybolt.core.executors.held import Held, Places
from anybolt_bridge.errors import ProtocolError
from anybolt_bridge.messages import Emit


def anchor(
    emit: Emit,
    sent: Edges,
    held: Held,
    acker: Acker[Any],
    draw_edges: Callable[[int], Edges],
    now: float,
) -> tuple[Refs, bool]:
    """Return each row's tree, and whether all parents were still held.

    `sent` is, for each row, the XOR of the edges to its recipients.
    """
    repeats = None if emit.repeats is None else u32s(emit.repeats)
    set_edges = sent if repeats is None else xor_runs(sent, repeats)
    if emit.sizes is None:
        places = _parents(emit, len(set_edges), held)
        set_refs = held.add_children(places, set_edges)
    else:
        sizes = u32s(emit.sizes)
        places = _parents(emit, int(sizes.sum()), held)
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
    all_held = isinstance(places, slice) or np.count_nonzero(places) == len(places)
    return set_refs if repeats is None else set_refs.repeat(repeats), bool(all_held)


class Anchoring:
    """Which rows of an emit are anchored to which tuples. Rows with the same anchors form a set."""

    def __init__(self, emit: Emit, held: Held) -> None:
        repeats = np.ones(emit.count, np.intp) if emit.repeats is None else u32s(emit.repeats)
        sets = np.arange(len(repeats))
        self._sizes = np.ones_like(sets) if emit.sizes is None else u32s(emit.sizes)
        places = _parents(emit, count := int(self._sizes.sum()), held)  # it checks the count
        self._trees, self._lost = held.refs[places], not isinstance(places, slice) and places == 0
        self._set_of_row, self._set_of_parent = sets.repeat(repeats), sets.repeat(self._sizes)
        offsets = np.arange(count) if emit.parents is None else u32s(emit.parents)
        self.parents = (emit.base or 0) + offsets  # serials
        self.counts = self._sizes[self._set_of_row]  # for each row, how many anchors it has

    def children(self, serial: int) -> Indexes:
        return self._sets_with(self.parents == serial)[self._set_of_row].nonzero()[0]

    def strays(self, mixed: bool, lost: bool) -> tuple[NDArray[np.bool_], Refs]:
        """The rows that are not in exactly one tree, and the trees of their anchors.

        `mixed` looks for anchors in several trees, and `lost` for anchors that have timed out.
        """
        trees, firsts = self._trees, (self._sizes.cumsum() - self._sizes)[self._set_of_parent]
        stray = self._sets_with(((trees != trees[firsts]) & mixed) | (self._lost & lost))
        return stray[self._set_of_row], trees[stray[self._set_of_parent]]

    def _sets_with(self, parents: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.bincount(self._set_of_parent, parents, len(self._sizes)) > 0


def _parents(emit: Emit, count: int, held: Held) -> Places:
    assert emit.base is not None
    if emit.parents is not None:
        return held.of_serials(u32s(emit.parents) + emit.base)
    if count >= held.next_serial:
        raise ProtocolError("an emit is anchored to more tuples than were sent")
    places = held.in_range(emit.base, emit.base + count)
    if isinstance(places, slice) and places.stop - places.start == count:
        return places
    return held.of_serials(np.arange(emit.base, emit.base + count))
