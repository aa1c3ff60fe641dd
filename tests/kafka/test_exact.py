"""Exactly once with Apache Kafka: first each built-in under a scripted host, then whole runs."""

import os
import random
import signal
import sys
import threading
import uuid
from collections import Counter
from contextlib import suppress

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AclOperation, ResourceType

from anybolt.connectors.kafka import delivery, transactions
from anybolt.connectors.kafka.connection import Connection
from anybolt.connectors.kafka.encoding import Records
from anybolt.connectors.kafka.spec import WriteOptions
from anybolt.topology.connector import OPTIONS_KEY
from anybolt_client import SinkRecord, Unavailable
from anybolt_client.errors import ABORT_STATUS
from kafka_broker import Broker
from scripted_host import ScriptedHost
from support import anybolt, wait_until, write_files

pytestmark = [pytest.mark.external, pytest.mark.timeout(480)]


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka"), authorizes=True) as broker:
        yield broker


@pytest.fixture
def name():
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture
def host_for(tmp_path_factory):
    hosts = []

    def make(role, options, context, state=(), **offered):
        command = [sys.executable, "-m", f"anybolt.connectors.kafka.{role}"]
        hosts.append(host := ScriptedHost(tmp_path_factory.mktemp(role), command, role=role))
        host.launch()
        host.greet(context, {OPTIONS_KEY: options}, state=True, steps=True, **offered)
        keys = [list(key) if isinstance(key, tuple) else key for key in state]
        host.restore_and_start([{"keys": keys, "values": [*state.values()]}] if state else [])
        return host

    yield make
    for host in hosts:
        print(host.stderr, *host.logs, sep="\n")
        host.close()


def values(broker, topic):
    return [message.value().decode() for message in broker.read(topic)]


def abort_reason(host):
    assert host.status() == ABORT_STATUS
    return host.stderr


# write_kafka


@pytest.fixture
def sink(broker, name, host_for):
    def start(acked=0, last=0, **options):
        fields = {"up": {"default": ["value", "to"]}}
        if "topic_field" not in options:
            options.setdefault("topic", name)
        return host_for(
            "bolt",
            {"brokers": broker.address} | options,
            {"source->stream->fields": fields},
            directory={"id": "d", "fresh": False},
            sinks={"3": {"id": f"{name}-0", "acked": acked, "last": last}},
        )

    return start


def deliver(host, number, rows, after=None, to=None):
    """The verdict on each row: "ack", or the kind of its fail."""
    serials = range(host.sent + 1, host.sent + 1 + len(rows))
    rows = [row if isinstance(row, list) else [row, to] for row in rows]
    host.send_rows(rows, number=number, after=number - 1 if after is None else after)
    host.until(lambda: {*host.acked, *host.fails} >= set(serials))
    print({fail["reason"] for fail in host.fails.values()})
    return [host.fails[n].get("kind", "retry") if n in host.fails else "ack" for n in serials]


def test_the_number_is_an_offset_in_partition_0_of_a_group_named_after_the_sink(broker, name, sink):
    """This is a stored format: a later version must read the number, and fence the same id."""
    group = f"anybolt-{name}-0"
    broker.create_topic(name, 2)
    earlier = Producer(broker.settings(transactional_id=group))
    member = Consumer(broker.settings(group_id=group))
    earlier.init_transactions(90)
    earlier.begin_transaction()
    offsets = [TopicPartition(name, 0, 2)]
    earlier.send_offsets_to_transaction(offsets, member.consumer_group_metadata(), 90)
    earlier.commit_transaction(90)
    earlier.begin_transaction()
    earlier.produce(name, "left open")
    earlier.flush(90)
    member.close()
    assert deliver(sink(acked=1, last=3), 2, ["b", "c", "d"]) == ["ack"] * 3
    assert sorted(values(broker, name)) == ["c", "d"]
    assert broker.committed(group, name) == [4, None]


