"""Steps, retries and checkpoints, as event sequences at one bolt."""

from array import array

import numpy as np
import pytest

from anybolt.core.effects import Abort, Kill, SavePart
from anybolt.core.engine import Engine
from anybolt.core.executors import revoked
from anybolt.core.lifecycle import Orders
from anybolt.placement.scheduler import schedule
from anybolt.topology.model import Component, Input, Topology, config_key
from anybolt_bridge import messages as m
from anybolt_bridge.columns import Column
from anybolt_bridge.values import pack


class Rig:
    """spout -> bolt -> below. Tests play the first two. What reaches `below` is in `arrived`."""

    def __init__(self, state="s", steps=False, coordinated=False, **settings):
        keys = {"streams": {"default": ("n",)}}
        components = [
            Component(name="spout", role="spout", **keys),
            Component(name="bolt", role="bolt", inputs=(Input(source="spout"),), **keys),
            Component(
                name="below", role="bolt", inputs=(Input(source="bolt"),), coordinated=coordinated
            ),
        ]
        config = {config_key(name): value for name, value in settings.items()}
        named = {it.name: it for it in components}
        topology = Topology(name="t", directory="/", components=named, config=config, state=state)
        options = {"randomness": np.random.SFC64(1), "make_custom": None}
        self.engine = Engine(topology, schedule(topology, 1), **options)
        self.below, self.bolt, self.spout = self.engine.graph.executors
        self.now, self.serial, self.steps, self.disk_works = 1.0, 1, steps, True
        self.held, self.arrived, self.verdicts, self.parts, self.effects = {}, [], [], [], []
        self.engine.obey(Orders(active=True), self.now)
        for executor in self.engine.graph.executors:
            self.start(executor)

    def start(self, executor):
        greeting = m.Greeted("batch", True, self.steps and executor is self.bolt)
        self.engine.greeted(executor, greeting, self.now)
        self.engine.start(executor, (), self.now)
        self.wait(0)

    def wait(self, seconds, bolt=None):
        """`bolt` is called with each new value, and returns a Fail's other arguments, or None."""
        end = self.now + seconds
        while True:
            for _ in range(6):
                self.engine.step(self.now)
                self.answer(bolt)
            if self.now >= end:
                return
            self.now += 0.1

    def answer(self, bolt):
        for executor in self.engine.graph.executors:
            for command in executor.process.take_outbox():
                if isinstance(command, m.Ack | m.Fail):
                    self.verdicts += [type(command)] * len(m.serials_in(command.ranges))
                elif isinstance(command, m.Tuples):
                    self.take(executor, command)
                self.tell(executor, m.Sync(1))
        for serial, value in list(self.held.items()) if bolt else ():
            del self.held[serial]
            how, ranges = bolt(value), [serial, serial + 1]
            self.tell(self.bolt, m.Fail(ranges, "no", *how) if how else m.Ack(ranges))
        self.effects += (effects := self.engine.outbox.take_effects())
        for part in [it.part for it in effects if isinstance(it, SavePart)]:
            self.parts.append(part)
            if self.disk_works:
                self.engine.part_saved(self.now)

    def take(self, executor, tuples):
        values = tuples.columns[0].values()
        if executor is self.bolt:
            self.held.update(enumerate(values, tuples.first))
        else:
            self.arrived += values if tuples.stream == "default" else []
            self.tell(executor, m.Ack([tuples.first, tuples.first + tuples.count]))

    def tell(self, executor, *events):
        executor.process.heard(self.now)
        for event in events:
            self.engine.received(executor, event, self.now)

    def feed(self, *values):
        columns = [Column(pack(values))]
        self.tell(self.spout, m.Emit(3, "default", len(values), columns, first=self.serial))
        self.serial += len(values)
        self.wait(0)

    def emit(self, value, *parents, size=0):
        emit = m.Emit(2, "default", 1, [Column(pack([value]))], size=size)
        if parents:
            emit.base, emit.parents = 0, array("I", parents).tobytes()
            emit.sizes = array("I", [len(parents)]).tobytes()
        self.say(emit)

    def change(self, *inputs):
        self.say(m.State(2, Column(pack(["k"])), Column(pack([1]))))
        if self.steps:
            self.say(m.Step([bound for it in inputs for bound in (it, it + 1)]))

    def ack(self, serial):
        del self.held[serial]
        self.say(m.Ack([serial, serial + 1]))

    def fail(self, serial, kind="retry"):
        del self.held[serial]
        self.say(m.Fail([serial, serial + 1], "no", kind, True))

    def say(self, event):
        self.tell(self.bolt, event)
        self.wait(0)

    def crash(self):
        self.held.clear()
        self.engine.lost(self.bolt, "crashed", self.now)
        self.start(self.bolt)

    @property
    def dead(self):
        letters = [it for part in self.parts for it in part.letters]
        return sorted(value for it in letters for value in it.rows.unpacked().columns[0].values())

    def had(self, kind):
        return any(isinstance(effect, kind) for effect in self.effects)


