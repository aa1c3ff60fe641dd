"""`stream`: one process for all the input. A line is done once it is handed over."""

import atexit
import os
import time
from collections.abc import Callable

from anybolt.connectors.script.bundles import Bundle
from anybolt.connectors.script.errors import ScriptFailedError, ScriptLostError, UnusableScriptError
from anybolt.connectors.script.interruptions import TERMINATED
from anybolt.connectors.script.lines import Columns, WholeLines
from anybolt.connectors.script.modes import Mode, Printed
from anybolt.connectors.script.script import Script

_TERM_LAG_SECS = 0.25


class StreamMode(Mode):
    can_start_over = False

    def __init__(self, script: Script, emit: Callable[[Columns], None]) -> None:
        super().__init__(script)
        self._emit = emit  # of new roots, since the inputs are acked already
        self._lines = WholeLines(script.max_line_bytes)
        self._process = script.start()
        self._ended = self._warned = self._input_has_ended = False

    def run(self, bundle: Bundle) -> Printed:
        if self._ended and not self._warned:
            self._warned = True
            self.script.log("the script has ended, as head does; the rest of its input is dropped")
        self._process.send(bundle.data)
        self._serve_while(lambda: self._process.unsent > 0, "read none of its input")
        return Printed([])

    def idle(self, wake: int) -> None:
        if self._ended:
            super().idle(wake)
        else:
            self._serve(wake)

    def finish(self) -> None:
        self._process.end_input()
        self._input_has_ended = True
        try:
            self._serve_while(lambda: True, "neither printed nor ended")
        except ScriptLostError as error:  # a restart would not bring its output back
            if not self._process.was_interrupted:
                raise UnusableScriptError(f"at the end of its input, {error}") from None
            self.script.log(f"{error}, so its output may be incomplete")
            atexit.register(os._exit, TERMINATED)  # tells the host, once it has what was printed

    def close(self) -> None:
        self._process.close()

    def _serve_while(self, waiting: Callable[[], bool], fault: str) -> None:
        timeout = self.script.timeout
        deadline = time.monotonic() + timeout
        while not self._ended and waiting():
            unsent = self._process.unsent
            if self._serve() or self._process.unsent < unsent:
                deadline = time.monotonic() + timeout
            elif time.monotonic() > deadline:
                raise ScriptLostError(self._process.timed_out(f"{fault} for {timeout:g} s"))

    def _serve(self, wake: int | None = None) -> bool:
        """Emit what the script prints next, and return whether there was anything."""
        chunk = self._process.read(1, wake)
        output = self._lines.feed(chunk)
        try:
            self._ended = not chunk and self._process.succeeded()
        except ScriptFailedError as error:
            # Restart only a killed script. Any other would fail again, and lose more input.
            was_killed = error.by_signal or self._process.was_interrupted
            fatal = ScriptLostError if was_killed else UnusableScriptError
            raise fatal(str(error)) from None
        columns, unreadable = self.script.reader.read(
            self._lines.finish() if self._ended else output
        )
        if unreadable:  # its input is acked already, so there is no tuple to fail
            raise UnusableScriptError(next(iter(unreadable.values())))
        if columns:
            self._emit(columns)
        if self._ended and self._was_cut_short():
            raise ScriptLostError("the script ended after a TERM to every process")
        return bool(chunk)

    def _was_cut_short(self) -> bool:
        """A script may be seen to end before this process has been handed the same TERM."""
        deadline = time.monotonic() + (0 if self._input_has_ended else _TERM_LAG_SECS)
        while not self._process.was_interrupted and time.monotonic() < deadline:
            time.sleep(0.005)
        return self._process.was_interrupted
