from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from anybolt_spec.cases.registry import spout_case
from anybolt_spec.errors import Gone
from anybolt_spec.events import Done, Emit, Log, State, Step
from anybolt_spec.handshake import OWN_TASK
from anybolt_spec.roles import SpoutHost, same

_NEEDS = "program offer positions"
_case = partial(spout_case, needs=_NEEDS, since=2)

Entry = list[Any]
_ENTRIES: list[Entry] = [
    ["emit", ["a"], None],
    ["emit", ["b", "c"], None],
    ["emit", [], None],
    ["reject", "d", "id"],
    ["emit", ["e"], None],
    ["emit", [], None],
]


def _begin(host: SpoutHost, entries: list[Entry], restored: Sequence[State] = ()) -> None:
    host.program_role = "position-spout"
    host.setting.conf["test.steps"] = entries
    host.offer_checkpoints()
    host.start(restored)
    host.require_steps()
    host.turn(host.wire.command("activate"))


def _until_done(host: SpoutHost, count: int = 1, task: int = OWN_TASK) -> None:
    mark = len(host.events)
    for _ in range(len(host.setting.conf["test.steps"]) + 3):
        host.next(count, task)
        host.await_step()
        if host.since(mark, Done):
            return
    host.expect(False, "`done` after the last entry", host.events[mark:], "X1")


def _emits_of(entry: Entry) -> list[Any]:
    """An emit of task ids is known by its stream."""
    action, value, _ = entry
    if action == "emit":
        return list(value)
    return [value, "other"] if action == "task-ids" else [value]


def _checked_position(host: SpoutHost, task: int = OWN_TASK, start: int = 0) -> int:
    """Compare the task's state with its emits at every step, and return its last position."""
    entries, at = host.setting.conf["test.steps"], start
    emitted: list[Any] = []
    for step in host.since(0, Step):
        for event in step.held:
            if (event.task or OWN_TASK) != task:
                continue
            if isinstance(event, Emit):
                emitted.append(event.value if event.stream == "default" else event.stream)
            elif "at" in event.keys:
                at = [value for key, value in zip(event.keys, event.values) if key == "at"][-1]
                host.expect(type(at) is int, "an integer under the key `at`", at)
        covered = [value for entry in entries[start:at] for value in _emits_of(entry)]
        expected = f"the emits {covered} by a step with `at` {at}"
        host.expect(same(covered, emitted), expected, emitted, "E5")
    return at


def _expect_all_covered(host: SpoutHost, task: int = OWN_TASK, start: int = 0) -> None:
    at, end = _checked_position(host, task, start), len(host.setting.conf["test.steps"])
    host.expect(at == end, f"a step with `at` {end} before `done`", at, "E5")


@_case("positions/ends-steps", "E1", "Ends a step before it waits, and before `done`")
def ends_steps(host: SpoutHost) -> None:
    _begin(host, _ENTRIES[:3])
    host.next()
    host.await_step()
    _until_done(host, 100)


@_case("positions/covers", "E5", "Has a position that covers its emits at every step")
def covers(host: SpoutHost) -> None:
    _begin(host, _ENTRIES)
    for task, count in zip(host.offer().tasks, (1, 100)):
        _until_done(host, count, task)
        _expect_all_covered(host, task)


@_case("positions/resumes", "E5", "Goes on from a restored position")
def resumes(host: SpoutHost) -> None:
    _begin(host, _ENTRIES, [State(["at"], [1]), State(["at"], [3])])
    _until_done(host, 100)
    _expect_all_covered(host, start=3)


@_case("positions/task-ids", "E5", "Ends no step in a call that waits", needs=f"{_NEEDS} task-ids")
def task_ids(host: SpoutHost) -> None:
    _begin(host, [_ENTRIES[0], ["task-ids", "b", None], ["task-ids", "c", None]])
    _until_done(host, 100)
    _expect_all_covered(host)


@_case("positions/failed-call", "E5", "Ends no step with the emit of a call that raised")
def failed_call(host: SpoutHost) -> None:
    _begin(host, [_ENTRIES[0], ["raise", "b", None]])
    with suppress(Gone):
        for _ in range(3):
            host.next(100)
    _checked_position(host)


@_case("positions/none-kept", "E5", "Declines steps for a spout that keeps no position")
def none_kept(host: SpoutHost) -> None:
    host.offer_checkpoints()
    host.begin()
    host.expect(not host.reply.steps, "an acceptance without `steps`", host.reply)


@_case("positions/not-offered", "E6", "Marks no steps unless they were offered")
def not_offered(host: SpoutHost) -> None:
    host.program_role = "position-spout"
    with suppress(Gone):  # it may well refuse to run
        host.begin(*_ENTRIES)
        host.pull(2)
    if host.has_replied:
        host.expect(not host.reply.steps, "no `steps` in the acceptance", host.reply, "N1")


@_case("positions/saved", "E7", "Tells user code when a position counts", needs=f"{_NEEDS} saved")
def saved(host: SpoutHost) -> None:
    def told() -> list[str]:
        return [value for log in host.since(0, Log) for value in values if value in log.text]

    def expect_told(due: list[str]) -> None:
        host.wait(lambda: len(told()) >= len(due), f"logs of {due}")
        host.turn(host.wire.command("activate"))  # a log too many would come before its sync
        host.expect(told() == due, f"logs of just {due} so far", told())

    values = [f"position {number}" for number in range(4)]
    entries: list[Entry] = [["notify", value, None] for value in values]
    _begin(host, [entries[0], _ENTRIES[0], *entries[1:]])
    _until_done(host)
    # For each step that asked, all the values that count once it is saved.
    emitted: list[str] = []
    counted = []
    for step in host.since(0, Step):
        emitted = emitted + [emit.value for emit in step.emits if emit.value in values]
        counted += [emitted] if step.notify else []
    host.expect(counted[-1:] == [values], f"steps with `notify` for all of {values}", counted)
    expect_told([])
    answered = 0
    while count := min(answered + 1, len(counted) - answered):
        answered += count
        host.turn(host.wire.saved(count), rule=host.sync_rule)
        expect_told(counted[answered - 1])
