"""Bolts."""

from collections.abc import Sequence
from threading import get_ident
from typing import Any

from anybolt_bridge.values import SCALARS
from anybolt_client._bolt_runner import BoltRunner
from anybolt_client._emits import CLOSED
from anybolt_client._runner import Task
from anybolt_client._session import Session
from anybolt_client._spans import ACKED
from anybolt_client.component import Component
from anybolt_client.tuples import Batch, Inputs, Tuple


class Bolt(Component):
    """Override `process` for one tuple at a time, or `process_columns` for a batch."""

    auto_anchor = True
    auto_ack = True
    auto_fail = True
    _holds_inputs = False  # If true, `auto_ack` does not apply to `process`.
    _marks_steps = True

    def process(self, tup: Tuple) -> None:
        self.abort_run(f"{type(self).__name__} must define `process` or `process_columns`")

    def process_columns(self, batch: Batch) -> None:
        """If this is overridden, it is called in place of `process`."""
        raise NotImplementedError

    def process_tick(self, tup: Tuple) -> None:
        """Called every `topology.tick.tuple.freq.secs`."""

    def flush(self) -> None:
        """No more input will come until the bolt settles what it holds."""

    def finish_request(self, request_id: Any) -> None:
        """A coordinated bolt has had every tuple of this request."""

    def abort_request(self, request_id: Any) -> None:
        """The request failed or timed out."""

    def emit_acked(self, tup_id: Any) -> None:
        """The tree of an emit with a `tup_id` is complete, or it is a dead letter."""

    def emit_failed(self, tup_id: Any) -> None:
        """The host gave up on an emit with a `tup_id`."""
        self.log(f"the emit with the id {tup_id!r} failed", "error")

    def emit(
        self,
        values: Sequence[Any],
        stream: str | None = None,
        anchors: Inputs | None = None,
        direct_task: int | None = None,
        need_task_ids: bool = False,
        tup_id: Any = None,
    ) -> list[int] | None:
        """Emit a tuple, by default anchored to the input of the present call."""
        lane = self._anybolt_lane
        # This is `Lane.add` for the usual emit, inline: one more call would double its cost.
        if (
            direct_task is None
            and tup_id is None
            and not need_task_ids
            and (type(values) is list or isinstance(values, tuple))
            and get_ident() == lane.thread
        ):
            for value in values:
                if type(value) is str:
                    if not value.isascii():
                        try:
                            value.encode()
                        except UnicodeEncodeError:
                            break
                elif type(value) is not int and type(value) not in SCALARS:
                    break
            else:
                if anchors is None and stream is None and len(values) == lane.width:
                    lane.cells += values
                    return None
                if (
                    lane.auto_anchor
                    if anchors is None
                    else type(anchors) is list
                    and len(anchors) == 1
                    and anchors[0] is self._anybolt_calls.current is not None
                ):
                    if stream is None and len(values) == lane.anchored_width:
                        lane.cells += values
                        return None
                    row = (stream := stream or "default", tuple(values), len(lane.marks))
                    fits = lane.tagged_widths.get(stream) == len(values)
                    if fits and lane.anchored_width != CLOSED:
                        lane.tagged += row
                        return None
        stream = stream or "default"
        return self._anybolt_emitter.emit(
            values, stream, anchors, direct_task, need_task_ids, tup_id
        )

    def emit_columns(
        self,
        columns: Sequence[Any],
        parents: Sequence[int] | None = None,
        stream: str | None = None,
        anchors: Inputs | None = None,
        direct_task: int | Sequence[int] | None = None,
        repeats: Sequence[int] | None = None,
    ) -> None:
        """Emit a list of values for each field.

        Row i is anchored to input i of the present batch, or to input `parents[i]`. Or each input
        in turn anchors as many rows as its entry in `repeats`. With `anchors`, every row is
        anchored to all of those, unless `parents` or `repeats` picks from one Batch.
        """
        stream = stream or "default"
        self._anybolt_emitter.emit_columns(columns, parents, repeats, stream, anchors, direct_task)

    def emit_roots(self, columns: Sequence[Any], stream: str | None = None) -> None:
        """Emit rows that the host retries. Without the batch dialect they are only unanchored."""
        if self._anybolt.runner.wire.is_batch:
            self._anybolt_emitter.emit_roots(columns, stream or "default")
        else:
            self.emit_columns(columns, stream=stream, anchors=[])

    def ack(self, tup: Inputs) -> None:
        """Ack a Tuple, a Batch or several of them. The first verdict on a tuple stands."""
        current = self._anybolt_calls.current
        if tup is not current or current is None:
            self._anybolt_calls.ack(tup)
            return
        arrival, index = current._arrival, current._index  # noqa: SLF001
        if arrival and not arrival.status[index]:  # inline, since many bolts ack every tuple
            arrival.status[index] = ACKED

    def fail(
        self, tup: Inputs, reason: object = None, kind: str = "retry", alone: bool | None = None
    ) -> None:
        """Fail inputs with the kind `retry`, `never` or `unavailable`.

        `alone` says that each failed on its own account. By default that is so if the present
        call fails just one.
        """
        self._anybolt_calls.fail(tup, reason, kind, alone)

    def extend(self, tup: Inputs) -> None:
        """Start the time-out of held inputs again."""
        self._anybolt_calls.extend(tup)

    @staticmethod
    def is_tick(tup: Tuple) -> bool:
        return tup.stream == "__tick"

    @staticmethod
    def is_heartbeat(tup: Tuple) -> bool:
        """As in pystorm. The client answers heartbeats, so `process` never gets one."""
        return tup.stream == "__heartbeat"

    def _extensions_for(self, offer: dict[str, Any], conf: dict[str, Any]) -> list[str]:
        return ["steps"] if self._marks_steps and offer.get("steps") else []

    def _runner_for(self, session: Session) -> BoltRunner:
        return BoltRunner(self, session, self._overrides(Bolt.process_columns), self._holds_inputs)

    def _attach(self, task: Task, conf: dict[str, Any], context: dict[str, Any]) -> None:
        super()._attach(task, conf, context)
        runner: BoltRunner = task.runner
        self._anybolt_lane, self._anybolt_emitter = runner.lanes[task], runner.emitters[task]
        self._anybolt_calls = runner.calls
