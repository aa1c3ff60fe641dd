"""One running script: its pipes, its process group and how it ended."""

import contextlib
import errno
import fcntl
import os
import re
import signal
import subprocess
import time
import tty
from collections import deque
from collections.abc import Callable, Sequence

from anybolt.connectors.script.command import Command
from anybolt.connectors.script.errors import ScriptFailedError, UnusableScriptError
from anybolt.connectors.script.interruptions import interruptions, term_unblocked
from anybolt.connectors.script.tools import JQ_ERROR_STATUS
from anybolt.connectors.system import ready
from anybolt.topology.programs import NO_SHEBANG
from anybolt_bridge.guardian import Guardian, ask_to_end, end_group, signal_group

_READ_BYTES = 1 << 18
_POLL_SECS = 0.1  # how soon an exit is seen when a child of the script keeps its pipes open
_LAST_OUTPUT_SECS = 2.0
_LOG_LINE_BYTES = 4096
_LOG_LINES_PER_SECOND = 1000
_TAIL_LINES = 5
_JQ_REFUSAL = re.compile(r"jq: error \(at <stdin>|parse error: ")


class StderrLog:
    """Passes on the lines that a script writes to stderr, at a bounded rate, and keeps the last."""

    def __init__(self, log: Callable[[str], None]) -> None:
        self.tail: deque[bytes] = deque(maxlen=_TAIL_LINES)
        self.jq_failed = False
        self._log = log
        self._open_line = b""
        self._room = self._skipped = 0
        self._second = -1

    def feed(self, chunk: bytes) -> None:
        *lines, rest = (self._open_line + chunk).split(b"\n")
        self._open_line = rest[:_LOG_LINE_BYTES]
        self.jq_failed |= any(line.startswith(b"jq: error (at ") for line in lines)
        self.tail.extend(line[:300] for line in lines[-_TAIL_LINES:])
        if (second := int(time.monotonic())) != self._second:
            self._second, self._room = second, _LOG_LINES_PER_SECOND
            self._report_skipped()
        shown = lines[: self._room]
        self._room -= len(shown)
        self._skipped += len(lines) - len(shown)
        for line in shown:
            self._log("stderr: " + line[:_LOG_LINE_BYTES].decode(errors="replace"))

    def finish(self) -> None:
        if self._open_line:
            self.feed(b"\n")
        self._report_skipped()

    def _report_skipped(self) -> None:
        if self._skipped:
            self._log(f"{self._skipped} more lines of stderr came too fast to log")
            self._skipped = 0


