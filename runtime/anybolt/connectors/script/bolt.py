"""The script bolt.

The client's thread only queues input, so it stays free to answer the host. A second thread runs the
script and settles tuples, and a third keeps the tuples that are held from timing out.
"""

import math
import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from anybolt.connectors.handshake import setting
from anybolt.connectors.script.backlog import Backlog
from anybolt.connectors.script.bundles import Bundle, BundleSizer, Piece, to_pieces
from anybolt.connectors.script.component import ScriptComponent
from anybolt.connectors.script.errors import ScriptFailedError, ScriptLostError, UnusableScriptError
from anybolt.connectors.script.failures import FailureWatch
from anybolt.connectors.script.interruptions import TERMINATED, interruptions
from anybolt.connectors.script.lines import Columns
from anybolt.connectors.script.map_mode import MapMode
from anybolt.connectors.script.modes import (
    BatchMode,
    EachMode,
    FilterMode,
    Mode,
    Printed,
    run_to_end,
)
from anybolt.connectors.script.stream_mode import StreamMode
from anybolt.connectors.system import crash, in_background
from anybolt.topology.connector import RELOADED_KEY
from anybolt_client import Batch, Bolt

_MODES = {"batch": BatchMode, "filter": FilterMode, "each": EachMode, "map": MapMode}
# A bundle may run for a fraction of the time-out, so that starting its process costs little.
# The modes in `_BUNDLE_SECS` gain nothing from that, and aim for less.
_BUNDLES_PER_TIMEOUT = 6
_BUNDLE_SECS: dict[str | None, float] = {"map": 2.0, "each": 0.2, "stream": 0.2}
# Storm's heartbeats queue behind tuples, so the bolt must read far ahead to answer them.
_ROOM_UNDER_STORM = 50_000
_LAST_SECS_UNDER_STORM = 2.0  # where cleanup means that the host has gone

_T = TypeVar("_T")


