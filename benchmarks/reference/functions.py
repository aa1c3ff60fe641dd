"""The reference workload's bolts, as functions."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

counts: dict[str, int] = {}


def split(line: str) -> Iterator[str]:
    yield from line.split()


def count(word: str) -> tuple[str, int]:
    counts[word] = total = counts.get(word, 0) + 1
    return word, total


def count_in_state(word: str, state: Any) -> tuple[str, int]:
    state.value = (state.value or 0) + 1
    return word, state.value


def totals(output: str) -> Iterator[dict[str, int]]:
    reported: dict[str, int] = {}
    yield reported
    Path(output).write_text(json.dumps(reported))


def report(word: str, count: int, totals: dict[str, int]) -> None:
    totals[word] = count
