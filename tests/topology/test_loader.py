"""A topology file gives the model that it describes, however it was saved."""

import json

import pytest

from anybolt.topology.document import read_document
from anybolt.topology.model import Attach, Input
from support import anybolt

WORDCOUNT = """\
name: wordcount
config:
  topology.message.timeout.secs: 10
  greeting: café
bolts:
  report:
    use: write_file
    with: {path: counts.jsonl}
    inputs:
      - {from: count, grouping: global}
  count:
    python: [bolt.py, --top, 10]
    parallelism: 2
    tasks: 4
    fields: [word, count]
    inputs:
      - {from: split, grouping: fields, by: [word]}
  split:
    command: sh -c 'exec cat'
    fields: [word]
    streams: {errors: [line, why]}
    inputs:
      - {from: sentences}
spouts:
  sentences:
    use: read_file
    with: {path: book.txt}
"""


def spout(keys):
    return f"spouts:\n  s:\n    {keys}\n".replace("; ", "\n    ")


def test_word_count(load, folder):
    topology = load(WORDCOUNT)
    assert (topology.name, topology.directory) == ("wordcount", str(folder.resolve()))
    assert list(topology.components) == ["sentences", "split", "count", "report"]
    sentences, split, count, report = topology.components.values()
    assert (sentences.streams, sentences.options) == ({"default": ("line",)}, {"path": "book.txt"})
    assert split.command == ("sh", "-c", "exec cat")
    assert split.streams == {"default": ("word",), "errors": ("line", "why")}
    assert (count.python, count.parallelism, count.tasks) == (("bolt.py", "--top", "10"), 2, 4)
    assert count.inputs == (Input(source="split", grouping="fields", by=("word",)),)
    assert (report.stateless, count.stateless) == (True, False)
    assert topology.settings().message_timeout_secs == 10


@pytest.mark.parametrize(
    "saved",
    [
        WORDCOUNT.encode("utf-8-sig"),
        WORDCOUNT.replace("\n", "\r\n").encode(),
        WORDCOUNT.replace("\n", "\r\n").encode("utf-16"),
        WORDCOUNT.replace("\n", "  \n\n").rstrip().encode(),
        f"---\n{WORDCOUNT}---\n".encode(),
    ],
    ids=["bom", "crlf", "utf-16", "blank lines", "document markers"],
)
def test_the_way_a_file_was_saved_does_not_matter(load, saved):
    assert load(saved) == load(WORDCOUNT)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_may_escape_an_emoji_as_two_halves(tmp_path, encoding):
    texts = ["é😀😀", r"\ud83d\ude00", "\\😀"]
    path = tmp_path / "topology.json"
    path.write_text(json.dumps(texts, indent="\t"), encoding)
    assert [it.text for it in read_document(path)[0]] == texts
    path.write_text(r"script: echo '\ud83d\ude00'", encoding)
    assert read_document(path)[0]["script"].text == r"echo '\ud83d\ude00'"


def test_text_keeps_its_spelling(load):
    keys = "python: [spout.py, 1.10, 010, 2024-01-02, 12:30]; fields: [no, on, null, 1e3, true]"
    component = load(spout(keys + "; env: {A: 1.10, on: off}; stateless: yes")).components["s"]
    assert component.python == ("spout.py", "1.10", "010", "2024-01-02", "12:30")
    assert component.streams == {"default": ("no", "on", "null", "1e3", "true")}
    assert (component.env, component.stateless) == ({"A": "1.10", "on": "off"}, True)


def test_config_values_have_the_types_of_yaml_1_2(load):
    text = "config: {a: [NO, 007, 2024-01-02, 12:30, '1', 1, -1.5, 1e3, true, null], 1: x}\n"
    assert load(text + spout("python: spout.py")).config == {
        "a": ["NO", "007", "2024-01-02", "12:30", "1", 1, -1.5, 1000.0, True, None],
        "1": "x",
    }


def test_aliases_and_merges(load):
    topology = load("""
        spouts:
          a: &base {python: spout.py, fields: [x], parallelism: 2}
          b: {<<: *base, parallelism: 3}
    """)
    b = topology.components["b"]
    assert (b.python, b.streams, b.parallelism) == (("spout.py",), {"default": ("x",)}, 3)


def test_a_variable_stays_text(load, monkeypatch):
    value = "a b: [c] # 'd' ${N}"
    monkeypatch.setenv("V", value)
    monkeypatch.setenv("PIN", "1234")
    keys = 'command: cat ${V} "x ${NONE:-y z}" $${V} $V; config: {v: "${V}", pin: "${PIN}"}'
    component = load(spout(keys)).components["s"]
    assert component.command == ("cat", value, "x y z", "${V}", "$V")
    assert component.config == {"v": value, "pin": "1234"}


def test_a_variable_may_be_a_number_where_one_is_wanted(load, monkeypatch):
    monkeypatch.setenv("W", "3")
    monkeypatch.setenv("N", "")
    keys = "python: spout.py; parallelism: ${N:-2}; stateless: ${S:-true}"
    topology = load("config:\n  topology.workers: ${W}\n" + spout(keys))
    component = topology.components["s"]
    assert (component.parallelism, component.stateless, topology.settings().workers) == (2, True, 3)


def test_a_script_keeps_its_dollars_and_takes_options_in_either_place(load):
    topology = load("""
        spouts:
          s: {python: spout.py, fields: [line]}
        bolts:
          b:
            script: echo ${UNSET} $${X}
            mode: stream
            timeout: ${T:-5}
            with: {encoding: latin-1}
            inputs: [{from: s}]
    """)
    bolt = topology.components["b"]
    assert (bolt.use, bolt.stateless, bolt.streams) == ("script", False, {"default": ("line",)})
    assert bolt.options == {
        "script": "echo ${UNSET} $${X}",
        "mode": "stream",
        "timeout": 5,
        "encoding": "latin-1",
    }


def test_attach_and_custom_grouping(load):
    topology = load("""
        spouts:
          s: {attach: "ipc://s.sock", fields: [x]}
        bolts:
          b:
            attach: {endpoint: "tcp://127.0.0.1:5555", keys: book.txt}
            inputs: [{from: s, grouping: custom, class: "route.py:ByLength", with: {limit: 3}}]
    """)
    s, b = topology.components.values()
    assert (s.attach, s.transport) == (Attach(endpoint="ipc://s.sock"), "zmq")
    assert b.attach == Attach(endpoint="tcp://127.0.0.1:5555", keys="book.txt")
    assert (b.inputs[0].custom, b.inputs[0].custom_options) == ("route.py:ByLength", {"limit": 3})


def test_storms_other_keys_pass_through(load):
    keys = [
        "topology.debug",
        "topology.worker.childopts",
        "topology.shellbolt.max.pending",
        "topology.max.task.parallelism",
        "topology.eventlogger.executors",
        "topology.worker.timeout.secs",
        "topology.kryo.register",
        "workers",
    ]
    text = "config:\n" + "".join(f"  {key}: 1\n" for key in keys)
    assert list(load(text + spout("python: spout.py")).config) == keys


def test_validate_command(load, folder):
    load(WORDCOUNT)
    assert "1 spout and 3 bolts" in anybolt("validate", "t.yaml", cwd=folder).stdout
    (folder / "t.yaml").write_text(WORDCOUNT.replace("from: split", "from: splt"))
    assert anybolt("validate", "t.yaml", cwd=folder, status=2).stderr == (
        "t.yaml:17: bolts.count.inputs[0].from: there is no component `splt`."
        " Did you mean `split`?\n"
    )
    assert "No such file" in anybolt("validate", "none.yaml", cwd=folder, status=2).stderr
