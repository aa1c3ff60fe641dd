"""A change that would lose or repeat work is refused, and each way forward that is named works."""

import json
import re
import shlex
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace

from anybolt import load_topology
from anybolt.core.records import Envelope, Heard, TaskRecord, TimeRecord
from anybolt.state.dump import read_dump
from anybolt.state.repartition import repartitioned
from anybolt.state.store import StateError, opened
from runtime.project import Project
from state.counting import BY_WORD, append, feed, totals
from state.parts import FROM_WORDS, TASK, applied, change, flying, rows, save, start
from support import ANYBOLT, anybolt

POSITION = (("words", 0), change(["offset"], [7]))
COUNTS = (TASK, change(["a"], [1]))
TO_SINK = Envelope(("count", 3), "default", ("word", "total"), ("sink", 0))


def rename(project, old, new):
    for section in "spouts", "bolts":
        components = project.topology[section]
        project.topology[section] = {new if it == old else it: components[it] for it in components}
    for bolt in project.topology["bolts"].values():
        bolt["inputs"] = [it | {"from": new} if it["from"] == old else it for it in bolt["inputs"]]


def follow(project, message, word, more=""):
    """Run the first command with this word that the message gives, as a user would paste it."""
    command = next(it for it in re.findall(r"`(anybolt [^`]*)`", message) if word in it)
    command = command.replace("FILE", str(project.save()))
    command = command.replace("anybolt state", f"{shlex.join(ANYBOLT)} state")
    return subprocess.run(f"{command} {more}", shell=True, capture_output=True, text=True)


def refusal(project):
    with pytest.raises(StateError) as caught:
        start(project)
    return str(caught.value)


def state_of(project, task):
    with opened(project.folder / "state") as store:
        return list(applied(store.load(task)))


@pytest.fixture
def stored(counter):
    start(counter)
    save(counter.folder / "state", changes=[POSITION, COUNTS])
    return counter


def test_a_run_goes_on_exactly_once_all_is_renamed(counter):
    feed(counter, "abcab")
    counter.run()
    for old, new in ("words", "my words"), ("count", "tally"), ("sink", "out"):
        rename(counter, old, new)
    feed(counter, "ad")
    for _ in range(2):
        assert follow(counter, counter.run(status=1), "rename").returncode == 0
    counter.run()
    assert totals(counter.folder / "state", "tally") == Counter("abcabad")
    assert len(counter.records("out")) == 7


@pytest.mark.parametrize(("old", "task"), [("words", POSITION[0]), ("count", TASK)])
def test_a_component_that_only_looks_renamed_starts_empty_once_that_is_said(stored, old, task):
    rename(stored, old, "other")
    assert refusal(stored) == refusal(stored)
    follow(stored, refusal(stored), "reset")
    start(stored)
    assert state_of(stored, ("other", 0)) == []
    rename(stored, "other", old)
    start(stored)
    assert state_of(stored, task)


def test_spouts_may_come_and_go_with_any_grouping(stored):
    spouts, count = stored.topology["spouts"], stored.topology["bolts"]["count"]
    spouts["more"] = spouts["words"]
    count["inputs"] = [BY_WORD, {"from": "more", "grouping": "all"}]
    start(stored)
    save(stored.folder / "state", changes=[(("more", 0), POSITION[1])])
    del spouts["more"], count["inputs"][1]
    start(stored)
    spouts["later"] = spouts["words"] | {"with": {"path": "later.jsonl", "format": "jsonl"}}
    (stored.folder / "later.jsonl").touch()
    count["inputs"].append(BY_WORD | {"from": "later"})
    start(stored)
    assert state_of(stored, TASK) == ["a"]


def test_a_spout_is_known_under_a_new_name_after_a_run_without_it(stored):
    spouts, count = stored.topology["spouts"], stored.topology["bolts"]["count"]
    words = spouts.pop("words")
    stored.spout("mine", "", fields=["word"])
    count["inputs"] = [BY_WORD | {"from": "mine"}]
    start(stored)
    spouts["again"] = words
    count["inputs"].append(BY_WORD | {"from": "again"})
    assert follow(stored, refusal(stored), "rename").returncode == 0
    start(stored)
    assert state_of(stored, ("again", 0)) == ["offset"]


