import re

from anybolt.testing import BoltHarness
from starting.test_exactly_once import HOLDING
from support import REPO, anybolt, write_files

MANUAL = (REPO / "docs/testing.md").read_text()
FIRST_TESTS, CRASH_TEST = re.findall(r"```python\n(.*?)```", MANUAL, re.S)


def test_the_manuals_tests_pass_in_a_new_project(tmp_path, monkeypatch):
    anybolt("init", tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(FIRST_TESTS, names := {})
    for test in ("test_a_bolt", "test_a_spout", "test_the_topology"):
        names[test]()


def test_the_manuals_test_of_a_crash_passes(tmp_path, monkeypatch):
    topology = """
        state: saved
        spouts:
          lines: {use: read_file, with: {path: in.txt}}
        bolts:
          count: {python: count.py, fields: [n], inputs: [{from: lines}]}
    """
    write_files(tmp_path, {"topology.yaml": topology, "count.py": HOLDING, "in.txt": ""})
    monkeypatch.chdir(tmp_path)
    exec(CRASH_TEST, names := {"BoltHarness": BoltHarness})
    names["test_a_crash_counts_nothing_twice"]()
