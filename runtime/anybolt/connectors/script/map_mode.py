"""`map`: one long-lived process, which answers each line with a line or up to a marker.

Only one bundle is in flight, so the next bundle's replies can never make up for a dropped line.
"""

import time
from itertools import compress
from pathlib import Path

from anybolt.connectors.script.bundles import Bundle
from anybolt.connectors.script.errors import ScriptFailedError, ScriptLostError, UnusableScriptError
from anybolt.connectors.script.lines import quote, split_lines
from anybolt.connectors.script.matching import Replies, without_markers
from anybolt.connectors.script.modes import Mode, Printed, too_much_output
from anybolt.connectors.script.process import ScriptProcess
from anybolt.connectors.script.script import Script
from anybolt.connectors.script.spec import remembers_lines
from anybolt.connectors.script.whole_input.flow import beyond_the_line

_PATIENCE_SECS = 3.0  # before stdin is closed to learn why a script is silent
_PROMPT_SECS = 1.0  # output this soon after stdin is closed was probably buffered
_FIRST_BUNDLE_SECS = 0.02  # to catch a header or a doubled line before anything is released
# A short sleep lets output gather. Waking this reader for each line slows the script down.
_NAP_SECS, _NAP_ABOVE_LINES, _NAP_BELOW_BYTES = 0.0003, 200, 16384

_BUFFERS = (
    "the script answers only once its input is closed: it buffers, or its reply has no newline."
)
_FLUSH = (
    "Use `mode: batch`, or make it flush each line (`terminal: true` does that for most programs; "
    "mawk needs `-W interactive`). If it needs all its input, as sort does, use `mode: stream`."
)


