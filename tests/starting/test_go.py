"""`anybolt init --lang go`, and the key `go`. test_installed.py runs the project from a wheel."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from anybolt.testing import BoltHarness, ComponentError
from starting.new_user import TOTALS, shell, start_project, totals_in
from support import anybolt, write_files


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    return start_project(Path(sys.executable).parent, tmp_path_factory.mktemp("go"), "go")


@pytest.fixture
def project(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "copy")


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


@pytest.mark.external
def test_the_project_is_as_go_would_have_it(project):
    assert shell("gofmt", "-l", ".", cwd=project) == ""
    shell("go", "vet", "./...", cwd=project)
    shell("go", "mod", "tidy", "-diff", cwd=project)


@pytest.mark.external
def test_an_edit_counts_in_the_next_run_and_not_at_a_restart(project):
    words = project / "words.go"
    # Its first call puts the edited file in place, and ends the process.
    edit(words, '"strings"', '"os"\n"strings"')
    edit(
        words,
        "\treturn strings",
        'if os.Rename("new", "words.go") == nil {os.Exit(1)}\nreturn strings',
    )
    (project / "new").write_text(words.read_text().replace("ToLower", "ToUpper"))
    result = anybolt("run", project / "topology.yaml")
    assert totals_in(result.stdout) == TOTALS and "restarting it" in result.stderr
    output = anybolt("run", project / "topology.yaml").stdout
    assert totals_in(output) == {word.upper(): n for word, n in TOTALS.items()}


@pytest.mark.external
def test_a_mistake_is_shown_once_in_the_compilers_words(project):
    edit(project / "words.go", "state.Value++", "state.Valu++")
    result = anybolt("run", project / "topology.yaml", status=1)
    assert result.stderr.count("words.go:23:8: state.Valu undefined") == 1 and not result.stdout
    with pytest.raises(ComponentError, match="Valu undefined"):
        BoltHarness(project / "topology.yaml", "count").__enter__()


@pytest.mark.external
def test_a_package_is_built_once_for_all_of_its_processes(project, tmp_path):
    write_files(tmp_path, {"go": f'#!/bin/sh\necho "$1" >>{tmp_path}/calls\nexec "$GO" "$@"\n'})
    (tmp_path / "go").chmod(0o755)
    env = os.environ | {"GO": shutil.which("go"), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert totals_in(anybolt("run", project / "topology.yaml", env=env).stdout) == TOTALS
    assert (tmp_path / "calls").read_text() == "run\n"


@pytest.mark.external
def test_a_misspelt_name_is_told_from_those_that_the_program_has(project):
    edit(project / "topology.yaml", "words.go:split", "words.go:splitt")
    said = anybolt("run", project / "topology.yaml", status=1).stderr
    assert all(f'"{name}"' in said for name in ("splitt", "split", "count"))


@pytest.mark.parametrize(
    ("go", "path", "problem"),
    [
        ("word.go:split", None, "there is no file `word.go`"),
        ("built:split", None, "is no Go source. Name a program that is built under `command`"),
        ("words.go:split", "/nowhere", "the program `go` is not on PATH"),
    ],
)
def test_validation_names_what_is_missing(tmp_path, go, path, problem):
    text = f"spouts: {{it: {{go: '{go}', env: {{PATH: '{path or os.environ['PATH']}'}}}}}}"
    write_files(tmp_path, {"words.go": "", "built": "", "t.yaml": text})
    assert problem in anybolt("validate", tmp_path / "t.yaml", status=2).stderr


def test_without_go_the_project_is_whole_and_the_message_says_how_to_finish(tmp_path):
    env = os.environ | {"PATH": str(tmp_path)}
    said = anybolt("init", tmp_path, "--lang", "go", env=env, status=1).stderr
    assert "go was not found" in said and "run `go mod tidy`" in said
    assert (tmp_path / "third_party/anybolt/internal").is_dir()
    assert not list(tmp_path.rglob("*_test.go"))
