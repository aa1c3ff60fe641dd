"""What a trace says of tuples that the worker retries at their bolt."""

from anybolt.core.observe.holders import holders
from anybolt_bridge import messages as m
from observe.chain import Chain

RETRIES = {"topology.max.retries": 3}


def fail(chain, bolt, serial, kind="retry"):
    """Fail one input, and go on until its retry is due."""
    chain.say(bolt, m.Fail([serial, serial + 1], "no such user", kind, alone=True))
    chain.say(bolt, m.Sync(len(chain.executors[bolt].owed)))
    chain.now += 0.5
    chain.engine.step(chain.now)


def test_a_sampled_tree_shows_the_failure_its_dropped_emit_and_the_retry():
    chain = Chain(**RETRIES)
    chain.trace(), chain.trace()
    chain.launch(1)
    chain.emit("bolt", 1, base=1)
    fail(chain, "bolt", 1)
    chain.emit("bolt", 1, base=2)
    chain.say("bolt", m.Ack([2, 3]))
    chain.say("sink", m.Ack([1, 2]))
    assert chain.lines() == [
        "acked in 500 ms, with a retry",
        'spout[3] emitted {"n": 0}',
        "├─ bolt[1] failed it after 0.00 ms (queued 0.00 ms): no such user",
        '│  └─ emitted {"n": 0} at 0.00 ms',
        "│     └─ sink[2] never got it, as its sender's step was dropped",
        "└─ bolt[1] acked it in 0.00 ms (retry 1, queued 500 ms)",
        '   └─ emitted {"n": 0} at 0.00 ms',
        "      └─ sink[2] acked it in 0.00 ms (queued 0.00 ms)",
    ]


def test_a_tuple_that_fails_outside_the_sample_is_followed_to_its_dead_letter():
    chain = Chain(**RETRIES)
    chain.launch(1)
    chain.emit("bolt", 1, base=1)
    chain.say("bolt", m.Ack([1, 2]))
    chain.trace(), chain.trace()
    fail(chain, "sink", 1)
    fail(chain, "sink", 2, "never")
    assert chain.lines() == [
        "acked in 500 ms, with a retry and a dead letter",
        'spout[3] emitted {"n": 0}, and further down',
        'bolt[1] emitted {"n": 0}  '
        "(it was not in the sample, so only its tries at this bolt are known)",
        "├─ sink[2] failed it after 0.00 ms: no such user",
        "└─ sink[2] failed it after 0.00 ms (retry 1, queued 500 ms), "
        "which made it a dead letter: no such user",
    ]


def test_a_dead_letter_is_shown_though_other_failures_have_used_up_the_sample():
    chain = Chain(**RETRIES)
    chain.launch(2)
    chain.trace(), chain.trace()
    chain.say("bolt", m.Fail([1, 2], "try later", alone=True))
    chain.say("bolt", m.Fail([2, 3], "no such user", "never", alone=True))
    ending, emitted, hop = chain.lines()
    assert ending.endswith("with a dead letter") and '{"n": 1}' in emitted
    assert hop == "└─ bolt[1] failed it, which made it a dead letter: no such user"


def test_an_ack_that_waits_for_its_step_is_not_taken_for_a_forgotten_one():
    chain = Chain(**RETRIES)
    chain.launch(2)
    chain.emit("bolt", 1, base=1, sizes=(2).to_bytes(4, "little"))
    chain.say("bolt", m.Ack([1, 2]))
    chain.say("bolt", m.Sync(1))
    (holder,) = [it for it in holders(chain.engine, chain.now + 2) if it.held]
    assert (holder.held, holder.root.values) == (1, ["1"])