class MapMode(Mode):
    def __init__(self, script: Script) -> None:
        super().__init__(script)
        marker = script.options.marker
        self._marker = None if marker is None else marker.encode(script.options.encoding)
        # A count proves that the bundle was answered, but not that its order was kept.
        self.anchors_to_bundle = marker is None and not script.kept
        self._patience = script.options.timeout or _PATIENCE_SECS
        self._process: ScriptProcess | None = script.start()
        self._answered = 0  # lines that this process has answered
        self._quit_after: int | None = None
        self._remembers_lines = remembers_lines(script.options)
        self._has_replied = False  # by any process

    def run(self, bundle: Bundle) -> Printed:
        self._expect_silence(0)
        if self._quit_after is not None:
            raise self._early_exit_error(self._quit_after)
        if self._remembers_lines and self._has_replied and not self._process:
            raise ScriptLostError("the script remembers earlier lines, and has to start again")
        try:
            # A slow script may by chance answer just as stdin closes, so ask twice.
            replies = self._ask(bundle, self._patience) or self._ask_again(bundle)
        except ScriptFailedError:
            self.close()
            raise
        self._has_replied = True
        return self._read(replies)

    def idle(self, wake: int) -> None:
        if self._process:
            self._expect_silence(1, wake)
        else:
            super().idle(wake)

    def finish(self) -> None:
        deadline = time.monotonic() + self.script.timeout
        while self._process and time.monotonic() < deadline:
            self._process.end_input()
            self._expect_silence(1)

    def start_over(self) -> None:
        self.close()
        self._quit_after = None

    def close(self) -> None:
        if self._process:
            self._process.close()
        self._process, self._answered = None, 0

    def _expect_silence(self, timeout: float, wake: int | None = None) -> None:
        if not self._process:
            return
        if output := self._process.read(timeout, wake):
            raise self._surplus_error(f"printed {quote(output)} when it owed no reply")
        try:
            if self._process.succeeded():
                self._quit_after = self._answered
                self.close()
        except ScriptFailedError as error:
            self.script.log(f"with no input in hand, {error}")
            self.close()

    def _ask_again(self, bundle: Bundle) -> Replies:
        if not (replies := self._ask(bundle, 2 * self._patience + _PROMPT_SECS)):
            raise UnusableScriptError(f"{_BUFFERS} {self._advice(_FLUSH)}")
        self._patience = self.script.timeout
        return replies

    def _ask(self, bundle: Bundle, patience: float) -> Replies | None:
        """The bundle's replies, or None if it seems that only closing stdin brought them."""
        process = self._process = self._process or self.script.start()
        replies = Replies(len(bundle), self._marker)
        process.send(bundle.data)
        if not self._collect(process, replies, patience):
            return self._close_and_count(process, replies, patience)
        if not self._answered and not replies.owed:
            deadline = time.monotonic() + _FIRST_BUNDLE_SECS
            while (left := deadline - time.monotonic()) > 0:
                replies.feed(process.read(left))
        if replies.owed > 0:  # the script has ended
            replies.finish()
        if replies.owed > 0:
            raise self._early_exit_error(self._answered + replies.count)
        self._refuse_surplus(replies, bool(process.unsent))
        self._answered += replies.count
        return replies

    def _collect(
        self, process: ScriptProcess, replies: Replies, patience: float, to_end: bool = False
    ) -> bool:
        """Read until all is answered or the script ends. Return False if it falls silent first."""
        deadline = time.monotonic() + patience
        while replies.owed > 0 or (to_end and not replies.has_surplus()):
            count = replies.count
            replies.feed(chunk := process.read(deadline - time.monotonic()))
            if replies.size > self.script.max_output_bytes:
                raise too_much_output(self.script, process)
            if replies.count > count:
                deadline = time.monotonic() + patience
                if replies.owed > _NAP_ABOVE_LINES and len(chunk) < _NAP_BELOW_BYTES:
                    time.sleep(_NAP_SECS)
            elif process.succeeded():
                break
            elif time.monotonic() > deadline:
                return False
        return True

    def _close_and_count(
        self, process: ScriptProcess, replies: Replies, waited: float
    ) -> Replies | None:
        """At the end of its input, a script that buffers or is slow gives every reply it owes."""
        timeout = self.script.timeout
        process.end_input()
        closed = time.monotonic()
        in_time = self._collect(process, replies, max(timeout - waited, _PROMPT_SECS))
        prompt = time.monotonic() - closed < _PROMPT_SECS
        if not in_time:
            raise process.timed_out(f"timed out after {timeout:g} s")
        self._collect(process, replies, _PROMPT_SECS, to_end=True)
        replies.finish()
        if replies.owed > 0:
            raise self._dropped_error(process, replies)
        self._refuse_surplus(replies)
        self.close()
        if prompt:
            return None
        self._patience = timeout
        self.script.log(
            f"the script was silent for {waited:g} s, so its input was closed to learn why. It was "
            "only slow, and is started again. Set `timeout` to say how long a line may take."
        )
        return replies

    def _read(self, replies: Replies) -> Printed:
        output, parents = replies.output, list(range(replies.expected))
        if self._marker is not None:
            output, parents = without_markers(output, self._marker)
        columns, unreadable = self.script.reader.read(output)
        refused = {parents[line]: reason for line, reason in unreadable.items()}
        if refused:
            readable = [parent for line, parent in enumerate(parents) if line not in unreadable]
            passes = [parent not in refused for parent in readable]
            columns = [list(compress(column, passes)) for column in columns]
            return Printed(columns, list(compress(readable, passes)), refused)
        return Printed(columns, None if self.anchors_to_bundle else parents)

    def _refuse_surplus(self, replies: Replies, input_unsent: bool = False) -> None:
        if replies.has_surplus() or input_unsent:
            first = quote(split_lines(replies.output)[0])
            raise self._surplus_error(
                f"was given {replies.expected} line(s) and printed more than their replies, "
                f"starting with {first}"
            )

    def _surplus_error(self, what: str) -> UnusableScriptError:
        late = " Earlier replies may belong to other inputs." if self._answered else ""
        advice = self._advice(
            "Use `mode: batch`, or `mode: stream` if it prints a header or a summary. Messages "
            "belong on stderr."
        )
        return UnusableScriptError(
            f"the script adds lines: it {what}. {self._mode_rule()} {advice}{late}"
        )

    def _dropped_error(self, process: ScriptProcess, replies: Replies) -> UnusableScriptError:
        what = "drops lines" if self._marker is None else "leaves out its marker"
        account = process.error(
            f"the script {what}: it answered {replies.count} of {replies.expected}, even after "
            "its input was closed"
        )
        advice = self._advice(
            "Use `mode: filter` if it only drops lines, as grep does, or else `mode: batch`."
        )
        return UnusableScriptError(f"{account}. {self._mode_rule()} {advice}")

    def _early_exit_error(self, answered: int) -> UnusableScriptError:
        return UnusableScriptError(
            f"the script exited after answering {answered} line(s), with more to come. In "
            "`mode: map` it must read until its input ends. Use `mode: each` to run it for each "
            "line, or `mode: stream` if it means to stop early, as head does."
        )

    def _advice(self, usual: str) -> str:
        """It must not lead to a mode that would refuse the script."""
        if clause := beyond_the_line(self.script.options.script, Path()):
            return f"Use `mode: stream`: {clause}, so `mode: batch` would not do either."
        return usual

    def _mode_rule(self) -> str:
        if self._marker is None:
            return "In `mode: map` it must print exactly one line for each."
        return f"In `mode: map` each reply must end with the line {self.script.options.marker!r}."