def test_a_number_is_written_at_the_start_and_never_guessed(broker, name, sink):
    group = f"anybolt-{broker.create_topic(name)}-0"
    first = sink()
    wait_until(lambda: broker.committed(group, name) == [0])
    assert deliver(first, 1, ["a", "b"]) == ["ack"] * 2
    assert deliver(first, 5, ["past a gap"]) == ["retry"]
    first.close()
    assert "older copy" in abort_reason(sink(acked=1, last=1))
    broker.delete_group(group)
    reason = abort_reason(sink(acked=1, last=2))
    assert "whether tuples 2 to 2 were written" in reason and "`exact: false`" in reason
    assert deliver(sink(acked=2, last=2), 3, ["c"]) == ["ack"]
    assert values(broker, name) == ["a", "b", "c"]


def test_a_fenced_sink_reads_the_number_again(broker, name, sink):
    broker.create_topic(name)
    one = sink()
    assert deliver(one, 1, ["a"]) == ["ack"]
    assert deliver(sink(acked=1, last=1), 2, ["b"]) == ["ack"]
    assert deliver(one, 2, ["b", "c"]) == ["unavailable"] * 2
    assert deliver(one, 2, ["b", "c"]) == ["ack"] * 2
    assert values(broker, name) == ["a", "b", "c"]


def test_all_refused_records_are_named_at_once_and_the_rest_keep_their_order(broker, name, sink):
    broker.create_topic(name, config={"max.message.bytes": 2000})
    host = sink(topic_field="to", settings={"topic.metadata.propagation.max.ms": "500"})
    rows = [[f"{n:0100}", name] for n in range(40)]  # too much for one message set
    rows[10][0] = "x" * 5000  # the broker refuses this
    rows[20][0] = "y" * 2_000_000  # and librdkafka this
    rows[30][1] = "missing"
    verdicts = deliver(host, 1, rows)
    assert verdicts == ["never" if n in (10, 20, 30) else "retry" for n in range(40)]
    assert values(broker, name) == []
    for start, stop, after in [(0, 10, 0), (11, 20, 10), (21, 30, 20), (31, 40, 30)]:
        assert set(deliver(host, start + 1, rows[start:stop], after)) == {"ack"}
    good = [f"{n:0100}" for n in range(40) if n not in (10, 20, 30)]
    assert set(deliver(host, 41, good, to=name)) == {"ack"}
    assert values(broker, name) == good * 2
    host.close()
    assert deliver(sink(last=77, topic_field="to"), 77, [["again", name]]) == ["ack"]
    assert values(broker, name) == good * 2


def test_a_topic_that_may_not_be_written_is_poison_or_if_fixed_an_outage(broker, name, sink):
    broker.create_topic(name)
    broker.deny(AclOperation.WRITE, ResourceType.TOPIC, barred := broker.create_topic(name + "x"))
    login = {"brokers": broker.sasl_address, "settings": broker.sasl_settings()}
    host = sink(topic_field="to", **login)
    assert deliver(host, 1, [["a", name], ["b", barred]]) == ["retry", "never"]
    assert deliver(host, 1, [["a", name]]) == ["ack"]
    host.close()
    host = sink(acked=1, last=1, topic=barred, **login)
    assert deliver(host, 3, ["c"], after=1) == ["unavailable"]
    assert f"cannot write to the topic {barred}" in host.fails[1]["reason"]


@pytest.mark.parametrize(
    ("operation", "resource"), [("WRITE", "TRANSACTIONAL_ID"), ("READ", "GROUP"), ("READ", "TOPIC")]
)
def test_a_cluster_that_allows_no_transactions_names_the_way_out(
    broker, name, sink, operation, resource
):
    broker.deny(AclOperation[operation], ResourceType[resource], broker.create_topic(name))
    login = {"brokers": broker.sasl_address, "settings": broker.sasl_settings(), "id_prefix": name}
    reason = abort_reason(sink(**login))
    assert "does not allow this sink's transactions" in reason and "`exact: false`" in reason
    inexact = sink(exact=False, **login)
    inexact.send_rows([["a", None]])
    inexact.until(lambda: inexact.acked)


class Quiet:
    def log(self, *arguments):
        pass


def writer(broker, name, **options):
    options = WriteOptions(brokers=broker.address, topic=broker.create_topic(name), **options)
    connection = Connection(Quiet(), options, renews=True)
    return transactions.Transactions(connection, options, SinkRecord(name, 0, 0, 0), lambda: None)