def test_with_no_state_and_no_retries_nothing_is_held_back_and_the_spout_hears_the_fail():
    rig = Rig(state=None)
    rig.feed("a")
    rig.emit("x", 1)
    assert rig.arrived == ["x"]
    rig.fail(1)
    rig.wait(1)
    assert (rig.verdicts, rig.held) == ([m.Fail], {})


def test_an_emit_waits_for_all_its_anchors_and_for_earlier_emits():
    rig = Rig()
    rig.feed("a", "b", "c")
    rig.emit("ab", 1, 2)
    rig.emit("c", 3)
    rig.ack(3)
    rig.ack(1)
    assert rig.arrived == []
    rig.ack(2)
    assert rig.arrived == ["ab", "c"]


def test_a_fail_sends_its_whole_step_again_but_for_a_dead_letter():
    rig = Rig()
    rig.feed("a", "b", "c", "d")
    for value, *parents in [("ab", 1, 2), ("bc", 2, 3), ("d", 4)]:
        rig.emit(value, *parents)
    for serial in (1, 2, 4):
        rig.ack(serial)
    rig.fail(3, "never")
    rig.wait(1)
    assert (rig.arrived, list(rig.held.values()), rig.dead) == (["d"], ["a", "b"], ["c"])


def test_after_a_crash_inputs_go_back_in_order_and_whole_steps_are_not_repeated():
    rig = Rig()
    rig.feed(*"abcde")
    rig.emit("a", 1)
    rig.emit("b", 2)
    rig.ack(2)
    rig.crash()
    assert (rig.arrived, "".join(rig.held.values())) == (["b"], "acde")
    assert not rig.engine.broken_promises


def test_rows_without_anchors_wait_for_their_step_even_among_anchored_ones():
    rig = Rig(steps=True)
    rig.feed("a", "b")
    sizes, columns = array("I", [1, 0, 1]).tobytes(), [Column(pack(["a", "loose", "b"]))]
    rig.say(m.Emit(2, "default", 3, columns, base=1, sizes=sizes))
    rig.ack(1)
    rig.ack(2)
    rig.crash()
    assert rig.arrived == ["a", "b"]


def test_a_spout_hears_its_ack_only_after_a_checkpoint():
    rig = Rig()
    rig.disk_works = False
    rig.feed("a")
    rig.ack(1)
    rig.wait(1)
    assert not rig.verdicts and len(rig.parts) == 1
    rig.engine.part_saved(rig.now)
    rig.wait(0)
    assert rig.verdicts == [m.Ack]


def test_a_batch_is_written_once_however_long_it_stays_and_not_at_all_if_it_is_gone():
    rig = Rig(steps=True)
    rig.feed("stays")
    for serial in range(2, 6):
        rig.feed("goes")
        rig.ack(serial)
        rig.wait(1)
    assert [len(part.pieces) for part in rig.parts[-4:]] == [1] * 4
    blocks = [block.unpacked() for part in rig.parts for block in part.blocks.values()]
    assert [rows.columns[0].values() for rows in blocks].count(["stays"]) == 1
    assert len(blocks) <= 2  # the first checkpoint comes at once
    rig.wait(5)
    count = len(rig.parts)
    rig.wait(5)
    assert len(rig.parts) == count, "an idle topology writes nothing"


