import re

from anybolt import list_topologies
from cluster.workload import Load
from support import REPO


def test_the_manuals_python_example_runs(tmp_path, background, monkeypatch, capsys):
    topology = Load(tmp_path, 1, name="wordcount").file.read_text().replace('"parse"', '"split"')
    (tmp_path / "wordcount.yaml").write_text(topology)
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (REPO / "docs/workers.md").read_text(), re.S)[1], {})
    assert capsys.readouterr().out == "['wordcount']\n0\n"
    assert list_topologies() == []
