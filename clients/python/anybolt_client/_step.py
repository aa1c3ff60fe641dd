"""The step that is being gathered: work that the host takes whole or not at all. No I/O."""

from collections import deque
from collections.abc import Callable
from typing import TypeAlias

from anybolt_client._spans import ACKED, FAILED, OPEN, Span, having, union
from anybolt_client._wire import Wire

Listener: TypeAlias = Callable[[], object]


class Step:
    """It ends only between calls of user code, so that it never holds a part of one."""

    def __init__(self, wire: Wire, is_marked: bool) -> None:
        self.is_marked = is_marked  # The host has agreed to steps.
        # Inputs whose calls stand, with the tuples that those calls acked.
        self.changers: list[Span] = []  # The calls may have changed state.
        self.emitters: list[Span] = []  # They made emits without anchors.
        self.listeners: list[Listener] = []  # To be called once a spout's position counts.
        self.arrivals = 0  # How many inputs have come since it began.
        self._unsaved: deque[list[Listener]] = deque()
        self._wire = wire

    def has_emits(self) -> bool:
        return self.is_marked and self._wire.encoded_unanchored

    def has_room_for(self, count: int) -> bool:
        return not self.is_marked or self.arrivals + count <= self._wire.most_step_inputs

    def inputs(self, changed_state: bool) -> list[Span]:
        return self.emitters + (self.changers if changed_state else [])

    def end(self, changed_state: bool) -> bytes:
        """Return the `step` message, if one is needed."""
        message = b""
        if self.is_marked and (changed_state or self.has_emits() or self.listeners):
            # One that has failed since its call is named too: the host must take that call back.
            inputs = having(union(self.inputs(changed_state)), OPEN, ACKED, FAILED)
            message = self._wire.step(inputs, notify=bool(self.listeners))
        if self.listeners:
            self._unsaved.append(self.listeners)
            self.listeners = []
        self.arrivals = 0
        self.changers.clear()
        self.emitters.clear()
        self._wire.encoded_unanchored = False
        return message

    def saved(self, count: int) -> list[Listener]:
        return [listener for _ in range(count) for listener in self._unsaved.popleft()]
