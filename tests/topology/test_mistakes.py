"""Each mistake is reported once, with its line and a fix, and beside all the others."""

import copy
import json
import random
from dataclasses import replace

import pytest

from anybolt.connectors.files import spec as files
from anybolt.topology.problems import TopologyError

TEMPLATE = """\
{top}
spouts:
  s: {{python: spout.py, fields: [word], streams: {{errors: [why]}}}}
bolts:
  a: {{python: bolt.py, fields: [word], inputs: [{{from: s}}]}}
  b: {{{bolt}}}
"""
RUNS, READS = "python: bolt.py", "inputs: [{from: s}]"
BOLT = f"{RUNS}, {READS}"


@pytest.mark.parametrize(
    ("bolt", "expected"),
    [
        (f"{BOLT}, paralelism: 2", "Did you mean `parallelism`?"),
        (f"{BOLT}, outputs: [x]", "Did you mean `fields`?"),
        (f"{BOLT}, topology.max.retries: 2", "Put it under `config`"),
        (f"{BOLT}, python: bolt.py", "already given on line 6"),
        (f"pyton: bolt.py, {READS}", "Did you mean `python`?"),
        (READS, "has nothing to run"),
        (f"{BOLT}, command: cat", "Keep one"),
        (RUNS, "has no inputs"),
        (f"{RUNS}, inputs: [s]", "Write {from: …}"),
        (f"{RUNS}, inputs: [{{form: s}}]", "Did you mean `from`?"),
        (f"{RUNS}, inputs: [{{from: S}}]", "Did you mean `s`?"),
        (f"{RUNS}, inputs: [{{from: s, stream: error}}]", "Did you mean `errors`?"),
        (f"{RUNS}, inputs: [{{from: s, grouping: field, by: [word]}}]", "Did you mean `fields`?"),
        (f"{RUNS}, inputs: [{{from: s, grouping: fields, by: [wrd]}}]", "Did you mean `word`?"),
        (f"{RUNS}, inputs: [{{from: s, grouping: fields, by: word}}]", "square brackets"),
        (f"{RUNS}, inputs: [{{from: s, grouping: partial_key}}]", "Add `by"),
        (f"{RUNS}, inputs: [{{from: s, by: [word]}}]", "Write `grouping: fields`"),
        (f"{RUNS}, inputs: [{{from: s}}, {{from: s, grouping: all}}]", "again"),
        (f"{RUNS}, inputs: [{{from: s, grouping: direct}}]", "`a` reads this stream with"),
        (f"{RUNS}, inputs: [{{from: s, grouping: custom}}]", "needs a class"),
        (f"{RUNS}, inputs: [{{from: s, grouping: custom, class: 'route.py:ByLen'}}]", "ByLength"),
        (f"{RUNS}, inputs: [{{from: s, grouping: custom, class: 'rout.py:X'}}]", "`route.py`?"),
        (f"{RUNS}, fields: [x], inputs: [{{from: b}}]", "cycle b -> b"),
        (f"{BOLT}, fields: [x, x]", "`x` twice"),
        (f"{BOLT}, streams: {{__x: [x]}}", "the system's"),
        (f"{BOLT}, parallelism: 0", "at least 1"),
        (f"{BOLT}, parallelism: true", "a whole number"),
        (f"{BOLT}, parallelism: 3, tasks: 2", "Raise `tasks`"),
        (f"{BOLT}, parallelism: '${{UNSET}}'", "UNSET is not set"),
        (f"{BOLT}, cwd: nowhere", "no directory"),
        (f"{BOLT}, interpreter: venv/bin/python", "no file `venv/bin/python`"),
        (f"{BOLT}, with: {{a: 1}}", "in `config`"),
        (f"{BOLT}, config: {{topology.workers: 2}}", "whole topology"),
        (f"{BOLT}, config: {{topology.tick.tuple.freq.secs: 30}}", "Tick more often"),
        (f"{BOLT}, config: {{x: [.nan]}}", "JSON cannot carry"),
        (f"{BOLT}, config: {{x: !!python/name:os.system a}}", "tag"),
        (f"python: blot.py, {READS}", "Did you mean `bolt.py`?"),
        (f"command: no-such-program, {READS}", "not on PATH"),
        (f"command: bolt.py, {READS}", "Write ./bolt.py"),
        (f"command: ./bolt.py, {READS}", "chmod +x"),
        (f"command: sh gone.sh, {READS}", "no file `gone.sh`"),
        (f"command: cat | cat, {READS}", "no shell runs it"),
        (f"command: cat 'x, {READS}", "No closing quotation"),
        (f"attach: 'tcp://127.0.0.1:5555', {READS}", "anybolt keygen"),
        (f"attach: 'localhost:5555', {READS}", "ipc://PATH"),
        (f"use: write_fil, {READS}", "Did you mean `write_file`?"),
        (f"use: write_file, {READS}", "with.path: is missing"),
        (f"use: write_file, with: {{pth: x}}, {READS}", "Did you mean `path`?"),
        (f"use: write_file, with: {{path: x, fields: [y]}}, {READS}", "no field 'y'"),
        (f"use: read_file, with: {{path: book.txt}}, {READS}", "Put it in spouts"),
        (f"script: cat, {READS}", "needs a `mode`"),
        (f"script: cat, mode: map, timout: 1, {READS}", "Did you mean `timeout`?"),
        (f"script: [no-such-program], mode: map, {READS}", "not on PATH"),
    ],
)
def test_a_mistake_in_a_component(problems, bolt, expected):
    [problem] = problems(TEMPLATE.format(top="", bolt=bolt).encode())
    assert problem.startswith("6: bolts.b")
    assert expected in problem