class ScriptBolt(ScriptComponent, Bolt):
    auto_ack = False
    # It has no state. With steps, a batch's acks would wait for as long as it waits for room.
    _marks_steps = False

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        with self.ending_run_if_unusable():
            self._script = script = self.make_script(is_spout=False)
            self._interruptions = interruptions()
            mode = script.options.mode
            self._mode: Mode = (
                _MODES[mode](script) if mode in _MODES else StreamMode(script, self.emit_roots)
            )
        self._failures = FailureWatch(self._try_without_input)
        if conf.get(RELOADED_KEY):  # a broken deploy must not end a service, so that is an outage
            self._failures.succeeded()
        target = min(_BUNDLE_SECS.get(mode, math.inf), script.timeout / _BUNDLES_PER_TIMEOUT)
        self._sizer = BundleSizer(script.options.batch_size, target)
        self._backlog = Backlog(self._sizer, _ROOM_UNDER_STORM if self.under_storm() else 0)
        self._worker = in_background(self._work_or_exit)
        in_background(self._keep_alive)

    def process_columns(self, batch: Batch) -> None:
        for piece in to_pieces(batch, self._script):
            if isinstance(piece, Piece):
                self._backlog.put(piece)
            else:
                self._fail_alone(*piece, retry=False)
        self._backlog.wait_for_room()

    def cleanup(self) -> None:
        self._backlog.end()
        self._worker.join(_LAST_SECS_UNDER_STORM if self.under_storm() else None)

    def _keep_alive(self) -> None:
        limits = ("message_timeout_secs", "subprocess_timeout_secs")
        pause = min(setting(self.storm_conf, name) for name in limits) / 5
        while True:
            time.sleep(pause)
            if (held := self._backlog.held()) or self._backlog.ended:
                self.extend(held)
                self.log("the script is at work", "trace")  # any message is a sign of life

    def _work_or_exit(self) -> None:
        try:
            with self.ending_run_if_unusable():
                try:
                    self._work()
                finally:
                    self._mode.close()
        except ScriptLostError as error:
            reason = f"{error}. What it held in memory is lost."
            if interruptions():  # the host may be stopping, and must not take this for a fault
                print(reason, file=sys.stderr, flush=True)
                os._exit(TERMINATED)
            crash(reason)

    def _work(self) -> None:
        while True:
            ended = self._backlog.ended
            # Output that is anchored to several origins has none, and could be late for a window.
            if bundle := self._backlog.take(one_origin=self._mode.anchors_to_bundle):
                lines, start = len(bundle), time.monotonic()
                while isinstance(self._mode, EachMode) and len(bundle) > 1:
                    first, bundle = bundle.split(1)
                    self._settle(first)
                self._settle(bundle)
                self._sizer.record(lines, time.monotonic() - start)
            elif ended:
                break
            elif not self._backlog.ended:
                self._uninterrupted(partial(self._mode.idle, self._backlog.wake))
        self._uninterrupted(self._mode.finish)
        self._failures.finish()

    def _uninterrupted(self, work: Callable[[], _T]) -> _T:
        """If TERM goes to every process meanwhile, the outcome proves nothing: do it again."""
        if not self._mode.can_start_over:
            return work()
        while True:
            if (before := interruptions()) != self._interruptions:
                self._interruptions = before
                self._mode.start_over()
            try:
                result = work()
            except (ScriptFailedError, UnusableScriptError):
                if interruptions() == before:
                    raise
            else:
                if interruptions() == before:
                    return result

    def _settle(self, bundle: Bundle, is_half: bool = False) -> None:
        """Run the script, halving a bundle that fails until each bad line is alone."""
        try:
            result = self._uninterrupted(partial(self._mode.run, bundle))
        except ScriptFailedError as error:
            # Its traceback would keep the dropped output in memory while the halves run.
            failure = ScriptFailedError(str(error), error.status, error.retry)
        else:
            self._release(bundle, result)
            return
        if len(bundle) == 1:
            self._record_and_fail(bundle.batches[0], failure)
            return
        if not is_half:
            self.log(f"{failure}; trying those {len(bundle)} lines again in halves", "warn")
        for half in bundle.split(len(bundle) // 2):
            self._settle(half, is_half=True)

    def _release(self, bundle: Bundle, result: Printed) -> None:
        if len(result.refused) < len(bundle):
            self._failures.succeeded()
        if not self._script.fields:
            pass
        elif result.parents is None:
            if result.columns:
                self.emit_columns(result.columns, anchors=bundle.batches)
        else:
            self._emit_by_row(bundle, result.columns, result.parents)
        for index, reason in result.refused.items():
            ((batch, (at,)),) = bundle.runs([index])
            self._record_and_fail(batch[at : at + 1], ScriptFailedError(reason, retry=False))
        self.ack(bundle.batches)

    def _emit_by_row(self, bundle: Bundle, printed: Columns, parents: Sequence[int]) -> None:
        script, start = self._script, 0
        for batch, rows in bundle.runs(parents):
            stop = start + len(rows)
            columns = dict(zip(script.reader.fields, (column[start:stop] for column in printed)))
            for name in script.kept:
                columns[name] = list(map(batch.column(name).__getitem__, rows))
            self.emit_columns([columns[name] for name in script.fields], rows, anchors=batch)
            start = stop

    def _record_and_fail(self, single: Batch, error: ScriptFailedError) -> None:
        self._failures.failed(hash(repr(single.columns)), error)
        self._fail_alone(single, str(error), error.retry)

    def _fail_alone(self, single: Batch, reason: str, retry: bool) -> None:
        if self.under_storm():  # where a fail carries no reason
            self.log(reason, "error")
        self.fail(single, reason, "retry" if retry else "never", alone=True)

    def _try_without_input(self) -> ScriptFailedError | None:
        if self._script.has_placeholders:
            return None
        try:
            with self._script.start() as process:
                run_to_end(self._script, process, b"")
        except ScriptFailedError as error:
            return error
        return None


if __name__ == "__main__":
    ScriptBolt().run()
