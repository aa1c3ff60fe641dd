"""Time and flow control, as event sequences on a made-up clock."""

import numpy as np
import pytest

from anybolt.core.effects import Kill
from anybolt.core.engine import Engine
from anybolt.core.executors.restarts import GiveUpError, Life, Restarts
from anybolt.core.lifecycle import Lifecycle, Stage
from anybolt.placement.scheduler import schedule
from anybolt.topology.model import Component, Input, Topology, config_key
from anybolt_bridge import messages as m
from anybolt_bridge.columns import Column
from anybolt_bridge.values import pack


class Rig:
    """One spout and one bolt. Tests play the bolt; the spout emits while `supply` lasts."""

    def __init__(self, supply=0, tracked=True, until_idle=None, send_activate=True, **settings):
        streams = {"default": ("n",)}
        spout = Component(name="spout", role="spout", streams=streams, send_activate=send_activate)
        bolt = Component(name="bolt", role="bolt", inputs=(Input(source="spout"),))
        config = {config_key(name): value for name, value in settings.items()}
        components = {"spout": spout, "bolt": bolt}
        topology = Topology(name="t", directory="/", components=components, config=config)
        self.lifecycle = Lifecycle(topology, until_idle)
        self.engine = Engine(
            topology, schedule(topology, 1), randomness=np.random.SFC64(1), make_custom=None
        )
        self.bolt, self.spout = self.engine.graph.executors
        self.now, self.supply, self.tracked, self.emitted = 1.0, supply, tracked, 0
        self.verdicts, self.unread = [], []
        self.stalled_in = None  # the spout answers nothing from this kind of command on
        for executor in (self.spout, self.bolt):
            self.engine.start(executor, (), self.now)
            self.say(executor, m.Sync(1))
            executor.outbox.clear()

    def say(self, executor, *events):
        executor.process.heard(self.now)
        for event in events:
            self.engine.received(executor, event, self.now)

    def step(self):
        engine, now = self.engine, self.now
        engine.obey(self.lifecycle.review([engine.status(now)], now), now)
        engine.step(now)
        commands = self.spout.outbox
        while commands and type(commands[0]) is not self.stalled_in:
            command = commands.pop(0)
            if isinstance(command, m.Ack | m.Fail):
                self.verdicts += [(type(command), now)] * len(m.serials_in(command.ranges))
            elif isinstance(command, m.Next) and (count := min(command.count, self.supply)):
                first = self.emitted + 1 if self.tracked else None
                emit = m.Emit(2, "default", count, [Column(pack([0] * count))], first=first)
                self.say(self.spout, emit)
                self.supply, self.emitted = self.supply - count, self.emitted + count
            self.say(self.spout, m.Sync(1))
        self.unread += self.bolt.outbox
        self.bolt.outbox.clear()

    def wait(self, seconds, reading=True):
        """The bolt holds whatever it reads."""
        for _ in range(round(seconds / 0.05)):
            self.now += 0.05
            self.step()
            if reading:
                self.say(self.bolt, m.Sync(len(self.unread)))
                self.unread.clear()

    def work(self, seconds, per_tuple):
        """The bolt acks one tuple after another."""
        end, done = self.now + seconds, 0
        while self.now < end:
            self.now += per_tuple
            for _ in range(3):
                self.step()
            while self.unread and not isinstance(self.unread[0], m.Tuples):
                self.say(self.bolt, m.Sync(1))
                del self.unread[0]
            if self.unread:
                serial, done = self.unread[0].first + done, done + 1
                self.say(self.bolt, m.Ack([serial, serial + 1]))
                if done == self.unread[0].count:
                    self.say(self.bolt, m.Sync(1))
                    del self.unread[0]
                    done = 0

    def effects(self, kind):
        return [effect for effect in self.engine.outbox.effects if isinstance(effect, kind)]


@pytest.mark.parametrize("reading", [True, False])
@pytest.mark.parametrize("timeout", [1, 30])
def test_a_tuple_times_out_on_time(timeout, reading):
    rig = Rig(supply=1, message_timeout_secs=timeout, subprocess_timeout_secs=100)
    rig.wait(2 * timeout, reading)
    ((verdict, when),) = rig.verdicts
    assert verdict is m.Fail and timeout <= when - 1.05 <= timeout + 0.35


