from collections.abc import Iterator
from typing import Any


# A parameter names a field of the input. Each value that it yields is a tuple of its own.
def split(line: str) -> Iterator[str]:
    yield from line.lower().split()


# Its input is grouped by word, so `state` belongs to this word. An exception would undo the change.
def count(word: str, state: Any) -> tuple[str, int]:
    state.value = (state.value or 0) + 1
    return word, state.value
