"""Flux files load as Storm reads them, and exported ones say the same as the original."""

import subprocess

import pytest
import yaml
from msgspec.structs import replace

from anybolt.topology.flux_export import export_flux
from anybolt.topology.model import Input
from anybolt.topology.problems import TopologyError
from support import anybolt, write_files

SPOUT = "org.apache.storm.flux.wrappers.spouts.FluxShellSpout"
BOLT = "org.apache.storm.flux.wrappers.bolts.FluxShellBolt"


def test_a_flux_file_of_shell_components(load, folder, monkeypatch):
    monkeypatch.setenv("LIMIT", "7")
    write_files(folder, {"resources/words.sh": ""})
    topology = load(f"""
        name: demo
        config:
          topology.debug: no
          country: "no"
          limit: ${{ENV-LIMIT}}
        spouts:
          - id: words
            className: {SPOUT}
            constructorArgs: [[sh, words.sh, "${{HOME}}"], [word]]
            configMethods:
              - {{name: setNamedStream, args: [errors, [why, line]]}}
        bolts:
          - id: count
            className: {BOLT}
            constructorArgs: [[sh, bolt.py]]
            parallelism: 3
            numTasks: 2
            cpuLoad: 10
            configMethods:
              - {{name: setDefaultStream, args: [[word, count]]}}
              - {{name: addComponentConfig, args: [topology.tick.tuple.freq.secs, 5]}}
              - {{name: addComponentConfig, args: [topology.workers, 5]}}
              - {{name: setEnv, args: [{{A: b}}]}}
          - {{id: unused, className: com.example.Unused}}
        streams:
          - {{from: words, to: count, grouping: {{type: SHUFFLE}}}}
          - {{name: again, from: words, to: count, grouping: {{type: FIELDS, args: [word]}}}}
          - from: words
            to: count
            grouping:
              type: CUSTOM
              streamId: errors
              customClass: {{className: org.apache.storm.grouping.PartialKeyGrouping}}
    """)
    words, count = topology.components.values()
    assert topology.config == {"topology.debug": False, "country": "no", "limit": 7}
    assert (words.command, words.cwd, count.cwd) == (
        ("sh", "words.sh", "${HOME}"),
        "resources",
        ".",
    )
    assert words.streams == {"default": ("word",), "errors": ("why", "line")}
    assert (count.parallelism, count.tasks, count.env) == (2, 2, {"A": "b"})
    assert count.config == {"topology.tick.tuple.freq.secs": 5}
    assert count.inputs == (
        Input(source="words", grouping="fields", by=("word",)),
        Input(source="words", stream="errors", grouping="partial_key", by=("why",)),
    )


@pytest.mark.parametrize(("override", "winner"), [("false", "main"), ("true", "other")])
def test_includes(load, folder, override, winner):
    spouts = f"spouts: [{{id: s, className: {SPOUT}, constructorArgs: [[cat], [%s]]}}]"
    write_files(folder, {"o.yaml": "name: other\nconfig: {a: other, b: 1}\n" + spouts % "other"})
    includes = f"includes: [{{file: o.yaml, override: {override}}}]"
    topology = load(f"name: main\nconfig: {{a: main}}\n{includes}\n" + spouts % "main")
    assert (topology.name, topology.config) == (winner, {"a": winner, "b": 1})
    assert topology.components["s"].streams == {"default": (winner,)}


def test_java_is_named_beside_the_other_mistakes(problems):
    found = problems(f"""
        config: {{hosts: "${{kafka.hosts}}"}}
        spouts:
          - {{id: kafka, className: org.apache.storm.kafka.spout.KafkaSpout}}
          - {{id: words, className: {SPOUT}, constructorArgs: [[cat], [word]]}}
        bolts:
          - id: count
            className: {BOLT}
            constructorArgs:
              - [sh, gone.sh]
        streams:
          - {{from: kafka, to: count, grouping: {{type: SHUFFLE}}}}
          - {{from: words, to: count, grouping: {{type: FIELDS, args: [wrd]}}}}
          - {{from: words, to: cont, grouping: {{type: CUSTOM, customClass: {{className: a.B}}}}}}
    """)
    expected = [
        (1, "--filter"),
        (3, "`kafka` is the Java class org.apache.storm.kafka.spout.KafkaSpout"),
        (9, "no file `gone.sh`"),
        (12, "`word`?"),
        (13, "the Java grouping a.B"),
        (13, "`count`?"),
    ]
    assert len(found) == len(expected), found
    for problem, (line, words) in zip(found, expected):
        assert problem.startswith(f"{line}: ") and words in problem, problem