def test_a_spout_that_emits_by_itself_is_polled_as_seldom_as_a_dry_one():
    def polls(unprompted):
        rig, count = Rig(tracked=False), 0
        rig.wait(5)
        for millisecond in range(1000):
            rig.now += 0.001
            if unprompted and millisecond % 20 == 0:
                rig.say(rig.spout, m.Emit(2, "default", 1, [Column(pack([0]))]))
            rig.engine.step(rig.now)
            count += rig.spout.process.owes(m.Next)
            rig.step()
            rig.say(rig.bolt, m.Sync(len(rig.bolt.owed)))
        return count

    assert 0 < polls(unprompted=True) == polls(unprompted=False) <= 10


def test_asking_for_more_time_starts_the_time_out_again():
    rig = Rig(supply=1, message_timeout_secs=2)
    for _ in range(3):
        rig.wait(1.5)
        rig.say(rig.bolt, m.Extend([1, 2]))
    rig.say(rig.bolt, m.Ack([1, 2]))
    rig.step()
    assert [verdict for verdict, _ in rig.verdicts] == [m.Ack]


@pytest.mark.parametrize("tracked", [True, False])
@pytest.mark.parametrize("per_tuple", [0.01, 0.9])
def test_a_slow_bolt_keeps_the_backlog_short_and_nothing_times_out(tracked, per_tuple):
    rig = Rig(supply=10**9, tracked=tracked, message_timeout_secs=3)
    rig.work(600 * per_tuple, per_tuple)
    assert rig.bolt.stats.acked > 400
    assert rig.emitted - rig.bolt.stats.acked < 0.6 / per_tuple + 6
    assert m.Fail not in dict(rig.verdicts)


def test_a_spout_that_is_held_back_is_not_idle():
    rig = Rig(supply=100, tracked=False, until_idle=1)
    rig.wait(5, reading=False)
    assert rig.lifecycle.stage is Stage.RUNNING


def test_a_bolt_at_the_cap_on_unsettled_bytes_gets_a_flush_and_no_more_input():
    rig = Rig(supply=10**6, max_unsettled_bytes=10_000)
    rig.wait(3)
    held = rig.bolt.held.count
    assert 50 <= held < 100
    rig.wait(1.5, reading=False)
    assert {type(command) for command in rig.unread} <= {m.Flush, m.Heartbeat}
    assert m.Flush() in rig.unread
    rig.say(rig.bolt, m.Ack([1, held + 1]))
    rig.wait(0.2)
    assert rig.bolt.held.count


def test_at_most_one_tick_is_unread():
    rig = Rig(tick_tuple_freq_secs=0.1)
    rig.wait(0.9, reading=False)
    assert rig.unread.count(m.Tick(0.1)) == 1


def test_a_client_that_only_logs_lives_until_well_after_its_tuple_times_out():
    rig = Rig(supply=1, message_timeout_secs=2, subprocess_timeout_secs=2)
    for _ in range(7):
        rig.wait(0.5, reading=False)
        rig.say(rig.bolt, m.Log(1, "still here"))
    assert not rig.effects(Kill) and dict(rig.verdicts).keys() == {m.Fail}
    for _ in range(3):
        rig.wait(0.5, reading=False)
        rig.say(rig.bolt, m.Log(1, "still here"))
    assert rig.effects(Kill)[0].executor is rig.bolt


def test_a_stop_ends_in_time_and_each_pending_tuple_gets_its_verdict():
    rig = Rig(supply=5)
    rig.wait(1)
    rig.lifecycle.stop(rig.now, wait=2)
    rig.wait(2.6)
    assert rig.lifecycle.stage is Stage.FINISHED
    assert [verdict for verdict, _ in rig.verdicts] == [m.Fail] * 5


