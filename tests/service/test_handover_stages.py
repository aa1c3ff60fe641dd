"""The life cycle through a reload, as event sequences on a made-up clock."""

import pytest

from anybolt.core.effects import Abort
from anybolt.core.lifecycle import Stage
from anybolt_bridge import messages as m
from core.test_engine import Rig


def stay_unavailable(rig, seconds):
    end = rig.now + seconds
    while rig.now < end:
        rig.wait(0.05, reading=False)
        for command in rig.unread:
            if isinstance(command, m.Tuples):
                ranges = [command.first, command.first + command.count]
                rig.say(rig.bolt, m.Fail(ranges, reason="down", kind="unavailable"))
            rig.say(rig.bolt, m.Sync(1))
        rig.unread.clear()


@pytest.mark.parametrize("is_change", [True, False])
def test_draining_for_a_change_does_not_put_a_limit_on_an_outage(is_change):
    rig = Rig(supply=1, max_retries=3)
    stay_unavailable(rig, 130)
    assert rig.bolt.outage and not rig.effects(Abort)
    if is_change:
        rig.lifecycle.begin_change("reloading")
        rig.lifecycle.empty()
    else:
        rig.lifecycle.stop(rig.now)
    stay_unavailable(rig, 5)
    assert bool(rig.effects(Abort)) is not is_change


def test_a_handover_cleans_up_without_ending_the_run_and_a_stop_meanwhile_is_kept():
    rig = Rig()
    rig.wait(0.2)
    lifecycle = rig.lifecycle
    lifecycle.begin_change("reloading")
    lifecycle.hand_over(rig.now, 1)
    rig.wait(1)
    assert rig.spout.cleaned and rig.bolt.cleaned
    assert (lifecycle.stage, lifecycle.outward_stage) == (Stage.FINISHED, Stage.RUNNING)
    lifecycle.stop(rig.now)
    assert not lifecycle.review([], rig.now).finished
    lifecycle.end_change(rig.now)
    assert lifecycle.review([], rig.now).finished


def test_a_bolt_that_is_held_gets_nothing_until_the_change_is_called_off():
    rig = Rig(supply=1)
    rig.lifecycle.begin_change("reloading")
    rig.lifecycle.hold()
    rig.wait(1)
    assert (rig.emitted, rig.bolt.stats.received) == (1, 0)
    rig.lifecycle.end_change(rig.now)
    rig.wait(1)
    assert rig.bolt.stats.received == 1
