"""Which inputs and outputs belong to one step, and whether that is whole, open or dropped.

Inputs that share an emit or a marked step are in one step, and that is transitive.
"""

from collections.abc import Sequence

import numpy as np

from anybolt.core.arrays import Indexes, Mask, connected, spans
from anybolt.core.executors.anchoring import Anchoring
from anybolt.core.executors.held import ACKED, FAILED, GONE, OPEN
from anybolt.core.executors.inputs import Inputs
from anybolt.core.executors.output import HeldEmit, MarkedStep


class Closure:
    """The nodes are the held inputs' places, one for all revoked inputs, and one for each step.

    Place 0 stands for an input that was acked before, and is linked to nothing. With `lenient`,
    an emit's revoked parents are taken for such inputs.
    """

    def __init__(
        self, inputs: Inputs, emits: Sequence[HeldEmit], steps: Sequence[MarkedStep], lenient: bool
    ) -> None:
        self._inputs, self._steps = inputs, steps
        self._status = status = inputs.held.status[: inputs.held.extent]
        self._revoked = len(status)
        self._pairs: list[tuple[Indexes, Indexes]] = []
        self._sets = {emit: self._link_emit(emit, lenient) for emit in emits}
        self._step_nodes = np.arange(len(steps)) + self._revoked + 1
        for step, node in zip(steps, self._step_nodes.tolist()):
            self._link_step(step, node)
        size = self._revoked + 1 + len(steps)
        self._labels = np.arange(size)
        if self._pairs:
            self._labels = connected(size, *map(np.concatenate, zip(*self._pairs)))
        self._open, self._dropped = self._having(OPEN), self._having(FAILED)
        self._dropped[self._labels[self._revoked]] = True
        self._changes_state = np.array([bool(step.changes) for step in steps], np.bool_)
        self._keep_steps_in_order()

    @property
    def drops_state(self) -> bool:
        return bool((self._dropped[self._labels[self._step_nodes]] & self._changes_state).any())

    @property
    def spreads_from_revoked(self) -> bool:
        """Inputs are dropped only because they share a step with some that went again before."""
        return bool((self._labels[: self._revoked] == self._labels[self._revoked]).any())

    def drop_open(self) -> None:
        self._dropped |= self._open

    def accept_open(self) -> None:
        self._open[:] = False

    def grows_after_acks(self) -> bool:
        """Whether an open step has gained output since some of its inputs were acked."""
        last_output = np.full(len(self._labels), -np.inf)
        for emit, (nodes, _) in self._sets.items():
            last_output[self._labels[nodes]] = emit.made_at
        made = [step.made_at for step in self._steps]
        np.maximum.at(last_output, self._labels[self._step_nodes], made)
        labels = self._labels[acked := np.flatnonzero(self._status == ACKED)]
        later = last_output[labels] > self._inputs.held.judged_at[acked]
        return bool((later & self._open[labels]).any())

    def rows_of(self, emit: HeldEmit) -> tuple[Mask, Mask] | None:
        """Its rows that are open, and those that are dropped. None if all may go."""
        nodes, repeats = self._sets[emit]
        labels = self._labels[nodes]
        undecided, dropped = self._open[labels], self._dropped[labels]
        if not (undecided | dropped).any():
            return None
        return undecided.repeat(repeats), dropped.repeat(repeats)

    def fate_of_steps(self) -> list[tuple[bool, bool]]:
        """For each marked step, whether it is open, and whether it is dropped."""
        labels = self._labels[self._step_nodes]
        return list(zip(self._open[labels].tolist(), self._dropped[labels].tolist()))

    def done(self) -> Indexes:
        labels = self._labels[: self._revoked]
        return np.flatnonzero((self._status == ACKED) & ~(self._open | self._dropped)[labels])

    def fellows(self) -> Indexes:
        """The inputs of dropped steps that have not failed themselves."""
        unfailed = (self._status != GONE) & (self._status != FAILED)
        return np.flatnonzero(unfailed & self._dropped[self._labels[: self._revoked]])

    def _having(self, status: int) -> Mask:
        """By label."""
        found = np.zeros(len(self._labels), np.bool_)
        found[self._labels[np.flatnonzero(self._status == status)]] = True
        return found

    def _link_emit(self, emit: HeldEmit, lenient: bool) -> tuple[Indexes, Indexes]:
        """Return a node for each of its sets, and how many rows each has."""
        anchoring = Anchoring(emit.emit, self._inputs.held)
        repeats, sets = anchoring.repeats, anchoring.set_of_parent
        waiting = repeats > 0 if emit.waiting is None else anchoring.sets_of(emit.waiting)
        nodes = anchoring.places
        if emit.irregular and not lenient:
            nodes = self._with_revoked(nodes, anchoring.parents)
        nodes = nodes * waiting[sets]
        if emit.emit.sizes is None:
            return nodes, repeats
        heads = np.zeros(len(repeats), np.intp)
        np.maximum.at(heads, sets, nodes)
        self._pairs.append((nodes[nodes != 0], heads[sets][nodes != 0]))
        return heads, repeats

    def _link_step(self, step: MarkedStep, node: int) -> None:
        held = self._inputs.held
        if not step.inputs:
            return
        places = np.arange(held.extent)[held.in_ranges(step.inputs)]
        if step.irregular:
            bounds = np.minimum(step.inputs, held.next_serial)
            serials = spans(bounds[::2], np.diff(bounds)[::2])
            nodes = self._with_revoked(held.of_serials(serials), serials)
            places = np.append(places, nodes[nodes == self._revoked][:1])
        self._pairs.append((places, np.full(len(places), node)))

    def _with_revoked(self, places: Indexes, serials: Indexes) -> Indexes:
        places, unheld = places.copy(), np.flatnonzero(places == 0)
        places[unheld[self._inputs.revoked.among(serials[unheld])]] = self._revoked
        return places

    def _keep_steps_in_order(self) -> None:
        """A change may build on any earlier one, so no marked step passes an undecided one."""
        labels, reach = self._labels[self._step_nodes], len(self._step_nodes)
        while True:
            dropped = self._dropped[labels]
            blocking = np.flatnonzero(np.where(dropped, self._changes_state, self._open[labels]))
            if not len(blocking) or blocking[0] >= reach:
                return
            reach = int(blocking[0])
            self._open[labels[reach:]] = True