@pytest.mark.parametrize("arrives", [True, False])
def test_a_commit_with_no_answer_is_settled_by_the_number(broker, name, monkeypatch, arrives):
    unanswered = []

    class Forgetful(Producer):
        def commit_transaction(self, timeout):
            if arrives or not unanswered:
                super().commit_transaction(timeout)
            if unanswered:
                raise KafkaException(unanswered.pop())

    monkeypatch.setattr(delivery, "Producer", Forgetful)
    sink = writer(broker, name)
    assert sink.own_number(1) == 0
    unanswered.append(KafkaError(KafkaError._TIMED_OUT))
    with pytest.raises(Unavailable):
        sink.write(Records([name], ["a"], [None]), 1)
    assert sink.own_number(1) == arrives
    assert values(broker, name) == ["a"] * arrives


def test_a_call_that_ignores_its_time_out_is_an_outage(broker, name, monkeypatch):
    answers = threading.Event()

    class Stuck(Producer):
        def send_offsets_to_transaction(self, offsets, *rest):
            if offsets[0].offset and not answers.is_set():
                answers.wait()
            else:
                super().send_offsets_to_transaction(offsets, *rest)

    monkeypatch.setattr(delivery, "Producer", Stuck)
    broker.committed(name, broker.create_topic(name + "x"))  # waits for the coordinator
    sink = writer(broker, name, settings={"message.timeout.ms": "4000"})
    sink.own_number(1)
    with pytest.raises(Unavailable):
        sink.write(Records([name], ["a"], [None]), 1)
    answers.set()
    assert sink.own_number(1) == 0
    assert sink.write(Records([name], ["a"], [None]), 1) == {}
    assert values(broker, name) == ["a"]


def test_an_idle_sink_keeps_its_number_from_expiring(broker, name, monkeypatch):
    monkeypatch.setattr(transactions, "REFRESH_SECS", 0)
    sink = writer(broker, name)
    sink.own_number(1)
    sink.write(Records([name], ["a"], [None]), 1)
    assert broker.committed(f"anybolt-{name}", name) == [1]
    broker.delete_group(f"anybolt-{name}")
    sink.tend()
    assert broker.committed(f"anybolt-{name}", name) == [1]


# read_kafka


@pytest.fixture
def source(broker, name, host_for):
    def start(state=(), directory="one", fresh=False, **options):
        context = {
            "componentid": "in",
            "task->component": {"3": "in"},
            "streams": ["default"],
            "stream->outputfields": {"default": ["value"]},
        }
        settings = {"topic.metadata.refresh.interval.ms": "200"}
        defaults = {"brokers": broker.address, "topics": name, "group": name, "settings": settings}
        directory = {"id": directory, "fresh": fresh}
        return host_for("spout", defaults | options, context, state, directory=directory)

    return start


def numbers(start, stop, partition=0):
    return [(None, str(n), partition) for n in range(start, stop)]


def read_until(host, condition):
    wait_until(lambda: host.next() or condition())
    return [row.values[0] for row in host.emits if not row.reject]


def read_to(host, partition, offset):
    return read_until(host, lambda: host.state.get(partition) == offset)


def save(host):
    """Say that every step counts. Once for each process."""
    host.request("saved", count=sum(step.notify for step in host.steps))


def commit(broker, name, offset):
    consumer = Consumer(broker.settings(group_id=name))
    broker.committed(name, name)  # waits for the coordinator
    consumer.commit(offsets=[TopicPartition(name, 0, offset)], asynchronous=False)
    consumer.close()


def test_state_takes_over_from_the_group_which_then_mirrors_what_is_saved(broker, name, source):
    """The keys in state are a stored format."""
    broker.fill(broker.create_topic(name), numbers(0, 5))
    commit(broker, name, 3)
    host = source()
    assert read_to(host, (name, 0), 5) == ["3", "4"]
    assert host.state == {name: 1, (name, 0): 5}
    host.request("cleanup")
    assert broker.committed(name, name) == [3]

    host = source({name: 1, (name, 0): 1})
    assert read_to(host, (name, 0), 5) == ["1", "2", "3", "4"]
    save(host)
    wait_until(lambda: broker.committed(name, name) == [5])
    assert broker.commits(name, name)[0].metadata.startswith("anybolt one ")
    broker.delete_group(name)
    wait_until(lambda: broker.committed(name, name) == [5])
    host.close()

    assert len(read_to(source(directory="two", fresh=True), (name, 0), 5)) == 5


