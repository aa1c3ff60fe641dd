import pytest

from anybolt_bridge import messages as m
from anybolt_bridge.columns import Column
from anybolt_bridge.values import pack
from core.test_engine import Rig
from core.test_steps import Rig as StepsRig


def is_asked_after(rig, secs):
    rig.now += secs
    rig.engine.step(rig.now)
    asked = rig.spout.process.owes(m.Next)
    rig.step()
    return asked


def idle_and_just_asked():
    rig = Rig(tracked=False)
    rig.wait(5)
    assert is_asked_after(rig, 0.2) and not is_asked_after(rig, 0.002)
    return rig


def test_a_wake_ends_the_pause_once():
    rig = idle_and_just_asked()
    rig.say(rig.spout, m.Wake(2))
    assert is_asked_after(rig, 0.002) and not is_asked_after(rig, 0.002)


def test_a_wake_before_the_end_of_an_empty_turn_is_not_lost():
    rig = idle_and_just_asked()
    rig.stalled_in = m.Next
    assert is_asked_after(rig, 0.2)
    rig.say(rig.spout, m.Wake(2))
    rig.stalled_in = None
    rig.step()
    assert is_asked_after(rig, 0.002)


def test_a_woken_spout_is_asked_again_at_once_while_it_emits():
    rig = idle_and_just_asked()
    rig.supply = 1
    rig.say(rig.spout, m.Wake(2))
    assert [is_asked_after(rig, 0.002) for _ in range(3)] == [True, True, False]


def test_a_spout_that_wakes_is_seldom_polled_even_just_after_its_tuples():
    rig = idle_and_just_asked()
    rig.supply = 1
    rig.say(rig.spout, m.Wake(2))
    assert 2 <= sum(is_asked_after(rig, 0.002) for _ in range(100)) <= 4
    assert rig.emitted == 1


@pytest.mark.parametrize(("wakes", "checkpoints"), [(False, 1), (True, 3)])
def test_checkpoints_take_no_long_pause_while_a_sleeping_spout_waits_for_them(wakes, checkpoints):
    rig = StepsRig()
    rig.engine.greeted(rig.spout, m.Greeted("batch", True, steps=True), rig.now)
    before = len(rig.parts)
    for _ in range(3):
        large = m.Emit(3, "default", 1, [Column(pack([bytes(3_000_000)]))], size=3_000_000)
        rig.tell(rig.spout, large, m.Step(notify=True))
        for _ in range(2):  # the second turn is empty
            rig.tell(rig.spout, *[m.Wake(3)] * wakes)
            rig.now += 0.01
            rig.wait(0)
    assert len(rig.parts) - before == checkpoints
