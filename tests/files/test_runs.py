"""read_file and write_file under `anybolt run`."""

import json
import os
import resource
import signal
import subprocess
from contextlib import contextmanager

import pytest

from support import ANYBOLT, anybolt, read_jsonl, wait_until, write_files

# Kills the spout's first process.
KILLER = """
    import os, pathlib, signal
    from anybolt_client import Bolt

    class Killer(Bolt):
        def process(self, tup):
            if tup.values[0] == "kill" and not os.path.exists("killed"):
                pathlib.Path("killed").touch()
                os.kill(int(pathlib.Path("pid").read_text()), signal.SIGKILL)
            self.emit(tup.values)

    Killer().run()
"""
NOTE_PID = "import os, pathlib; pathlib.Path('pid').write_text(str(os.getpid()))"


@pytest.fixture
def topology(tmp_path):
    def write(read, write=None, spout=None, sink=None, bolt=None, **top):
        source = {"use": "read_file", "with": read, **(spout or {})}
        output = {"use": "write_file", "with": write or {"path": "out"}, **(sink or {})}
        bolts = {"sink": output | {"inputs": [{"from": "middle" if bolt else "source"}]}}
        if bolt:
            write_files(tmp_path, {"bolt.py": bolt, "site/sitecustomize.py": NOTE_PID})
            source["env"] = {"PYTHONPATH": str(tmp_path / "site")}
            middle = {"python": "bolt.py", "fields": ["line"], "inputs": [{"from": "source"}]}
            bolts["middle"] = middle
        path = tmp_path / "t.yaml"
        path.write_text(
            json.dumps({"name": "t", "spouts": {"source": source}, "bolts": bolts} | top)
        )
        return path

    return write