def test_a_spout_may_be_replaced_by_one_of_another_kind(stored):
    del stored.topology["spouts"]["words"]
    stored.spout("mine", "", fields=["word"])
    stored.topology["bolts"]["count"]["inputs"] = [BY_WORD | {"from": "mine"}]
    start(stored)
    assert state_of(stored, TASK) == ["a"]


def test_a_spout_of_another_kind_does_not_inherit_a_position(stored):
    stored.spout("words", "", fields=["word"])
    assert "the built-in spout read_file, and it is now a spout of your own" in refusal(stored)
    follow(stored, refusal(stored), "reset")
    start(stored)
    assert (state_of(stored, POSITION[0]), state_of(stored, TASK)) == ([], ["a"])


def test_inputs_that_swap_their_groupings_are_refused(counter):
    counter.topology["spouts"]["more"] = counter.topology["spouts"]["words"]
    count = counter.topology["bolts"]["count"]
    count["inputs"] = [BY_WORD, {"from": "more"}]
    start(counter)
    save(counter.folder / "state", changes=[COUNTS], tuples=[(FROM_WORDS, rows("a", "f", [0]))])
    count["inputs"] = [{"from": "words"}, BY_WORD | {"from": "more"}]
    assert "from 'words', and it now has [\"shuffle\"]" in refusal(counter)
    follow(counter, refusal(counter), "reset")
    assert flying(start(counter)) == [(FROM_WORDS, "a", "f", 0)]


def test_a_lone_task_keeps_its_keys_under_any_grouping(counter):
    counter.topology["bolts"]["count"]["tasks"] = 1
    start(counter)
    save(counter.folder / "state", changes=[COUNTS])
    counter.topology["bolts"]["count"]["inputs"] = [{"from": "words"}]
    start(counter)
    assert state_of(counter, TASK) == ["a"]


def test_a_renamed_sink_keeps_its_id_and_the_numbers_of_tuples_in_flight(counter):
    """So it skips those that it had written before a kill."""
    before, numbered = start(counter), replace(TO_SINK, number=8)
    records = [(("sink", 0), TaskRecord(7, 8))]
    save(counter.folder / "state", tuples=[(numbered, rows("a", [1]))], tasks=records)
    rename(counter, "sink", "out")
    follow(counter, refusal(counter), "rename")
    after = start(counter)
    assert after.component_ids["out"] == before.component_ids["sink"]
    assert flying(after) == [(replace(numbered, receiver=("out", 0)), "a", 1)]
    assert after.tasks == [(("out", 0), TaskRecord(7, 8))]


def test_origins_follow_a_renamed_spout(stored):
    def contents(name):
        origin = (name, "in.jsonl")
        times = TimeRecord(heard=(Heard(origin, 5, 6),), suspects=((origin, 9), (None, 9)))
        envelope = replace(FROM_WORDS, sender=(name, 0), origin=origin)
        return envelope, [(TASK, TaskRecord(times=times))]

    envelope, tasks = contents("words")
    save(stored.folder / "state", tuples=[(envelope, rows("a", "f", [0]))], tasks=tasks)
    rename(stored, "words", "lines")
    follow(stored, refusal(stored), "rename")
    after = start(stored)
    assert (flying(after)[0][0], after.tasks) == contents("lines")


def test_a_rename_overwrites_nothing(stored):
    spouts = stored.topology["spouts"]
    spouts["more"] = spouts["words"]
    start(stored)
    save(stored.folder / "state", changes=[(("more", 0), change(["its own"], [1]))])
    command = ["state", "rename", stored.save(), "words", "more"]
    assert "first rename 'words' to 'more'" in anybolt(*command, status=2).stderr
    rename(stored, "words", "more")
    stored.save()
    follow(stored, anybolt(*command, status=1).stderr, "reset")
    anybolt(*command)
    assert state_of(stored, ("more", 0)) == ["offset"]


def test_a_rename_is_noticed_in_state_of_format_1(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "windows", tmp_path / "windows")
    folder = shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "state/format_1")
    path = folder / "topology.yaml"
    path.write_text(re.sub(r"\bevents\b(?!\.)", "things", path.read_text()))
    refused = anybolt("run", path, status=1).stderr
    assert "`anybolt state rename FILE events things`" in refused


