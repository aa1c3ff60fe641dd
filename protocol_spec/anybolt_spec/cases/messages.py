from anybolt_spec.cases.registry import bolt_case, both_cases, spout_case
from anybolt_spec.events import Emit, Log, Metric
from anybolt_spec.handshake import DIRECT_STREAM, OWN_TASK, SOURCE_TASK, TARGET_TASKS
from anybolt_spec.roles import BoltHost, Role, SpoutHost

_WARN = 3


@both_cases("messages/shapes", "M1", "Sends messages with the keys and types of the spec")
def shapes(host: Role) -> None:
    host.start()
    host.work()


@bolt_case("messages/declared-streams", "M2", "Emits tuples that fit their streams")
def declared_streams(host: BoltHost) -> None:
    host.start()
    host.work()
    host.feed(host.tuples(host.sample() if host.component else ["stream", "other"]))


@bolt_case("messages/origin", "V1", "Tells user code where a tuple came from", "program")
def origin(host: BoltHost) -> None:
    host.start()
    host.expect_values(host.do("describe").emits, [["source", "default", SOURCE_TASK]])


@bolt_case("messages/streams", "M5", "Emits on the stream that user code names", "program")
def streams(host: BoltHost) -> None:
    host.start()
    emits = host.do("stream", "other").emits + host.do("echo", "value").emits
    came = [(emit.stream, emit.direct) for emit in emits]
    host.expect(came == [("other", None), ("default", None)], "`other`, then `default`", emits)


def _expect_direct(host: Role, emits: list[Emit]) -> None:
    came = [(emit.stream, emit.direct) for emit in emits]
    expected = [(DIRECT_STREAM, task) for task in TARGET_TASKS]
    host.expect(came == expected, f"the streams and tasks {expected}", came, "M5")


@bolt_case("messages/direct-bolt", "M4", "Goes on after a direct emit", "program")
def direct_from_bolt(host: BoltHost) -> None:
    host.start()
    _expect_direct(host, [emit for task in TARGET_TASKS for emit in host.do("direct", task).emits])


@spout_case("messages/direct-spout", "M4", "Goes on after a direct emit", "program")
def direct_from_spout(host: SpoutHost) -> None:
    host.begin(*[["direct", task, None] for task in TARGET_TASKS])
    _expect_direct(host, host.pull(len(TARGET_TASKS)))


@bolt_case("messages/interleaved", "M3", "Keeps the tuples that come before task ids", gate=True)
def interleaved(host: BoltHost) -> None:
    host.start()
    rows = [host.sample() if host.component else ["echo", number] for number in range(5)]
    # All five are written before the first emit is read, so they come before its task ids.
    outcome = host.feed(host.tuples(*rows))
    if host.component is None:
        came = [emit.value for emit in outcome.emits if type(emit.value) is int]
        host.expect(came == sorted(came), "the tuples to be processed in order", came)


def _expect_task_ids(host: Role, emits: list[Emit], count: int) -> None:
    questions = [emit for emit in emits if not isinstance(emit.value, list)]
    host.expect_values(questions, list(range(count)))
    answers = [emit.answered_with for emit in questions]
    host.expect(None not in answers, "emits that ask for task ids", questions, "M5")
    host.expect_values([emit for emit in emits if isinstance(emit.value, list)], answers)


@bolt_case("messages/task-ids-bolt", "M3", "Gives each emit its own task ids", "program task-ids")
def task_ids_for_bolt(host: BoltHost) -> None:
    host.start()
    messages = [each for number in range(5) for each in host.tuples(["task-ids", number])]
    _expect_task_ids(host, host.acked(host.feed(messages)).emits, 5)


@spout_case("messages/task-ids-spout", "M3", "Gives each emit its own task ids", "program task-ids")
def task_ids_for_spout(host: SpoutHost) -> None:
    host.begin(*[["task-ids", number, None] for number in range(5)])
    emits = host.turn(*[host.wire.next(OWN_TASK, 1) for _ in range(5)])
    _expect_task_ids(host, emits, 5)


@bolt_case("messages/log", "M5", "Sends a log line with quotes and line feeds in it", "program")
def log(host: BoltHost) -> None:
    host.start()
    text = 'a "quote", a \\, an é and\nend\nof line'
    logs = host.since(host.do("log", text).mark, Log)
    found = any(text in each.text and each.level == _WARN for each in logs)
    host.expect(found, f"a `log` at level {_WARN} that holds {text!r}", logs)


@bolt_case("messages/metrics", "M5", "Sends a metric", "program metrics")
def metrics(host: BoltHost) -> None:
    host.start()
    came = [(each.name, each.params) for each in host.since(host.do("metric", 42).mark, Metric)]
    host.expect(("seen", 42) in came, "the metric `seen`, with 42", came)
