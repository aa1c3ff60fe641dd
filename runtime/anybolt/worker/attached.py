"""An executor whose process the user starts. It may come late, leave and come back."""

import math

from anybolt.core.executors.process import Phase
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

    def lose(self, fault: str | None) -> None:
        if self.conversation:
            self._hang_up()
            reason = fault or "the attached process left"
            self._vacate(reason)
            self.executor.stats.add_restart()
            self._context.tell(self.executor, "warning", f"{reason}; waiting for another", "crash")

    def _start_hint(self) -> str:
        if self.executor.component.dialect == "msgpack":
            return "Was it started with ANYBOLT_DIALECT=msgpack?"
        return "Is it standing at a breakpoint? If it speaks msgpack, set `dialect: msgpack`."
