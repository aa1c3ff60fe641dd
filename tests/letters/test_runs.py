"""Working off the dead letters of topologies that are running."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

from anybolt import connect, list_topologies
from letters.supervising import line
from runtime.project import Project
from state.counting import feed, follow
from state.test_dead_command import PICKY, dead, picky, words
from support import anybolt, wait_until


def test_an_operator_works_off_the_letters_of_the_right_run_with_no_restart(tmp_path):
    for name in "other", "mine":
        (tmp_path / name).mkdir()
    other, project = picky(tmp_path / "other", state=False), picky(tmp_path / "mine", state=False)
    follow(other), follow(project)
    feed(other, ["theirs"]), feed(project, "abcd")
    for word in "bcd":
        (project.folder / f"bad-{word}").touch()
    root, gone = line("root", spout="words"), line("g", bolt="gone")
    (project.folder / "t.dead.jsonl").write_bytes(root + gone)
    with other.started():
        wait_until(other.output)
        with project.started():
            wait_until(lambda: len(project.records("t.dead.jsonl")) == 5)
            listed = anybolt("dead", "list", "t-2")
            assert listed.stdout.startswith("3 at picky: ValueError: no … today\n")
            assert "cannot be redriven: the topology has no 'gone'" in listed.stdout
            each = anybolt("dead", "list", "t-2", "--each", "--json", "--reason", "no c")
            assert json.loads(each.stdout)["values"] == '{"word": "c"}'
            assert each.stderr.startswith("1 of 5 dead letters in")

            assert "--all" in dead(project, "drop", status=2).stderr
            assert dead(project, "drop", "--reason", "no d").stderr == "Dropped 1 dead letter.\n"
            (project.folder / "bad-b").unlink()
            said = dead(project, "redrive").stderr
            assert "3 dead letters sent to t-2" in said and "1 cannot be sent" in said
            assert words(project, "out") == ["a", "b", "root"]
            assert words(project, "beside") == [*"abcd", "root"]
            assert words(project, "t.dead.jsonl") == ["c", "g"]
            assert not any(it.restarts for run in list_topologies() for it in run.totals.values())
            anybolt("kill", "t-2")
        assert dead(project, "drop", "--all").stderr == "Dropped 2 dead letters.\n"
        assert other.output() == ["theirs"]
    assert "give its FILE" in anybolt("dead", "list", "t-2", status=1).stderr


GATE = """
    class Gate(Bolt):
        def process(self, tup):
            if os.path.exists(f"hold-{tup[0]}"):
                record("held", tup[0])
                while os.path.exists(f"hold-{tup[0]}"):
                    time.sleep(0.01)
            self.emit([tup[0]])
    Gate().run()
"""


def test_each_letter_goes_once_through_the_kill_of_a_worker_and_of_the_run(tmp_path):
    project, letters = picky(tmp_path, state=True), [f"w{n}" for n in range(9000)]
    keys = {"fields": ["word"], "stateless": True, "parallelism": 2}
    project.bolt("picky", GATE, inputs=[{"from": "words"}], **keys)
    project.configure(workers=2)
    follow(project), feed(project, ["first"])
    lines = (line(word, task=number % 2) for number, word in enumerate(letters))
    (tmp_path / "t.dead.jsonl").write_bytes(b"".join(lines))
    for word in "w100", "w101", "w4100", "w4101":  # each pair holds up both tasks, and the redrive
        (tmp_path / f"hold-{word}").touch()

    def held(*words):
        wait_until(lambda: set(words) <= set(project.records("held")))

    def release(*words):
        for word in words:
            (tmp_path / f"hold-{word}").unlink()

    with ThreadPoolExecutor(1) as thread, project.started():
        wait_until(project.output)
        with connect("t") as control, connect("t") as watcher:
            redrive = thread.submit(control.redrive)
            held("w100", "w101")
            os.kill(watcher.overview().workers[1].pid, signal.SIGKILL)
            release("w100", "w101")
            held("w4100", "w4101")
            wait_until(lambda: len(project.output()) > 1)
            assert not redrive.done()
    release("w4100", "w4101")
    with project.started():
        wait_until(lambda: [it for it in list_topologies() if it.stage == "running"])
        with connect("t") as control:
            waiting = control.dead_letters().waiting
            assert 0 < waiting < len(letters) and control.redrive().sent == waiting
            assert not (tmp_path / "t.dead.jsonl").exists()
            assert control.kill().status == 0
    assert sorted(project.output()) == sorted(["first", *letters])


def test_a_reliable_spouts_letter_names_the_bolt_and_its_error_and_can_be_sent(tmp_path):
    project = Project(tmp_path)
    spout = """
        class It(ReliableSpout):
            sent = False
            def next_tuple(self):
                self.done() if self.sent else self.emit(["fox"], tup_id=1)
                self.sent = True
        It().run()
    """
    project.spout("words", spout, fields=["word"])
    project.bolt("picky", PICKY, fields=["word"])
    project.sink()
    (tmp_path / "bad-fox").touch()
    project.run(status=1)
    (letter,) = project.records("t.dead.jsonl")
    assert letter["reason"] == "it failed 4 times: bolt 'picky': ValueError: no fox today"
    (tmp_path / "bad-fox").unlink()
    dead(project, "redrive")
    assert project.output() == ["fox"]
