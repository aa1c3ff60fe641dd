from functools import partial

from anybolt_bridge.values import pack
from anybolt_spec.cases.registry import bolt_case, spout_case
from anybolt_spec.cases.spout import steps
from anybolt_spec.events import Outgoing, Verdict, Wake
from anybolt_spec.handshake import OWN_TASK, TARGET_TASKS
from anybolt_spec.roles import BoltHost, SpoutHost

_NEEDS = "program batch"
_TASKS = [3, 4, 5]
_SMALL_FRAME = 1 << 16
_SLOW_ROWS_PER_SEC = 10


@bolt_case("batch/tasks-bolt", "N3", "Has an instance for each task", _NEEDS)
def tasks_of_bolt(host: BoltHost) -> None:
    host.offer().tasks = _TASKS
    host.start()
    for task, count in [(4, 1), (4, 2), (3, 1), (5, 1), (4, 3)]:
        emits = host.do("count", task=task).emits
        host.expect_values(emits, [[task, count]])
        host.expect(emits[0].task == task, f"an emit from task {task}", emits[0])


@spout_case("batch/tasks-spout", "N3", "Has an instance for each task", _NEEDS)
def tasks_of_spout(host: SpoutHost) -> None:
    host.offer().tasks = _TASKS
    host.begin(*steps(1))
    emits = [emit for task in _TASKS for emit in host.pull(1, task)]
    came = [(emit.task, emit.values) for emit in emits]
    host.expect(came == [(task, [0]) for task in _TASKS], "the first step from each task", came)
    host.settle("ack", emits[1:2])
    host.expect_values(host.next(task=3), [], "S2")
    host.expect_values(host.pull(1, task=4), [["ack", "id0"]], "S2")


@bolt_case("batch/requests-bolt", "D1", "Answers each kind of request once", "batch")
def requests_to_bolt(host: BoltHost) -> None:
    host.offer().tasks = _TASKS
    host.start()
    signals = [host.wire.signal(name) for name in ("heartbeat", "tick", "flush", "tick", "flush")]
    host.request(*host.tuples(host.sample()), *signals, *host.tuples(host.sample(), host.sample()))
    host.request(host.wire.signal("cleanup"))
    host.expect_no_more_syncs()


@spout_case("batch/requests-spout", "D1", "Answers each kind of request once", "batch")
def requests_to_spout(host: SpoutHost) -> None:
    host.offer().tasks = _TASKS
    host.begin(*steps(4))
    emits = host.turn(*[host.wire.next(task, 2) for task in _TASKS], host.wire.signal("heartbeat"))
    host.settle("ack", emits[:2])
    host.settle("fail", emits[2:4])
    host.turn(host.wire.command("deactivate"), host.wire.command("cleanup"))
    host.expect_no_more_syncs()


def _mixed_batch(host: BoltHost) -> list[Outgoing]:
    """Rows that make none, one and two emits, on several streams."""
    direct = [["direct", task] for task in TARGET_TASKS]
    rows = [["echo", 0], ["ack", None], ["stream", "other"], ["twice", 1], *direct, ["echo", 2]]
    return host.tuples(*rows, *rows)


@bolt_case("batch/anchor-sets", "D2", "Anchors each row to its own input", _NEEDS)
def anchor_sets(host: BoltHost) -> None:
    host.start()
    outcome = host.acked(host.feed(_mixed_batch(host)))
    for each in outcome.inputs:
        action, value = each.values
        emits = [emit for emit in outcome.emits if each.id in emit.anchors]
        host.expect_values(emits, [value] * {"ack": 0, "twice": 2}.get(action, 1))


@bolt_case("batch/emit-then-ack", "D3", "Sends emits before the acks of their parents", _NEEDS)
def emit_then_ack(host: BoltHost) -> None:
    host.start()
    host.feed([*_mixed_batch(host), *_mixed_batch(host)])


