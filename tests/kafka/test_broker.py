"""read_kafka and write_kafka against Apache Kafka. One module, so that they share one broker."""

import os
import re
import shutil
import signal
import struct
import time
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import pytest
from confluent_kafka import Producer

from anybolt.cluster.discovery import connect
from anybolt.cluster.errors import NotRunningError
from anybolt_bridge.tagged import from_tagged
from kafka_broker import SASL_PASSWORD, Broker, make_certificate
from support import wait_until, write_files

pytestmark = [pytest.mark.external, pytest.mark.timeout(480)]

# Holds the record `slow` until the file `release` exists.
HOLDER = """
    import os, threading, time
    from anybolt_client import Bolt

    class Holder(Bolt):
        auto_ack = False

        def process(self, tup):
            if tup["value"] == "slow":
                threading.Thread(target=self.hold, args=[tup], daemon=True).start()
            else:
                self.pass_on(tup)

        def hold(self, tup):
            while not os.path.exists("release"):
                self.extend(tup)
                time.sleep(0.05)
            self.pass_on(tup)

        def pass_on(self, tup):
            self.emit([tup["partition"], tup["offset"]], anchors=[tup])
            self.ack(tup)

    Holder().run()
"""


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


def numbers(start, stop, *partition):
    return [(None, str(n), *partition) for n in range(start, stop)]


def pairs(messages):
    return [(message.key(), message.value()) for message in messages]


def kill_descendant(job, process, name):
    def find():
        return [pid for pid, line in job.processes(process).items() if name in line]

    os.kill(wait_until(find)[0], signal.SIGKILL)


