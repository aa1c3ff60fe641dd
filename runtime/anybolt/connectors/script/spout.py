"""The script spout: a tuple for each line that a command prints."""

import sys
import time
from collections.abc import Sequence
from typing import Any

from anybolt.connectors.handshake import setting
from anybolt.connectors.script.component import ScriptComponent
from anybolt.connectors.script.errors import ScriptFailedError
from anybolt.connectors.script.interruptions import TERMINATED
from anybolt.connectors.script.lines import Columns, WholeLines, as_clean_file, quote, split_lines
from anybolt.connectors.script.process import ScriptProcess
from anybolt_client import ReliableSpout, Spout

_WAIT_SECS = 0.005  # for output, in each turn
_STOP_SECS = 3.0  # for the run to stop, after a TERM that may have gone to every process


class ScriptSpout(ScriptComponent, Spout):
    """It reads only when asked for tuples, so a full pipe holds the command back."""

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._columns: Columns = [[]]
        self._position = self._emitted = self._acked = 0
        self._has_started = False
        self._failure: str | None = None
        self._process: ScriptProcess | None = None
        with self.ending_run_if_unusable():
            self._script = self.make_script(is_spout=True)

    def next_columns(self, count: int) -> None:
        if self._position == len(self._columns[0]):
            with self.ending_run_if_unusable():
                self._refill()
        self._emit_up_to(count)

    def ack_many(self, ids: Sequence[Any]) -> None:
        self._acked += len(ids)
        super().ack_many(ids)

    def cleanup(self) -> None:
        if not self.under_storm():  # where cleanup means that the host has gone
            self._emit_up_to(sys.maxsize)
            if self._process:
                with self.ending_run_if_unusable():
                    self._stop(self._process)
        if self._process:
            self._process.close()
        if self._failure:
            self.abort_run(self._failure)

    def _stop(self, process: ScriptProcess) -> None:
        """Send the script TERM, and emit all that it has printed or prints as it ends."""
        try:
            process.succeeded()
        except ScriptFailedError as error:
            if error.status != TERMINATED and not process.was_interrupted:
                self._failure = str(error)
        if not process.was_interrupted:  # a second TERM would cut many a script's cleanup short
            process.ask_to_end()
        # The host takes a longer silence for a hang, and has a time limit for the whole cleanup.
        patience = setting(self.storm_conf, "subprocess_timeout_secs") / 3
        deadline = time.monotonic() + patience
        while not process.has_ended() and (left := deadline - time.monotonic()) > 0:
            self._emit_now(self._lines.feed(process.read(left)))
        was_running = process.kill()
        self._emit_now(self._lines.feed(process.last_output(self._script.max_line_bytes)))
        if was_running:
            self.log(
                f"the script had not ended {patience:g} s after TERM, and was killed. If it needs"
                " longer, raise topology.subprocess.timeout.secs to three times what it needs",
                "warn",
            )
        if unfinished := self._lines.finish():
            try:
                process.succeeded()
            except ScriptFailedError:
                self.log(f"the stop cut its last line short, so {quote(unfinished)} is left out")
            else:
                self._emit_now(unfinished)

    def _emit_now(self, output: bytes) -> None:
        if output:
            self._parse(output)
            self._emit_up_to(sys.maxsize)

    def _emit_up_to(self, count: int) -> None:
        start, self._position = self._position, min(self._position + count, len(self._columns[0]))
        if rows := self._position - start:
            columns = [column[start : self._position] for column in self._columns]
            self.emit_columns(columns, ids=self._new_ids(rows))

    def _new_ids(self, count: int) -> range:
        self._emitted += count
        return range(self._emitted - count, self._emitted)

    def _start(self) -> None:
        self._has_started = True
        self._lines = WholeLines(self._script.max_line_bytes)
        self._at_start = True
        self._heard = time.monotonic()
        self._stop_due: float | None = None
        self._process = self._script.start()
        self._process.end_input()

    def _refill(self) -> None:
        if not self._has_started:  # no sooner: a run that ends as it starts would lose its lines
            self._start()
        if not (process := self._process):
            if not self._failure:
                self.done()
            elif self._acked == self._emitted:  # all that it printed before it failed is acked
                self.abort_run(self._failure)
            return
        try:
            output = self._read(process)
        except ScriptFailedError as error:
            if error.by_signal:
                process.close()
                raise SystemExit(str(error)) from None  # The worker counts what a restart repeats.
            output = self._lines.feed(process.last_output(self._script.max_line_bytes))
            process.close()
            self._process, self._failure = None, str(error)
        if output:
            self._parse(output)

    def _read(self, process: ScriptProcess) -> bytes:
        timeout = self._script.options.timeout
        if chunk := process.read(_WAIT_SECS):
            self._heard = time.monotonic()
            return self._lines.feed(chunk)
        try:
            succeeded = process.succeeded()
        except ScriptFailedError as error:
            if (error.status == TERMINATED or process.was_interrupted) and self._awaits_stop():
                return b""
            raise
        if succeeded and process.was_interrupted and self._awaits_stop():
            return b""
        if succeeded:
            process.close()
            self._process = None
            return self._lines.finish()
        if timeout and time.monotonic() - self._heard > timeout:
            raise process.timed_out(f"printed nothing for {timeout:g} s")
        return b""

    def _awaits_stop(self) -> bool:
        """A script that a stop has ended has neither failed nor come to the end of its input."""
        self._stop_due = self._stop_due or time.monotonic() + _STOP_SECS
        return time.monotonic() < self._stop_due

    def _parse(self, output: bytes) -> None:
        reader = self._script.reader
        output = as_clean_file(output, reader.format, self._at_start)
        self._columns, unreadable = reader.read(output)
        self._position, self._at_start = 0, False
        lines = split_lines(output) if unreadable else []
        for (index, reason), tup_id in zip(unreadable.items(), self._new_ids(len(unreadable))):
            self.reject([lines[index].decode(errors="backslashreplace")], tup_id, reason)


class ReplayingScriptSpout(ScriptSpout, ReliableSpout):
    """For a host that does not retry on its behalf."""

    max_fails = 10


if __name__ == "__main__":
    ScriptSpout().run()
