import time
from typing import Any

from anybolt_spec.cases.registry import bolt_case
from anybolt_spec.events import Event, State
from anybolt_spec.roles import BoltHost, Outcome, same

_NEEDS = "program offer state"
_ANY_KEYS = f"{_NEEDS} state-keys"
_HOUR = 3600


def committed(events: list[Event]) -> dict[str, Any]:
    """What a host would have committed. It tells keys apart by their encoding, as `repr` does."""
    store: dict[str, Any] = {}
    for event in events:
        if isinstance(event, State):
            store |= dict(zip(map(repr, event.keys), event.values))
            for key in event.deleted:
                store.pop(repr(key), None)
    return store


def _expect_store(host: BoltHost, outcome: Outcome, pairs: list[tuple[Any, Any]]) -> None:
    """Check what was committed by the time of the last ack."""
    ack = next(at for at, e in enumerate(host.events) if e is outcome.inputs[-1].verdict)
    store, expected = committed(host.events[:ack]), {repr(key): value for key, value in pairs}
    host.expect(same(expected, store), f"the state {expected} before the ack", store)


def _expect_reads(host: BoltHost, pairs: list[tuple[Any, Any]]) -> None:
    for key, value in pairs:
        host.expect_values(host.do("get", key).emits, [value])


@bolt_case("state/before-ack", "X3", "Sends a change before the ack", _NEEDS)
def before_ack(host: BoltHost) -> None:
    host.start()
    _expect_store(host, host.do("put", ["a", 1]), [("a", 1)])
    _expect_store(host, host.do("put", ["a", [2, {"b": None}]]), [("a", [2, {"b": None}])])
    _expect_store(host, host.do("delete", "a"), [])


@bolt_case("state/in-order", "X3", "Keeps the order of many changes to one key", _NEEDS)
def in_order(host: BoltHost) -> None:
    host.start()
    rows = [["put", ["a", 1]], ["put", ["b", 1]], ["delete", "a"], ["delete", "b"]]
    outcome = host.acked(host.feed(host.tuples(*rows, ["put", ["a", 2]], ["put", ["a", 3]])))
    _expect_store(host, outcome, [("a", 3)])


def _keep_apart(host: BoltHost, keys: list[Any]) -> None:
    """Restore a value for each key, read them all, and then set them all."""
    host.start([State(keys, list(range(len(keys))))])
    _expect_reads(host, [(key, number) for number, key in enumerate(keys)])
    pairs = [(key, f"new {number}") for number, key in enumerate(keys)]
    host.acked(host.feed(host.tuples(*[["put", list(pair)] for pair in pairs])))
    _expect_store(host, host.do("echo"), pairs)


@bolt_case("state/text-keys", "X5", "Takes any text as a key", _NEEDS)
def text_keys(host: BoltHost) -> None:
    _keep_apart(host, ["", "1", "null", "é\t", "__proto__", '"]$(x)', "*"])


@bolt_case("state/other-keys", "X5", "Keeps keys of different types apart", _ANY_KEYS)
def other_keys(host: BoltHost) -> None:
    _keep_apart(host, ["1", 1, 1.5, None, "null", ["a", 1], ["a", ["b"]]])


@bolt_case("state/equal-keys", "X5", "Sends equal keys as equal bytes", _ANY_KEYS)
def equal_keys(host: BoltHost) -> None:
    host.start()
    host.do("put", [1, "first"])
    host.do("put", [1.0, "second"])
    are_equal = [emit.values for emit in host.do("get", 1).emits] == [["second"]]
    store = committed(host.events)
    expected = "one key" if are_equal else "two keys"
    host.expect(len(store) == 2 - are_equal, f"{expected} for 1 and 1.0, as user code sees", store)


@bolt_case("state/changed-in-place", "X3", "Saves a change in place, or refuses it", _NEEDS)
def changed_in_place(host: BoltHost) -> None:
    host.start([State(["a"], [[1]])])
    outcome = host.attempt("append", ["a", 2])
    if outcome.inputs[0].is_acked:
        _expect_store(host, outcome, [("a", [1, 2])])


@bolt_case("state/failed-call", "X4", "Undoes the changes of a call that raises", _NEEDS)
def failed_call(host: BoltHost) -> None:
    host.start()
    rows = [["put", ["a", 1]], ["put-and-raise", ["a", 2]], ["put-and-raise", ["b", 2]]]
    host.feed(host.tuples(*rows), may_exit=True)
    if not host.link.is_closed:
        host.do("put", ["c", 3])
        _expect_reads(host, [("a", 1), ("b", None)])
    for state in host.since(0, State):
        host.expect(2 not in state.values, "no change from a call that raised", state)


@bolt_case("state/restore", "X5", "Applies restored state in order", _NEEDS)
def restore(host: BoltHost) -> None:
    first = State(["a", "b", "c"], [1, 2, {"x": [3]}])
    host.start([first, State(["a", "d", "d"], [5, 6, 7], deleted=["b"])])
    _expect_reads(host, [("a", 5), ("b", None), ("c", {"x": [3]}), ("d", 7)])


@bolt_case("state/before-set-up", "X5", "Restores state before user code is set up", _NEEDS)
def before_set_up(host: BoltHost) -> None:
    host.setting.conf["test.boot"] = True
    host.start([State(["boot"], ["early"]), State(["boot"], ["late"])])
    host.expect_values(host.do("boot").emits, ["late"])


@bolt_case("state/not-allowed", "X6", "Sends no state when the offer forbids it", _NEEDS)
def not_allowed(host: BoltHost) -> None:
    host.offer().state = False
    host.start()
    host.attempt("put", ["a", 1])


@bolt_case("state/no-offer", "N1", "Sends no state when no offer came", f"{_NEEDS} classic")
def no_offer(host: BoltHost) -> None:
    host.setting.offer = None
    host.start()
    host.attempt("put", ["a", 1])


@bolt_case("state/expiry", "X3", "Sends the time at which a key expires", f"{_NEEDS} expiry")
def expiry(host: BoltHost) -> None:
    host.start()
    earliest = time.time() + _HOUR - 2
    host.do("put-for-an-hour", ["a", 1])
    times = [each for state in host.since(0, State) for each in state.expires or []]
    in_an_hour = len(times) == 1 and earliest < (times[0] or 0) < time.time() + _HOUR + 2
    host.expect(in_an_hour, f"`expires` with a Unix time near {earliest:.0f}", times)


@bolt_case("state/expired", "X5", "Does not restore a key that has expired", f"{_NEEDS} expiry")
def expired(host: BoltHost) -> None:
    now = time.time()
    host.start([State(["old", "new", "lasting"], [1, 2, 3], [now - _HOUR, now + _HOUR, None])])
    _expect_reads(host, [("old", None), ("new", 2), ("lasting", 3)])


@bolt_case("state/per-task", "N3", "Keeps each task's state apart", f"{_NEEDS} batch")
def per_task(host: BoltHost) -> None:
    host.offer().tasks = [3, 4]
    host.start([State(["a"], [task], task=task) for task in (3, 4)])
    tasks = {state.task for state in host.since(host.do("put", ["b", 1], task=4).mark, State)}
    host.expect(tasks == {4}, "a change for task 4", tasks)
    for task, key, value in [(3, "a", 3), (4, "a", 4), (3, "b", None)]:
        host.expect_values(host.do("get", key, task=task).emits, [value])
