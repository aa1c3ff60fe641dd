"""What a process has made, while the worker holds it back."""

import math
from dataclasses import dataclass, field

import numpy as np

from anybolt.core.arrays import Mask
from anybolt.core.batch import Choice, Outgoing
from anybolt.core.executors.roots import Roots
from anybolt.core.records import Change
from anybolt_bridge.messages import Emit

_EMIT_OVERHEAD_BYTES = 500
_ROW_OVERHEAD_BYTES = 24


@dataclass(slots=True, eq=False)
class HeldEmit:
    """Its rows wait until their steps are decided. Roots get their trees only then."""

    emit: Emit
    made_at: float
    out: Outgoing | None = None
    roots: tuple[Roots, Choice] | None = None
    since: float = math.inf  # its parents' serials are in range(since, until)
    until: float = 0
    irregular: bool = False  # some parent was not held
    is_decided: bool = False
    waiting: Mask | None = None  # with None in both, all its rows have fared alike
    ready: Mask | None = None

    @property
    def size(self) -> int:
        return self.emit.size + _ROW_OVERHEAD_BYTES * self.emit.count + _EMIT_OVERHEAD_BYTES

    def await_trees(self, roots: Roots, choice: Choice) -> None:
        self.roots = roots, choice

    def opened(self, out: Outgoing | None) -> None:
        self.out = out

    def accept(self) -> None:
        """All rows that still wait may go."""
        self.is_decided = True
        if self.waiting is not None and self.ready is not None:
            self.ready |= self.waiting

    def decide(self, undecided: Mask, dropped: Mask) -> Mask:
        """The rows that are neither may go. Return those that are dropped only now."""
        if self.waiting is None or self.ready is None:
            self.waiting, self.ready = np.ones_like(dropped), np.zeros_like(dropped)
        dropped = dropped & self.waiting
        self.ready |= self.waiting & ~undecided & ~dropped
        self.waiting &= undecided & ~dropped
        self.is_decided = not self.waiting.any()
        return dropped

    def accepted(self) -> Outgoing | None:
        """The rows that may go, and have not gone."""
        if self.ready is None:
            return self.out if self.is_decided else None
        return self.out and self.out.only(self.ready)

    def take_head(self) -> Outgoing | None:
        """Those of them that no waiting row is ahead of."""
        if self.is_decided:
            return self.accepted()
        if self.waiting is None or self.ready is None or self.out is None:
            return None
        head = self.ready.copy()
        head[self.waiting.argmax() :] = False
        self.ready &= ~head
        return self.out.only(head)


@dataclass(slots=True, eq=False)
class MarkedStep:
    """Changes to state and emits without anchors, which a client has said belong together."""

    made_at: float
    changes: list[tuple[int, Change]] = field(default_factory=list)  # each with its task
    emits: list[HeldEmit] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)  # ranges
    notify: bool = False
    since: float = math.inf
    until: float = 0
    irregular: bool = False  # some input was not held
