"""Naming a function in a topology, and real runs."""

import functools
import os
import subprocess
import sys

import pytest
import yaml

from anybolt import TopologyBuilder, TopologyError, load_topology
from anybolt.testing import BoltHarness
from runtime.project import send_signal
from support import anybolt, wait_until, write_files

WORDS = """
    import functools
    def split(line): yield from line.split()
    def misspelt(lien): pass
    @functools.cache
    def decorated(lien): pass
    def count(line, state):
        state.value = (state.value or 0) + 1
        return state.value
    def both(line):
        def inner(): return 1
        if line: return line
        yield inner()
"""
BY_LINE = [{"from": "lines", "grouping": "fields", "by": ["line"]}]


@pytest.fixture
def words(project):
    write_files(project.folder, {"words.py": WORDS, "broken.py": "def f(:", "geo.js": ""})
    project.lines(3)
    return project


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"python": "words.py:misspelt"}, "`lien` names no field or option. Did you mean `line`?"),
        ({"python": "words.py:splt"}, "`words.py` has no `splt`. Did you mean `split`?"),
        ({"python": "words.py:both"}, "what it returns on line 11 would be lost"),
        ({"python": "wrds.py:split"}, "there is no file `wrds.py`"),
        ({"node": "goe.js:split"}, "there is no file `goe.js`"),
        ({"python": "broken.py:f"}, "`broken.py` is not valid Python"),
        ({"python": "words.py:count"}, "`grouping: fields`"),
        ({"python": "words.py:split", "setup": "pool"}, "`words.py` has no `pool`"),
        ({"python": "words.py:split", "with": {"line": 1}}, "both a field and an option"),
        ({"python": "words.py:split", "streams": {"odd": ["a"]}}, "its default stream alone"),
        ({"python": "words.py:split", "coordinated": True}, "write the bolt as a class"),
        ({"python": "words.py:split", "concurrency": 0}, "bolts.it.concurrency"),
        ({"python": "words.py", "concurrency": 5}, "goes only with a function"),
        ({"node": "geo.js", "with": {"a": 1}}, "a connector's or a function's options"),
        ({"use": "write_file", "with": {"path": "o"}, "timeout": 5}, "goes only with a function"),
    ],
)
def test_validation_finds(words, keys, said):
    words.bolt("it", **keys)
    with pytest.raises(TopologyError) as raised:
        load_topology(words.save())
    assert said in str(raised.value) and len(raised.value.problems) == 1


def test_a_spout_cannot_be_a_function(words):
    words.spout("it", python="words.py:split")
    with pytest.raises(TopologyError, match="only a bolt can be a function"):
        load_topology(words.save())


def test_a_program_may_still_have_a_colon_in_its_arguments(words):
    words.bolt("it", python="words.py --host db:5432")
    bolt = load_topology(words.save()).components["it"]
    assert (bolt.python, bolt.function) == (("words.py", "--host", "db:5432"), None)


def test_what_validation_cannot_see_ends_the_run_before_any_tuple_moves(words):
    words.sink()
    words.bolt("it", python="words.py:decorated", inputs=[{"from": "lines"}])
    assert "Did you mean `line`?" in words.run(status=1)
    assert words.output() == []


@pytest.mark.parametrize("source", ["app/steps.py", "app.steps", "all.py", "my dir/queue.py"])
def test_a_function_can_import_its_neighbours(project, source):
    files = {
        "app/__init__.py": "from .steps import it",
        "all.py": "from app.steps import *",
        "app/marks.py": "MARK = '!'",
        "app/steps.py": "from .marks import MARK\ndef it(line): return line + MARK",
        "my dir/marks.py": "MARK = '!'",
        "my dir/queue.py": "\ufefffrom marks import *\r\nasync def it(line): return line+MARK",
        "select.py": "raise SystemExit('this must not stand in for the standard one')",
    }
    write_files(project.folder, files)
    project.lines(2)
    project.bolt("it", python=f"{source}:it", fields=["line"])
    project.sink()
    project.run()
    assert project.output() == ["0!", "1!"]


def test_the_harness_gives_it_state_by_key(words):
    words.bolt("it", python="words.py:count", fields=["n"], inputs=BY_LINE)
    with BoltHarness(words.save(), "it") as count:
        assert count.feed(["a"], ["b"], ["a"]).emitted == [[1], [1], [2]]