@bolt_case("batch/order", "D4", "Keeps the order of emits across streams", _NEEDS)
def order(host: BoltHost) -> None:
    host.start()
    rows = [["echo", 0], ["stream", "other"], ["echo", 1], ["direct", TARGET_TASKS[0]], ["echo", 2]]
    outcome = host.feed(host.tuples(*rows, *rows))
    host.expect_values(outcome.emits, [each.values[1] for each in outcome.inputs])


@bolt_case("batch/short-column", "D5", "Fails a batch with a column that is too short", _NEEDS)
def short_column(host: BoltHost) -> None:
    host.start()
    (frame,) = host.tuples(*[["echo", number] for number in range(3)])
    frame.message["columns"][1] = pack([0, 1])
    for each in host.feed([frame], may_exit=True).inputs:
        host.expect(not each.is_acked, "a fail for each row, or an exit", each.verdict)


@spout_case("batch/serials", "D6", "Gives new serials to replays and to other tasks", _NEEDS)
def serials(host: SpoutHost) -> None:
    host.offer().tasks = _TASKS
    host.begin(*steps(3))
    host.settle("fail", host.pull(3) + host.pull(3, task=4))
    host.expect_values(host.pull(3), [["fail", f"id{number}"] for number in range(3)], "S2")


@spout_case("batch/count", "D7", "Emits no more than it is asked for", _NEEDS)
def count(host: SpoutHost) -> None:
    host.begin(*steps(20))
    for most in (1, 3, 5):
        emits = host.turn(host.wire.next(OWN_TASK, most))
        host.expect(len(emits) <= most, f"at most {most} rows", [emit.values for emit in emits])


@bolt_case("batch/slow", "D8", "Sends results while a slow batch goes on", _NEEDS)
def slow(host: BoltHost) -> None:
    host.start()
    hurry = host.folder / "hurry"
    rows = [["slow", str(hurry)]] * int(3 * host.bench.timeout * _SLOW_ROWS_PER_SEC)
    host.send(*host.tuples(*rows))
    host.wait(lambda: host.since(0, Verdict), "the first acks, while later rows are worked on")
    hurry.touch()
    host.ping()


@bolt_case("batch/frame-limit", "D9", "Splits its output into frames that fit", _NEEDS)
def frame_limit(host: BoltHost) -> None:
    host.offer().max_frame_bytes = _SMALL_FRAME
    host.start()
    sizes = [20_000] * 10 + [10, 60_000, 10]
    outcome = host.acked(host.feed(host.tuples(*[["pad", size] for size in sizes])))
    host.expect_values(outcome.emits, ["x" * size for size in sizes])


@spout_case("batch/large-turn", "D9", "Splits a turn into frames that fit", "batch", since=2)
def large_turn(host: SpoutHost) -> None:
    host.offer().max_frame_bytes = _SMALL_FRAME
    host.begin(*[["emit", "x" * 20_000, None]] * 5)
    host.next(1000)


@bolt_case("batch/row-too-large", "D9", "Does not ack when one row cannot fit a frame", _NEEDS)
def row_too_large(host: BoltHost) -> None:
    host.offer().max_frame_bytes = _SMALL_FRAME
    host.start()
    host.refuse("pad", _SMALL_FRAME + 1)


@spout_case("batch/wake", "D10", "Sends `wake` with no more input", f"{_NEEDS} wake", since=2)
def wake(host: SpoutHost) -> None:
    offer = host.offer()
    offer.tasks, offer.wake = _TASKS, True
    host.begin(*[["wake", None, None]] * 2)
    # Twice for one task, since each turn that ends empty may need its own.
    for task in (4, 4, 5):
        mark = len(host.events)
        host.next(task=task)
        host.wait(partial(host.since, mark, Wake), "`wake`, with no more input")
        for each in host.since(mark, Wake):
            host.expect(each.task == task, f"`wake` for task {task}", each)


@spout_case("batch/no-wake", "D10", "Sends no `wake` unless offered", f"{_NEEDS} wake", since=2)
def no_wake(host: SpoutHost) -> None:
    host.begin(["wake", None, None])
    host.next()
    host.turn(host.wire.signal("heartbeat"))
