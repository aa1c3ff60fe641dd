"""Mistakes in a script's options are found before anything runs."""

import json
import re

import pytest

from anybolt.topology.loader import load_topology
from anybolt.topology.problems import TopologyError
from support import REPO


@pytest.fixture
def load(tmp_path):
    def load(bolt, **spout):
        topology = {
            "name": "t",
            "spouts": {"source": {"script": "true", "fields": ["id", "path"], **spout}},
            "bolts": {"bolt": {"script": "cat", "inputs": [{"from": "source"}], **bolt}},
        }
        (tmp_path / "t.yaml").write_text(json.dumps(topology))
        return load_topology(tmp_path / "t.yaml").components["bolt"]

    return load


@pytest.mark.parametrize(
    ("bolt", "fields"),
    [
        ({"mode": "batch"}, ("line",)),
        ({"mode": "filter"}, ("id", "path")),
        ({"mode": "filter", "fields": ["path"]}, ("path",)),
        ({"mode": "map", "keep": ["id"]}, ("id", "line")),
        ({"mode": "map", "keep": ["id"], "fields": ["size", "id"]}, ("size", "id")),
        ({"mode": "each", "script": ["sh", "-c", 'wc "${path:-$1}"', "sh", "{path}"]}, ("line",)),
    ],
)
def test_the_fields_follow_from_the_mode(load, bolt, fields):
    assert load(bolt).streams == {"default": fields}


def test_only_stream_mode_keeps_state(load):
    assert load({"mode": "map"}).stateless and not load({"mode": "stream"}).stateless


@pytest.mark.parametrize(
    ("bolt", "message"),
    [
        ({}, r"(?s)needs a `mode`.*batch .*each line by itself.*filter .*map .*each .*stream "),
        ({"mode": "batch", "script": "grep 'open"}, "(?s)not valid for /bin/sh.*YAML comment"),
        ({"mode": "batch", "script": "echo " + "x" * (2 << 20)}, "under 128 KiB: put it in a file"),
        ({"mode": "batch", "script": "echo " + "é" * (120 << 10)}, "put it in a file"),
        ({"mode": "batch", "script": "cat | no-such-program -x"}, "`no-such-program` is not on"),
        ({"mode": "batch", "script": "./gone.sh\n"}, "no file `./gone.sh`"),
        ({"mode": "batch", "script": "perl gone.pl | cat"}, "no file `gone.pl`"),
        ({"mode": "lines"}, "no mode 'lines'"),
        ({"mode": "batch", "marker": "."}, "no meaning in batch mode"),
        ({"mode": "batch", "keep": ["id"]}, "it is for map, each"),
        ({"mode": "map", "send": ["name"]}, "no field 'name': source emits id, path"),
        ({"mode": "map", "stdin": "text"}, "choose one with `send`"),
        ({"mode": "map", "encoding": "utf-16"}, "does not write lines as ASCII"),
        ({"mode": "map", "env": {"LC_ALL": "C"}}, "locale: C"),
        ({"mode": "filter", "fields": ["size"]}, "no field 'size'"),
        ({"mode": "each", "script": "wc {path}"}, "a shell would parse"),
        ({"mode": "each", "script": ["env", "bash", "-ec", "wc {path}"]}, "run as code"),
        ({"mode": "each", "script": ["perl", "-le", "print {id}"]}, "run as code"),
        ({"mode": "each", "script": ["{path}"]}, "run as code"),
        ({"mode": "each", "script": ["wc", "{pth}"]}, "is not a field"),
    ],
)
def test_a_mistake_is_named_with_its_fix(load, bolt, message):
    with pytest.raises(TopologyError, match=message):
        load(bolt)


@pytest.mark.parametrize(
    ("spout", "message"), [({"mode": "map"}, "no mode"), ({"parallelism": 2}, "the same lines")]
)
def test_a_spout_runs_once_and_has_no_mode(load, spout, message):
    with pytest.raises(TopologyError, match=message):
        load({"mode": "map"}, **spout)


def test_the_topologies_in_the_manual_are_valid(tmp_path):
    page = (REPO / "docs" / "scripts.md").read_text()
    examples = re.findall(r"(?s)```yaml\n(name:.*?)```", page)
    assert examples
    for example in examples:
        (tmp_path / "t.yaml").write_text(example)
        load_topology(tmp_path / "t.yaml")


@pytest.mark.parametrize(
    "script",
    [
        "cd tools && ./mine",
        ". ./setup; mine",
        "mine() { cat; }; mine",
        "PATH=tools mine | exec cat",
        '$TOOL | ~/mine | perl "$HOME/mine.pl"',
        "mine || cat",
        "(cd tools; mine) | cat",
        "> made",
    ],
)
def test_a_program_that_only_the_shell_can_find_is_let_through_unrun(load, tmp_path, script):
    assert load({"mode": "batch", "script": script}).options["script"] == script
    assert [path.name for path in tmp_path.iterdir()] == ["t.yaml"]


def test_a_field_that_yaml_takes_for_a_map_needs_quotes(tmp_path):
    (tmp_path / "t.yaml").write_text(
        "spouts: {s: {script: ls}}\n"
        "bolts: {b: {script: [cat, {line}], mode: each, inputs: [{from: s}]}}"
    )
    with pytest.raises(TopologyError, match=r"If \{line\} is meant as text, put it in quotes"):
        load_topology(tmp_path / "t.yaml")