def test_an_export_runs_it_through_the_client_or_says_why_not(words):
    words.spout("lines", command="cat", fields=["line"])
    words.bolt("it", python="words.py:split", fields=["word"])
    (bolt,) = yaml.safe_load(anybolt("export", "--flux", words.save()).stdout)["bolts"]
    assert bolt["constructorArgs"][0][-3:] == ["-m", "anybolt_client", "words.py:split"]
    words.topology["bolts"]["it"]["concurrency"] = 5
    assert "`concurrency`" in anybolt("export", "--flux", words.save(), status=1).stderr


PROGRAM = """
    import anybolt
    def mark(text): return text
    async def shout(line, mark): return line.upper() + mark
    def main():
        builder = anybolt.TopologyBuilder("t")
        builder.set_spout("lines", use="read_file", options={"path": "in.txt"})
        keys = {"setup": mark, "options": {"text": "!"}, "concurrency": 2, "fields": ["line"]}
        builder.set_bolt("shout", python=shout, **keys).shuffle_grouping("lines")
        builder.set_bolt("out", use="write_file", options={"path": "out"}).shuffle_grouping("shout")
        with anybolt.LocalCluster() as cluster:
            cluster.submit(builder.build()).wait()
"""


@pytest.mark.parametrize("is_guarded", [True, False])
def test_the_builder_takes_a_function_of_the_script_that_runs_it(project, is_guarded):
    start = '    if __name__ == "__main__": main()' if is_guarded else "    main()"
    write_files(project.folder, {"job.py": PROGRAM + start, "in.txt": "a\nb\n"})
    ran = subprocess.run(
        [sys.executable, project.folder / "job.py"], capture_output=True, text=True
    )
    assert project.output() == (["A!", "B!"] if is_guarded else []), ran.stderr
    assert ("runs a topology when it is imported" in ran.stderr) != is_guarded


def top_level(line):
    return line


@pytest.mark.parametrize(
    "keys",
    [
        {"python": lambda line: line},
        {"python": functools.partial(top_level)},
        {"python": top_level, "setup": os.getcwd},
    ],
)
def test_the_builder_refuses_what_another_process_could_not_import(keys):
    builder = TopologyBuilder("t")
    builder.set_spout("lines", command="cat", fields=["line"])
    builder.set_bolt("it", **keys).shuffle_grouping("lines")
    with pytest.raises(TopologyError, match="must be defined at the top level") as raised:
        builder.build()
    assert len(raised.value.problems) == 1


CRASHING = """
    import asyncio, os, random
    def count(line, state):
        if int(line) % 700 == 699 and not os.path.exists(line):
            open(line, "w").close()
            os._exit(9)
        if random.random() < 0.02:
            state.value = -1
            raise ValueError
        state.value = (state.value or 0) + 1
        return state.value
    async def count_async(line, state):
        await asyncio.sleep(random.random() / 1000)
        return count(line, state)
"""


@pytest.mark.parametrize(
    "keys",
    [
        {"python": "bolts.py:count"},
        {"python": "bolts.py:count", "transport": "zmq", "concurrency": 4},
        {"python": "bolts.py:count_async", "concurrency": 50},
        {"python": "bolts.py:count_async", "ordered": False, "dialect": "json", "transport": "zmq"},
    ],
)
def test_it_is_exact_through_fails_crashes_and_a_kill(project, keys):
    write_files(project.folder, {"bolts.py": CRASHING + "    def key(line): return line, line[-1]"})
    project.topology |= {"state": "state", "stateless": True}
    project.lines(3000)
    project.bolt("key", python="bolts.py:key", fields=["line", "key"])
    inputs = [{"from": "key", "grouping": "fields", "by": ["key"]}]
    project.bolt("count", fields=["n"], parallelism=2, inputs=inputs, **keys)
    project.sink()
    with project.started() as run:
        wait_until(lambda: (project.folder / "1399").exists())
        send_signal(run.pid)
    project.run()
    assert sorted(project.output()) == sorted(list(range(1, 301)) * 10)


@pytest.mark.parametrize(("stateless", "status"), [(False, 3), (True, 0)])
def test_a_restart_means_status_3_unless_it_is_stateless(project, stateless, status):
    source = """
        import os
        from raw import first_time
        def it(line):
            if os.path.exists("out") and os.path.getsize("out") and first_time("crash"):
                os._exit(9)
            return line
    """
    write_files(project.folder, {"bolts.py": source})
    project.configure(max_spout_pending=1)
    project.lines(3)
    project.bolt("it", python="bolts.py:it", fields=["line"], stateless=stateless)
    project.sink()
    project.run(status=status)
    assert project.output() == ["0", "1", "2"]
