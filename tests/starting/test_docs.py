import re

from support import REPO, anybolt


def test_the_manuals_tests_pass_in_a_new_project(tmp_path, monkeypatch):
    (code,) = re.findall(r"```python\n(.*?)```", (REPO / "docs/testing.md").read_text(), re.S)
    anybolt("init", tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    for test in ("test_a_bolt", "test_a_spout", "test_the_topology"):
        names[test]()
