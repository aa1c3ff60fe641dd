"""Threads for the calls of a function that is not async."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any


class Threads:
    """The last thread to be free is used first, so calls that come singly all run on one."""

    def __init__(self) -> None:
        self._free: list[ThreadPoolExecutor] = []

    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """If this is cancelled, the thread is left to end by itself."""
        thread = self._free.pop() if self._free else ThreadPoolExecutor(1)
        result = asyncio.wrap_future(future := thread.submit(_call, function, *arguments))
        try:
            return await result
        finally:
            if future.done():
                self._free.append(thread)
            else:
                thread.shutdown(wait=False)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except StopIteration as error:  # A future cannot carry it.
        raise RuntimeError("the function raised StopIteration") from error