@pytest.mark.parametrize(
    ("top", "expected"),
    [
        ("nmae: x", "Did you mean `name`?"),
        ("name: ../x", "no / \\ . or :"),
        ("state: book.txt", "is a file"),
        ("config: {topology.workers: two}", "a whole number, not `two`"),
        ("config: {topology.message.timeout.secs: 0}", "above 0"),
        ("config: {topology.message.timeout: 5}", "`topology.message.timeout.secs`?"),
        ("config: {topology.max_spout_pending: 5}", "`topology.max.spout.pending`?"),
        ("config: {topolgy.workers: 5}", "`topology.workers`?"),
        ("config: {topology: {workers: 5}}", "one dotted key"),
        ("config: {topology.tick.tuple.freq.secs: 60}", "Tick more often"),
        ("config: {topology.serializations: {point: 15}}", "at least 16"),
        ("config: {topology.serializations: {point: 112}}", "at most 111"),
        ("config: {topology.serializations: {a: 16, b: 16}}", "shares the code 16"),
    ],
)
def test_a_mistake_at_the_top(problems, top, expected):
    [problem] = problems(TEMPLATE.format(top=top, bolt=BOLT))
    assert problem.startswith("1: ")
    assert expected in problem


def test_all_mistakes_come_together_and_none_follows_from_another(problems):
    found = problems("""
        config:
          topology.acker.executors: 0
        spouts:
          one: {python: spout.py, fields: word}
          two: {command: no-such-program, fields: [id], inputs: []}
        bolts:
          a:
            python: bolt.py
            coordinated: true
            fields: [x]
            inputs:
              - {from: one, grouping: fields, by: [word]}
              - {from: two, stream: other}
              - {from: b}
          b: {python: bolt.py, fields: [x], inputs: [{from: a}]}
          c: {script: cat, inputs: [{from: nobody}]}
          two: {python: bolt.py, inputs: [{from: a}]}
    """)
    expected = [
        (4, "square brackets"),
        (5, "not on PATH"),
        (5, "Only bolts"),
        (9, "`one`, `two` all feed"),
        (9, "needs tracked tuples"),
        (13, "no stream `other`"),
        (14, "cycle a -> b -> a"),
        (16, "no component `nobody`"),
        (16, "needs a `mode`"),
        (17, "a spout has the same name"),
    ]
    assert len(found) == len(expected), found
    for problem, (line, words) in zip(found, expected):
        assert problem.startswith(f"{line}: ") and words in problem, problem


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(text, expected, id=expected)
        for text, expected in [
            (b"# nothing\n", "is empty"),
            (b"- a\n", "must be a map"),
            (b"name: x\n", "at least one spout"),
            (b"spouts:\n\ts: {}\n", "not tabs"),
            (b"spouts:\n  s: {with: {path: ${P}}}\n", "put a variable in quotes"),
            (b"name: x\nconfig: {a: caf\xe9}\n", "Save it as UTF-8"),
            ("name:\xa0x\nspouts: {}\n".encode(), "no-break space"),
            (rb'name: "\ud83d\ude00"', "Write the character itself"),
            (b"name: a\n---\nname: b\n", "second document"),
            (b"config: &a {x: *a}\n", "no whole value"),
            (BOMB.encode(), "aliases expanded"),
            (b"[" * 200, "nests more than"),
            (b"[" * 100_000, "nest"),
            (b"#" * (9 << 20), "too large"),
        ]
    ],
)
def test_a_file_that_is_no_topology(problems, text, expected):
    [problem] = problems(text)
    assert expected in problem


