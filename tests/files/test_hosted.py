"""What read_file and write_file say to their host."""

import sys

import pytest

from anybolt.topology.connector import OPTIONS_KEY
from scripted_host import ScriptedHost

CONTEXT = {
    "componentid": "it",
    "task->component": {"3": "it"},
    "stream->outputfields": {"default": ["line"]},
    "stream->target->grouping": {"default": {"next": {"type": "ALL"}}},
    "source->stream->fields": {"up": {"default": ["line"]}},
}


@pytest.fixture
def launch(tmp_path):
    hosts = []

    def launch(role, options, **offer):
        command = [sys.executable, "-m", f"anybolt.connectors.files.{role}"]
        hosts.append(host := ScriptedHost(tmp_path, command, role=role))
        host.launch()
        host.greet(CONTEXT, {OPTIONS_KEY: options}, state=True, steps=True, **offer)
        host.restore_and_start(())
        return host

    yield launch
    for host in hosts:
        host.close()


@pytest.fixture
def sink(launch):
    def sink(name="a-0", acked=0, last=0, **options):
        options = {"path": "out", "format": "text"} | options
        return launch("bolt", options, sinks={"3": {"id": name, "acked": acked, "last": last}})

    return sink


def deliver(host, lines, number, after=None):
    """Returns each row's verdict."""
    first = host.sent + 1
    after = number - 1 if after is None else after
    host.send_rows([[line] for line in lines], number=number, after=after)
    host.until(lambda: len(host.acked) + len(host.fails) == host.sent)
    fails = [host.fails.get(serial) for serial in range(first, host.sent + 1)]
    return [(it.get("kind", "retry"), bool(it.get("alone"))) if it else "ack" for it in fails]


NEVER, AGAIN = ("never", True), ("retry", False)


def test_bad_rows_are_refused_at_once_and_no_row_is_written_past_one(sink, tmp_path):
    host = sink()
    verdicts = deliver(host, ["a", "two\nlines", "b", "two\nmore", "c"], 1)
    assert verdicts == ["ack", NEVER, AGAIN, NEVER, AGAIN]
    assert deliver(host, ["d"], 6) == [AGAIN]
    assert (tmp_path / "out").read_text() == "a\n"
    assert deliver(host, ["b"], 3, after=1) + deliver(host, "cd", 5, after=3) == ["ack"] * 3
    assert (tmp_path / "out").read_text() == "a\nb\nc\nd\n"


def test_two_processes_of_one_task_write_each_row_once(sink, tmp_path):
    old, new = sink(), sink()
    for host, lines, number in [(old, "ab", 1), (new, "abc", 1), (old, "cd", 3), (new, "d", 4)]:
        assert deliver(host, lines, number) == ["ack"] * len(lines)
    assert deliver(new, ["written\nin another format"], 4) == ["ack"]
    assert (tmp_path / "out").read_text() == "a\nb\nc\nd\n"


def test_a_sink_that_is_ahead_of_its_state_directory_ends_the_run(sink):
    deliver(sink(), "abc", 1)
    with pytest.raises(
        EOFError, match=r"out already has tuple 3 .* only 2, so it is an older copy"
    ):
        sink(last=2)


@pytest.mark.parametrize("options", [{"exact": False}, {"path": "/dev/null"}])
def test_a_writer_that_cannot_be_exact_declines_numbers(sink, tmp_path, options):
    assert not sink(**options).reply["anybolt"].get("exact")
    assert not list(tmp_path.glob(".*numbers"))


def test_without_checkpoints_new_lines_are_noted_in_a_step_before_the_one_that_has_them(
    launch, tmp_path
):
    host = launch("spout", {"path": "in", "follow": True})
    (tmp_path / "in").write_text("a\n")
    while not any(step.notify for step in host.steps):
        host.next()
    assert not host.emits
    assert host.state[1]["due"] == 2, "the state must say that lines are due"
    host.request("saved", count=1)
    assert host.steps[-1].values == [["a"]]
