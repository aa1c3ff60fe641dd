"""A session with the real engine behind it, and a receiver of each dialect behind that."""

import numpy as np

from anybolt.core.effects import Commit, WriteDeadLetters
from anybolt.core.engine import Engine
from anybolt.core.lifecycle import Orders
from anybolt.core.records import Checkpoint
from anybolt.placement.scheduler import schedule
from anybolt.state import dead_letters
from anybolt.state.compaction import net_effect
from anybolt.topology.model import Component, Input, Topology
from anybolt.worker.handshake import terms_for
from anybolt_bridge import messages as m
from anybolt_bridge.columns import Column
from anybolt_bridge.session import Session
from bridge.conversing import pid_reply

STREAMS = {"default": ("a",), "errors": ("a", "b")}


def _topology(dialect, role):
    def bolt(name, source, stream="default", grouping="fields", **keys):
        inputs = (Input(source=source, stream=stream, grouping=grouping, by=("a",)),)
        return Component(name=name, role="bolt", inputs=inputs, **keys)

    sender = Component(name="a", role="spout", streams=STREAMS, tasks=2, dialect="batch")
    subject = Component(name="b", role="spout", streams=STREAMS, dialect=dialect)
    if role == "bolt":
        subject = bolt("b", "a", streams=STREAMS, dialect=dialect)
    receivers = [
        bolt("c", "b", dialect="batch", tasks=2),
        bolt("d", "b", grouping="shuffle", dialect="json"),
        bolt("e", "b", "errors", "direct", dialect="msgpack"),
    ]
    components = {it.name: it for it in [sender, subject, *receivers]}
    config = {"topology.max.retries": 0}
    return Topology(name="t", directory="/", components=components, config=config)


def host(dialect, role, chunks):
    """Feed these to a component with the task id 3, and deliver whatever they make it emit."""
    topology = _topology(dialect, role)
    engine = Engine(
        topology, schedule(topology, 1), randomness=np.random.SFC64(1), make_custom=None
    )
    engine.obey(Orders(active=True), 1.0)
    sessions = {
        it: Session(terms_for(topology, it, "/", Checkpoint(), "/"))
        for it in engine.graph.executors
    }
    sender, subject, *_ = sessions
    for executor, session in sessions.items():
        session.feed(pid_reply(executor.component.dialect, extended=True))
        engine.start(executor, (), 1.0)
        engine.received(executor, m.Sync(1), 1.0)
        executor.inbox.pace.credit = 100
    engine.received(sender, m.Emit(1, "default", 30, [Column(values=[0] * 30)], first=1), 1.0)
    for chunk in [b"", *chunks, b""]:
        sessions[subject].feed(chunk)
        for executor, session in sessions.items():
            for event in session.take_events():
                engine.received(executor, event, 1.0)
        engine.step(1.0)
        for executor, session in sessions.items():
            for command in executor.outbox:
                session.send(command)
            executor.outbox.clear()
            session.take_output()
    for effect in engine.outbox.effects:
        if isinstance(effect, WriteDeadLetters):
            dead_letters.as_lines([effect.letters])
        elif isinstance(effect, Commit):
            net_effect([change for _, change in effect.changes], 0)
    return engine
