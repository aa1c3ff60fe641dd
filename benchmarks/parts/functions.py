"""A filter, as a function and as classes, and calls to a slow service."""

import asyncio
import atexit
import sys
import time
from pathlib import Path
from typing import Any

from anybolt_client import Batch, Bolt, Tuple

atexit.register(lambda: Path("cpu.json").write_text(str(time.process_time())))


def keep(n: int, key: str) -> tuple[int, str] | None:
    return None if n % 10 else (n, key)


class Keep(Bolt):
    def process(self, tup: Tuple) -> None:
        values = tup.values
        if not values[0] % 10:
            self.emit([values[0], values[1]])


class KeepColumns(Bolt):
    def process_columns(self, batch: Batch) -> None:
        numbers, keys = batch.column("n"), batch.column("key")
        kept = [at for at, number in enumerate(numbers) if not number % 10]
        self.emit_columns([[numbers[at] for at in kept], [keys[at] for at in kept]], kept)


def relay(n: int, key: str) -> tuple[int, str]:
    return n, key


async def call(n: int, key: str, secs: float) -> tuple[int, str]:
    await asyncio.sleep(secs)
    return n, key


async def call_with_state(n: int, key: str, state: Any, secs: float) -> tuple[int, str]:
    await asyncio.sleep(secs)
    state.value = n
    return n, key


def call_blocking(n: int, key: str, secs: float) -> tuple[int, str]:
    time.sleep(secs)
    return n, key


if __name__ == "__main__":
    globals()[sys.argv[1]]().run()
