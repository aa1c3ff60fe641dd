"""Which held tuples an emit is anchored to."""

import numpy as np

from anybolt.core.arrays import Indexes, Mask, Refs, u32s
from anybolt.core.executors.held import Held, Places
from anybolt_bridge.errors import ProtocolError
from anybolt_bridge.messages import Emit


def parent_places(emit: Emit, held: Held) -> Places:
    """One for each parent, and 0 for any that is not held. Raises ProtocolError."""
    assert emit.base is not None
    if emit.parents is not None:
        return held.of_serials(u32s(emit.parents) + emit.base)
    if emit.sizes is not None:
        count = int(u32s(emit.sizes).sum())
    else:
        count = emit.count if emit.repeats is None else len(emit.repeats) // 4
    if count >= held.next_serial:
        raise ProtocolError("an emit is anchored to more tuples than were sent", "B5")
    places = held.in_range(emit.base, emit.base + count)
    if isinstance(places, slice) and places.stop - places.start == count:
        return places
    return held.of_serials(np.arange(emit.base, emit.base + count))


class Anchoring:
    """Which rows of an emit are anchored to which tuples. Rows with the same anchors form a set."""

    def __init__(self, emit: Emit, held: Held) -> None:
        self.repeats = np.ones(emit.count, np.intp) if emit.repeats is None else u32s(emit.repeats)
        sets = np.arange(len(self.repeats))
        self._sizes = np.ones_like(sets) if emit.sizes is None else u32s(emit.sizes)
        places = parent_places(emit, held)
        self.places = np.arange(places.start, places.stop) if isinstance(places, slice) else places
        self._trees = held.refs[places]
        self.set_of_parent = sets if emit.sizes is None else sets.repeat(self._sizes)
        offsets = np.arange(len(self.places)) if emit.parents is None else u32s(emit.parents)
        self.parents = (emit.base or 0) + offsets  # serials

    @property
    def counts(self) -> Indexes:
        """For each row, how many anchors it has."""
        return self._sizes.repeat(self.repeats)

    def children(self, serial: int) -> Indexes:
        return self._sets_with(self.parents == serial).repeat(self.repeats).nonzero()[0]

    def sets_of(self, rows: Mask) -> Mask:
        """Which sets have any of these rows."""
        set_of_row = np.arange(len(self.repeats)).repeat(self.repeats)
        return np.bincount(set_of_row, rows, len(self.repeats)) > 0

    def places_above(self, rows: Mask) -> Indexes:
        """The held tuples that any of these rows is anchored to."""
        places = np.unique(self.places[self.sets_of(rows)[self.set_of_parent]])
        return places[np.flatnonzero(places)]

    def strays(self, mixed: bool, lost: bool) -> tuple[Mask, Refs]:
        """The rows that are not in exactly one tree, and the trees of their anchors.

        `mixed` looks for anchors in several trees, and `lost` for anchors that have timed out.
        """
        trees, firsts = self._trees, (self._sizes.cumsum() - self._sizes)[self.set_of_parent]
        stray = self._sets_with(((trees != trees[firsts]) & mixed) | ((self.places == 0) & lost))
        return stray.repeat(self.repeats), trees[stray[self.set_of_parent]]

    def _sets_with(self, parents: Mask) -> Mask:
        return np.bincount(self.set_of_parent, parents, len(self._sizes)) > 0
