"""The state of a spout that keeps no position. The host commits it at once, with no steps."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from anybolt_spec.cases.registry import spout_case
from anybolt_spec.cases.state import committed
from anybolt_spec.errors import Gone
from anybolt_spec.events import State
from anybolt_spec.roles import SpoutHost, same

_NEEDS = "program offer spout-state"
_case = partial(spout_case, needs=_NEEDS, since=2)


def _begin(host: SpoutHost, *entries: list[Any], restored: Sequence[State] = ()) -> None:
    host.begin(*[[*entry, None] for entry in entries], restored=restored)


def _put_without_leave(host: SpoutHost) -> None:
    with suppress(Gone):  # it may well refuse to run
        _begin(host, ["put", ["a", 1]])
        host.pull(1)


@_case("spout-state/sends", "X3", "Sends each change without waiting for more input")
def sends(host: SpoutHost) -> None:
    def has_sent() -> bool:
        return same({repr("a"): [2, {"b": None}]}, committed(host.events))

    _begin(host, ["put", ["a", 1]], ["put", ["a", [2, {"b": None}]]])
    for _ in range(2):
        host.next()
    host.wait(has_sent, "a `state` with the second value, with no more input")


@_case("spout-state/restore", "X5", "Applies restored state in order")
def restore(host: SpoutHost) -> None:
    restored = [State(["a", "b", "c"], [1, 2, 3]), State(["a"], [4], deleted=["b"])]
    _begin(host, *[["get", key] for key in "abc"], restored=restored)
    host.expect_values(host.pull(3), [4, None, 3])


@_case("spout-state/failed-call", "X4", "Does not send the change of a call that raised")
def failed_call(host: SpoutHost) -> None:
    _begin(host, ["put-and-raise", ["a", 1]], ["put", ["b", 2]])
    with suppress(Gone):
        host.pull(1)
    for state in host.since(0, State):
        host.expect("a" not in state.keys, "no change from a call that raised", state)


@_case("spout-state/not-allowed", "X6", "Sends no state when the offer forbids it")
def not_allowed(host: SpoutHost) -> None:
    host.offer().state = False
    _put_without_leave(host)


@_case("spout-state/no-offer", "N1", "Sends no state when no offer came", needs=f"{_NEEDS} classic")
def no_offer(host: SpoutHost) -> None:
    host.setting.offer = None
    _put_without_leave(host)


@_case("spout-state/per-task", "N3", "Keeps each task's state apart", needs=f"{_NEEDS} batch")
def per_task(host: SpoutHost) -> None:
    tasks = host.offer().tasks = [3, 4]
    _begin(host, ["get", "a"], restored=[State(["a"], [task], task=task) for task in tasks])
    for task in tasks:
        host.expect_values(host.pull(1, task), [task])
