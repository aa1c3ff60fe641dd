"""Mistakes that show with no broker."""

import os
import re
import socket

import pytest

from anybolt.topology.loader import load_topology
from anybolt.topology.problems import TopologyError
from support import REPO, write_files


@pytest.fixture
def nobody():
    """An address of ours where nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def problems(job):
    with pytest.raises(TopologyError) as caught:
        load_topology(job.save())
    return "\n".join(map(str, caught.value.problems))


@pytest.mark.parametrize(
    ("read", "write", "message"),
    [
        ({"settings": {"enable.auto.commit": True}}, {}, "remove enable.auto.commit"),
        ({"settings": {"topic.auto.commit.enable": "1"}}, {}, "not yet acked"),
        ({"settings": {"group.id": "g"}}, {}, "use the option `group`"),
        ({"topics": "a,b"}, {}, "list several as [a, b]"),
        ({"scheme": "jsno"}, {}, "`json`"),
        ({"scheme": "gone.py:read"}, {}, "there is no file gone.py"),
        ({"keys": {"fields": ["value", "user"]}}, {}, "no field 'user'"),
        ({}, {"settings": {"acks": 0}}, "remove acks"),
        ({}, {"settings": {"request.required.acks": 1}}, "before their records are safe"),
        ({}, {"topic_field": "topic"}, "either `topic`"),
        ({}, {"number_topic": "a b"}, "cannot be a topic"),
        ({}, {"settings": {"transactional.id": "x"}}, "`id_prefix`"),
        ({}, {"topic": None}, "either `topic`"),
        ({}, {"key": "user"}, "events has no field 'user'"),
        ({"keys": {"fields": ["key"]}}, {}, "events has no field 'value'"),
    ],
)
def test_validation_names_the_mistake(job, read, write, message):
    job.read_kafka("b:1", **read)
    job.write_kafka("b:1", **{"topic": "out"} | write)
    assert message in problems(job)


def test_safe_values_of_those_settings_are_allowed(job):
    job.read_kafka("b:1", settings={"enable.auto.commit": False})
    job.write_kafka(["b:1", "b:2"], topic="out", settings={"acks": "all", "linger.ms": 5})
    assert load_topology(job.save()).components["out"].options["settings"]["linger.ms"] == "5"


def test_only_an_exact_sink_needs_idempotence(job):
    job.read_kafka("b:1")
    job.write_kafka("b:1", topic="out", settings={"enable.idempotence": False})
    load_topology(job.save())
    job.topology["state"] = "state"
    assert "or set `exact: false`" in problems(job)


def test_a_missing_extra_is_named(job, monkeypatch):
    monkeypatch.setattr("anybolt.connectors.kafka.spec.find_spec", lambda name: None)
    job.read_kafka("b:1")
    job.write_file()
    assert "pip install 'anybolt[kafka]'" in problems(job)


def test_validation_shows_no_secret(job):
    job.read_kafka("me:hunter2@b:1", settings={"sasl.password": "hunter2", "group.id": "hunter2"})
    job.write_file()
    shown = problems(job)
    assert "HOST:PORT" in shown and "hunter2" not in shown


def test_a_setting_that_librdkafka_refuses_ends_the_run_and_shows_no_secret(job, nobody):
    job.read_kafka(
        nobody, settings={"sasl.password": "${SECRET}", "security.protocol": "${SECRET}"}
    )
    job.write_file()
    log = job.run(status=1, env=os.environ | {"SECRET": "hunter2"})
    assert "librdkafka refuses `settings`" in log and "security.protocol" in log
    assert "hunter2" not in log


def test_a_finite_run_gives_up_on_a_broker_that_cannot_be_read(job, nobody):
    job.configure(max_outage_secs=0.5)
    job.read_kafka(nobody, stop_at_end=True)
    job.write_file()
    log = job.run(status=1)
    assert f"cannot reach Kafka at {nobody}" in log and "topology.max.outage.secs" in log


@pytest.mark.parametrize("keys", [{}, {"state": "state"}], ids=["at least once", "exact"])
def test_a_finite_run_gives_up_on_a_broker_that_cannot_be_written(job, nobody, keys):
    job.topology |= keys
    job.configure(max_outage_secs=0.5)
    job.read_rows([{"value": "a"}])
    job.write_kafka(
        nobody,
        topic="out",
        settings={"delivery.report.only.error": True, "message.timeout.ms": "200"},
    )
    log = job.run(status=1)
    assert f"cannot reach Kafka at {nobody}" in log and not job.dead_letters()


def test_the_manuals_example_is_valid(tmp_path):
    example = re.search(r"```yaml\n(.*?)```", (REPO / "docs" / "kafka.md").read_text(), re.DOTALL)[
        1
    ]
    write_files(tmp_path, {"t.yaml": example, "enrich.py": ""})
    components = load_topology(tmp_path / "t.yaml").components
    assert {each.use for each in components.values()} == {"read_kafka", "write_kafka", None}
