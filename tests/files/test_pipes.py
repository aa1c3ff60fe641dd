import os
import resource

import pytest

from anybolt.connectors.files.output import Output


@pytest.fixture
def stdin(monkeypatch):
    """The two ends of the run's standard input."""
    read, write = os.pipe()
    monkeypatch.setenv("ANYBOLT_STDIN_FD", str(read))
    with open(read, "rb", buffering=0) as reader, open(write, "wb", buffering=0) as writer:
        yield reader, writer


def test_standard_input_gives_each_line_as_it_comes_and_then_ends(start, stdin):
    reader, writer = stdin
    task = start("-")
    assert task.lines() == []
    writer.write(b"a\nb")
    assert task.lines() == ["a"]
    assert not task.reader.exhausted
    assert os.get_blocking(reader.fileno())
    writer.close()
    assert task.lines() == ["b"]
    assert task.reader.exhausted


def test_a_stop_hands_over_what_was_read_and_leaves_the_pipe_at_a_line_start(start, stdin):
    reader, writer = stdin
    task = start("-")
    writer.write(b"a\nb\nha")
    assert task.lines(1) == ["a"]
    writer.write(b"lf\nunread\n")
    assert [piece.columns for piece in task.reader.take_unrepeatable()] == [[["b"]], [["half"]]]
    assert reader.read(100) == b"unread\n"


def test_a_slow_topology_leaves_its_backlog_in_the_pipe(start, stdin):
    reader, writer = stdin
    writer.write(b"line\n" * 1000)
    assert start("-").lines(1) == ["line"]
    assert len(reader.read(5000)) > 4900


def test_one_task_alone_reads_standard_input(start, stdin):
    tasks = [start("-", share=(index, 3)) for index in range(3)]
    stdin[1].write(b"a\n")
    assert sorted(task.lines() for task in tasks) == [[], [], ["a"]]
    assert sum(task.reader.exhausted for task in tasks) == 2


@pytest.mark.parametrize("follow", [False, True])
def test_a_fifo_waits_for_a_writer_and_when_followed_for_the_next(start, follow):
    os.mkfifo("fifo")
    task = start("fifo", follow=follow)
    for line in ["a", "b"] if follow else ["a"]:
        assert task.lines() == []
        assert not task.reader.exhausted
        with open("fifo", "w") as writer:
            writer.write(line)
        assert task.lines() == [line]
    assert task.reader.exhausted != follow


@pytest.fixture
def crowded():
    """Takes every descriptor that select can wait on, as following a thousand files does."""
    limits = soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    taken = [os.open(os.devnull, os.O_RDONLY) for _ in range(1024)]
    yield
    for descriptor in taken:
        os.close(descriptor)
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_pipes_work_beside_a_thousand_open_files(start, crowded):
    os.mkfifo("fifo")
    task = start("fifo")
    output = Output("fifo", lambda: None, sync=False)
    output.write(b"a\nb")
    assert task.lines() == ["a"]
    output.close()
    assert task.lines() == ["b"]
    assert task.reader.exhausted
