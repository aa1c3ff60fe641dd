from anybolt_bridge import messages as m
from core.test_engine import Rig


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


def test_a_spout_that_wakes_is_seldom_polled_even_just_after_its_tuples():
    rig = idle_and_just_asked()
    rig.supply = 1
    rig.say(rig.spout, m.Wake(2))
    assert 2 <= sum(is_asked_after(rig, 0.002) for _ in range(100)) <= 4
    assert rig.emitted == 1
