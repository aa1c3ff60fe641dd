"""Calling a function for one tuple after another."""

from collections.abc import Iterator
from types import GeneratorType
from typing import Any

from anybolt_client._functions.cells import Kept, keys_from
from anybolt_client._functions.runner import FunctionRunner
from anybolt_client._runner import Task
from anybolt_client._spans import OPEN, having
from anybolt_client.cell import Cell
from anybolt_client.tuples import Batch, TupleSource, span_of

_NO_LENGTH = -1


class InTurnRunner(FunctionRunner):
    def _process(self, task: Task, source: TupleSource, batch: Batch) -> None:
        binding, cell = self.bindings[batch.component, batch.stream], Cell()
        keys = keys_from(list(map(batch.column, binding.key_fields)))
        calls = enumerate(binding.arguments(batch.column, len(batch), cell))
        arrival, first, _ = span_of(batch)
        repeats, start = [1] * len(batch), 0
        while start < len(batch):
            values: list[Any] = []
            stop = self._call_until_due(task, batch, calls, keys, cell, values, repeats)
            span = (arrival, first + start, first + stop)
            counts = repeats[start:stop]
            self.commit(
                task,
                having([span], OPEN),
                self.cells[task].commit_all,
                values,
                span,
                repeats=counts,
            )
            start = stop

    def _call_until_due(
        self,
        task: Task,
        batch: Batch,
        calls: Iterator[tuple[int, tuple[Any, ...]]],
        keys: list[Any],
        cell: Cell,
        values: list[Any],
        repeats: list[int],
    ) -> int:
        """Stop when a send is due, and return where. Every line here counts towards throughput.

        The usual cases of `Cells` and `Shape` are written out, since a call would double the cost.
        """
        function = self.bindings[batch.component, batch.stream].call
        shape, cells, sender = self.shape, self.cells[task], self.sender
        pending, stored, plain, width = cells.pending, cells.plain, shape.plain, len(shape.fields)
        bare = plain - {type(None)} if width == 1 else frozenset()
        length = width if width > 1 else _NO_LENGTH
        numbers = plain & {int, float}
        at, size = 0, 0
        key: Any = None
        before: Any = None
        for at, arguments in calls:
            size = len(values)
            try:
                if keys:
                    key = keys[at]
                    if (before := pending.get(key)) is None:
                        before = stored.get(key)
                    if type(before) in numbers:
                        cell.value, cell.expires = before, None
                    else:
                        before = cells.open(key, cell)

                result = function(*arguments)

                if type(result) is tuple and len(result) == length:
                    for value in result:
                        if type(value) not in plain and value is not key:
                            result = shape.row_of(result)
                            break
                    values += result
                elif result is None:
                    repeats[at] = 0
                elif type(result) in bare:
                    values.append(result)
                elif type(result) is GeneratorType and bare:
                    for value in result:
                        if type(value) in plain:
                            values.append(value)
                        else:
                            values += shape.row_of(value)
                    repeats[at] = len(values) - size
                else:
                    values += shape.values_of(result)
                    repeats[at] = (len(values) - size) // (width or 1)

                if keys:
                    if type(value := cell.value) in numbers and cell.expires is None:
                        if value is not before:
                            pending[key] = value
                    else:
                        cells.close(
                            key, cell, Kept(before, None) if type(before) in numbers else before
                        )
            except Exception as error:
                del values[size:]
                repeats[at] = 0
                self.fail(task, batch, at, error)
            if sender.overdue:
                break
        return at + 1