@pytest.mark.parametrize("late", [False, True], ids=["fails", "names a timed-out input"])
def test_a_change_that_cannot_be_committed_restarts_the_process(late):
    rig = Rig(steps=True, message_timeout_secs=1)
    rig.feed("a")
    rig.wait(1.5 * late)
    rig.change(1)
    if not late:
        rig.fail(1)
    rig.wait(0.6)
    assert rig.had(Kill) and not any(part.changes for part in rig.parts)


@pytest.mark.parametrize(("fault", "broken"), [(Rig.crash, True), (lambda rig: rig.fail(1), False)])
def test_a_client_with_state_and_no_steps_loses_the_promise_only_by_a_crash(fault, broken):
    rig = Rig()
    rig.feed("a")
    rig.change()
    fault(rig)
    rig.wait(1)
    assert list(rig.held.values()) == ["a"] and bool(rig.engine.broken_promises) == broken


def slide(rig, count):
    for value in range(count):
        rig.feed(value)
        rig.emit(value, *rig.held)
        while len(rig.held) > 2:
            rig.ack(min(rig.held))
        rig.wait(0.1)


def test_a_sliding_window_of_anchors_is_released_and_only_a_repeat_breaks_the_promise():
    rig = Rig()
    slide(rig, 10)
    assert rig.arrived == []
    slide(rig, 30)
    assert rig.arrived == [*range(10), *range(30)] and not rig.engine.broken_promises
    rig.wait(1)
    assert all(
        piece.envelope.partly_done
        for piece in rig.parts[-1].pieces
        if piece.envelope.receiver[0] == "bolt"
    )
    rig.crash()
    assert "may count twice" in rig.engine.broken_promises[0]


@pytest.mark.parametrize("size", [0, 1 << 20], ids=["no more input", "much output"])
def test_a_sliding_window_that_stands_still_is_released_before_it_times_out(size):
    rig = Rig()
    for value in range(17):
        rig.feed(value)
        rig.now += 0.01
        rig.emit(value, *rig.held, size=size)
        while len(rig.held) > 2:
            rig.ack(min(rig.held))
    rig.wait(0.5 if size else 3)
    assert rig.arrived == list(range(17))


def test_a_bolt_may_hold_an_input_until_its_own_tracked_emit_is_acked():
    rig = Rig(steps=True)
    rig.feed("a")
    rig.say(m.Emit(2, "default", 1, [Column(pack(["x"]))], first=1))
    rig.say(m.Step([1, 2]))
    rig.wait(3)
    assert (rig.arrived, rig.verdicts) == (["x"], [m.Ack])


def test_a_step_that_left_in_part_and_then_fails_breaks_the_promise():
    rig = Rig(steps=True)
    rig.feed("a")
    rig.emit("x", size=40 << 20)
    rig.say(m.Step([1, 2]))
    rig.fail(1)
    rig.wait(1)
    assert rig.arrived == ["x"] and rig.engine.broken_promises


def test_a_spouts_step_that_a_stop_cuts_short_leaves_no_trace():
    rig = Rig()
    rig.engine.greeted(rig.spout, m.Greeted("batch", True, steps=True), rig.now)
    rig.feed("a")
    rig.engine.obey(Orders(abandon=1, ending=True), rig.now)
    rig.feed("b")
    rig.tell(rig.spout, m.State(3, Column(pack(["at"])), Column(pack([2]))), m.Step())
    rig.wait(70)
    assert rig.engine.status(rig.now).settled and not rig.held
    assert not any(part.changes or part.tasks for part in rig.parts)


def test_an_exact_sink_gets_small_batches_as_one():
    rig = Rig()
    rig.engine.greeted(rig.bolt, m.Greeted("batch", True, exact=True), rig.now)
    rig.bolt.inbox.pace.credit = 100
    for value in range(50):
        rig.tell(rig.spout, m.Emit(3, "default", 1, [Column(pack([value]))], first=value + 1))
    rig.wait(0.2)
    ((batch, _, _),) = rig.bolt.held.by_batch(rig.bolt.held.everything())
    assert (batch.number, list(rig.held.values())) == (1, list(range(50)))


def test_an_exact_sink_that_fails_everything_is_in_an_outage_after_twenty_dead_letters():
    rig = Rig(max_retries=0, max_outage_secs=10)
    rig.engine.greeted(rig.bolt, m.Greeted("batch", True, exact=True), rig.now)
    rig.feed(*range(100))
    rig.wait(20, lambda _: ("retry", False))
    assert rig.dead == list(range(20)) and rig.had(Abort)


