"""A component's process: starting it, reading its log, and ending it with its group."""

import os
import signal
import subprocess
from collections import deque
from collections.abc import Mapping, Sequence

from anybolt_bridge.guardian import Guardian, signal_group
from anybolt_bridge.stdio import StdioChannel, read_available

TAIL_LINES = 32
LONGEST_LOG_LINE = 8192


class Child:
    """With no `stdio`, its standard input is empty and its standard output joins its log."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        cwd: str,
        env: Mapping[str, str],
        stdio: StdioChannel | None,
        guardian: Guardian,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self.log_fd, child_log = os.pipe()
        try:
            self._process = subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=stdio.child_stdin if stdio else subprocess.DEVNULL,
                stdout=stdio.child_stdout if stdio else child_log,
                stderr=child_log,
                pass_fds=pass_fds,
                start_new_session=True,  # a group to end, and no Ctrl-C from the terminal
            )
        except BaseException:
            os.close(self.log_fd)
            raise
        finally:
            os.close(child_log)
            if stdio:
                stdio.close_child_ends()
        self.pid = self._process.pid
        guardian.watch(self.pid)
        os.set_blocking(self.log_fd, False)
        self._guardian = guardian
        self._partial = b""
        self.tail: deque[str] = deque(maxlen=TAIL_LINES)

    def read_log(self, last: bool = False) -> list[str] | None:
        """Return the lines that have come, or None once there can be no more."""
        data = read_available(self.log_fd, 1 << 16)
        *whole, self._partial = (self._partial + (data or b"")).split(b"\n")
        if self._partial and (last or data is None or len(self._partial) > LONGEST_LOG_LINE):
            whole.append(self._partial)
            self._partial = b""
        lines = [line.decode(errors="replace").rstrip() for line in whole]
        self.tail.extend(line[:LONGEST_LOG_LINE] for line in lines[-TAIL_LINES:])
        return lines if lines or data is not None else None

    def status(self) -> int | None:
        return self._process.poll()

    def destroy(self) -> int:
        """Kill whatever is left of the group, without waiting for anyone to close a pipe."""
        signal_group(self.pid, signal.SIGKILL)
        status = self._process.wait()
        self._guardian.release(self.pid)
        os.close(self.log_fd)
        return status


def describe_status(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-status, 'a signal')} (signal {-status})"
