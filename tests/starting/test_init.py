"""`anybolt init`. The Node project needs a registry, so test_installed.py runs that."""

import json
import os
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from anybolt import load_topology
from anybolt.testing import BoltHarness
from starting.new_user import start_project
from support import anybolt


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("language", ["python", "shell"])
def test_the_project_runs_passes_its_tests_and_counts_any_word(tmp_path, language):
    project = start_project(Path(sys.executable).parent, tmp_path, language)
    words = ["@", "*", "]", "'", "a[$(touch hacked)]", "$x", "-n", "é"]
    with BoltHarness(project / "topology.yaml", "count") as count:
        step = count.feed(*[[word] for word in words * 2])
    assert step.emitted == [[word, total] for total in (1, 2) for word in words]
    assert not (project / "hacked").exists()


@pytest.mark.parametrize(
    ("folder", "name"), [("2024", "2024"), ("-My.App ", "my-app"), ("é", "wordcount")]
)
def test_the_topology_is_named_for_its_folder_and_points_editors_to_its_schema(
    tmp_path, folder, name
):
    anybolt("init", tmp_path / folder)
    text = (tmp_path / folder / "topology.yaml").read_text()
    comment, _, schema = text.splitlines()[0].partition("=")
    assert comment == "# yaml-language-server: $schema"
    jsonschema.validate(yaml.safe_load(text), json.loads((tmp_path / folder / schema).read_text()))
    assert load_topology(tmp_path / folder / "topology.yaml").name == name


def test_no_file_is_overwritten(tmp_path):
    (tmp_path / "words.py").write_text("mine")
    (tmp_path / ".gitignore").write_text("mine too")
    before = contents(tmp_path)
    assert "already has words.py" in anybolt("init", ".", cwd=tmp_path, status=2).stderr
    assert contents(tmp_path) == before
    anybolt("init", ".", "--lang", "shell", cwd=tmp_path)
    assert before.items() < contents(tmp_path).items()
    assert "cannot write" in anybolt("init", tmp_path / "words.py", status=1).stderr


@pytest.mark.parametrize(("npm", "message"), [(None, "npm was not found"), ("exit 9", "status 9")])
def test_trouble_with_npm_leaves_a_whole_project_and_says_how_to_finish(tmp_path, npm, message):
    if npm:
        (tmp_path / "npm").write_text(f"#!/bin/sh\n{npm}\n")
        (tmp_path / "npm").chmod(0o755)
    (tmp_path / "p").mkdir()
    (tmp_path / "p/.gitignore").touch()
    env = os.environ | {"PATH": str(tmp_path)}
    said = anybolt("init", tmp_path / "p", "--lang", "node", env=env, status=1).stderr
    assert message in said
    assert "run `npm install`" in said
    assert (tmp_path / "p/vendor/anybolt-client/lib/index.js").exists()
