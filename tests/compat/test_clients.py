"""Other people's Storm clients, as their registries ship them."""

import random
import shutil
from collections import Counter

import pytest

import third_party
from support import wait_until

pytestmark = pytest.mark.external

CLIENTS = [
    *("pystorm", "pystorm msgpack", "streamparse", "streamparse msgpack"),
    *("pyleus", "storm.py", "storm.js", "storm.rb"),
]
RELAY = """
    class Relay(Bolt):
        def process_columns(self, batch):
            self.emit_columns(batch.columns)
    Relay().run()
"""


def make_lines():
    choose = random.Random(5).choices
    words = ["end", 'q"\\', "é😀", "日本語", "__proto__", "1", *(f"w{n}" for n in range(40))]
    lines = [" ".join(choose(words, k=6)) for _ in range(300)]
    return [*lines[:150], "doomed line", "long" * 50_000, *lines[150:]]


LINES = make_lines()


@pytest.fixture(autouse=True)
def libraries_and_lines(project):
    for library in third_party.storm_multilang().glob("storm.*"):
        shutil.copy(library, project.folder)
    (project.folder / "lines.txt").write_text("".join(f"{line}\n" for line in LINES), "utf-8")


def component(client, role):
    library, _, dialect = client.partition(" ")
    match library:
        case "pystorm":
            command = [third_party.pystorm_python(), "with_pystorm.py"]
        case "streamparse":
            runner = [third_party.streamparse_python(), "-m", "streamparse.run"]
            command = [*runner, "--serializer", dialect or "json", f"with_pystorm.{role}"]
        case "pyleus":
            config = ["--pyleus-config", '{"serializer": "json"}']
            command = [third_party.pyleus_python(), "with_pyleus.py", *config]
        case _:
            interpreter = {"storm.py": "python3", "storm.js": "node", "storm.rb": "ruby"}[library]
            command = [interpreter, f"with_{library}"]
    keys = {"command": list(map(str, command)), "env": {"ROLE": role, "LIBRARY": library}}
    return keys | ({"dialect": dialect} if dialect else {})


def run_until_all_is_acked(project):
    """A classic spout cannot say that it is done."""

    def is_over():
        acks = [verdict for verdict, _ in project.records("verdicts") if verdict == "ack"]
        return len(acks) >= len(LINES) or process.poll() is not None

    with project.started() as process:
        wait_until(is_over)
        process.terminate()
        assert process.wait() == 0, project.log


@pytest.mark.parametrize("client", CLIENTS)
def test_the_word_count_is_exact_and_a_failed_line_is_replayed(project, client):
    project.configure(message_timeout_secs=150)
    project.spout("lines", fields=["line"], **component(client, "Lines"))
    project.bolt("relay", RELAY, fields=["line"])
    project.bolt("split", fields=["word"], **component(client, "Split"))
    by_word = [{"from": "split", "grouping": "fields", "by": ["word"]}]
    project.bolt(
        "count", fields=["word", "total"], tasks=2, inputs=by_word, **component(client, "Count")
    )
    project.sink()
    run_until_all_is_acked(project)
    totals = {record["word"]: record["total"] for record in project.records("out")}
    assert totals == Counter(" ".join(LINES).split())
    expected = [["ack", number] for number in range(len(LINES))]
    assert sorted(project.records("verdicts")) == [*expected, ["fail", LINES.index("doomed line")]]


@pytest.mark.parametrize("client", ["pystorm", "streamparse msgpack"])
def test_an_exception_that_ends_a_pystorm_bolt_is_shown_and_loses_nothing(project, client):
    project.lines(20)
    project.bolt("raising", fields=["line"], stateless=True, **component(client, "Raising"))
    project.sink()
    assert "five is bad" in project.run()
    assert set(project.output()) == {str(n) for n in range(20)}


def test_pystorms_batching_bolt_gets_the_ticks_that_it_needs_to_finish(project):
    project.configure(tick_tuple_freq_secs=100, message_timeout_secs=150)
    project.lines(50)
    project.bolt("batching", fields=["size"], **component("pystorm", "Batching"))
    project.sink()
    project.run()
    assert sum(project.output()) == 50


def emit_directly(project, client, **keys):
    project.lines(5)
    project.bolt("direct", fields=["line"], stateless=True, **component(client, "Direct"), **keys)
    project.sink(inputs=[{"from": "direct", "grouping": "direct"}])


def check_log_comes_to_hold(project, text):
    with project.started() as process:
        wait_until(lambda: text in project.log or process.poll() is not None)
    assert text in project.log


@pytest.mark.parametrize(
    ("client", "waits"),
    [("pyleus", True), ("storm.py", True), ("storm.js", False), ("storm.rb", False)],
)
def test_each_client_can_emit_directly(project, client, waits):
    emit_directly(project, client, **{"direct_task_ids": True} if waits else {})
    project.run()
    assert project.output() == list("01234")


@pytest.mark.parametrize("client", ["pyleus", "storm.py"])
def test_a_client_that_waits_for_task_ids_has_the_option_named(project, client):
    emit_directly(project, client, config={"topology.subprocess.timeout.secs": 1})
    check_log_comes_to_hold(project, "set `direct_task_ids: true`")


def test_a_client_that_crashes_on_task_ids_has_the_option_named(project):
    emit_directly(project, "storm.js", direct_task_ids=True)
    check_log_comes_to_hold(project, "remove `direct_task_ids`")


def test_a_spout_that_never_answers_activate_has_the_option_named(project):
    config = {"topology.subprocess.start.timeout.secs": 6}
    project.spout("lines", fields=["line"], config=config, **component("storm.js", "OldLines"))
    check_log_comes_to_hold(project, "set `send_activate: false`")


def test_that_spout_runs_without_activate(project):
    old = component("storm.js", "OldLines")
    project.spout("lines", fields=["line"], send_activate=False, **old)
    project.sink()
    run_until_all_is_acked(project)
    assert project.output() == LINES[::-1]
