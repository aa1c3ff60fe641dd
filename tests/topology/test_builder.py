"""TopologyBuilder gives the same model as YAML, through the same validation."""

import inspect
import math
from pathlib import Path

import pytest
from msgspec.structs import replace

from anybolt.topology.builder import BoltKeys, TopologyBuilder
from anybolt.topology.definition import BoltEntry
from anybolt.topology.problems import TopologyError


class Everywhere:
    def choose_tasks(self, source_task, values):
        return []


def test_it_equals_the_same_topology_in_yaml(load, folder):
    kinds = ["shuffle", "all", "global", "direct", "local_or_shuffle", "none"]
    builder = TopologyBuilder("t", config={"topology.workers": 2}, state="st", directory=folder)
    builder.set_spout("lines", use="read_file", options={"path": Path("book.txt")})
    builder.set_bolt("up", script="tr a-z A-Z", mode="map").fields_grouping("lines", ["line"])
    builder.set_spout("many", python=Path("spout.py"), streams=dict.fromkeys(kinds, ("x",)))
    bolt = builder.set_bolt("b", command="cat -u", parallelism=2, tasks=4, env={"A": "b"})
    bolt.partial_key_grouping("up", ["line"])
    bolt.custom_grouping("lines", "route.py:ByLength", options={"limit": 3})
    for kind in kinds:
        getattr(bolt, f"{kind}_grouping")("many", stream=kind)
    expected = load(f"""
        config: {{topology.workers: 2}}
        state: st
        spouts:
          lines: {{use: read_file, with: {{path: book.txt}}}}
          many: {{python: spout.py, streams: { ({kind: ["x"] for kind in kinds}) }}}
        bolts:
          up: {{script: tr a-z A-Z, mode: map,
            inputs: [{{from: lines, grouping: fields, by: [line]}}]}}
          b:
            command: cat -u
            parallelism: 2
            tasks: 4
            env: {{A: b}}
            inputs: [{{from: up, grouping: partial_key, by: [line]}},
              {{from: lines, grouping: custom, class: "route.py:ByLength", with: {{limit: 3}}}},
              {", ".join(f"{{from: many, stream: {kind}, grouping: {kind}}}" for kind in kinds)}]
    """)
    assert builder.build() == builder.build() == replace(expected, file=None)


def test_it_has_every_key_of_the_file():
    assert set(BoltKeys.__annotations__) ^ set(BoltEntry.__struct_fields__) == {"mode", "inputs"}


def test_paths_start_at_the_calling_file_and_a_grouping_may_be_a_class():
    builder = TopologyBuilder()
    builder.set_spout("s", python="test_builder.py", fields=["x"])
    builder.set_bolt("b", command="cat").custom_grouping("s", Everywhere)
    topology = builder.build()
    assert (topology.name, topology.directory) == ("test_builder", str(Path(__file__).parent))
    assert topology.components["b"].inputs[0].custom == f"{__file__}:Everywhere"


def test_each_mistake_has_the_line_of_its_call():
    endless = []
    endless.append(endless)
    first = inspect.currentframe().f_lineno + 1
    builder = TopologyBuilder("t", config={"a": {1}, "b": math.nan, "c": {1: 2}, "d": endless})
    builder.set_spout("s", command="cat", fields=["word"], paralelism=2)
    builder.set_spout("s", command="cat")
    bolt = builder.set_bolt("b", command="cat", fields="word")
    bolt.fields_grouping("s", ["wrd"])
    with pytest.raises(TopologyError) as caught:
        builder.build()
    expected = [
        (0, "JSON cannot carry `{1}`"),
        (0, "JSON cannot carry `nan`"),
        (0, "a key must be text"),
        (0, "nests more than"),
        (1, "`parallelism`?"),
        (2, f"already set on line {first + 1}"),
        (3, "square brackets"),
        (4, "`word`?"),
    ]
    assert len(caught.value.problems) == len(expected)
    for problem, (offset, words) in zip(caught.value.problems, expected):
        assert problem.place == (__file__, first + offset) and words in problem.message