def test_stop_at_end_shares_the_topics_among_tasks_and_resumes_from_its_commit(broker, job):
    first, second = broker.create_topic(job.name, 3), broker.create_topic(job.name + "b")
    broker.fill(first, [(f"k{n}", f"é{n}", n % 2) for n in range(1000)])
    broker.fill(second, [(None, "other")])
    tasks = {"parallelism": 2, "tasks": 5}
    job.read_kafka(broker.address, tasks, topics=[first, second], stop_at_end=True)
    job.write_file()
    job.run()
    expected = [(first, n % 2, n // 2, f"k{n}", f"é{n}") for n in range(1000)]
    expected.append((second, 0, 0, None, "other"))
    assert list(job.rows()[0]) == ["topic", "partition", "offset", "key", "value"]
    assert sorted(tuple(row.values()) for row in job.rows()) == sorted(expected)
    assert broker.committed(job.name, first) == [500, 500, 0]

    broker.fill(first, [(None, "new", 2)])
    job.run()
    assert [row["value"] for row in job.rows()[1001:]] == ["new"]


@pytest.mark.parametrize(
    "settings", [{}, {"partition.assignment.strategy": "range"}, {"group.protocol": "consumer"}]
)
def test_latest_skips_the_past_but_not_what_comes_while_the_run_is_down(broker, job, settings):
    broker.fill(broker.create_topic(job.name), numbers(0, 10))
    job.read_kafka(broker.address, start="latest", settings=settings)
    job.write_file()
    with job.started() as process:
        wait_until(lambda: broker.committed(job.name, job.name) == [10])
        job.stop(process)
    broker.fill(job.name, numbers(10, 13))
    with job.started() as process:
        wait_until(lambda: 12 in job.offsets())
        job.stop(process)
    assert job.offsets() == {10, 11, 12}
    assert broker.committed(job.name, job.name) == [13]


def test_a_slow_record_is_not_committed_over_and_comes_again_after_a_crash(broker, job):
    broker.fill(broker.create_topic(job.name), numbers(0, 5))
    job.read_kafka(broker.address, settings={"topic.metadata.refresh.interval.ms": "200"})
    job.python_bolt(HOLDER, ["partition", "offset"])
    job.write_file()
    with job.started():
        wait_until(lambda: broker.committed(job.name, job.name) == [5])
        broker.fill(job.name, [(None, "slow"), *numbers(6, 100)])
        wait_until(lambda: 99 in job.offsets())
        broker.add_partitions(job.name, 2)  # its first commit is later than all the acks above
        wait_until(lambda: broker.committed(job.name, job.name)[1] == 0)
        assert broker.committed(job.name, job.name) == [5, 0]
    assert 5 not in job.offsets()
    (job.folder / "release").touch()
    with job.started():
        wait_until(lambda: broker.committed(job.name, job.name) == [100, 0])
    assert job.offsets() == set(range(100))


def test_commits_pass_transaction_markers_aborts_tombstones_and_skipped_records(broker, job):
    producer = Producer(broker.settings(transactional_id=broker.create_topic(job.name)))
    producer.init_transactions(90)
    for values, commit in [(["a", None], True), (["gone"], False), (["skip", "b"], True)]:
        producer.begin_transaction()
        for value in values:
            producer.produce(job.name, value, "k")
        producer.flush(60)
        (producer.commit_transaction if commit else producer.abort_transaction)(60)
    scheme = "def read(key, value): return None if value == b'skip' else {'size': len(value or '')}"
    write_files(job.folder, {"scheme.py": scheme})
    job.read_kafka(broker.address, {"fields": ["offset", "size"]}, scheme="scheme.py:read")
    job.write_file()
    with job.started():
        wait_until(lambda: broker.committed(job.name, job.name) == [8])
    assert [tuple(row.values()) for row in job.rows()] == [(0, 1), (1, 0), (6, 1)]


def test_commits_pass_the_gaps_of_a_compacted_topic(broker, job):
    config = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
    broker.create_topic(job.name, config=config)
    broker.fill(job.name, [("first", "x"), *((f"k{n % 3}", str(n)) for n in range(300))])

    def compacted():
        broker.fill(job.name, [("last", "x")])  # the newest segment is never compacted
        return broker.read(job.name)[1].offset() == 298

    wait_until(compacted)
    job.read_kafka(broker.address, stop_at_end=True)
    job.write_file()
    job.run()
    assert sorted(job.offsets())[:4] == [0, 298, 299, 300]
    assert broker.committed(job.name, job.name) == [broker.read(job.name)[-1].offset() + 1]


def test_an_ack_for_a_revoked_partition_is_ignored(broker, job, other_job):
    broker.fill(broker.create_topic(job.name, 2), [(None, "a", 0), (None, "a", 1)])
    for each in (job, other_job):
        each.read_kafka(broker.address, topics=[job.name], group=job.name)
        each.python_bolt(HOLDER, ["partition", "offset"])
        each.write_file()
    with job.started() as first:
        wait_until(lambda: broker.committed(job.name, job.name) == [1, 1])
        broker.fill(job.name, [(None, value, at) for at in (0, 1) for value in ("slow", "b")])
        wait_until(lambda: len(job.rows()) == 4)
        with other_job.started():
            (taken_over,) = wait_until(other_job.rows)
            moved = taken_over["partition"]
            assert taken_over["offset"] == 2
            (job.folder / "release").touch()
            wait_until(lambda: len(job.rows()) == 6)
            wait_until(lambda: broker.committed(job.name, job.name)[1 - moved] == 3)
            job.stop(first)
            assert broker.committed(job.name, job.name)[moved] == 1
            (other_job.folder / "release").touch()
            wait_until(lambda: broker.committed(job.name, job.name) == [3, 3])


def test_back_pressure_may_outlast_the_poll_interval(broker, job):
    broker.fill(broker.create_topic(job.name), [(None, "slow"), *numbers(1, 60_000)])
    job.configure(max_spout_pending=1)
    settings = {"max.poll.interval.ms": "6000"}
    job.read_kafka(broker.address, settings=settings)
    job.python_bolt(HOLDER, ["partition", "offset"])
    job.write_file()
    with job.started():
        wait_until(lambda: broker.committed(job.name, job.name) == [0])
        members = broker.members(job.name)
        assert list(members.values()) == [[0]]
        time.sleep(8)  # the passing of time is what is tested
        assert broker.members(job.name) == members
        (job.folder / "release").touch()
        wait_until(lambda: len(job.rows()) > 100)
    assert "MAXPOLL" not in job.log


def test_a_paused_partition_resumes_with_no_gap_and_no_repeat(broker, job):
    broker.fill(broker.create_topic(job.name), numbers(0, 70_000))
    stall = """
        import time
        from anybolt_client import Bolt

        class Stall(Bolt):
            def process_columns(self, batch):
                if 0 in batch.column("offset"):
                    time.sleep(2.5)
                self.emit_columns([batch.column("offset")])

        Stall().run()
    """
    job.read_kafka(broker.address, stop_at_end=True)
    job.python_bolt(stall, ["offset"])
    job.write_file()
    job.run()
    assert [row["offset"] for row in job.rows()] == list(range(70_000))


def test_a_cap_on_pending_records_does_not_block_their_retries(broker, job):
    broker.fill(broker.create_topic(job.name), numbers(0, 12))
    flaky = """
        from anybolt_client import Bolt, NeverRetry

        class Flaky(Bolt):
            seen = set()

            def process(self, tup):
                if tup["offset"] == 7:
                    raise NeverRetry("poison")
                if tup["offset"] not in self.seen:
                    self.seen.add(tup["offset"])
                    raise RuntimeError("once")
                self.emit([tup["offset"]])

        Flaky().run()
    """
    job.configure(max_spout_pending=3)
    job.read_kafka(broker.address, stop_at_end=True)
    job.python_bolt(flaky, ["offset"])
    job.write_file()
    job.run(status=1)
    assert job.offsets() == set(range(12)) - {7}
    assert [letter["tuple"] for letter in job.dead_letters()] == [[job.name, 0, 7, None, "7"]]
    assert broker.committed(job.name, job.name) == [12]


def test_an_unreadable_record_is_a_dead_letter_with_its_bytes_and_place(broker, job):
    records = [("a", '{"user": "ann", "n": 1}'), (b"\xfe", b"\xff{"), ("c", None)]
    broker.fill(broker.create_topic(job.name), records)
    job.read_kafka(broker.address, {"fields": ["user", "value"]}, scheme="json", stop_at_end=True)
    job.write_file()
    job.run(status=1)
    first = {"user": "ann", "value": {"user": "ann", "n": 1}}
    assert job.rows() == [first, {"user": None, "value": None}]
    (letter,) = job.dead_letters()
    assert from_tagged(letter["tuple"]) == [job.name, 0, 1, b"\xfe", b"\xff{"]
    assert broker.committed(job.name, job.name) == [3]


@pytest.mark.parametrize("is_member", [False, True])
def test_a_group_whose_offset_retention_has_passed_gets_a_dead_letter(broker, job, is_member):
    broker.fill(broker.create_topic(job.name), numbers(0, 2))
    job.read_kafka(broker.address, stop_at_end=True)
    job.write_file()
    job.run()
    broker.fill(job.name, numbers(2, 8))
    broker.delete_records(job.name, 0, before=6)
    if is_member:
        job.read_kafka(broker.address, start="latest")
        with job.started():
            wait_until(lambda: job.dead_letters() and 7 in job.offsets())
    else:
        job.read_kafka(broker.address, stop_at_end=True, start="latest")
        job.run(status=1)
    (letter,) = job.dead_letters()
    assert letter["tuple"][:3] == [job.name, 0, 2] and "may have been missed" in letter["reason"]
    assert job.offsets() == {0, 1, 6, 7}


def test_a_missing_topic_ends_a_finite_run_by_name(broker, job):
    job.read_kafka(broker.address, stop_at_end=True)
    job.write_file()
    assert f"cannot read the topic {job.name}" in job.run(status=1)


def test_an_endless_run_waits_for_its_topics_under_the_newer_group_protocol(broker, job):
    settings = {"topic.metadata.refresh.interval.ms": "200"}
    job.read_kafka(broker.address, settings=settings | {"group.protocol": "consumer"})
    quick = {"topic.metadata.propagation.max.ms": "200"}
    job.write_kafka(broker.address, topic=job.name + "out", settings=settings | quick)
    with job.started() as process:
        wait_until(lambda: broker.members(job.name))
        broker.fill(broker.create_topic(job.name), numbers(0, 3))
        wait_until(lambda: f"cannot write to the topic {job.name}out" in job.log)
        broker.create_topic(job.name + "out")
        wait_until(lambda: broker.committed(job.name, job.name) == [3])
        job.stop(process)
    assert len(broker.read(job.name + "out")) == 3 and not job.dead_letters()


@pytest.mark.parametrize("keys", [{}, {"state": "state"}], ids=["at least once", "exact"])
def test_only_the_records_that_can_never_be_written_are_dead_letters(broker, job, keys):
    job.topology |= keys
    small = broker.create_topic(job.name, config={"max.message.bytes": 2000})
    rows = [{"to": small, "key": f"k{n}", "value": "v" * 10} for n in range(300)]
    rows[100]["value"] = "x" * 5000  # the broker refuses this
    rows[150]["value"] = "y" * 2_000_000  # and librdkafka this
    rows[200]["to"] = "no such/name"
    rows[250]["to"] = "missing"
    rows[260]["value"], rows[261]["value"], rows[262]["value"] = {"a": [1]}, None, ""
    job.read_rows(rows)
    settings = {"queue.buffering.max.messages": "50", "topic.metadata.propagation.max.ms": "500"}
    job.write_kafka(broker.address, topic_field="to", settings=settings)
    job.run(status=1)
    reasons = {letter["tuple"][1]: letter["reason"] for letter in job.dead_letters()}
    assert reasons.keys() == {"k100", "k150", "k200", "k250"}
    assert "too large" in reasons["k100"] and "too large" in reasons["k150"]
    assert "cannot be a topic" in reasons["k200"] and "missing" in reasons["k250"]
    expected = {row["key"].encode(): b"v" * 10 for row in rows if row["key"] not in reasons}
    expected |= {b"k260": b'{"a":[1]}', b"k261": None, b"k262": b""}
    assert sorted(pairs(broker.read(small))) == sorted(expected.items())


def test_a_secret_logs_in_over_tls_and_reaches_no_log_command_line_or_other_bolt(broker, job):
    broker.fill(broker.create_topic(job.name), numbers(0, 1))
    output = broker.create_topic(job.name + "out")
    settings = broker.sasl_settings() | {
        "sasl.password": "${KAFKA_PASSWORD}",
        "debug": "security,conf,broker",
    }
    spy = """
        import os
        from anybolt_client import Bolt

        class Spy(Bolt):
            def process(self, tup):
                self.emit([repr([dict(os.environ), self.storm_conf, self.context])])

        Spy().run()
    """
    job.read_kafka(broker.sasl_address, settings=settings)
    job.python_bolt(spy, ["value"])
    job.write_kafka(broker.sasl_address, topic=output, settings=settings)
    with job.started(env=os.environ | {"KAFKA_PASSWORD": SASL_PASSWORD}) as process:
        seen = wait_until(lambda: broker.read(output))[0].value().decode()
        command_lines = " ".join(job.processes(process).values())
        job.stop(process)
    assert "topology.name" in seen and "kafka.spout" in command_lines and "SASL" in job.log
    assert SASL_PASSWORD not in seen + command_lines + job.log

    log = job.run(status=1, env=os.environ | {"KAFKA_PASSWORD": "not-the-password"})
    assert "refuses the credentials" in log and "not-the-password" not in log

    del settings["debug"]
    settings["ssl.ca.location"] = str(make_certificate(job.folder)[0])
    warnings = [rf"{name}\[\d\]: cannot reach .*certificate verify" for name in ("events", "out")]
    with job.started(env=os.environ | {"KAFKA_PASSWORD": SASL_PASSWORD}):
        wait_until(lambda: all(re.search(warning, job.log) for warning in warnings))
    assert SASL_PASSWORD not in job.log


def commits_of(broker, group):
    """(time, partition, offset) of every commit, from the broker's own log of them."""
    for message in broker.read("__consumer_offsets"):
        version, size = struct.unpack_from(">hh", message.key())
        if version < 2 and message.key()[4 : 4 + size] == group.encode():
            partition, offset = message.key()[-4:], message.value()[2:10]
            yield message.timestamp()[1], int.from_bytes(partition), int.from_bytes(offset)


def test_nothing_is_lost_or_committed_early_through_kills_and_a_broker_restart(broker, job):
    partitions, each = 4, 10_000
    broker.create_topic(job.name, partitions)
    output = broker.create_topic(job.name + "out", 2, {"message.timestamp.type": "LogAppendTime"})
    shutil.copy(Path(__file__).with_name("relay.js"), job.folder)
    job.read_kafka(broker.address, {"parallelism": 2})
    job.add("relay", command="node relay.js", fields=["key", "value"], stateless=True)
    job.write_kafka(broker.address, topic=output)
    filled = 0

    def get_busy():
        """Add a stage of records, and return when they flow. The slow ones are then in flight."""
        nonlocal filled
        places = [(p, n) for n in range(filled, filled + each) for p in range(partitions)]
        broker.fill(job.name, [(None, f"{p}:{n}", p) for p, n in places])
        wait_until(lambda: max(at or 0 for at in broker.committed(job.name, job.name)) > filled)
        filled += each

    with job.started() as process:
        for victim in ("relay.js", "kafka.spout", "kafka.bolt"):
            get_busy()
            kill_descendant(job, process, victim)
        get_busy()
    with job.started() as process:
        get_busy()
        broker.stop(kill=True)
        broker.start()
        wait_until(lambda: broker.committed(job.name, job.name) == [filled] * partitions, 240)
        job.stop(process)

    assert filled * partitions == 200_000
    arrived = {}
    for message in broker.read(output):
        assert message.key() == message.value()
        place, at = message.key().decode(), message.timestamp()[1]
        arrived[place] = min(at, arrived.get(place, at))
    assert len(arrived) == 200_000 and not job.dead_letters()
    finished_by = [
        [0, *accumulate((arrived[f"{p}:{n}"] for n in range(filled)), max)]
        for p in range(partitions)
    ]
    commits = list(commits_of(broker, job.name))
    assert sum(offset % each != 0 for _, _, offset in commits) >= partitions
    for at, partition, offset in commits:
        assert finished_by[partition][offset] <= at


def test_a_broker_that_is_down_is_an_outage_and_not_poison(broker, job):
    broker.create_topic(job.name)
    job.configure(message_timeout_secs=2, max_retries=0)
    job.read_rows([{"value": str(n)} for n in range(1000)])
    job.write_kafka(broker.address, topic=job.name, settings={"message.timeout.ms": "5000"})
    broker.stop(kill=True)
    with job.started() as process:
        try:
            wait_until(lambda: "outage" in job.log)
        finally:
            broker.start()
        assert process.wait(120) == 0
    assert f"cannot reach Kafka at {broker.address}" in job.log
    assert "timed out" not in job.log and not job.dead_letters()
    assert {int(value) for _, value in pairs(broker.read(job.name))} == set(range(1000))


@pytest.mark.parametrize("keys", [{}, {"state": "state"}])
def test_lag_rises_while_the_consumer_is_paused_and_returns_to_zero(broker, job, keys):
    def lag():
        with suppress(NotRunningError), connect("t") as control:
            return control.overview().lags["events"].records

    broker.fill(broker.create_topic(job.name, 3), numbers(0, 10))
    job.read_kafka(broker.address, {"tasks": 2} if keys else {})
    job.write_file()
    job.topology |= keys
    with job.started():
        wait_until(lambda: len(job.rows()) == 10 and lag() == 0)
        with connect("t") as control:
            control.deactivate()
            broker.fill(job.name, numbers(0, 50_000, 0))  # more than a task fetches ahead
            wait_until(lambda: lag() == 50_000)
            broker.fill(job.name, numbers(0, 7, 0) + numbers(0, 3, 1))
            wait_until(lambda: lag() == 50_010)
            control.activate()
        wait_until(lambda: lag() == 0)
