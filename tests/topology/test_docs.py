"""The manual's page on topologies says what the code does."""

import re

from anybolt.topology.definition import SETTING_TYPES, TOPOLOGY_WIDE, BoltEntry, TopologyFile
from support import REPO, anybolt

PAGE = (REPO / "docs" / "topologies.md").read_text()


def test_every_key_and_setting_is_there():
    for key in [*TopologyFile.__struct_encode_fields__, *BoltEntry.__struct_encode_fields__]:
        assert f"`{key}`" in PAGE
    rows = dict(re.findall(r"^\| `(topology\.[\w.]+)`( ¹)?", PAGE, re.MULTILINE))
    assert rows == {key: " ¹" if key in TOPOLOGY_WIDE else "" for key in SETTING_TYPES}


def test_the_example_has_the_plan_shown(folder):
    example = re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1]
    for name, text in {"wordcount.yaml": example, "split.js": "", "count.py": ""}.items():
        (folder / name).write_text(text)
    command, output = re.search(r"\$ anybolt (plan.*?)\n(.*?)```", PAGE, re.DOTALL).groups()
    assert anybolt(*command.split(), cwd=folder).stdout == output