def test_restarts_back_off_and_start_afresh_after_useful_work():
    restarts = Restarts(is_spout=False, max_outage_secs=120)
    delays = [restarts.delay(Life(0.1, True, work=now // 10, held=True), now) for now in range(11)]
    assert delays[:10] == sorted(delays[:10]) and delays[9] == 2
    assert delays[10] == delays[0] < 0.1


def test_a_spout_that_always_dies_at_the_same_tuple_is_given_up_on():
    def live(times, **how):
        restarts = Restarts(is_spout=True, max_outage_secs=120)
        return [restarts.delay(Life(0.1, True, work=2, **how), now) for now in range(times)]

    assert len(live(7)) + len(live(50, was_killed=True)) + len(live(50, saved_state=True)) == 107
    with pytest.raises(GiveUpError, match="same point"):
        live(8)


def test_a_bolt_that_queues_work_itself_is_not_flooded_and_nothing_times_out():
    rig = Rig(supply=10**9, message_timeout_secs=3)
    for step in range(1, 5000):  # it reads everything at once, and acks fifty a second
        rig.now += 0.002
        rig.step()
        rig.say(rig.bolt, m.Sync(len(rig.unread)))
        rig.unread.clear()
        if step % 10 == 0:
            rig.say(rig.bolt, m.Ack([step // 10, step // 10 + 1]))
    assert dict(rig.verdicts).keys() == {m.Ack} and rig.bolt.stats.acked == 499
    assert rig.bolt.held.count < 1000


def test_a_spout_that_is_done_and_gone_is_not_waited_for():
    rig = Rig(supply=1)
    rig.wait(0.2)
    rig.say(rig.spout, m.Done(2))
    rig.spout.process.hang_up()
    rig.say(rig.bolt, m.Ack([1, 2]))
    rig.step()
    rig.engine.lost(rig.spout, "exited", rig.now)
    rig.wait(1)
    assert rig.lifecycle.stage is Stage.FINISHED


@pytest.mark.parametrize(
    ("slow_call", "send_activate"),
    [(m.Activate, True), (m.Next, False), (m.Ack, True), (m.Fail, True)],
)
def test_a_spout_is_not_idle_while_it_sets_up_or_hears_a_verdict(slow_call, send_activate):
    """Ending the run then would leave its input unread, or a failed tuple not replayed."""
    rig = Rig(supply=1, until_idle=1, send_activate=send_activate)
    rig.stalled_in = slow_call
    rig.wait(0.3)
    if slow_call in (m.Ack, m.Fail):
        rig.say(rig.bolt, slow_call([1, 2]))
    rig.wait(3)
    assert rig.spout.owed[0].kind is slow_call
    rig.stalled_in, rig.supply = None, 0
    rig.wait(0.8)
    assert rig.lifecycle.stage is Stage.RUNNING
    rig.wait(1)
    assert rig.lifecycle.stage is Stage.FINISHED


def test_a_run_does_not_end_by_itself_during_a_rebalance():
    rig = Rig(until_idle=1)
    rig.wait(0.2)
    rig.lifecycle.begin_change("rebalancing")
    rig.say(rig.spout, m.Done(2))
    rig.wait(3)
    assert (rig.lifecycle.stage, rig.lifecycle.outward_stage) == (Stage.REBALANCING, Stage.RUNNING)
    rig.lifecycle.end_change(rig.now)
    rig.wait(1)
    assert rig.lifecycle.stage is Stage.FINISHED


def test_a_rebalance_pauses_the_spouts_only_once_it_empties_the_topology():
    rig = Rig(supply=10**9, tracked=False)
    rig.work(0.1, 0.01)
    rig.lifecycle.begin_change("rebalancing")
    emitted = [rig.emitted]
    for change in (
        lambda: None,
        rig.lifecycle.empty,
        lambda: rig.lifecycle.end_change(rig.now),
    ):
        change()
        rig.work(1, 0.01)
        emitted.append(rig.emitted)
    assert emitted[0] < emitted[1] == emitted[2] < emitted[3]


def test_a_stop_waits_for_the_end_of_a_rebalance():
    rig = Rig(supply=1)
    rig.wait(0.2)
    rig.lifecycle.begin_change("rebalancing")
    rig.lifecycle.stop(rig.now, wait=1)
    rig.wait(3)
    assert rig.lifecycle.stopping and rig.lifecycle.stage is Stage.REBALANCING
    rig.lifecycle.end_change(rig.now)
    rig.wait(0.8)
    assert rig.lifecycle.stage is Stage.DRAINING
    rig.wait(0.8)
    assert rig.lifecycle.stage is Stage.FINISHED
