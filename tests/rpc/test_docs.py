import re

from anybolt import load_topology
from anybolt.rpc import call
from rpc.running import running
from support import REPO, write_files


def test_the_manuals_example_answers(tmp_path):
    manual = (REPO / "docs/rpc.md").read_text()
    write_files(tmp_path, dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", manual, re.S)))
    with running(load_topology(tmp_path / "words.yaml")):
        assert call("words", "distinct", "to be or not to be") == 4
        assert call("words", "distinct") == 0
