"""A hook or a setting that would be ignored ends the run, and the right one works."""

import pytest

from runtime.project import Project

PYTHON = """
    class Sum(WindowBolt):
        by, size = "count", 10
        def initial(self): return 0
        def fold(self, value, tup): return value + 1
        def close_window(self, window): self.emit([window.value])
        def initialize(self, conf, context): self.idle_secs = 5
        def key_of(self, tup): return tup[0]
    Sum().run()
"""
NODE = """
    class Sum extends require("anybolt-client").WindowBolt {
      by = "count"; size = 10;
      initial() { return 0; }
      fold(value) { return value + 1; }
      closeWindow({ value }) { this.emit([value]); }
      initialize() { this.idleSecs = 5; }
      keyOf(tuple) { return tuple.get(0); }
      processTick() {}
    }
    Sum.run();
"""


def run(folder, source, status, **topology):
    project = Project(folder)
    project.topology |= topology
    project.lines(2)
    if "require" in source:
        (folder / "sum.js").write_text(source)
        project.bolt("sum", command="node sum.js", fields=["n"])
    else:
        project.bolt("sum", source, fields=["n"])
    project.sink()
    return project.run(status=status), project.output()


@pytest.mark.parametrize(
    ("source", "right", "wrong"),
    [
        (PYTHON, "key_of", "keyOf"),
        (PYTHON, "idle_secs", "idleSecs"),
        (NODE, "keyOf", "key_of"),
        (NODE, "idleSecs", "idle_secs"),
        (NODE, "processTick", "process_tick"),
    ],
    ids=lambda it: it if len(it) < 20 else "",
)
def test_it_is_refused_by_name(tmp_path, source, right, wrong):
    log, output = run(tmp_path, source.replace(right, wrong), status=1)
    assert f"Sum.{wrong} would be ignored: name it {right}" in log and output == []


@pytest.mark.parametrize(
    "source",
    [
        PYTHON.replace(
            "def key_of", "def key_of(self, tup): return self.keyOf(tup)\n        def keyOf"
        ),
        NODE.replace("keyOf(", "keyOf(tuple) { return this.key_of(tuple); }\n key_of("),
    ],
    ids=["python", "node"],
)
def test_beside_the_hook_it_is_a_helper(tmp_path, source):
    assert run(tmp_path, source, status=0)[1] == [1, 1]


@pytest.mark.parametrize(
    "source",
    [
        PYTHON.replace("self.idle_secs = 5", "self.state = {}"),
        NODE.replace("by =", "state = {}; by ="),
    ],
    ids=["python", "node"],
)
def test_a_map_that_hides_the_state_is_refused_where_state_is_kept(tmp_path, source):
    assert "which would not be saved" in run(tmp_path, source, status=1, state="state")[0]
    assert run(tmp_path, source, status=0)[1] == [1, 1]