def test_a_join_keeps_its_rows_when_a_source_is_renamed_and_a_window_can_be_reset(tmp_path):
    project = Project(tmp_path)
    project.topology["state"] = "state"
    for name in "left", "right":
        append(tmp_path / name, [{"key": name, "time": 1}])
        options = {"with": {"path": name, "format": "jsonl"}}
        project.spout(name, use="read_file", fields=["key", "time"], **options)
    window = {"time": "time", "size": 10, "compute": {"n": "count"}}
    project.bolt("window", use="window", **{"with": window})
    join = {"with": {"by": ["key"], "time": "time", "within": 5}}
    project.bolt("join", use="join", inputs=[{"from": "left"}, {"from": "right"}], **join)
    project.sink()
    project.run("--keep-open")
    rename(project, "left", "first")
    window["size"] = 20
    follow(project, refusal(project), "rename")
    follow(project, project.run(status=1).replace("COMPONENT", "window"), "reset")
    append(tmp_path / "right", [{"key": "left", "time": 2}])
    project.run()
    assert project.output() == ["left", 1, 2]


def test_letters_of_a_renamed_bolt_are_redriven_once_they_have_its_name(stored):
    letter = {"bolt": "count", "from": "words", "stream": "default"}
    letter |= {"fields": FROM_WORDS.fields, "tuple": ["z", "f", 0]}
    append(path := stored.folder / "t.dead.jsonl", [letter])
    rename(stored, "count", "tally")
    assert f"1 dead letter in {path}" in follow(stored, refusal(stored), "rename").stderr
    path.write_text(path.read_text().replace('"count"', '"tally"'))
    anybolt("dead", "redrive", stored.save())
    assert totals(stored.folder / "state", "tally") == {"a": 1, "z": 1}


def test_keys_with_several_parts_move_once_their_form_is_given(counter):
    program = counter.folder / "count_.py"
    program.write_text(program.read_text().replace("word = tup[0]", 'word = tup[0], "hits"'))
    count, words = counter.topology["bolts"]["count"], [f"w{n}" for n in range(12)]
    count["tasks"] = 1
    feed(counter, words)
    counter.run()
    count["tasks"] = 3
    advice = refusal(counter)
    whole, part = re.findall(r"`(--key [^`]*)`", follow(counter, advice, "repartition").stderr)
    assert follow(counter, advice, "repartition", whole).returncode == 1
    assert follow(counter, advice, "repartition", part).returncode == 0
    feed(counter, words)
    counter.run()
    assert Counter(it["total"] for it in counter.records("out")) == {1: 12, 2: 12}


def moved(project, keys, patterns=(), tasks=3, by=("word",)):
    """From one task."""
    project.topology["bolts"]["count"].update(tasks=tasks, inputs=[BY_WORD | {"by": by}])
    lines = [{"component": "count", "tasks": 1, "groupings": [["shuffle"]]}]
    lines += [{"component": "count", "task": 0, "key": key, "value": 1} for key in keys]
    dumped = read_dump(json.dumps(line).encode() for line in lines)["count"]
    topology = load_topology(project.save())
    after = repartitioned(dumped, topology.components["count"], topology, patterns)
    return [entry.task for entry in after.entries]


@pytest.mark.parametrize(
    ("keys", "patterns", "why"),
    [
        (["total"], [], "nothing shows"),
        ([f"hits:{n}" for n in range(100)], [], "nothing shows"),
        (["hits:a"], ["hits:{word}"], "needs the item {word}"),
        ([["a", "hits"], "total"], ['["{word}", "hits"]'], '"total" does not have the form'),
        ([["a", "misses"]], ['["{word}", "hits"]'], "does not have the form"),
    ],
)
def test_keys_that_cannot_be_placed_stay(counter, keys, patterns, why):
    with pytest.raises(StateError, match=f"{why}.*`tasks: 1`"):
        moved(counter, keys, patterns)


def test_each_form_of_key_goes_where_its_values_go(counter):
    words = [*"abcdefgh"]
    places = moved(counter, words, ["{word}"])
    assert len(set(places)) == 3
    keys = words + [["seen", word, 1] for word in words]
    assert moved(counter, keys, ["{word}", '["seen", "{word}", "*"]']) == places * 2
    both = ("word", "file")
    pairs = moved(counter, [[it, "f"] for it in words], ['["{word}", "{file}"]'], by=both)
    assert moved(counter, [["f", it] for it in words], ['["{file}", "{word}"]'], by=both) == pairs
