"""An engine with a made-up clock, and a viewer."""

import numpy as np

from anybolt.core.engine import Engine
from anybolt.core.executors.process import Phase
from anybolt.core.lifecycle import Orders
from anybolt.core.observe.observers import Observers
from anybolt.core.observe.tap import TapRequest
from anybolt.core.observe.tracer import TraceRequest
from anybolt.placement.scheduler import schedule
from anybolt.topology.model import Component, Input, Topology
from anybolt.ui.trees import Forest, describe_tree
from anybolt_bridge import messages as m
from anybolt_bridge.columns import Column
from anybolt_bridge.values import pack


class Chain:
    """spout -> bolt -> sink, driven by hand."""

    def __init__(self, **config):
        def component(name, role, *sources):
            inputs = tuple(Input(source=it) for it in sources)
            return Component(name=name, role=role, streams={"default": ("n",)}, inputs=inputs)

        parts = [
            component("spout", "spout"),
            component("bolt", "bolt", "spout"),
            component("sink", "bolt", "bolt"),
        ]
        self.topology = Topology(
            name="t", directory="/", components={it.name: it for it in parts}, config=config
        )
        self.engine = Engine(
            self.topology,
            schedule(self.topology, 1),
            randomness=np.random.SFC64(1),
            make_custom=None,
        )
        self.executors = {it.name: it for it in self.engine.graph.executors}
        for executor in self.executors.values():
            executor.process.phase = Phase.RUNNING
            executor.inbox.pace.credit = 1 << 20
        self.engine.obey(Orders(active=True), 0)
        self.observers = Observers(self.engine)
        self.now, self.serial = 1.0, 1

    def say(self, name, event):
        self.engine.received(self.executors[name], event, self.now)
        self.engine.step(self.now)

    def emit(self, name, count, **more):
        task, columns = self.executors[name].tasks[0], [Column(pack(list(range(count))))]
        self.say(name, m.Emit(task, "default", count, columns, size=3 * count, **more))

    def launch(self, count):
        self.emit("spout", count, first=self.serial)
        self.serial += count

    def trace(self):
        return self.observers.trace(TraceRequest("viewer", 1), self.now)

    def tap(self, rate=10, viewer="viewer"):
        return self.observers.tap(TapRequest(viewer, "spout", rate), self.now)

    def lines(self):
        forest = Forest(self.topology)
        trees = forest.grow(self.trace(), self.now) + forest.grow([], self.now)
        return [line for tree in trees for line in describe_tree(tree)]
