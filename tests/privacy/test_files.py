"""Dead letters, state and logs: who can read them, where they go, and what keeps them."""

import os
import re
import stat
import subprocess

import pytest

from runtime.project import Project
from support import ANYBOLT, anybolt, read_jsonl, wait_until

PICKY = """
    class Picky(Bolt):
        def process(self, tup):
            if "MENDED" not in os.environ:
                raise NeverRetry("no")
    Picky().run()
"""
# Root can write anywhere, until it gives up this capability.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def as_a_user(*arguments, status=0):
    command = [*AS_A_USER, *ANYBOLT, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=150)
    assert result.returncode == status, result.stderr
    return result.stderr


def open_to_others(*paths):
    return [path.name for path in paths if path.stat().st_mode & 0o077]


@pytest.fixture
def project(tmp_path):
    before = os.umask(0)
    (folder := tmp_path / "app").mkdir()
    project = Project(folder)
    project.lines(1)
    project.bolt("picky", PICKY)
    yield project
    folder.chmod(0o700)
    os.umask(before)


def test_letters_and_state_are_private_even_if_they_were_not(project):
    project.topology["state"] = "state"
    project.run(status=1)
    state = project.folder / "state"
    paths = [project.folder / "t.dead.jsonl", state, *state.iterdir()]
    assert len(paths) > 3 and open_to_others(*paths) == []
    for path in paths:
        path.chmod(0o755 if path.is_dir() else 0o644)
    project.run()  # which has nothing left to read, and writes no letter
    assert open_to_others(*paths) == []


def test_a_state_directory_with_other_files_keeps_its_mode(project):
    project.topology["state"] = "."
    project.run(status=1)
    assert open_to_others(project.folder, *project.folder.glob("state.*")) == ["app"]


@pytest.mark.parametrize("has_state", [False, True])
def test_letters_of_a_read_only_folder(project, tmp_path, anybolt_home, monkeypatch, has_state):
    project.topology["state"] = str(tmp_path / "state") if has_state else None
    file = project.save()
    project.folder.chmod(0o555)
    log = as_a_user("run", file, status=1)
    (path,) = (tmp_path / "state" if has_state else anybolt_home / "dead").glob("*.dead.jsonl")
    assert f"1 dead letter is in {path}\n" in log and len(read_jsonl(path)) == 1
    assert open_to_others(path) == []
    assert as_a_user("dead", "list", file) == f"1 dead letter in {path}.\n"

    project.folder.chmod(0o755)  # They are still found.
    monkeypatch.setenv("MENDED", "1")
    assert "1 dead letter to send" in as_a_user("dead", "redrive", file)
    assert not path.exists()


def test_letters_that_were_left_in_a_folder_now_read_only_are_named(project):
    project.run(status=1)
    project.folder.chmod(0o555)
    notes = as_a_user("dead", "list", project.folder / "t.yaml")
    old, new = re.search(r"are in (\S+)\. .* end of (\S+)", notes).groups()
    project.folder.chmod(0o755)
    os.rename(old, new)
    assert as_a_user("dead", "list", project.folder / "t.yaml") == f"1 dead letter in {new}.\n"


def test_no_failed_submit_displaces_a_runs_log(project, anybolt_home):
    logs = anybolt_home / "logs"

    def submit(word, status):
        words = f"import sys; print({word!r}, file=sys.stderr)\n"
        ending = "sys.exit(78)" if status else "Spout.next_tuple = Spout.done; Spout().run()"
        project.topology |= {"spouts": {}, "bolts": {}}
        project.spout("s", words + ending)
        said = anybolt("submit", project.save(), status=status).stderr
        wait_until(lambda: not list(anybolt_home.glob("running/*.lock")))
        return said

    submit("first attempt", 1)
    assert "first attempt" in anybolt("logs", "t").stdout
    submit("older run", 0)
    submit("last run", 0)
    for path in [logs, *logs.iterdir()]:
        path.chmod(path.stat().st_mode | stat.S_IROTH)
    for number in range(3):
        said = submit(f"attempt {number}", 1)
    assert f"The log of this attempt is {logs / 't.start.log'}" in said
    assert "attempt 2" in (logs / "t.start.log").read_text()
    assert "last run" in anybolt("logs", "t").stdout
    assert "older run" in (logs / "t.log.1").read_text()
    assert open_to_others(logs, *logs.iterdir()) == []
