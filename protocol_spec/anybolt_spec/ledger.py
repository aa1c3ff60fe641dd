"""The rules that span messages, checked on every event of every case. No I/O."""

from collections import deque
from typing import Any

from anybolt_spec.errors import Violation
from anybolt_spec.events import Done, Emit, Event, Input, Outgoing, State, Step, Sync, Verdict, Wake
from anybolt_spec.handshake import Setting
from anybolt_spec.text import shown
from anybolt_spec.time_ledger import TimeLedger


class Ledger:
    def __init__(self, setting: Setting, accepted: str | None, steps: bool = False) -> None:
        self._setting = setting
        self._offer = setting.offer if accepted else None
        self._is_batch = accepted == "batch"
        self._inputs: dict[str | int, Input] = {}
        self._widths = {name: len(fields) for name, fields in (setting.outputs or {}).items()}
        self._serials: set[int] = set()
        self._settled_in_step: set[str | int] = set()
        has_time = bool(self._offer and self._offer.event_time)
        self._time = TimeLedger(setting.role, has_time, self._inputs)
        self.has_steps = bool(steps and self._offer and self._offer.steps)
        self.unstepped: list[Emit | State] = []  # what the next `step` will hold
        self.unanswered: deque[str] = deque()
        self.answers = 0  # syncs that were due, and verdicts on data

    def sent(self, outgoing: Outgoing) -> None:
        self._inputs.update((each.id, each) for each in outgoing.inputs)
        if outgoing.request:
            self.unanswered.append(outgoing.request)
        self._time.origins_are_wanted |= outgoing.request == "list_origins"

    def received(self, event: Event) -> None:
        task = getattr(event, "task", None)
        if task is not None and self._offer and task not in self._offer.tasks:
            raise Violation("N3", f"one of the tasks {self._offer.tasks}", shown(event))
        match event:
            case Emit():
                self._emit(event)
            case Verdict():
                self._verdict(event)
            case Sync():
                self._sync(event.count)
            case Done():
                self._require_acceptance("`done`")
                self._require_role("spout", "`done`")
                if "next" not in self.unanswered:
                    raise Violation("X1", "`done` only in answer to `next`", "`done` outside one")
                if self.unstepped:
                    came = f"`done` straight after {shown(self.unstepped[-1])}"
                    raise Violation("E1", "a `step` before `done`", came)
            case State():
                self._require_acceptance("`state`")
                if self._offer and not self._offer.state:
                    raise Violation("X6", "no `state`, as the offer said", shown(event))
                if self.has_steps:
                    self.unstepped.append(event)
            case Step():
                self._step(event)
            case Wake():
                self._require_role("spout", "`wake`")
                if not (self._offer and self._offer.wake):
                    raise Violation("D10", "no `wake`, which was not offered", shown(event))
        self._time.received(event, is_in_step=bool(self.unstepped))

    def _require_acceptance(self, what: str) -> None:
        if not self._offer:
            raise Violation("N1", "only Storm's messages, with no offer accepted", what)

    def _require_role(self, role: str, what: str) -> None:
        if self._setting.role != role:
            raise Violation("M1", f"only a {self._setting.role}'s messages", what)

    def _sync(self, count: int) -> None:
        owed = len(self.unanswered)
        # No rule forbids a classic bolt a sync of its own: to Storm it is a sign of life.
        if count > owed and (self._is_batch or self._setting.role == "spout"):
            came = f"a sync for {count}, with {owed} unanswered"
            raise Violation("D1" if self._is_batch else "S1", "one answer to each request", came)
        for _ in range(min(count, owed)):
            self._time.has_started |= self.unanswered.popleft() == "start"
            self.answers += 1

    def _emit(self, emit: Emit) -> None:
        if emit.reject is None:
            self._check_stream(emit)
        else:
            self._require_acceptance("an emit with `reject`")
            if emit.id is None:
                raise Violation("M1", "`reject` only on a tracked emit", shown(emit))
        for anchor in emit.anchors:
            if self._input(anchor, "an anchor to").verdict:
                came = f"an anchor to {shown(anchor)}, which was settled before"
                raise Violation("D3" if self._is_batch else "B5", "the emit, then the ack", came)
        if self._is_batch and emit.id is not None:
            if emit.id in self._serials:
                raise Violation("D6", "a new serial for each tracked row", f"{emit.id} again")
            self._serials.add(emit.id)
        if self.has_steps and all(self._inputs[anchor].is_signal for anchor in emit.anchors):
            self.unstepped.append(emit)

    def _step(self, step: Step) -> None:
        if not self.has_steps:
            raise Violation("E6", "no `step`, unless `steps` is offered and accepted", shown(step))
        if step.inputs:
            self._require_role("bolt", "a `step` with `inputs`")
        if step.notify:
            self._require_role("spout", "a `step` with `notify`")
        for id in step.inputs:
            if verdict := self._input(id, "a `step` that names", "E3").verdict:
                came = f"{shown(verdict)}, and then a `step` that names it"
                if id in self._settled_in_step:
                    raise Violation("E2", "the `step`, and then the verdict", came)
                raise Violation("E3", "only tuples that are not settled", came)
        step.held, self.unstepped = self.unstepped, []
        self._settled_in_step.clear()

    def _check_stream(self, emit: Emit) -> None:
        outputs = self._setting.outputs
        if outputs is not None and emit.stream not in outputs:
            raise Violation("M2", f"one of the streams {list(outputs)}", shown(emit.stream))
        # With nothing declared, a stream's first tuple shows how many fields it has.
        width = self._widths.setdefault(emit.stream, len(emit.values))
        if len(emit.values) != width:
            expected = f"tuples of length {width} on {shown(emit.stream)}"
            raise Violation("M2", expected, shown(emit.values))

    def _verdict(self, verdict: Verdict) -> None:
        self._require_role("bolt", f"`{verdict.verb}`")
        if verdict.verb == "extend":
            self._require_acceptance("`extend`")
        if (verdict.reason, verdict.kind, verdict.alone) != (None, None, None):
            self._require_acceptance("a fail with `reason`, `kind` or `alone`")
        if verdict.inferred is not None:
            self._require_acceptance("a fail with `inferred`")
        settled = self._input(verdict.id, f"`{verdict.verb}` for")
        if verdict.verb == "extend":
            return
        if settled.verdict:
            came = f"`{settled.verdict.verb}` and then `{verdict.verb}` for {shown(verdict.id)}"
            raise Violation("B4", "one verdict for each tuple", came)
        settled.verdict = verdict
        if self.unstepped:
            self._settled_in_step.add(settled.id)
        self.answers += not settled.stream.startswith("__")

    def _input(self, id: Any, use: str, rule: str = "B5") -> Input:
        found = self._inputs.get(id) if type(id) in (str, int) else None
        if found is None:
            raise Violation(rule, "the id of a tuple, just as it was sent", f"{use} {shown(id)}")
        if found.stream == "__heartbeat":
            raise Violation("B2", "only a sync for a heartbeat", f"{use} the heartbeat {id}")
        return found
