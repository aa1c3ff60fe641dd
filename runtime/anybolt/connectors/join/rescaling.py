"""Shares the rows that wait in a join among other tasks. No I/O but a look at the clock."""

import time
from collections import defaultdict
from typing import Any

import numpy as np

from anybolt.connectors.join import stored
from anybolt.connectors.join.matcher import Matcher
from anybolt.connectors.join.spec import JoinOptions, Side
from anybolt.connectors.join.stored import Shelf, StoredBlock
from anybolt.connectors.join.table import BLOCK_ROWS
from anybolt.topology.connector import RescaleError, Rescaling


def rescaled(
    options: JoinOptions, states: list[dict[Any, Any]], rescaling: Rescaling
) -> list[dict[Any, Any]]:
    inputs, frame_bytes = rescaling.component.inputs, rescaling.frame_bytes
    sides = [Side(it.source, it.stream, its) for it, its in zip(inputs, rescaling.input_fields)]
    new: list[dict[Any, Any]] = [{} for _ in range(rescaling.component.tasks)]
    try:
        for state in *states, *new:
            stored.claim(state, options, sides)
            if stored.has_old_rows(state):
                matcher = Matcher(options, sides, state, frame_bytes, lambda columns, stream: None)
                matcher.convert_old_rows(time.time())
    except stored.Unusable as error:
        raise RescaleError(str(error)) from None
    if latest := [state[stored.LATEST] for state in states if stored.LATEST in state]:
        for state in new:
            state[stored.LATEST] = max(latest)

    shelves = [[Shelf(state, side, frame_bytes) for side in (0, 1)] for state in states]
    blocks = [[list(shelf.blocks()) for shelf in pair] for pair in shelves]
    if not options.time:
        _set_to_one_clock([left + right for left, right in blocks])
    for side in 0, 1:
        targets = [Shelf(state, side, frame_bytes) for state in new]
        # Any new task may get a key whose partner has left any old one.
        if dropped := [it for pair in shelves if (it := pair[side].dropped) is not None]:
            for shelf in targets:
                shelf.note_dropped(max(dropped))
        if waiting := [block for pair in blocks for block in pair[side]]:
            _share(waiting, side, targets, rescaling)
    return new


def _set_to_one_clock(tasks: list[list[StoredBlock]]) -> None:
    """Each task has its own, which resumes at its last arrival. The rows keep their ages."""
    lasts = [max((block.times[-1] for block in blocks), default=0) for blocks in tasks]
    latest = max(lasts)
    for blocks, last in zip(tasks, lasts):
        for block in blocks:
            block.times[:] = [each + (latest - last) for each in block.times]


def _share(blocks: list[StoredBlock], side: int, shelves: list[Shelf], to: Rescaling) -> None:
    times: list[float] = []
    columns: dict[str, list[Any]] = defaultdict(list)
    fields = dict.fromkeys(field for block in blocks for field in block.columns)
    bits = []
    for block in blocks:
        size, gone = len(block.times), block.gone
        times += block.times[gone:]
        for field in fields:  # The input may have had other fields at some time.
            columns[field] += (block.columns.get(field) or [None] * size)[gone:]
        bits.append(np.unpackbits(np.frombuffer(block.paired, np.uint8))[gone:size])
    paired, floats = np.concatenate(bits), np.array(times, np.float64)
    cells = np.array([np.fromiter(it, object, len(times)) for it in (times, *columns.values())])
    for task, at in to.route(to.component.inputs[side], len(times), columns.__getitem__):
        rows = np.arange(len(times))[at][floats[at].argsort(kind="stable")]
        for number, start in enumerate(range(0, len(rows), BLOCK_ROWS)):
            part = rows[start : start + BLOCK_ROWS]
            its_times, *values = cells[:, part].tolist()
            shelves[task].write(number, its_times, dict(zip(columns, values)))
            if paired[part].any():
                shelves[task].write_status(number, 0, np.packbits(paired[part]).tobytes())
