"""When a task's log is merged. `merger.py` does it, in a process that starts at the first need."""

import selectors
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from anybolt.core.records import TaskKey
from anybolt.state.errors import StateError

_SMALLEST_BYTES = 8 << 20
_GROWTH = 3  # A log is merged at this many times its size after the last merge.
_SMALLEST_BACKLOG_BYTES = 128 << 20
_MOST_DEATHS = 3  # in a row


class Outcome(msgspec.Struct):
    size: int | None = None  # of the net effect, or None if the merge was left off
    error: str | None = None


@dataclass(slots=True)
class _Log:
    stored_bytes: int = 0
    due_at: int = 0  # the size, if that is over the smallest
    found_due_at: int = 0  # its size when it began to wait for a merge, if it does
    is_overdue: bool = False  # It was due already when it was loaded.

    @property
    def is_due(self) -> bool:
        return self.stored_bytes > max(self.due_at, _SMALLEST_BYTES)

    @property
    def is_far_behind(self) -> bool:
        backlog = self.found_due_at and self.stored_bytes - self.found_due_at
        return backlog > max(self.found_due_at, _SMALLEST_BACKLOG_BYTES)

    def wait_for(self, size: int) -> None:
        self.due_at, self.found_due_at, self.is_overdue = size, 0, False


class Merges:
    """One runs at a time."""

    def __init__(self, directory: Path, durable: bool) -> None:
        self._directory, self._durable = directory.absolute(), durable
        self._logs: defaultdict[TaskKey, _Log] = defaultdict(_Log)
        self._process: subprocess.Popen[bytes] | None = None
        self._running: tuple[_Log, int] | None = None  # with the log's size when it began
        self._deaths = 0

    def loaded(self, task: TaskKey, size: int, merged_size: int) -> None:
        if task not in self._logs:
            log = self._logs[task] = _Log(size, _GROWTH * merged_size)
            log.is_overdue = log.is_due

    def grew(self, task: TaskKey, size: int) -> None:
        self._logs[task].stored_bytes += size

    def tend(self) -> None:
        """It waits only if changes come faster than they are merged, lest they fill the disk."""
        if self._running and (
            self._has_answer() or any(log.is_far_behind for log in self._logs.values())
        ):
            self._end()
        due = {task: log for task, log in self._logs.items() if log.is_due}
        for log in due.values():
            log.found_due_at = log.found_due_at or log.stored_bytes
        if due and not self._running:
            self._begin(max(due, key=lambda task: due[task].stored_bytes / due[task].found_due_at))

    def close(self) -> None:
        """A merge is left off, unless an earlier run did that too: short runs would never merge."""
        if not self._process:
            return
        try:
            with suppress(StateError):  # The next run will meet it.
                for task in [task for task, log in self._logs.items() if log.is_overdue]:
                    self._end()
                    if self._logs[task].is_overdue:
                        self._begin(task)
                        self._end()
        finally:
            self._stop_process()

    def _has_answer(self) -> bool:
        assert self._process and self._process.stdout
        with selectors.PollSelector() as selector:
            selector.register(self._process.stdout, selectors.EVENT_READ)
            return bool(selector.select(0))

    def _begin(self, task: TaskKey) -> None:
        if not self._process:
            command = [sys.executable, "-P", "-m", "anybolt.state.merger", str(self._directory)]
            try:
                self._process = subprocess.Popen(
                    [*command, "durable" if self._durable else "quick"],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                )
            except OSError as error:
                self._note_death(f"it did not start: {error}")
                self._put_off(self._logs[task])
                return
        assert self._process.stdin
        self._running = self._logs[task], self._logs[task].stored_bytes
        with suppress(BrokenPipeError):  # `_end` finds that it has died
            self._process.stdin.write(msgspec.json.encode(task) + b"\n")

    def _end(self) -> None:
        if not self._running:
            return
        assert self._process and self._process.stdout
        (log, size), self._running = self._running, None
        outcome = Outcome()
        if (line := self._process.stdout.readline()).endswith(b"\n"):
            outcome, self._deaths = msgspec.json.decode(line, type=Outcome), 0
        else:
            self._note_death(f"it ended with status {self._stop_process()}")
        if outcome.error:
            raise StateError(outcome.error)
        if outcome.size is None:
            self._put_off(log)
        else:
            log.stored_bytes += outcome.size - size
            log.wait_for(_GROWTH * outcome.size)

    def _put_off(self, log: _Log) -> None:
        log.wait_for(log.stored_bytes * 3 // 2)

    def _note_death(self, how: str) -> None:
        self._deaths += 1
        if self._deaths == _MOST_DEATHS:
            raise StateError(
                f"the process that merges the state in {self._directory} has failed "
                f"{_MOST_DEATHS} times in a row, as when memory runs out. The last time, {how}"
            )

    def _stop_process(self) -> int | None:
        process, self._process, self._running = self._process, None, None
        if not process:
            return None
        with process:
            process.kill()
        return process.returncode
