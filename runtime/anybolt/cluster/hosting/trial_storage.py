"""Storage for components that are only being tried, while others are at work on the same state."""

from anybolt.core.records import Change, DeadLetters, Part, TaskKey
from anybolt.state.storage import LocalStorage


class TrialStorage(LocalStorage):
    """They are given the real state, and nothing that they do is kept."""

    def save(self, part: Part) -> None:
        pass

    def commit(self, changes: list[tuple[TaskKey, Change]]) -> None:
        pass

    def append_letters(self, letters: list[DeadLetters]) -> None:
        pass

    def compact_grown(self) -> None:
        pass