def test_a_secret_is_private_and_never_shown(load, problems, monkeypatch):
    monkeypatch.setattr(files, "READ_FILE", replace(files.READ_FILE, secret_options="^$"))
    monkeypatch.setenv("SECRET", "hunter2")
    monkeypatch.setenv("BOOK", "book")
    for options in ['{path: "x/${SECRET}"}', '{path: book.txt, follow: "${SECRET}"}']:
        [problem] = problems(f"spouts: {{s: {{use: read_file, with: {options}}}}}")
        assert "hunter2" not in problem and "${SECRET}" in problem
    topology = load("""
        name: ${BOOK}
        spouts:
          s: {use: read_file, with: {path: "${BOOK}/${SECRET}", follow: true}}
    """)
    assert topology.secrets.holders == {"SECRET": ("s",)}


def places_in(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


NATIVE = {
    "name": "t",
    "state": "state",
    "config": {"topology.workers": 2, "topology.serializations": {"p": 16}},
    "spouts": {
        "s": {"use": "read_file", "with": {"path": "book.txt"}, "fields": ["line"]},
        "t": {"attach": {"endpoint": "ipc://x", "keys": "book.txt"}, "streams": {"e": ["x"]}},
    },
    "bolts": {
        "a": {"script": ["cat"], "mode": "map", "with": {"timeout": 1}, "inputs": [{"from": "s"}]},
        "b": {
            "command": "cat",
            "cwd": ".",
            "env": {"A": "b"},
            "config": {"topology.tick.tuple.freq.secs": 1},
            "inputs": [
                {"from": "a", "grouping": "fields", "by": ["line"]},
                {"from": "t", "stream": "e", "grouping": "custom", "class": "route.py:ByLength"},
            ],
        },
        "c": {"use": "write_file", "with": {"path": "out"}, "inputs": [{"from": "a"}]},
    },
}
FLUX = {
    "config": {"topology.environment": {"A": "b"}},
    "includes": [],
    "spouts": [
        {
            "id": "s",
            "className": "org.apache.storm.flux.wrappers.spouts.FluxShellSpout",
            "constructorArgs": [["cat"], ["x"]],
            "configMethods": [
                {"name": "setNamedStream", "args": ["e", ["y"]]},
                {"name": "setEnv", "args": [{"C": "d"}]},
            ],
        }
    ],
    "bolts": [
        {
            "id": "a",
            "className": "org.apache.storm.flux.wrappers.bolts.FluxShellBolt",
            "constructorArgs": [["cat"]],
            "numTasks": 2,
        }
    ],
    "streams": [
        {"from": "s", "to": "a", "grouping": {"type": "FIELDS", "args": ["x"]}},
        {
            "from": "s",
            "to": "a",
            "grouping": {
                "type": "CUSTOM",
                "streamId": "e",
                "customClass": {"className": "org.apache.storm.grouping.PartialKeyGrouping"},
            },
        },
    ],
}
ODD = [None, "", "a", "\0", "${UNSET}", "x" * 5000, -1, 1.5, 10**400, True, [], [[]], {}, {"a": {}}]


@pytest.mark.parametrize("original", [NATIVE, FLUX], ids=["native", "flux"])
def test_any_wrong_value_gives_a_topology_error_and_no_crash(load, original):
    load(json.dumps(original))
    chance, refused = random.Random(1), 0
    for _ in range(500):
        data = copy.deepcopy(original)
        for _ in range(chance.randint(1, 2)):
            holder, key = chance.choice(list(places_in(data)))
            if chance.random() < 0.2:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(chance.choice(ODD))
        try:
            load(json.dumps(data).encode())
        except TopologyError as error:
            assert error.problems and all(problem.place.line for problem in error.problems)
            refused += 1
    assert refused > 250
