"""The rules of event time that span messages, checked on every event of every case. No I/O."""

from collections.abc import Mapping

from anybolt_spec.errors import Violation
from anybolt_spec.events import (
    CaughtUp,
    Emit,
    Event,
    Floor,
    Input,
    Origins,
    Times,
    Timing,
    Verdict,
)
from anybolt_spec.text import shown


class TimeLedger:
    def __init__(self, role: str, is_offered: bool, inputs: Mapping[str | int, Input]) -> None:
        self._role, self._is_offered, self._inputs = role, is_offered, inputs
        self._timing: Timing | None = None
        self._timed: set[int] = set()
        self.has_started = self.origins_are_wanted = False

    def received(self, event: Event, is_in_step: bool) -> None:
        """`is_in_step`: an emit or a change is still waiting for its `step`."""
        match event:
            case Timing():
                self._require("bolt", event)
                if self.has_started:
                    raise Violation("W1", "`timing` before the sync for `start`", shown(event))
                self._timing = event
            case Times() | Floor():
                self._require("bolt", event)
                if not self._timing:
                    raise Violation("W1", "`timing` first", shown(event))
                self._timed.update(event.times if isinstance(event, Times) else ())
            case Verdict(verb="ack") if self._timing and self._timing.lateness is not None:
                if event.id not in self._timed and not self._inputs[event.id].stream.startswith(
                    "__"
                ):
                    raise Violation("W2", "the input's time, and then its ack", shown(event))
            case Origins() | CaughtUp() | Emit(origin=str()):
                self._require("spout", event)
                if not self.origins_are_wanted:
                    raise Violation("O1", "no origins before `list_origins`", shown(event))
                if is_in_step and (isinstance(event, CaughtUp) or getattr(event, "ended", None)):
                    raise Violation("O3", "the `step` of the emits first", shown(event))

    def _require(self, role: str, event: Event) -> None:
        if not self._is_offered:
            raise Violation("N1", "nothing of event time, which was not offered", shown(event))
        if self._role != role:
            raise Violation("M1", f"only a {self._role}'s messages", shown(event))