def test_latest_is_stored_at_once_and_new_partitions_are_read_whole(broker, name, source):
    broker.fill(broker.create_topic(name), numbers(0, 5))
    host = source(start="latest")
    assert read_to(host, (name, 0), 5) == []
    broker.add_partitions(name, 2)
    broker.fill(name, numbers(10, 12, 1))
    assert read_to(host, (name, 1), 2) == ["10", "11"]
    host.close()
    broker.add_partitions(name, 3)
    broker.fill(name, numbers(5, 6) + numbers(20, 21, 2))
    host = source(host.state, start="latest")
    assert sorted(read_until(host, lambda: len(host.emits) == 2)) == ["20", "5"]


@pytest.mark.parametrize("stop_at_end", [False, True])
def test_records_that_retention_took_are_a_dead_letter(broker, name, source, stop_at_end):
    broker.fill(broker.create_topic(name), numbers(0, 8))
    broker.delete_records(name, 0, before=6)
    host = source({name: 1, (name, 0): 2}, start="latest", stop_at_end=stop_at_end)
    assert read_to(host, (name, 0), 8) == ["6", "7"]
    (letter,) = [row for row in host.emits if row.reject]
    assert letter.values == [name, 0, 2, None, None]
    assert "deleted the records from here to offset 5" in letter.reject


def test_an_offset_past_the_end_of_the_log_ends_the_run(broker, name, source):
    broker.fill(broker.create_topic(name), numbers(0, 3))
    assert "it ends at 3, before offset 9" in abort_reason(source({name: 1, (name, 0): 9}))


def test_of_two_directories_on_one_group_the_later_run_ends(broker, name, source):
    broker.fill(broker.create_topic(name), numbers(0, 3))
    first = source()
    read_to(first, (name, 0), 3)
    save(first)
    wait_until(lambda: broker.committed(name, name) == [3])
    second = source(directory="two")
    assert read_to(second, (name, 0), 3) == []
    assert "another state directory left in the group" in second.logs[0]
    save(second)
    assert "give each run its own `group`" in abort_reason(second)
    read_until(first, lambda: "another state directory commits" in "".join(first.logs))


# Whole runs

KILLS = int(os.environ.get("ANYBOLT_TEST_KILLS", "12"))
BOLTS = {
    "split.py": """
        from anybolt_client import Bolt

        class Split(Bolt):
            def process(self, tup):
                for word in tup["value"].split():
                    self.emit([word])

        Split().run()
    """,
    "count.py": """
        from anybolt_client import Bolt

        class Count(Bolt):
            def process(self, tup):
                word = tup["word"]
                self.state[word] = n = self.state.get(word, 0) + 1
                self.emit([word, f"{word} {n}"])

        Count().run()
    """,
}


def count_words(broker, job, **options):
    write_files(job.folder, BOLTS)
    job.topology["state"] = "state"
    job.read_kafka(broker.address, {"parallelism": 2}, **options)
    job.add("split", python="split.py", fields=["word"], stateless=True)
    by_word = [{"from": "split", "grouping": "fields", "by": ["word"]}]
    keys = {"fields": ["key", "value"], "parallelism": 2, "stateless": True, "inputs": by_word}
    job.add("count", python="count.py", **keys)
    job.write_kafka(broker.address, topic=broker.create_topic(job.name + "out", 2))


def assert_counted_once(broker, job, totals):
    expected = Counter(f"{word} {n + 1}" for word, total in totals.items() for n in range(total))
    written = Counter(values(broker, job.name + "out"))
    repeated, missing = written - expected, expected - written
    assert (repeated.total(), missing.total()) == (0, 0), ([*repeated][:9], [*missing][:9])
    assert not job.dead_letters()