class ScriptProcess(contextlib.AbstractContextManager["ScriptProcess"]):
    """Feeds stdin while it drains stdout and stderr, so no full pipe can block both sides."""

    def __init__(
        self,
        command: Command,
        guardian: Guardian,
        log: Callable[[str], None],
        words: Sequence[str] | None = None,
    ) -> None:
        self._command = command
        self._guardian = guardian
        self._stderr_log = StderrLog(log)
        self._statuses = command.statuses()
        self._unsent = memoryview(b"")
        self._last_input = False
        self._exit_wait = 0.0001
        self._closed = False
        self._interruptions = interruptions()

        stdin, self._stdin = _pipe()
        # A stop has to wait for all that a spout's pipe holds, so that one keeps its usual size.
        pipe = os.pipe if command.is_spout else _pipe
        self._stdout, stdout = _terminal() if command.terminal else pipe()
        self._stderr, stderr = os.pipe()
        reports_reader, reports = os.pipe()
        self._open = {self._stdin, self._stdout, self._stderr, reports_reader}
        try:
            with term_unblocked():
                self._child = subprocess.Popen(
                    command.argv(reports, words),
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    pass_fds=[reports],
                    env=command.environment,
                    start_new_session=True,
                )
        except (OSError, ValueError) as error:
            for descriptor in self._open:
                os.close(descriptor)
            raise _start_error(error) from None
        else:
            self._leftovers = os.dup(stdin) if command.takes_batches else None
        finally:
            for descriptor in (stdin, stdout, stderr, reports):
                os.close(descriptor)
        guardian.watch(self._child.pid)
        for descriptor in self._open:
            os.set_blocking(descriptor, False)

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, data: bytes) -> None:
        """Start writing `data`, once all that came before it is written."""
        self._unsent = memoryview(data)
        self._write()

    def end_input(self) -> None:
        self._last_input = True
        self._write()

    @property
    def unsent(self) -> int:
        return len(self._unsent)

    @property
    def reads_input(self) -> bool:
        return self._stdin in self._open

    @property
    def was_interrupted(self) -> bool:
        """Whether a TERM to every process has come since it started."""
        return interruptions() != self._interruptions

    def ask_to_end(self) -> None:
        ask_to_end(self._child.pid)

    def kill(self) -> bool:
        """What it has printed can still be read. Return whether it was running."""
        was_running = self._child.poll() is None
        signal_group(self._child.pid, signal.SIGKILL)
        self._child.wait()
        return was_running

    def has_ended(self) -> bool:
        """Well or not. All that it started hold one of its pipes, so they have ended too."""
        return self._child.poll() is not None and not self._open - {self._stdin}

    def left_input_unread(self) -> bool:
        """Only for `batch` and `filter`, once the script has ended."""
        assert self._leftovers is not None
        return bool(self._unsent or os.read(self._leftovers, 1))

    def read(self, timeout: float, wake: int | None = None) -> bytes:
        """Wait until something happens or `wake` is readable, and return any new output."""
        readers = list(self._open - {self._stdin})
        if self._stdout not in self._open:  # it is about to exit, which only polling can show
            timeout = min(timeout, self._exit_wait)
            self._exit_wait *= 1.5 if self._exit_wait < _POLL_SECS else 1
        found = ready(
            readers if wake is None else [*readers, wake],
            [self._stdin] if self._unsent and self.reads_input else [],
            max(0, min(timeout, _POLL_SECS)),
        )
        if self._stdin in found:
            self._write()
        outputs = [self._read(descriptor) for descriptor in found if descriptor in readers]
        return b"".join(outputs)

    def last_output(self, most_bytes: int) -> bytes:
        """After a failure, what was printed already or is on its way through later stages."""
        deadline = time.monotonic() + _LAST_OUTPUT_SECS
        output = bytearray()
        while self._stdout in self._open and len(output) < most_bytes:
            if (left := deadline - time.monotonic()) < 0:
                break
            output += self.read(left)
        return bytes(output)

    def succeeded(self) -> bool:
        """Whether it has ended well and all its output is read. Raises if any of it has failed."""
        returncode = self._child.poll()
        if returncode is not None:
            self._drain()
        if failure := self._statuses.failure(returncode):
            raise self.error(*failure)
        ended = returncode is not None and self._stdout not in self._open
        if self._command.jq_error_fails and (ended or self._command.acks_on_success):
            self.check_jq()
        return ended

    def check_jq(self) -> None:
        if self._stderr_log.jq_failed and self._command.jq_error_may_fail:
            raise self.error("jq failed on some of its input", JQ_ERROR_STATUS)

    def timed_out(self, what: str) -> ScriptFailedError | UnusableScriptError:
        if self._child.returncode is not None and self._stdout in self._open:
            return UnusableScriptError(
                "the script ended, but a process that it left behind still holds its output. "
                "Make the script wait for that process, or redirect its output."
            )
        return self.error(f"the script {what}; if it is only slow, raise `timeout`")

    def error(self, what: str, status: int | None = None, retry: bool = True) -> ScriptFailedError:
        self._drain()
        self._stderr_log.finish()
        said = b" / ".join(self._stderr_log.tail).decode(errors="replace")
        # jq depends on nothing outside, so a line that it refuses would be refused again.
        if self._command.is_only_jq and self._command.takes_batches and _JQ_REFUSAL.search(said):
            retry = False
        return ScriptFailedError(f"{what}: {said}" if said else what, status, retry)

    def close(self) -> None:
        """End the script and all that it started."""
        if self._closed:
            return
        self._closed = True
        end_group(self._child)  # before stdin closes, which would let a waiting script run
        self._guardian.release(self._child.pid)
        self._drain()
        self._stderr_log.finish()
        for descriptor in list(self._open):
            self._shut(descriptor)
        if self._leftovers is not None:
            os.close(self._leftovers)

    def _write(self) -> None:
        if not self.reads_input:
            return
        try:
            if self._unsent:
                self._unsent = self._unsent[os.write(self._stdin, self._unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:  # as `head` does. The exit status says whether that is a fault
            self._shut(self._stdin)
            return
        if self._last_input and not self._unsent:
            self._shut(self._stdin)

    def _read(self, descriptor: int) -> bytes:
        try:
            chunk = os.read(descriptor, _READ_BYTES)
        except BlockingIOError:
            return b""
        except OSError as error:
            if error.errno != errno.EIO:  # how a terminal says that its writers are gone
                raise
            chunk = b""
        if not chunk:
            self._shut(descriptor)
        elif descriptor == self._stdout:
            return chunk
        elif descriptor == self._stderr:
            self._stderr_log.feed(chunk)
        else:
            self._statuses.feed(chunk)
        return b""

    def _drain(self) -> None:
        for descriptor in self._open - {self._stdin, self._stdout}:
            self._read(descriptor)

    def _shut(self, descriptor: int) -> None:
        self._open.remove(descriptor)
        os.close(descriptor)


def _pipe() -> tuple[int, int]:
    reader, writer = os.pipe()
    if command := getattr(fcntl, "F_SETPIPE_SZ", None):
        with contextlib.suppress(PermissionError):  # the user's limit on pipe memory is reached
            fcntl.fcntl(writer, command, _READ_BYTES)
    return reader, writer


def _terminal() -> tuple[int, int]:
    """For output only: as input, a terminal would limit lines and act on special characters."""
    reader, writer = os.openpty()
    tty.setraw(writer)  # or else it turns LF into CRLF
    return reader, writer


def _start_error(error: OSError | ValueError) -> Exception:
    reason = f"cannot start the script: {error}"
    if isinstance(error, ValueError) or error.errno == errno.E2BIG:  # the fault of an argument
        return ScriptFailedError(reason, retry=False)
    if error.errno == errno.ENOEXEC:
        return UnusableScriptError(f"{reason}. {NO_SHEBANG}")
    return UnusableScriptError(reason)
