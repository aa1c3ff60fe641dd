"""Spouts."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from anybolt_bridge.values import SCALARS
from anybolt_client._runner import Task
from anybolt_client._session import Session
from anybolt_client._spout_runner import SpoutRunner
from anybolt_client.component import Component
from anybolt_client.origins import Origins

_REQUIRED = object()


class Spout(Component):
    """Override `next_tuple`, or `next_columns`. Either should return soon if it has nothing."""

    # If true, `self.state` says where to go on after a restart, and the host retries all tuples.
    keeps_position = False
    # If true, it lists its files or partitions in `self.origins`, and defines `catch_up`.
    names_origins = False
    origins: Origins

    def next_tuple(self) -> None:
        self.abort_run(f"{type(self).__name__} must define `next_tuple` or `next_columns`")

    def next_columns(self, count: int) -> None:
        """Emit up to `count` tuples. If this is overridden, `next_tuple` is not called."""
        raise NotImplementedError

    def ack(self, tup_id: Any) -> None:
        """The tuple's whole tree was processed."""

    def ack_many(self, ids: Sequence[Any]) -> None:
        """These were acked. For `emit_columns`, `ids` is a slice of the sequence given to it."""
        if self._overrides(Spout.ack):
            for tup_id in ids:
                self.ack(tup_id)

    def fail(self, tup_id: Any) -> None:
        """The tuple failed or timed out. Emit it again to replay it."""

    def fail_reason(self) -> str:
        """In `fail`: why the tuple failed, if the host says."""
        return str(self._anybolt.runner.fail_reason)

    def catch_up(self, origins: list[str]) -> Callable[[], bool]:
        """Note where these end now. Return a function that says if all up to there is emitted."""
        raise NotImplementedError

    def activate(self) -> None:
        """The host is about to ask for tuples."""

    def deactivate(self) -> None:
        """The host has stopped asking for tuples. Acks and fails still come."""

    def emit(
        self,
        values: Sequence[Any],
        tup_id: Any = None,
        stream: str | None = None,
        direct_task: int | None = None,
        need_task_ids: bool = False,
        origin: str | None = None,
    ) -> list[int] | None:
        """Emit a tuple. With a `tup_id`, which may be any object, it gets one `ack` or `fail`."""
        emitter = self._anybolt_emitter
        # The usual emit goes to the lane inline, to save a call.
        if (
            stream is None
            and direct_task is None
            and not need_task_ids
            and origin is None
            and (type(values) is list or isinstance(values, tuple))
        ):
            for value in values:
                if type(value) not in SCALARS:
                    break
            else:
                if len(values) == emitter.width:
                    emitter.cells += [*values, tup_id]
                    emitter.emitted += 1
                    return None
        return emitter.emit(values, tup_id, stream or "default", direct_task, need_task_ids, origin)

    def emit_columns(
        self,
        columns: Sequence[Any],
        ids: Sequence[Any] | None = None,
        stream: str | None = None,
        direct_task: int | Sequence[int] | None = None,
        origin: str | None = None,
    ) -> None:
        """Emit a list of values for each field. `ids`, such as a range, has an id for each row."""
        self._anybolt_emitter.emit_columns(columns, ids, stream or "default", direct_task, origin)

    def reject(
        self,
        values: Sequence[Any],
        tup_id: Any = None,
        reason: object = _REQUIRED,
        stream: str | None = None,
    ) -> None:
        """Send a record straight to the dead letters. Any id is acked once it is safely there."""
        if reason is _REQUIRED:
            raise TypeError('`reject` needs a reason, as in `reject(values, reason="why")`')
        self._anybolt_emitter.reject(values, tup_id, reason, stream or "default")

    def done(self) -> None:
        """Say that nothing is left to emit. Only a fail leads to another call of `next_tuple`."""
        self._anybolt.runner.done(self._anybolt)

    def wake(self) -> None:
        """Have an idle host ask for tuples now. Any thread may call this, and it never blocks."""
        self._anybolt.runner.wake(self._anybolt)

    def when_saved(self, function: Callable[[], object]) -> None:
        """Call it once the emits so far, and the state as of the end of this call, count."""
        self._anybolt.runner.when_saved(self._anybolt, function)

    def _extensions_for(self, offer: dict[str, Any], conf: dict[str, Any]) -> list[str]:
        steps = ["steps"] if self.keeps_position and offer.get("steps") else []
        return steps + (["origins"] if self.names_origins and offer.get("event_time") else [])

    def _runner_for(self, session: Session) -> SpoutRunner:
        if self.keeps_position and not session.marks_steps:
            self.abort_run(
                f"{type(self).__name__} has `keeps_position`, but its host cannot keep one: "
                "it needs a version of anybolt that offers steps"
            )
        if self.names_origins and not self._overrides(Spout.catch_up):
            self.abort_run(f"{type(self).__name__} has `names_origins`, so it needs `catch_up`")
        return SpoutRunner(self, session, self._overrides(Spout.next_columns))

    def _attach(self, task: Task, conf: dict[str, Any], context: dict[str, Any]) -> None:
        super()._attach(task, conf, context)
        runner: SpoutRunner = task.runner
        self._anybolt_emitter = runner.emitters[task]
        if self.names_origins:
            self.origins = self._anybolt_emitter.origins


