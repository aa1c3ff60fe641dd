import textwrap

import pytest

from anybolt.topology.loader import load_topology
from anybolt.topology.problems import TopologyError


@pytest.fixture
def folder(tmp_path):
    """Holds the files that the topologies of these tests name."""
    for name in ("spout.py", "bolt.py", "book.txt"):
        (tmp_path / name).touch()
    (tmp_path / "route.py").write_text("class ByLength: ...\n")
    return tmp_path


@pytest.fixture
def load(folder):
    def load(text):
        data = text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode()
        (folder / "t.yaml").write_bytes(data)
        return load_topology(folder / "t.yaml")

    return load


@pytest.fixture
def problems(load, folder):
    """Each problem as `LINE: KEYS: message`."""

    def problems(text):
        with pytest.raises(TopologyError) as caught:
            load(text)
        return [str(each).removeprefix(f"{folder}/t.yaml:") for each in caught.value.problems]

    return problems
