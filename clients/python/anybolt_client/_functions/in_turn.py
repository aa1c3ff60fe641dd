"""Calling a function for one tuple after another."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from anybolt_client._emits import Lineage, pack_u32s
from anybolt_client._functions.cells import keys_from
from anybolt_client._functions.loop import loop_for
from anybolt_client._functions.runner import FunctionRunner
from anybolt_client._runner import Task
from anybolt_client._spans import OPEN, having
from anybolt_client._wire import Event
from anybolt_client.cell import Cell
from anybolt_client.tuples import Batch, TupleSource, span_of


class InTurnRunner(FunctionRunner):
    _loops: dict[tuple[str, str], Callable[..., None]]

    def on_start(self, event: Event) -> None:
        super().on_start(event)
        self._loops = {stream: loop_for(it, self.shape) for stream, it in self.bindings.items()}

    def _process(self, task: Task, source: TupleSource, batch: Batch) -> None:
        stream, cells = (batch.component, batch.stream), self.cells[task]
        binding, call_until_due = self.bindings[stream], self._loops[stream]
        columns: list[Iterable[Any]] = list(map(batch.column, binding.field_parameters))
        if binding.key_fields:
            columns.insert(0, keys_from(list(map(batch.column, binding.key_fields))))
        columns = columns or [range(len(batch))]  # It is called for each tuple all the same.
        rows = zip(*columns) if len(columns) > 1 else iter(columns[0])
        arrival, first, _ = span_of(batch)
        repeats: list[int] = []
        fail = partial(self.fail, task, batch)
        while (start := len(repeats)) < len(batch):
            values: list[Any] = []
            call_until_due(rows, values, repeats, cells, Cell(), self.sender, fail)
            span, counts = (arrival, first + start, first + len(repeats)), repeats[start:]
            is_uneven = values and counts.count(1) < len(counts)
            lineage = Lineage(span, repeats=pack_u32s(counts) if is_uneven else None)
            self.commit(task, having([span], OPEN), cells.commit_all, values, lineage)