@contextmanager
def running(path, **options):
    with (
        open(path.parent / "log", "w") as log,
        subprocess.Popen([*ANYBOLT, "run", path], stderr=log, **options) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def lines_in(path):
    return [row["line"] for row in read_jsonl(path)]


def test_several_readers_and_writers_copy_each_line_once(topology, tmp_path):
    files = {f"part-{n}": [f"{n} {i} é" for i in range(5000)] for n in range(4)}
    write_files(tmp_path, {name: "\n".join(lines) for name, lines in files.items()})
    spout = {"parallelism": 2, "tasks": 3, "fields": ["file", "line"]}
    anybolt("run", topology({"path": "part-*"}, spout=spout, sink={"parallelism": 2}))
    written = [(row["file"], row["line"]) for row in read_jsonl(tmp_path / "out")]
    assert sorted(written) == sorted((name, line) for name in files for line in files[name])


def test_with_state_the_next_run_reads_only_what_is_new(topology, tmp_path):
    path = topology({"path": "in"}, state="state")
    for text in ("a\nb\n", "a\nb\nc\n"):
        (tmp_path / "in").write_text(text)
        anybolt("run", path)
    assert lines_in(tmp_path / "out") == ["a", "b", "c"]


@pytest.mark.parametrize("pattern", ["app.log", "*.log"])
def test_a_log_that_is_rotated_away_is_read_before_the_next_is_made(topology, tmp_path, pattern):
    path, log = topology({"path": pattern}, state="state"), tmp_path / "app.log"
    log.write_text("a\n")
    anybolt("run", path)
    log.write_text("a\nb\n")
    log.rename(tmp_path / "app.log.1")
    anybolt("run", path)
    assert lines_in(tmp_path / "out") == ["a", "b"]


def test_bad_tuples_become_dead_letters_that_replay_intact(topology, tmp_path):
    split = {"a": "two\nlines", "b": {"$bytes": "/w=="}}
    (tmp_path / "in").write_text(f'{{"a": "x", "b": {2**70}}}\n{{oops\n{json.dumps(split)}\n')
    read, fields = {"path": "in", "format": "jsonl"}, {"fields": ["a", "b"]}
    result = anybolt("run", topology(read, {"path": "-", "format": "text"}, fields), status=1)
    assert result.stdout == f"x\t{2**70}\n"
    reasons = " ".join(letter["reason"] for letter in read_jsonl(tmp_path / "t.dead.jsonl"))
    assert "in, line 2: not valid JSON" in reasons
    assert "'a' holds a line feed" in reasons
    anybolt("run", topology({"path": "t.dead.jsonl", "format": "dead_letters"}), status=1)
    assert read_jsonl(tmp_path / "out") == [split]
    assert len(read_jsonl(tmp_path / "t.dead.jsonl")) == 3


def test_utf16_ends_the_run_with_one_message(topology, tmp_path):
    (tmp_path / "in").write_text("a\nb\n", encoding="utf-16")
    assert "in is UTF-16" in anybolt("run", topology({"path": "in"}), status=1).stderr
    assert not (tmp_path / "t.dead.jsonl").exists()


def test_a_killed_reader_goes_on_after_the_last_line_that_it_emitted(topology, tmp_path):
    lines = [*map(str, range(3000)), "kill", *map(str, range(3000, 6000))]
    (tmp_path / "in").write_text("\n".join(lines))
    config = {"topology.max.spout.pending": 100}
    result = anybolt("run", topology({"path": "in"}, bolt=KILLER, config=config))
    assert "SIGKILL" in result.stderr
    assert lines_in(tmp_path / "out") == lines


def test_losing_the_reader_of_standard_input_ends_the_run(topology, tmp_path):
    with running(topology({"path": "-"}, bolt=KILLER), stdin=subprocess.PIPE) as run:
        os.write(run.stdin.fileno(), b"kill\n")
        assert run.wait() == 1
    assert "standard input cannot be read twice" in (tmp_path / "log").read_text()


def test_a_lone_line_passes_from_standard_input_to_standard_output(topology):
    path = topology({"path": "-"}, {"path": "-"})
    with running(path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        os.write(run.stdin.fileno(), b"a\nb")
        assert run.stdout.readline() == b'{"line":"a"}\n'
        assert run.communicate()[0] == b'{"line":"b"}\n'
        assert run.returncode == 0


def test_a_stop_loses_nothing_that_was_read_from_standard_input(topology, tmp_path):
    lines = list(map(str, range(100_000)))
    (tmp_path / "in").write_text("\n".join(lines))
    path = topology({"path": "-"}, config={"topology.max.spout.pending": 1})
    with open(tmp_path / "in") as stdin, running(path, stdin=stdin) as run:
        wait_until(lambda: lines_in(tmp_path / "out"))
        run.send_signal(signal.SIGTERM)
        assert run.wait() == 0
        assert lines_in(tmp_path / "out") + stdin.read().split() == lines


def test_a_closed_standard_output_ends_the_run_quietly(topology, tmp_path):
    (tmp_path / "in").write_text("line\n" * 200_000)
    path = topology({"path": "in", "follow": True}, {"path": "-"})
    with running(path, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        run.stdout.close()
        assert run.wait() == 0
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_following_goes_through_rotation_and_a_stop(topology, tmp_path):
    log, out = tmp_path / "app.log", tmp_path / "out"
    path = topology({"path": "app.log", "follow": True}, state="state")
    for first, second in ("ab", "cd"):
        with open(log, "a") as file:
            file.write(first + "\n")
        with running(path) as run:
            wait_until(lambda first=first: first in lines_in(out))
            log.rename(tmp_path / f"old-{first}")
            log.write_text(second + "\n")
            wait_until(lambda second=second: second in lines_in(out))
            run.send_signal(signal.SIGINT)
            assert run.wait() == 0
    assert lines_in(out) == list("abcd")


@pytest.mark.parametrize("top", [{}, {"state": "state"}])
def test_a_full_disk_is_an_outage_that_leaves_no_half_line(topology, tmp_path, top):
    limit, out = 1 << 22, tmp_path / "out"
    filler = b"x" * (limit - 6) + b"\n"
    out.write_bytes(filler)
    (tmp_path / "in").write_text("a\nb\n")
    path = topology({"path": "in"}, config={"topology.max.retries": 0}, **top)

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    with running(path, preexec_fn=limit_files) as run:
        wait_until(lambda: "File too large" in (tmp_path / "log").read_text())
        out.rename(tmp_path / "full")
        assert run.wait() == 0
    assert (tmp_path / "full").read_bytes() == filler
    assert sorted(lines_in(out)) == ["a", "b"]
    assert not (tmp_path / "t.dead.jsonl").exists()
