"""Shares stored windows among other tasks. No I/O.

The old tasks may have closed up to different marks, and a new task has only one. So each first
closes up to the furthest, as it would have on its next watermark, and those results wait in state.
"""

from typing import Any

import numpy as np

from anybolt.connectors.window.aggregator import RESULTS_AT_ONCE, Aggregator
from anybolt.connectors.window.spec import WindowOptions
from anybolt.connectors.window.store import Store, StoreError
from anybolt.connectors.window.table import Table, joined, objects
from anybolt.topology.connector import RescaleError, Rescaling


def rescaled(
    options: WindowOptions, states: list[dict[Any, Any]], rescaling: Rescaling
) -> list[dict[Any, Any]]:
    carried = options.carried(rescaling.input_fields[0])
    try:
        old = [Aggregator(options, Store(it, rescaling.frame_bytes), carried) for it in states]
    except StoreError as error:
        raise RescaleError(str(error)) from None
    results = [part for task in old for part in _closed(task)]
    mark = max(task.windows.mark for task in old)
    for task in old:
        task.advance_to_mark(mark)
        results += _closed(task)

    new: list[dict[Any, Any]] = [{} for _ in range(rescaling.component.tasks)]
    stores = [Store(state, rescaling.frame_bytes) for state in new]
    for store in stores:  # Even one with no rows must know which tuples are late.
        store.open(options.shape(carried))
        store.set_mark(mark, None)

    def shares(rows: Table) -> list[tuple[Store, Table]]:
        keys = dict(zip(options.by, rows.keys))
        way = rescaling.component.inputs[0]
        chosen = rescaling.route(way, len(rows), lambda field: keys[field].tolist())
        return [(stores[task], rows[at]) for task, at in chosen]

    while old:
        for rows in filter(len, old.pop().windows.everything()):
            for store, share in shares(rows):
                store.add(share)
    if results:
        for store, share in shares(_in_order_of_end(results, len(options.by))):
            for at in range(0, len(share), RESULTS_AT_ONCE):
                part = share[at : at + RESULTS_AT_ONCE]
                store.put_results([it.tolist() for it in (*part.keys, *part.place, *part.parts)])
    return new


def _closed(task: Aggregator) -> list[list[list[Any]]]:
    """The columns of each part of the results that are due."""
    parts = []
    while task.is_closing:
        if columns := task.close_some():
            parts.append(columns)
    return parts


def _in_order_of_end(results: list[list[list[Any]]], width: int) -> Table:
    arrays = [list(map(objects, columns)) for columns in results]
    rows = joined([Table(it[width : width + 2], it[:width], it[width + 2 :]) for it in arrays])
    return rows[np.argsort(rows.place[1], kind="stable")]
