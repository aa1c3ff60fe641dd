"""read_kafka above a window, with Apache Kafka: under a scripted host, and in whole runs."""

import sys
from collections import Counter
from itertools import count

import pytest
from confluent_kafka import Producer

from anybolt.connectors.kafka.pacing import LEAD_RECORDS
from anybolt.topology.connector import OPTIONS_KEY
from kafka_broker import Broker
from scripted_host import ScriptedHost
from support import wait_until

pytestmark = [pytest.mark.external, pytest.mark.timeout(480)]

CONTEXT = {
    "componentid": "it",
    "task->component": {"3": "it"},
    "stream->outputfields": {"default": ["partition", "offset"]},
}
DEALT = {"directory": {"id": "a"}}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


class Source(ScriptedHost):
    def turn_until(self, condition):
        wait_until(lambda: self.next(100_000) or condition())

    def named_origins(self, key):
        return [name for it in self.of_kind("origins") for name in it.get(key, ())]

    def catch_up(self, *origins):
        """Returns a function that says whether the answer has come."""
        self.request("catch_up", task=3, id=(number := self.asked), origins=origins)
        return lambda: any(it["id"] == number for it in self.of_kind("caught_up"))


@pytest.fixture
def source(broker, job, tmp_path_factory):
    hosts = []

    def start(offer, **options):
        command = [sys.executable, "-m", "anybolt.connectors.kafka.spout"]
        hosts.append(host := Source(tmp_path_factory.mktemp("spout"), command, role="spout"))
        host.launch()
        options |= {"brokers": broker.address, "topics": job.name, "group": job.name}
        offer = {"state": True, "steps": True, "event_time": True, **offer}
        host.greet(CONTEXT, {OPTIONS_KEY: options}, **offer)
        host.restore_and_start([])
        host.request("list_origins")
        host.turn_until(lambda: host.of_kind("origins"))
        return host

    yield start
    for host in hosts:
        print(host.stderr, *host.logs, sep="\n")
        host.close()


def test_partitions_are_listed_first_named_in_emits_and_ended(broker, job, source):
    broker.fill(broker.create_topic(job.name, 3), [(None, "x", n % 2) for n in range(10)])
    host, names = source({}, stop_at_end=True), [f"{job.name}-{n}" for n in range(3)]
    assert host.of_kind("origins")[0]["opened"] == names
    host.turn_until(lambda: host.of_kind("done"))
    assert sorted(host.named_origins("ended")) == names and len(host.emits) == 10
    for emit in host.of_kind("emit"):
        assert {names[number] for number in emit["columns"][0]} == {emit["origin"]}


def test_a_new_partition_is_opened(broker, job, source):
    broker.create_topic(job.name)
    host = source(DEALT, settings={"topic.metadata.refresh.interval.ms": "200"})
    broker.add_partitions(job.name, 2)
    host.turn_until(lambda: host.named_origins("opened") == [f"{job.name}-0", f"{job.name}-1"])


@pytest.mark.parametrize("offer", [{}, DEALT], ids=["member", "dealt"])
def test_a_missing_topic_holds_no_window(source, offer):
    assert source(offer).named_origins("opened") == []