def test_with_tracking_off_a_step_waits_for_no_ack():
    rig = Rig(steps=True, acker_executors=0)
    rig.feed("a")
    rig.emit("x")
    rig.change(1)
    assert rig.arrived == ["x"]


def test_an_old_acked_tuple_stays_a_good_anchor_through_many_fails(monkeypatch):
    monkeypatch.setattr(revoked, "_MOST_REVOKED", 40)
    rig = Rig()
    rig.feed("lookup", *"abcde")
    rig.ack(1)
    for serial in range(2, 7):
        rig.fail(serial, "never")
    rig.emit("x", 1)
    assert rig.arrived == ["x"]


@pytest.mark.parametrize("emitted", [False, True])
def test_a_bolt_that_is_lost_in_its_cleanup_cleans_up_again(emitted):
    rig = Rig(steps=True)
    rig.engine.obey(Orders(clean="bolt"), rig.now)
    rig.engine.step(rig.now)
    rig.tell(rig.bolt, m.Emit(2, "default", 1, [Column(pack(["total"]))]), *[m.Step()] * emitted)
    rig.engine.lost(rig.bolt, "was killed", rig.now)
    assert rig.engine.status(rig.now).cleaned is None
    rig.start(rig.bolt)
    assert rig.engine.status(rig.now).cleaned == "bolt"
    assert len(rig.arrived) == len(rig.engine.broken_promises) == emitted


def test_a_finished_spout_with_no_position_would_repeat_itself_until_its_cleanup():
    rig = Rig()
    rig.feed("a", "b")
    rig.tell(rig.spout, m.Done(3))
    rig.wait(1, lambda _: None)
    rig.engine.lost(rig.spout, "exited", rig.now)
    rig.wait(1)
    assert dict(rig.parts[-1].tasks)["spout", 0].may_repeat == 2
    rig.engine.obey(Orders(clean="spout"), rig.now)
    rig.wait(1)
    assert ("spout", 0) not in dict(rig.parts[-1].tasks) and not rig.engine.broken_promises


def test_what_a_last_coordinated_bolt_emits_before_the_finish_may_count_twice():
    rig = Rig(coordinated=True)
    rig.feed("a")
    rig.tell(rig.bolt, m.Emit(2, "default", 1, [Column(pack(["a"]))], base=1), m.Ack([1, 2]))
    rig.engine.step(rig.now)
    assert not rig.engine.losses.request_effects
    rig.tell(rig.below, m.Emit(1, "default", 1, [Column(pack(["a"]))], base=1))
    assert rig.engine.losses.request_effects


def test_too_much_output_for_one_input_is_released():
    rig = Rig()
    rig.feed("a")
    for _ in range(3):
        rig.emit("x", 1, size=10 << 20)
    assert rig.arrived == []
    rig.emit("x", 1, size=10 << 20)
    assert len(rig.arrived) == 4


def test_output_is_released_in_time_while_a_bolt_asks_for_more():
    rig = Rig(message_timeout_secs=1)
    rig.feed("a")
    rig.emit("x", 1)
    seen = []
    for _ in range(6):
        rig.wait(0.5)
        rig.say(m.Extend([1, 2]))
        seen.append(len(rig.arrived))
    assert seen[:3] == [0, 0, 0] and seen[-1] == 1


@pytest.mark.parametrize("classic", [True, False])
def test_only_a_storm_client_may_ignore_untracked_tuples(classic):
    rig = Rig(message_timeout_secs=1)
    rig.engine.greeted(rig.bolt, m.Greeted("json", not classic), rig.now)
    rig.tell(rig.spout, m.Emit(3, "default", 1, [Column(pack(["a"]))]))
    rig.wait(0)
    rig.emit("x", 1)
    rig.wait(1.9)
    assert (rig.arrived, list(rig.held)) == ((["x"], [1]) if classic else ([], [1, 2]))


REFUSED, RAISED = ("unavailable", True, True), ("retry", True)


