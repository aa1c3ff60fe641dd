"""A stop ends, even where tuples never time out."""

from anybolt.core.lifecycle import Lifecycle, Stage, Status
from anybolt.topology.model import Component, Topology


def test_a_drain_keeps_its_limit_without_message_time_outs():
    config = {"topology.enable.message.timeouts": False, "topology.message.timeout.secs": 5}
    spouts = {"s": Component(name="s", role="spout")}
    lifecycle = Lifecycle(Topology(name="t", directory=".", components=spouts, config=config))
    unsettled = [Status(ready=True)]
    lifecycle.review(unsettled, 0)
    lifecycle.stop(0)
    lifecycle.review(unsettled, 4)
    assert lifecycle.stage is Stage.DRAINING
    lifecycle.review(unsettled, 6)
    assert lifecycle.stage is Stage.CLEANING
