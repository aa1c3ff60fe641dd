import pytest

from anybolt import TopologyBuilder
from support import REPO, write_files

RUNNERS = {"py": lambda file: {"python": file}} | {
    suffix: lambda file, program=program: {"command": [program, file]}
    for suffix, program in {"js": "node", "sh": "bash"}.items()
}


@pytest.fixture
def one_bolt(tmp_path):
    """Makes a topology of lines, the bolt `it` with this code, and a sink."""

    def make(code, suffix="py", state=None, **keys):
        write_files(tmp_path, {f"it.{suffix}": code, "in.txt": "never read\n"})
        builder = TopologyBuilder("t", directory=tmp_path, state=state)
        builder.set_spout("lines", use="read_file", options={"path": "in.txt"})
        keys = {"fields": ["out"], "env": {"PYTHONPATH": REPO / "tests/runtime"}} | keys
        builder.set_bolt("it", **RUNNERS[suffix](f"it.{suffix}"), **keys).shuffle_grouping("lines")
        builder.set_bolt("sink", use="write_file", options={"path": "out"}).shuffle_grouping("it")
        return builder.build()

    return make
