"""The built-in bolt `window`."""

import math
import time
from bisect import bisect_left
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from anybolt.connectors.exits import or_exit
from anybolt.connectors.handshake import first_input_fields, options_in, setting
from anybolt.connectors.time_columns import Times, times_in
from anybolt.connectors.window.aggregator import Aggregator
from anybolt.connectors.window.spec import BOUNDS, LATE, WindowOptions
from anybolt.connectors.window.store import Store, StoreError
from anybolt_client import Batch, TimedBolt, late_reason

_MOST_HELD = 1 << 15  # tuples that wait to be folded together
_LONGEST_SLEEP_SECS = 1.0  # The clock may jump.


class Window(TimedBolt):
    """It holds the batches of a round, and folds them in a call that has no input of its own.

    So small batches cost little. Rows fail in a later call, which has no work on others to undo.
    """

    auto_ack = False

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._options = options = options_in(conf, WindowOptions)
        lateness = options.lateness if options.time else None
        self.declare_timing(lateness, options.idle_secs, in_order=options.tumbles)
        self._has_state = self.state_directory() is not None
        store = Store(self.state, setting(conf, "max_frame_bytes")) if self._has_state else None
        self._carried = carried = options.carried(first_input_fields(context))
        # Where results have each field. A kept tuple's own `start` and `end` come last, and win.
        places = {
            name: at for at, name in enumerate([*options.by, *BOUNDS, *options.compute, *carried])
        }
        self._places = [places[name] for name in context["stream->outputfields"]["default"]]
        try:
            self._aggregator = Aggregator(options, store, carried)
        except StoreError as error:
            self.abort_run(f"window {self.component_name!r}: {error}")
        self._held: list[Batch] = []
        self._held_rows = 0
        self._latest = self._last_stamp = -math.inf
        self.call_next(self._close)

    def process_columns(self, batch: Batch) -> None:
        self._held.append(batch)
        self._held_rows += len(batch)
        if self._held_rows >= _MOST_HELD:
            self.call_next(self._wake)
        else:
            self.call_later(0, self._wake)

    @or_exit()
    def process_watermark(self, watermark: float, latest: float) -> float:
        self._fold()
        self._latest = max(self._latest, latest)
        self._aggregator.advance(watermark)
        self._close()
        return self._aggregator.floor()

    def cleanup(self) -> None:
        self.call_next(self._wake)
        if self.input_ended or not self._has_state:
            self.call_next(self._finish)

    @or_exit()
    def _finish(self) -> None:
        if self._aggregator.is_closing:
            self.call_next(self._finish)
        else:
            self._aggregator.finish(self._latest)
            self._close()

    @or_exit()
    def _wake(self) -> None:
        self._fold()
        if not self._options.time and len(self._aggregator.windows):
            self._aggregator.advance(time.time())
        self._close()

    @or_exit()
    def _close(self) -> None:
        """Each slice of results leaves in one call with its removal from state."""
        aggregator = self._aggregator
        if aggregator.is_closing and (columns := aggregator.close_some()):
            self.emit_roots([columns[at] for at in self._places])
        if aggregator.is_closing:
            self.call_next(self._close)
        elif not self._options.time and len(aggregator.windows):
            secs = aggregator.windows.next_end() - time.time()
            self.call_later(min(secs, _LONGEST_SLEEP_SECS), self._wake)

    def _fold(self) -> None:
        if not self._held:
            return
        batches, count, field = self._held, self._held_rows, self._options.time
        self._held, self._held_rows = [], 0
        columns = {
            name: _column(batches, name) for name in self._options.fields.union(self._carried)
        }
        times = times_in(columns[field], field) if field else self._stamps(count)
        mistakes, late = self._aggregator.fold(columns, times)
        packed, wrong, start = times.packed(), sorted(mistakes), 0
        sound: list[Batch] = []
        refused: list[tuple[Batch, str]] = []
        for batch in batches:
            stop = start + len(batch)
            its_late = [row - start for row in _between(late, start, stop)]
            if field:
                self.report_times(batch, packed[8 * start : 8 * stop], len(its_late))
            reasons = {row - start: mistakes[row] for row in _between(wrong, start, stop)}
            if its_late and self.late_is_read():
                self._pass_on_late(batch, its_late)
            elif its_late:
                why = late_reason(self._aggregator.windows.on_time_from())
                reasons |= dict.fromkeys(its_late, why)
            sound += _without(batch, sorted(reasons)) if reasons else [batch]
            refused += [(batch[row : row + 1], why) for row, why in reasons.items()]
            start = stop
        self.ack(sound)
        if refused:
            self.call_next(partial(self._refuse, refused))

    def _refuse(self, rows: list[tuple[Batch, str]]) -> None:
        for row, why in rows:
            self.fail(row, why, "never", alone=True)

    def _stamps(self, count: int) -> Times:
        """The clock, a little later for each tuple, so that `first` and `last` go by arrival."""
        now = max(time.time(), self._last_stamp, self._aggregator.windows.on_time_from())
        stamps = now + np.arange(count + 1) * math.ulp(now)
        self._last_stamp = float(stamps[-1])
        return Times(stamps[:-1], {})

    def _pass_on_late(self, batch: Batch, rows: list[int]) -> None:
        whole = map(batch.column, self.context["stream->outputfields"][LATE])
        columns = [[column[row] for row in rows] for column in whole]
        self.emit_columns(columns, rows, LATE, anchors=batch)


def _column(batches: list[Batch], field: str) -> list[Any]:
    if len(batches) == 1:
        return batches[0].column(field)
    values: list[Any] = []
    for batch in batches:
        values += batch.column(field)
    return values


def _without(batch: Batch, rows: list[int]) -> list[Batch]:
    edges = pairwise([-1, *rows, len(batch)])
    return [batch[before + 1 : after] for before, after in edges if before + 1 < after]


def _between(rows: list[int], start: int, stop: int) -> list[int]:
    return rows[bisect_left(rows, start) : bisect_left(rows, stop)]


if __name__ == "__main__":
    Window().run()
