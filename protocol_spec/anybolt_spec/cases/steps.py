from functools import partial
from typing import Any

from anybolt_spec.cases.registry import bolt_case
from anybolt_spec.events import Emit, Input, Outgoing, State, Step
from anybolt_spec.roles import BoltHost

_case = partial(bolt_case, needs="program offer steps", since=2)


def _start(host: BoltHost, role: str = "bolt") -> None:
    host.program_role = role
    host.offer_checkpoints()
    host.start()
    host.require_steps()


def _feed(host: BoltHost, messages: list[Outgoing]) -> list[Input]:
    inputs = host.feed(messages).inputs
    host.await_step()
    return inputs


def _expect_named(host: BoltHost, mark: Any, inputs: list[Input], rule: str = "E2") -> None:
    """The step that sets the key `mark`, or emits that value, names these inputs."""
    steps = [
        step
        for step in host.since(0, Step)
        if any(mark in change.keys for change in step.changes)
        or any(mark == emit.value for emit in step.emits)
    ]
    host.expect(len(steps) == 1, f"one step with the work for {mark!r}", steps, rule)
    for each in inputs:
        expected = f"the step with {mark!r} to name {each.id!r}, which is {each.values}"
        host.expect(each.id in steps[0].inputs, expected, steps[0], rule)


@_case("steps/state", "E2", "Names each tuple that changed state, before its ack")
def state(host: BoltHost) -> None:
    _start(host)
    messages = []
    for task in host.offer().tasks:
        rows = [["put", [f"a{task}", 1]], ["echo", 0], ["put", [f"b{task}", 1]]]
        messages += host.tuples(*rows, task=task)
    for each in _feed(host, messages):
        if each.values[0] == "put":
            _expect_named(host, each.values[1][0], [each])
    # A change that a later one hides in the same step still has a cause.
    again = _feed(host, host.tuples(["put", ["c", 1]], ["put", ["c", 2]], ["delete", "c"]))
    named = [id for step in host.since(0, Step) for id in step.inputs]
    for each in again:
        host.expect(each.id in named, f"a step that names {each.id!r}: {each.values}", named)


@_case("steps/unanchored", "E2", "Names each tuple that made an emit without anchors")
def unanchored(host: BoltHost) -> None:
    _start(host)
    tracked = [["root", "c"], ["root", "d"]] if host.accepted == "batch" else []
    rows = [["unanchored", "a"], ["echo", 0], ["unanchored", "b"], *tracked]
    for each in _feed(host, host.tuples(*rows)):
        if each.values[0] != "echo":
            _expect_named(host, each.values[1], [each])


@_case(
    "steps/roots", "D1", "Answers the verdicts on its own roots", needs="program offer steps batch"
)
def roots(host: BoltHost) -> None:
    _start(host)
    _feed(host, host.tuples(["root", "a"], ["root", "b"]))
    tracked = [emit for emit in host.since(0, Emit) if emit.id is not None]
    for emit, verb, reason in zip(tracked, ("ack", "fail"), (None, "its step was dropped")):
        host.request(host.wire.verdict(verb, emit, reason))
    host.work()


@_case("steps/acked-in-call", "E2", "Names the held tuples that a call acked")
def acked_in_call(host: BoltHost) -> None:
    _start(host, "manual-bolt")
    earlier = host.tuples(["hold", None])
    host.ping(*earlier)
    inputs = _feed(host, host.tuples(["hold", None], ["ack-and-put", ["a", 1]]))
    _expect_named(host, "a", [*earlier[0].inputs, *inputs])


@_case("steps/settled-later", "E2", "Ends a step before a later call settles its input")
def settled_later(host: BoltHost) -> None:
    _start(host, "manual-bolt")
    for key, action in [("a", "join"), ("b", "drop")]:
        first, _ = _feed(host, host.tuples(["put", [key, 1]], [action, 0]))
        _expect_named(host, key, [first])


@_case("steps/held", "E1", "Ends the step of a tuple that it goes on holding")
def held(host: BoltHost) -> None:
    _start(host, "manual-bolt")
    (outgoing,) = host.tuples(["put", ["a", 1]])
    host.send(outgoing)
    host.wait(lambda: host.since(0, State), "the change, with no more input")
    host.await_step()
    _expect_named(host, "a", outgoing.inputs)


@_case("steps/no-input", "E1", "Ends the step of work that has no input")
def no_input(host: BoltHost) -> None:
    _start(host)
    host.clean_up()
    host.expect_values(host.since(0, Emit), ["cleanup"] * len(host.offer().tasks), "X2")
    host.await_step()


@_case("steps/once", "E3", "Names no tuple that an earlier step is done with")
def once(host: BoltHost) -> None:
    _start(host)
    for key in "ab":
        _feed(host, host.tuples(["put", [key, 1]]))


@_case("steps/failed-call", "E3", "Does not name the input of a call that was undone")
def failed_call(host: BoltHost) -> None:
    _start(host)
    rows = [["put", ["a", 1]], ["put-and-raise", ["b", 2]], ["put", ["c", 3]]]
    failed = host.feed(host.tuples(*rows), may_exit=True).inputs[1]
    if not host.link.is_closed:
        host.await_step()
    for step in host.since(0, Step):
        host.expect(failed.id not in step.inputs, f"no step that names {failed.id!r}", step)


def _calls(host: BoltHost) -> list[list[Any]]:
    """The values of each call of `column-bolt` whose change was sent."""
    return [values for change in host.since(0, State) for values in change.values]


@_case("steps/columns", "E2", "Names all the inputs of one call", needs="program offer columns")
def columns(host: BoltHost) -> None:
    _start(host, "column-bolt")
    inputs = _feed(host, host.tuples(*[["keep", value] for value in "abc"]))
    calls = _calls(host)
    came = [value for values in calls if isinstance(values, list) for value in values]
    host.expect(came == [*"abc"], "a change that lists each call's values", calls, "X3")
    for values in calls:
        _expect_named(host, values[0], [each for each in inputs if each.values[1] in values])


@_case(
    "steps/partly-failed", "E4", "Undoes a call that fails in part", needs="program offer columns"
)
def partly_failed(host: BoltHost) -> None:
    _start(host, "column-bolt")
    first, _, third = _feed(host, host.tuples(["keep", "a"], ["fail", "b"], ["keep", "c"]))
    only_other, _ = _feed(host, host.tuples(["keep", "d"], ["fail", "b"]))
    calls = [values for values in _calls(host) if isinstance(values, list)]
    for values in calls:
        rule = "E4" if len(values) > 1 else "X4"
        host.expect("b" not in values, "no change from the call that failed 'b'", values, rule)
    for each in (first, third, only_other):
        if not any(each.values[1] in values for values in calls):
            expected = f"a `retry` without `alone` for {each.values}, since its call was undone"
            host.expect(each.verdict and each.verdict.is_blameless, expected, each.verdict)


@_case("steps/not-offered", "E6", "Marks no steps unless they were offered")
def not_offered(host: BoltHost) -> None:
    host.start()
    host.do("put", ["a", 1])
    host.do("unanchored", "b")
    host.expect(not host.reply.steps, "no `steps` in the acceptance", host.reply, "N1")
