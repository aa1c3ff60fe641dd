"""A topology with two spouts and a sink, and made-up reports of its executors."""

from msgspec.structs import replace

from anybolt.core.executors.stats import Stats
from anybolt.topology.model import Component, Input, Topology
from anybolt.worker.report import ExecutorReport

TOPOLOGY = Topology(
    name="t",
    directory="/",
    components={
        "lines": Component(name="lines", role="spout"),
        "clicks": Component(name="clicks", role="spout"),
        "sink": Component(
            name="sink", role="bolt", inputs=(Input(source="lines"), Input(source="clicks"))
        ),
    },
)


def executor(name, **fields):
    tasks = (list(TOPOLOGY.components).index(name) + 1,)
    plain = ExecutorReport(name, tasks, 0, 1, "batch", "running", 0, 0, 0, None, Stats())
    return replace(plain, **fields)