def test_a_failed_connection_is_an_outage_even_for_a_lone_tuple():
    rig = Rig()
    rig.feed("a")
    rig.wait(60, lambda _: REFUSED)
    assert rig.bolt.outage and not rig.dead
    rig.wait(3, lambda _: None)
    assert rig.verdicts == [m.Ack] and not rig.bolt.outage


def test_a_failed_connection_counts_once_other_tuples_succeed():
    rig = Rig(max_retries=3)
    rig.feed("bad")
    rig.wait(5, lambda _: REFUSED)
    rig.feed("good")
    rig.wait(5, lambda value: REFUSED if value == "bad" else None)
    assert rig.dead == ["bad"] and not rig.bolt.outage


@pytest.mark.parametrize("how", [RAISED, ("retry", False)], ids=["alone", "classic"])
@pytest.mark.parametrize("input_has_ended", [True, False])
def test_a_long_run_of_fails_is_poison_only_at_the_end_of_the_input(input_has_ended, how):
    rig = Rig(max_outage_secs=10)
    rig.feed(*range(25))
    rig.engine.obey(Orders(active=True, ending=input_has_ended), rig.now)
    rig.wait(9, lambda _: how)
    assert rig.bolt.outage and not rig.dead
    rig.wait(6, lambda _: how)
    assert rig.had(Abort) != input_has_ended
    assert rig.dead == (list(range(25)) if input_has_ended else [])


def test_a_late_ack_of_an_older_tuple_does_not_hide_an_outage():
    rig = Rig()
    rig.bolt.inbox.pace.credit = 100
    rig.feed(*range(31))
    for serial in range(2, 17):
        rig.tell(rig.bolt, m.Fail([serial, serial + 1], "no", alone=True))
        del rig.held[serial]
    rig.wait(0)
    rig.ack(1)
    rig.wait(5, lambda _: RAISED)
    assert rig.bolt.outage


def test_after_an_outage_the_tuples_go_on_in_their_order_but_for_the_probe():
    rig, done = Rig(), []
    rig.feed(*range(30))
    rig.wait(20, lambda _: ("unavailable", False))
    rig.wait(3, done.append)
    assert sorted(done) == list(range(30)) and done[1:] == sorted(done[1:])


def test_slow_retries_do_not_keep_new_tuples_from_showing_an_outage():
    rig = Rig()
    rig.feed("first", "second")
    rig.bolt.inbox.pace.credit = 1
    rig.bolt.inbox.pace.finished = lambda *_: None
    rig.tell(rig.spout, m.Emit(3, "default", 50, [Column(pack(list(range(50))))], first=3))
    for _ in range(100):  # each call takes five seconds, and fails
        rig.now += 5
        rig.engine.step(rig.now)
        rig.answer(lambda _: RAISED)
    assert rig.bolt.outage and not rig.dead


def test_a_tuple_anchored_to_several_requests_is_in_the_tree_of_its_own():
    """So the abort of that request stops it, and a replay with the same id is not added to it."""
    rig = Rig(state=None, coordinated=True)
    rig.feed("a", "b")
    trees = rig.bolt.held.refs[rig.bolt.held.everything()].tolist()
    both, thrice = array("I", [2]).tobytes(), array("I", [3]).tobytes()
    columns = [Column(pack(["b", "a", "a"]))]
    rig.tell(rig.bolt, m.Emit(2, "default", 3, columns, base=1, sizes=both, repeats=thrice))
    assert rig.below.inbox.queue[-1].refs.tolist() == [trees[1], trees[0], trees[0]]


def test_inputs_refused_together_become_one_batch_of_letters_with_their_own_reasons():
    rig = Rig()
    rig.bolt.inbox.pace.credit = 10
    rig.feed(*"abcde")
    fails = [([4, 5], "x"), ([1, 2, 3, 4], "y"), ([2, 3], "z")]
    rig.tell(rig.bolt, *[m.Fail(ranges, why, "never", True) for ranges, why in fails])
    rig.ack(5)
    rig.wait(2)
    (letters,) = [it for part in rig.parts for it in part.letters]
    assert letters.rows.unpacked().columns[0].values() == list("acbd")
    assert letters.reasons == [f"bolt 'bolt': {why}" for why in "yyzx"]
    assert rig.verdicts == [m.Ack] * 5
