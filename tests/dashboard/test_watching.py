"""What the dashboard's server relies on, with no processes."""

import asyncio
import threading
from contextlib import closing, suppress

from msgspec.structs import replace

from anybolt.cluster.control.health import NO_ANSWER
from anybolt.cluster.control.home import Listing
from anybolt.core.observe import root_values
from anybolt.ui.healthz import report
from anybolt.ui.questions import NoAnswerError
from anybolt.ui.roster import Roster
from anybolt.ui.trees import Forest
from anybolt_bridge import messages as m
from observe.chain import Chain
from support import wait_until


def test_a_supervisor_that_never_answers_is_unhealthy_and_holds_one_thread():
    async def ask_often():
        roster, threads = Roster(None, None), set(threading.enumerate())
        calls = []
        while len(calls) < 5:
            with suppress(NoAnswerError):  # on a busy machine, even the names may be late
                calls.append(await roster.call(0.1))
        wait_until(lambda: len(set(threading.enumerate()) - threads) == 1)
        return calls[-1]

    with closing(Listing("mute", exact=True)):
        assert (answers := asyncio.run(ask_often())) == {"mute": NO_ANSWER}
    assert report(answers, None, may_read_tuples=False).reason == "mute: no answer"


def traced_chain():
    """Its first root has used up the sample."""
    chain = Chain()
    chain.trace(), chain.trace()
    chain.launch(1)
    return chain, chain.observers._leases.items["viewer"]._values


def test_a_plain_spouts_root_that_fails_outside_the_sample_has_its_values():
    chain, values = traced_chain()
    chain.launch(3)
    chain.say("bolt", m.Ack([2, 4]))
    chain.say("bolt", m.Fail([4, 5], "no such user"))
    assert chain.lines()[1].startswith('spout[3] emitted {"n": 2}  (it was not in the sample')
    chain.say("bolt", m.Ack([1, 2]))
    assert values.size == 0


def test_the_values_that_a_trace_keeps_are_bounded(monkeypatch):
    monkeypatch.setattr(root_values, "MOST_BYTES", 5000)
    chain, values = traced_chain()
    for _ in range(20):
        chain.launch(1)
    assert 0 < values.size <= 5000
    chain.say("bolt", m.Fail([2, 3], "no such user"))
    assert chain.lines()[1].startswith("spout[3] emitted a tuple")


def test_a_forest_names_tasks_as_the_topology_is_now():
    chain, _ = traced_chain()
    parts = chain.topology.components
    forest = Forest(
        replace(chain.topology, components=parts | {"a": replace(parts["sink"], name="a")})
    )
    forest.reshape(chain.topology)
    chain.say("bolt", m.Ack([1, 2]))
    (tree,) = forest.grow(chain.trace(), chain.now) + forest.grow([], chain.now)
    assert [hop.component for hop in tree.root.hops] == ["bolt"]
