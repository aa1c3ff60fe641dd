import gzip
import json
import os

import pytest

from anybolt.connectors.files.options import ReadOptions
from anybolt.connectors.files.spec import READ_FILE
from anybolt.topology.loader import load_topology
from anybolt.topology.problems import TopologyError


@pytest.fixture
def load(tmp_path):
    (tmp_path / "in.txt").write_text("a\n")
    (tmp_path / "folder").mkdir()
    (tmp_path / "link").symlink_to("in.txt")

    def load(read, write=None, **spout):
        sink = {"use": "write_file", "with": write or {"path": "out"}, "inputs": [{"from": "s"}]}
        source = {"use": "read_file", "with": {"path": "in.txt"} | read, **spout}
        topology = {"name": "t", "spouts": {"s": source}, "bolts": {"sink": sink}}
        (tmp_path / "t.yaml").write_text(json.dumps(topology))
        return load_topology(tmp_path / "t.yaml")

    return load


@pytest.mark.parametrize(
    ("read", "write", "message"),
    [
        ({"path": "gone.txt"}, None, "no file matches gone.txt"),
        ({"path": ["in.txt", "*.csv"]}, None, "no file matches *.csv"),
        ({"path": "folder"}, None, "use a glob such as folder/*"),
        ({"format": "jsonl"}, None, "needs `fields"),
        ({"encoding": "klingon"}, None, "no known encoding"),
        ({"encoding": "hex"}, None, "no known encoding"),
        ({"encoding": "cp037"}, None, "iconv"),
        ({"multiline": "("}, None, "not a regular expression"),
        ({"multiline": "x", "format": "dead_letters"}, None, "remove `multiline`"),
        ({"start": "end"}, None, "add `follow: true`"),
        ({"format": "dead_letters", "follow": True}, None, "for ever"),
        ({}, {"path": "folder"}, "is a directory"),
        ({}, {"path": "out", "fields": ["word"]}, "s has no field 'word'"),
        ({}, {"path": "./in.txt"}, "s would read what is written"),
        ({}, {"path": "link"}, "s would read what is written"),
        ({"path": "*.txt"}, {"path": "new.txt"}, "s would read what is written"),
        ({"path": "**/*.txt"}, {"path": "a/b/new.txt"}, "s would read what is written"),
    ],
)
def test_mistakes_are_found_before_anything_starts(load, read, write, message):
    with pytest.raises(TopologyError) as error:
        load(read, write)
    assert message in str(error.value)


def test_lines_have_only_their_three_fields(load):
    with pytest.raises(TopologyError, match="no field 'word'"):
        load({}, fields=["word"])


@pytest.mark.parametrize("output", ["folder/new.txt", ".new.txt", "new.jsonl"])
def test_an_output_that_the_glob_misses_and_a_file_yet_to_come_are_fine(load, output):
    topology = load({"path": ["*.txt", "later.log"], "follow": True}, {"path": output})
    assert topology.components["s"].streams == {"default": ("line",)}


def test_dead_letters_bring_their_fields(load, tmp_path):
    letters = [{"fields": ["x"], "rejected": True}, {"fields": ["a", "b"]}]
    (tmp_path / "dead").write_text("".join(json.dumps({"spout": "s"} | x) + "\n" for x in letters))
    topology = load({"path": "dead", "format": "dead_letters"})
    assert topology.components["s"].streams == {"default": ("a", "b")}


def test_only_pipes_are_irreplaceable(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "file").touch()
    why = [READ_FILE.irreplaceable(ReadOptions(p), str(tmp_path)) for p in ("-", "fifo", "file")]
    assert list(map(bool, why)) == [True, True, False]


@pytest.mark.parametrize("wrong", ["usre", "User", "users"])
def test_a_misspelt_key_is_refused_and_a_rare_one_is_not(load, tmp_path, wrong):
    (tmp_path / "in.txt").write_text('\ufeff{"user": 1}\nbroken\n[1]\n{"id": 2}\n')
    with pytest.raises(TopologyError, match=f"no key '{wrong}'.*Did you mean 'user'"):
        load({"format": "jsonl"}, fields=["id", wrong])
    load({"format": "jsonl"}, fields=["id", "error", "file"])
    load({"format": "jsonl"}, fields=["user", wrong])


def test_nested_keys_are_checked_too(load, tmp_path):
    (tmp_path / "in.txt").write_text('{"body": 1}\n{"body": {"after": {"user": 1}}}\n')
    with pytest.raises(TopologyError, match=r"no key 'aftr'.*skipped. Did you mean 'after'"):
        load({"format": "jsonl", "under": "body.aftr"}, fields=["user"])
    with pytest.raises(TopologyError, match=r"no key 'usre'.*Did you mean 'user'"):
        load({"format": "jsonl", "under": ["body", "after"]}, fields=["usre"])
    with pytest.raises(TopologyError, match="`under` needs `format: jsonl`"):
        load({"under": "body"})
    load({"format": "jsonl", "under": "rare"}, fields=["user"])
    for name in ("user", "after.user"):
        with pytest.raises(TopologyError, match=r"only inside 'after'.*`under: body.after`"):
            load({"format": "jsonl", "under": "body"}, fields=[name])
    load({"format": "jsonl", "under": "body"}, fields=["user", "after"])


def test_a_pattern_that_starts_no_record_is_refused(load, tmp_path):
    (tmp_path / "in.txt").write_text("[2024] started\n" * 300)
    with pytest.raises(TopologyError, match=r"first 300 lines .* like '\[2024\] started'"):
        load({"multiline": r"\d{4}"})
    load({"multiline": r"\[\d{4}"})


def test_keys_are_checked_in_a_file_that_is_packed_or_wide(load, tmp_path):
    (tmp_path / "in.txt").write_bytes(gzip.compress('{"user": 1}\n'.encode("utf-16")))
    with pytest.raises(TopologyError, match="Did you mean 'user'"):
        load({"format": "jsonl", "encoding": "utf-16"}, fields=["usre"])


def test_a_broken_link_is_named_as_one_and_can_be_followed(load, tmp_path):
    (tmp_path / "current.txt").symlink_to("later")
    with pytest.raises(TopologyError, match=r"current\.txt is a link to a file that does not"):
        load({"path": "current.txt"})
    load({"path": "current.txt", "follow": True})
    load({"path": "*.txt"})
