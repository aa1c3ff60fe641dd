"""An executor whose process the user starts. It may come late, leave and come back."""

import math

from anybolt.core.executors.process import Phase
from anybolt.worker.faults import Fault
from anybolt.worker.slot import ExecutorSlot
from anybolt_bridge.channel import Channel

_CHECK_SECS = 0.25


class Attached(ExecutorSlot):
    @property
    def is_vacant(self) -> bool:
        return self.conversation is None and self.executor.process.phase is not Phase.GONE

    def admit(self, channel: Channel) -> None:
        self._context.tell(self.executor, "info", "a process has attached")
        self._expect(self._context.poller.now)
        self._converse(channel)
        self.wake_at = 0.0

    def tend(self, now: float) -> None:
        self.wake_at = math.inf
        if self.conversation and not self._greeted:
            self.wake_at = now + _CHECK_SECS
            self._check_start(now)

    def lose(self, fault: Fault | None) -> None:
        if self.conversation:
            self._hang_up()
            fault = fault or Fault("the attached process left")
            self.executor.stats.add_restart()
            text = f"{fault.headline}; waiting for another\n{fault.hint}".rstrip()
            self._context.tell(self.executor, "warning", text, "crash")
            if fault.rules:
                self._context.refer_to_protocol(self.executor, fault.rules)
            self._vacate(fault.headline)

    def _start_hint(self) -> str:
        if self.executor.component.dialect == "msgpack":
            return "Was it started with ANYBOLT_DIALECT=msgpack?"
        return "Is it standing at a breakpoint? If it speaks msgpack, set `dialect: msgpack`."
