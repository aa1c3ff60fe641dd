"""A bolt whose emits survive a crash even if their inputs were acked long before."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from anybolt_client.bolt import Bolt

_UNACKED = "anybolt.unacked"


def keys_named(state: Any, name: str) -> list[tuple[Any, ...]]:
    """The keys that are tuples and start with this name."""
    return [key for key in state if is_named(key, name)]


def is_named(key: object, name: str) -> bool:
    return type(key) is tuple and key[:1] == (name,)


class DurableBolt(Bolt):
    """An override of `emit_acked` must call this class's."""

    def emit_durably(
        self, values: Sequence[Any], stream: str | None = None, direct_task: int | None = None
    ) -> None:
        """Keep a tuple in state until its tree is acked. After a restart it is emitted again."""
        key = (_UNACKED, next(self.__serials))
        Bolt.emit(self, values, stream, direct_task=direct_task, tup_id=key)
        task = self._anybolt
        copy = [task.runner.wire.codec.freeze(value) for value in values]
        task.state[key] = [stream or "default", copy, direct_task]

    def emit_acked(self, tup_id: Any) -> None:
        if is_named(tup_id, _UNACKED) and tup_id in self._anybolt.state:
            del self._anybolt.state[tup_id]

    def call_later(self, secs: float, function: Callable[[], object]) -> None:
        """Set the task's one alarm. It rings between batches, and never after `cleanup`."""
        self._anybolt.runner.set_alarm(self._anybolt, secs, function)

    def _after_initialize(self) -> None:
        task = self._anybolt
        if not task.runner.wire.is_batch:
            self.abort_run(f"{type(self).__name__} needs anybolt's batch dialect")
        unacked = sorted(keys_named(task.state, _UNACKED))
        self.__serials = count(unacked[-1][1] + 1 if unacked else 0)
        for key in unacked:
            stream, values, target = task.state[key]
            try:
                Bolt.emit(self, values, stream, direct_task=target, tup_id=key)
            except ValueError as error:  # The topology has changed since.
                task.runner.emitters[task].reject(values, key, str(error))
