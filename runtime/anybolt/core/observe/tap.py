"""Samples what one component emits, or what it is sent."""

from typing import Annotated

from msgspec import Meta, Struct

from anybolt.core.batch import Batch, Outgoing
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.roots import Roots
from anybolt.core.observe.limits import Allowance, SampleBuffer, sample_allowance
from anybolt.core.observe.samples import Sample, opening_cost, sample
from anybolt.core.watcher import Watcher
from anybolt_bridge import interleaved
from anybolt_bridge.columns import Rows
from anybolt_bridge.messages import Emit
from anybolt_bridge.streams import INTERLEAVED

VALUE_CHARACTERS = 10_000


class TapRequest(Struct):
    viewer: str
    component: str
    rate: Annotated[float, Meta(gt=0, le=1000)]  # tuples a second
    inputs: bool = False
    stream: str | None = None


class Tap(Watcher):
    def __init__(self, request: TapRequest, time: Allowance) -> None:
        self._request = request
        self._time = time
        self._samples = sample_allowance(request.rate)
        self.buffer: SampleBuffer[Sample] = SampleBuffer()

    def launched(self, executor: Executor, roots: Roots, out: Outgoing, now: float) -> None:
        self._sent(out, now)

    def emitted(self, executor: Executor, emit: Emit, out: Outgoing, now: float) -> None:
        self._sent(out, now)

    def delivered(self, executor: Executor, batch: Batch, first_serial: int, now: float) -> None:
        if self._request.inputs and executor.name == self._request.component:
            self._show((batch.component, batch.source_task, batch.stream), batch.rows, now)

    def _sent(self, out: Outgoing, now: float) -> None:
        if out.component == self._request.component and not self._request.inputs:
            self._show((out.component, out.task, out.stream), out.rows, now)

    def _show(self, sender: tuple[str, int, str], rows: Rows, now: float) -> None:
        if sender[2] == INTERLEAVED:
            for stream, count in interleaved.counts(INTERLEAVED, rows):
                self.buffer.left_out += count * (self._request.stream in (None, stream))
            if self._samples.left(now) >= 1 and self._time.left(now) > 0:
                self._time.spend(opening_cost(rows))
                for stream, _, own in interleaved.by_stream(rows):
                    self._sample((*sender[:2], stream), own, now)
        elif self._request.stream in (None, sender[2]):
            self.buffer.left_out += rows.count
            self._sample(sender, rows, now)

    def _sample(self, sender: tuple[str, int, str], rows: Rows, now: float) -> None:
        if self._request.stream not in (None, sender[2]):
            return
        wanted = min(int(self._samples.left(now)), rows.count)
        if wanted < 1 or self._time.left(now) <= 0:
            return
        self._time.spend(opening_cost(rows))
        for index in range(wanted):
            taken = sample(sender, rows, index * rows.count // wanted, VALUE_CHARACTERS)
            self.buffer.left_out -= 1
            self.buffer.put(taken)
            self._samples.spend(1)
            self._time.spend(taken.cost)
            if self._time.left(now) <= -self._time.most:
                return