@pytest.mark.parametrize("offer", [{}, DEALT], ids=["member", "dealt"])
def test_catching_up_passes_markers_and_stops_at_an_open_transaction(broker, job, source, offer):
    producer = Producer(broker.settings(transactional_id=broker.create_topic(job.name, 2)))
    producer.init_transactions(90)
    host = source(offer)
    for finish in (producer.commit_transaction, producer.abort_transaction, producer.flush):
        producer.begin_transaction()
        producer.produce(job.name, "x", partition=0)
        producer.flush(60)
        finish(60)
        host.turn_until(lambda: host.emits)
        host.turn_until(host.catch_up(f"{job.name}-0", f"{job.name}-1"))
    assert [row.values for row in host.emits] == [[0, 0]]
    broker.fill(job.name, [(None, "x", 1)] * 50_000)
    is_caught_up = host.catch_up(f"{job.name}-1")
    while not is_caught_up():
        host.next(5000)
    assert len(host.emits) == 50_001


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_revoked_partition_holds_windows_until_it_has_been_read(broker, job, source, is_deleted):
    broker.create_topic(job.name, 2)
    first, second = source({}), source({})
    second.turn_until(lambda: second.named_origins("opened"))
    (moved,) = second.named_origins("opened")
    broker.fill(job.name, [(None, "x", int(moved[-1]))])
    is_caught_up = first.catch_up(moved)
    first.next()
    assert not is_caught_up()
    if is_deleted:
        broker.delete_topic(job.name)
    else:
        second.turn_until(lambda: second.emits)
        second.request("saved", count=sum(step.notify for step in second.steps))
    first.turn_until(is_caught_up)
    assert len(first.named_origins("opened")) == 2 and not first.named_origins("ended")


def test_a_partition_that_is_ahead_waits_and_then_loses_nothing(broker, job, source):
    size = 3 * LEAD_RECORDS
    broker.fill(
        broker.create_topic(job.name, 2), [(None, "x" * 50, n % 2) for n in range(2 * size)]
    )
    host = source({}, stop_at_end=True)
    host.request("behind", task=3, origins=[f"{job.name}-1", f"{job.name}-0"])
    host.turn_until(lambda: host.of_kind("done"))
    rows = [row.values for row in host.emits]
    for number in range(2):
        assert [offset for partition, offset in rows if partition == number] == list(range(size))
    early = Counter(partition for partition, _ in rows[: rows.index([1, size - 20_000])])
    assert early[0] < 1.5 * LEAD_RECORDS


def windowed(job, broker, idle_secs=600, **options):
    job.read_kafka(broker.address, {"fields": ["ts"], "tasks": 2}, scheme="json", **options)
    window = {"time": "ts", "size": 10, "idle_secs": idle_secs, "compute": {"n": "count"}}
    job.use("tens", "window", window)
    job.write_file()
    return lambda: {row["start"]: row["n"] for row in job.rows()}


def events(partition, times):
    return [(None, f'{{"ts": {time}}}', partition) for time in times]


@pytest.mark.parametrize("stop_at_end", [False, True])
def test_a_skewed_backlog_makes_nothing_late(broker, job, stop_at_end):
    logs = [[n // 75 for n in range(150_000)], range(2000), range(1500, 3000), range(0, 3000, 7)]
    broker.create_topic(job.name, len(logs))
    for partition, times in enumerate(logs):
        broker.fill(job.name, events(partition, [*times, 5000]))
    job.topology["state"] = "state"
    counts = windowed(job, broker, stop_at_end=stop_at_end)
    with job.started():
        wait_until(lambda: 2990 in counts())
    expected = Counter(time // 10 * 10 for times in logs for time in times)
    assert counts() | {5000: 4} == expected | Counter({5000: 4}) and not job.dead_letters()


def test_empty_and_quiet_partitions_become_idle(broker, job):
    broker.fill(broker.create_topic(job.name, 3), events(0, [1]) + events(1, range(25)))
    counts, times = windowed(job, broker, idle_secs=0.5), count(25)
    with job.started():
        wait_until(lambda: broker.fill(job.name, events(1, [next(times)])) or 10 in counts())
    assert (counts()[0], counts()[10]) == (11, 10)


def test_a_broker_that_is_down_gives_no_answer_until_it_is_back(broker, job, source):
    broker.create_topic(job.name)
    host = source(DEALT)
    broker.stop(kill=True)
    try:
        is_caught_up = host.catch_up(f"{job.name}-0")
        host.turn_until(lambda: any("cannot reach Kafka" in line for line in host.logs))
        assert not is_caught_up()
    finally:
        broker.start()
    host.turn_until(is_caught_up)
