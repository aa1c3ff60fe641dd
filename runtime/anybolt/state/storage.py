"""Where a worker's state and dead letters go. Every call may block."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Protocol

from anybolt.core.records import Change, DeadLetters, Part, TaskKey
from anybolt.state import dead_letters
from anybolt.state.errors import StateError
from anybolt.state.store import StateStore


class Storage(Protocol):
    """One thread makes all the calls. A call that raises DiskFullError may be made again.

    Any other exception ends the run.
    """

    def load(self, tasks: list[TaskKey]) -> list[list[Change]]: ...

    def save(self, part: Part) -> None: ...

    def commit(self, changes: list[tuple[TaskKey, Change]]) -> None:
        """For a topology without `state:`."""

    def append_letters(self, letters: list[DeadLetters]) -> None:
        """For a topology without `state:`."""

    def compact_grown(self) -> None: ...

    def close(self) -> None: ...


class LocalStorage:
    def __init__(self, state_directory: Path, durable: bool, dead_letter_path: Path) -> None:
        self._state_directory = state_directory
        self._durable = durable
        self._dead_letter_path = dead_letter_path

    @cached_property
    def _store(self) -> StateStore:
        return StateStore(self._state_directory, self._durable)

    def load(self, tasks: list[TaskKey]) -> list[list[Change]]:
        return self._store.load_each(tasks)

    def save(self, part: Part) -> None:
        self._store.save(part, self._dead_letter_path)

    def commit(self, changes: list[tuple[TaskKey, Change]]) -> None:
        self._store.commit(changes)

    def append_letters(self, letters: list[DeadLetters]) -> None:
        dead_letters.append(self._dead_letter_path, dead_letters.as_lines(letters))

    def compact_grown(self) -> None:
        self._store.compact_grown()

    def close(self) -> None:
        if "_store" in vars(self):
            with suppress(StateError):  # the next run, or `anybolt dead`, does it then
                if self._store.has_redriven_letters():  # the run has ended during a redrive
                    self._store.settle_letters(self._dead_letter_path)
            self._store.close()