class ReliableSpout(Spout):
    """Replays a failed tuple up to `max_fails` times, and then makes it a dead letter."""

    max_fails = 3
    unacked_tuples: dict[Any, tuple[Sequence[Any], str | None, int | None]]
    failed_tuples: Counter[Any]

    def _attach(self, task: Task, conf: dict[str, Any], context: dict[str, Any]) -> None:
        super()._attach(task, conf, context)
        self.unacked_tuples = {}
        self.failed_tuples = Counter()
        self._anybolt_origin_of: dict[Any, str] = {}

    def emit(
        self,
        values: Sequence[Any],
        tup_id: Any = None,
        stream: str | None = None,
        direct_task: int | None = None,
        need_task_ids: bool = False,
        origin: str | None = None,
    ) -> list[int] | None:
        if tup_id is None:
            raise ValueError("a ReliableSpout needs a `tup_id` for each tuple, to replay it")
        flat = SCALARS.issuperset(map(type, values))
        kept = values[:] if flat else copy.deepcopy(values)
        self.unacked_tuples[tup_id] = (kept, stream, direct_task)
        if origin is not None:
            self._anybolt_origin_of[tup_id] = origin
        return super().emit(values, tup_id, stream, direct_task, need_task_ids, origin)

    def emit_columns(
        self,
        columns: Sequence[Any],
        ids: Sequence[Any] | None = None,
        stream: str | None = None,
        direct_task: int | Sequence[int] | None = None,
        origin: str | None = None,
    ) -> None:
        if ids is None:
            raise ValueError("a ReliableSpout needs `ids`, to replay its tuples")
        targets = direct_task if isinstance(direct_task, Sequence) else [direct_task] * len(ids)
        # A subclass's own `emit` need not take an origin.
        emit = self.emit if origin is None else partial(self.emit, origin=origin)
        for *values, tup_id, target in zip(*columns, ids, targets, strict=True):
            emit(values, tup_id, stream, target)

    def ack(self, tup_id: Any) -> None:
        self.unacked_tuples.pop(tup_id, None)
        self.failed_tuples.pop(tup_id, None)
        self._anybolt_origin_of.pop(tup_id, None)

    def fail(self, tup_id: Any) -> None:
        if tup_id not in self.unacked_tuples:
            return
        values, stream, direct_task = self.unacked_tuples[tup_id]
        self.failed_tuples[tup_id] += 1
        if (fails := self.failed_tuples[tup_id]) <= self.max_fails:
            origin = self._anybolt_origin_of.get(tup_id)
            super().emit(values, tup_id, stream, direct_task, origin=origin)
        else:
            last = f": {why}" if (why := self.fail_reason()) else ""
            self.reject(values, tup_id, f"it failed {fails} times{last}", stream)