def test_a_topology_source_is_named(problems):
    [problem] = problems("topologySource: {className: com.example.Trident}")
    assert "com.example.Trident is Java" in problem


def test_an_export_loads_as_the_same_topology(load):
    original = load("""
        config: {topology.workers: 2, version: "1.10", country: NO, ratio: "1e3", list: [1, é]}
        spouts:
          "no":
            command: [cat, "1", "$${a.b c} \\\\$${X}"]
            fields: [on, word]
            streams: {errors: [why]}
            env: {A: "1"}
        bolts:
          b:
            command: cat
            parallelism: 2
            tasks: 4
            config: {topology.tick.tuple.freq.secs: 2}
            inputs:
              - {from: "no", grouping: partial_key, by: [word, on]}
              - {from: "no", stream: errors, grouping: local_or_shuffle}
    """)
    export = export_flux(original)
    assert (export.obstacles, export.differences) == ([], [])
    assert "${" not in export.text
    assert yaml.safe_load(export.text)["config"] == original.config  # YAML 1.1, as in Storm
    assert replace(load(export.text), flux_file=None) == original


def test_exported_commands(load, folder):
    write_files(folder, {"my src/note": "found"})
    text = export_flux(
        load("""
        spouts:
          p: {python: [spout.py, -v], fields: [line]}
          c: {command: cat note, cwd: my src}
        bolts:
          w: {script: sed s/a/b/, mode: map, fields: [out], inputs: [{from: p}]}
        """)
    ).text
    flux = yaml.safe_load(text)
    python, elsewhere, wrapped = (c["constructorArgs"][0] for c in flux["spouts"] + flux["bolts"])
    assert python == ["python3", "spout.py", "-v"]
    assert subprocess.check_output(elsewhere, cwd=folder) == b"found"
    assert wrapped[:3] == ["anybolt", "wrap", "--mode=map"] and wrapped[-1] == "sed s/a/b/"


def test_export_names_what_storm_cannot_do(load, folder):
    text = """
        config: {topology.max.retries: 3, topology.message.timeout.secs: 2.5}
        spouts:
          lines: {%s}
    """
    load(text % "use: read_file, with: {path: book.txt}")
    refused = anybolt("export", "--flux", "t.yaml", cwd=folder, status=1)
    assert "cannot run on Storm: lines: the built-in `read_file`" in refused.stderr
    assert not refused.stdout

    load(text % "python: spout.py")
    written = anybolt("export", "--flux", "t.yaml", cwd=folder)
    assert "topology.max.retries is left out" in written.stderr
    assert yaml.safe_load(written.stdout)["config"] == {"topology.message.timeout.secs": 3}
    assert (
        "--force" in anybolt("export", "--flux", "t.yaml", "-ot.yaml", cwd=folder, status=2).stderr
    )


ONE_SPOUT = f"spouts: [{{id: s, className: {SPOUT}, constructorArgs: [[sh], [n]], %s}}]"


def test_numbers_are_read_as_storm_reads_them(load):
    config = "{a: 010, b: 1_000, c: 1:30, d: 0o7, e: '010', f: 2027-01-04, g: 0x_, h: 1e3}"
    values = load(f"config: {config}\n" + ONE_SPOUT % "parallelism: 1").config
    assert list(values.values()) == [8, 1000, 90, "0o7", "010", "2027-01-04", "0x_", 1000.0]


def test_a_reference_to_a_java_object_is_not_taken_for_a_map(load):
    with pytest.raises(TopologyError, match="stands for a Java object"):
        load(ONE_SPOUT % "configMethods: [{name: addComponentConfig, args: [k, {ref: c}]}]")
