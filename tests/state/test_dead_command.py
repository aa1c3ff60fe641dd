"""`anybolt dead`."""

import json
import subprocess

import pytest

from runtime.project import Project
from state.counting import append
from support import ANYBOLT, anybolt, wait_until

PICKY = """
    class Picky(Bolt):
        def process(self, tup):
            if os.path.exists("hold"):
                record("held", tup[0])
                signal.pause()
            if os.path.exists(f"bad-{tup[0]}"):
                raise ValueError(f"no {tup[0]} today")
            self.emit([tup[0]])
    Picky().run()
"""
LETTER = {"stream": "default", "fields": ["word"], "reason": "it failed", "time": "then"}
ROOT = {"spout": "words"} | LETTER
BOLTS = {"bolt": "picky", "task": 0, "from": "words"} | LETTER


def picky(folder, state):
    project = Project(folder)
    project.topology |= {"state": "state"} if state else {}
    project.configure(max_retries=1)
    (folder / "in.jsonl").write_text("")
    options = {"with": {"path": "in.jsonl", "format": "jsonl"}}
    project.spout("words", use="read_file", fields=["word"], **options)
    project.bolt("beside", use="write_file", **{"with": {"path": "beside"}})
    project.bolt("picky", PICKY, fields=["word"], stateless=True, inputs=[{"from": "words"}])
    project.sink()
    return project


@pytest.fixture(params=["with state", "without"])
def project(request, tmp_path):
    return picky(tmp_path, request.param == "with state")


def dead(project, verb, *options, status=0):
    return anybolt("dead", verb, project.save(), *options, status=status)


def words(project, name):
    return sorted(it.get("word") or it["tuple"][0] for it in project.records(name))


def test_a_letter_goes_once_to_the_bolt_that_failed_it(project):
    append(project.folder / "in.jsonl", [{"word": word} for word in "abcd"])
    for word in "bc":
        (project.folder / f"bad-{word}").touch()
    project.run(status=1)
    listed = dead(project, "list").stdout
    assert 'words -> picky[0] {"word": "b"}' in listed and "no c today" in listed

    append(project.folder / "in.jsonl", [{"word": "unread"}])
    (project.folder / "bad-b").unlink()
    dead(project, "redrive", "--reason", "no b")
    assert words(project, "t.dead.jsonl") == ["c"]
    dead(project, "redrive", "--bolt", "picky", status=1)
    assert (words(project, "out"), words(project, "t.dead.jsonl")) == ([*"abd"], ["c"])
    (project.folder / "bad-c").unlink()
    for _ in range(2):
        dead(project, "redrive")
    assert words(project, "out") == words(project, "beside") == [*"abcd"]
    assert not (project.folder / "t.dead.jsonl").exists()


def test_a_root_goes_to_all_subscribers_and_what_cannot_be_sent_stays(project):
    staying = [
        ROOT | {"tuple": ["r"], "rejected": True},
        BOLTS | {"tuple": ["g"], "bolt": "gone"},
        BOLTS | {"tuple": ["f"], "fields": ["other"]},
        ["no letter"],
    ]
    append(project.folder / "t.dead.jsonl", [*staying[:2], ROOT | {"tuple": ["a"]}, *staying[2:]])
    assert "4 cannot be sent" in dead(project, "redrive").stderr
    assert words(project, "out") == words(project, "beside") == ["a"]
    assert project.records("t.dead.jsonl") == staying


def test_a_redrive_that_is_killed_loses_no_letter(project):
    append(project.folder / "t.dead.jsonl", [BOLTS | {"tuple": [word]} for word in "ab"])
    (project.folder / "hold").touch()
    command = [*ANYBOLT, "dead", "redrive", project.save()]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: project.records("held"))
            assert "is running" in dead(project, "redrive", status=1).stderr
        finally:
            process.kill()
    (project.folder / "hold").unlink()
    dead(project, "redrive")
    assert (words(project, "out"), project.records("t.dead.jsonl")) == (["a", "b"], [])


def test_a_listing_puts_no_control_character_on_the_terminal(tmp_path):
    project, evil = picky(tmp_path, state=False), "\x1b[2J\x9b\r\x07\ud800"
    texts = dict.fromkeys(["bolt", "from", "stream", "reason", "time"], evil)
    letter = BOLTS | texts | {"fields": [evil], "tuple": [evil]}
    (tmp_path / "t.dead.jsonl").write_bytes(json.dumps(letter).encode() + b"\n\x1b[2J\xff\n")
    listed = dead(project, "list", "--each")
    assert (listed.stdout + dead(project, "list").stdout).replace("\n", "").isprintable()
    assert "it is not a dead letter" in listed.stdout
    assert "2 dead letters" in listed.stderr and "2 cannot be redriven" in listed.stderr


def test_a_redrive_on_two_workers_leaves_windows_open(tmp_path):
    project = picky(tmp_path, state=True)
    project.configure(workers=2)
    pairs = """
        class Pairs(WindowBolt):
            by, size = "count", 2
            def initial(self): return ""
            def fold(self, value, tup): return value + tup[0]
            def close_window(self, window): self.emit([window.value])
        Pairs().run()
    """
    project.bolt("pairs", pairs, fields=["word"], stateless=True, inputs=[{"from": "picky"}])
    project.sink()
    for batch, expected in [("abc", ["ab"]), ("d", ["ab", "cd"])]:
        append(tmp_path / "t.dead.jsonl", [BOLTS | {"tuple": [word]} for word in batch])
        dead(project, "redrive")
        assert project.output() == expected


def test_a_redriven_request_is_finished(project):
    finisher = """
        class It(Bolt):
            def process(self, tup): pass
            def finish_request(self, word): self.emit([word])
        It().run()
    """
    keys = {"fields": ["word"], "stateless": True, "inputs": [{"from": "words"}]}
    project.bolt("picky", finisher, coordinated=True, **keys)
    append(project.folder / "t.dead.jsonl", [ROOT | {"tuple": [word]} for word in "ab"])
    dead(project, "redrive", status=3 if "state" in project.topology else 0)  # It was tried before.
    assert words(project, "out") == ["a", "b"]


def test_a_letter_from_before_a_fresh_start_is_not_sent(tmp_path):
    project = picky(tmp_path, state=True)
    append(tmp_path / "in.jsonl", [{"word": "a"}])
    (tmp_path / "bad-a").touch()
    project.run(status=1)
    (tmp_path / "bad-a").unlink()
    project.run("--fresh")
    dead(project, "redrive")
    assert words(project, "out") == ["a"] and "before --fresh" in dead(project, "list").stdout


def test_values_are_listed_under_no_wrong_name(tmp_path):
    project = picky(tmp_path, state=False)
    append(tmp_path / "t.dead.jsonl", [ROOT | {"tuple": ["a", "b"], "rejected": True}])
    assert 'words ["a", "b"]' in dead(project, "list").stdout
