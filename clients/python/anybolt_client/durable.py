"""A bolt whose emits survive a crash even if their inputs were acked long before."""

from collections.abc import Callable, Sequence
from typing import Any

from anybolt_client._bolt_runner import BoltRunner
from anybolt_client._session import Session
from anybolt_client.bolt import Bolt


class DurableBolt(Bolt):
    def emit_durably(
        self, values: Sequence[Any], stream: str | None = None, direct_task: int | None = None
    ) -> None:
        """Emit a new root, which the host takes together with this call's changes to state."""
        emitter = self._anybolt_emitter
        emitter.emit(values, stream or "default", None, direct_task, False, None, is_root=True)

    def call_later(self, secs: float, function: Callable[[], object]) -> None:
        """Set the task's one alarm. It rings between batches, and never after `cleanup`."""
        self._anybolt.runner.set_alarm(self._anybolt, secs, function)

    def _runner_for(self, session: Session) -> BoltRunner:
        if not session.wire.is_batch:
            self.abort_run(f"{type(self).__name__} needs anybolt's batch dialect")
        if session.has_state and not session.marks_steps:
            self.abort_run(f"{type(self).__name__} needs a version of anybolt that offers steps")
        return super()._runner_for(session)
