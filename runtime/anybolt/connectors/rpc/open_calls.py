"""The calls that are open, and how each ends. No I/O.

`open` is for any thread. The other methods are for the client's thread.
"""

import itertools
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from anybolt.connectors.rpc.errors import (
    CallError,
    CallFailedError,
    CallTimeoutError,
    NoAnswerError,
    OverloadedError,
    UnavailableError,
    UnknownFunctionError,
)

# On the wire, only the reason tells these from other failures.
_TIMED_OUT = "(topology.message.timeout.secs)"
_STOPPED = "the topology was stopped"


@dataclass(slots=True)
class Call:
    request: str
    outcome: Future[Any] = field(default_factory=Future)
    answer: Any = None
    answers: int = 0


class OpenCalls:
    """A call counts as open until its tree has a verdict, even if its caller has left."""

    def __init__(self, functions: Sequence[str], most_open: int, prefix: str) -> None:
        self._functions = functions
        self._most_open = most_open
        self._requests = (f"{prefix}-{number}" for number in itertools.count(1))
        self._calls: dict[str, Call] = {}
        self._lock = threading.Lock()
        self.active = False

    def open(self, function: str) -> Call:
        if function not in self._functions:
            known = ", ".join(self._functions)
            raise UnknownFunctionError(f"there is no function {function!r:.120}, only {known}")
        with self._lock:
            if not self.active:
                raise UnavailableError(
                    "the topology is starting, stopping, deactivated or rebalancing"
                )
            if len(self._calls) >= self._most_open:
                raise OverloadedError(
                    f"{self._most_open:,} calls are open already (topology.max.spout.pending)"
                )
            call = Call(next(self._requests))
            self._calls[call.request] = call
        return call

    def answered(self, request: object, answer: Any) -> None:
        if isinstance(request, str) and (call := self._calls.get(request)):
            call.answer = answer
            call.answers += 1

    def acked(self, request: str) -> None:
        if not (call := self._calls.pop(request, None)):  # `close` has ended it
            return
        if call.answers == 1:
            call.outcome.set_result(call.answer)
        elif call.answers:
            text = f"{call.answers:,} answers reached rpc_results, and a call takes one"
            call.outcome.set_exception(NoAnswerError(text))
        else:
            text = (
                "the call was acked, but no answer reached rpc_results. An answer must be anchored"
                " at every step, and have the request as its first field"
            )
            call.outcome.set_exception(NoAnswerError(text))

    def failed(self, request: str, reason: str) -> None:
        error: type[CallError] = CallTimeoutError if _TIMED_OUT in reason else CallFailedError
        if reason == _STOPPED:
            error = UnavailableError
        if call := self._calls.pop(request, None):
            call.outcome.set_exception(error(reason))

    def close(self) -> None:
        with self._lock:
            self.active = False
            calls, self._calls = self._calls, {}
        for call in calls.values():
            call.outcome.set_exception(UnavailableError("the topology stopped during the call"))