def test_a_finite_run_goes_on_from_state_and_leaves_the_group_at_its_end(broker, job):
    broker.fill(broker.create_topic(job.name, 3), [(None, "a b a", n) for n in range(3)])
    count_words(broker, job, stop_at_end=True)
    job.run()
    assert broker.committed(job.name, job.name) == [1, 1, 1]
    commit(broker, job.name, 0)
    broker.fill(job.name, [(None, "b", 1)])
    job.run()
    assert broker.committed(job.name, job.name) == [1, 2, 1]
    job.topology["spouts"]["events"]["parallelism"] = 1
    anybolt("state", "reset", job.save(), "events")
    broker.fill(job.name, [(None, "a", 2)])
    job.run()
    assert_counted_once(broker, job, {"a": 7, "b": 4})

    anybolt("run", job.save(), "--fresh")
    assert set(Counter(values(broker, job.name + "out")).values()) == {2}


def test_tuples_in_doubt_can_be_written_by_one_run_that_is_not_exact(broker, job):
    def run_with(rows, status=0, **options):
        job.read_rows([{"value": value} for value in rows])
        settings = {"message.timeout.ms": "5000"}
        job.write_kafka(broker.address, topic=job.name, settings=settings, **options)
        job.topology["bolts"]["out"]["inputs"] = [{"from": "rows"}]
        return job.run(status)

    job.topology["state"] = "state"
    broker.create_topic(job.name)
    run_with("a")
    broker.delete_topic(job.name)  # and with it the number
    job.configure(max_outage_secs=0.1)
    assert f"cannot write to the topic {job.name}" in run_with("ab", status=1)
    job.topology["config"] = {}
    broker.create_topic(job.name)
    assert "run once with `exact: false`" in run_with("ab", status=1)
    assert "'out' is not exactly once" in run_with("ab", exact=False)
    run_with("abc")
    assert values(broker, job.name) == ["b", "c"]


@pytest.mark.timeout(300 + 30 * KILLS)
def test_each_count_is_written_once_through_kills_and_a_broker_restart(broker, job):
    """ANYBOLT_TEST_KILLS asks for more kills."""
    rng, totals = random.Random(KILLS), Counter()
    broker.create_topic(job.name, 4)
    count_words(broker, job)
    job.configure(workers=2)
    watcher = Consumer(broker.settings(group_id="watcher", fetch_wait_max_ms=10))
    watcher.assign([TopicPartition(job.name + "out", n, 0) for n in range(2)])
    producer = Producer(broker.settings(enable_idempotence=True, linger_ms=0))
    filled = [0] * 4

    def feed(lines, *more):
        for _ in range(lines):
            words = [*(f"w{rng.randrange(50)}" for _ in range(5)), *more]
            totals.update(words)
            filled[partition := rng.randrange(4)] += 1
            producer.produce(job.name, " ".join(words), partition=partition)
        producer.poll(0)

    def get_busy(process, turn):
        """Return when new input has come through, and more is at every stage."""
        feed(20, marker := f"turn{turn}")

        def came_through():
            assert process.poll() is None
            feed(5)
            return any(each.key() == marker.encode() for each in watcher.consume(10_000, 0))

        wait_until(came_through, 180)
        for _ in range(rng.randrange(1, 30)):
            feed(20)
            watcher.consume(10_000, 0.003)

    def kill(process, victim):
        found = wait_until(
            lambda: [p for p, line in job.processes(process).items() if victim in line]
        )
        with suppress(ProcessLookupError):
            os.kill(rng.choice(found), signal.SIGKILL)

    kinds = ["split.py", "count.py", "kafka.spout", "kafka.bolt", "worker_main", "the run"]
    turns = (kinds * KILLS)[:KILLS] + ["the broker"] * (1 + KILLS // 25)
    rng.shuffle(turns)
    while turns:
        with job.started() as process:
            while turns:
                get_busy(process, len(turns))
                if (victim := turns.pop()) == "the run":
                    break
                if victim == "the broker":
                    broker.stop(kill=True)
                    broker.start()
                else:
                    kill(process, victim)
    with job.started() as process:
        get_busy(process, 0)
        assert producer.flush(90) == 0
        wait_until(lambda: broker.committed(job.name, job.name) == filled, 180)
        job.stop(process)
    watcher.close()
    assert_counted_once(broker, job, totals)
    print(f"{KILLS} kills, {totals.total()} counts")
