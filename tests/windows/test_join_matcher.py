"""The join's logic, driven directly, with a dict for state."""

import math
import random
from collections import Counter
from fractions import Fraction
from itertools import count

import pytest

from anybolt.connectors.join import index, matcher, table
from anybolt.connectors.join.matcher import Matcher
from anybolt.connectors.join.spec import JoinOptions, Side
from anybolt.connectors.join.stored import Unusable
from anybolt.connectors.time_columns import times_in

FIELDS = ["k", "t", "n"]
NOW = 1_800_000_000


class State(dict):
    written = 0

    def __setitem__(self, key, value):
        self.written += len(value) if isinstance(value, bytes) else 8
        super().__setitem__(key, value)


class Rig:
    """Rows are [key, time, n]. A result is (stream, the left's n, the right's n)."""

    def __init__(self, within, state=(), frame_bytes=64 << 20, fields=FIELDS, **options):
        self.options = JoinOptions(**{"by": ["k"], "time": "t", "within": within} | options)
        self.state, self.frame_bytes = State(state), frame_bytes
        self.rows, self.results, self.sizes = [], [], []
        self.restart(fields)

    def restart(self, fields=FIELDS):
        sides = [Side(name, "default", fields) for name in "ab"]
        self.matcher = Matcher(self.options, sides, self.state, self.frame_bytes, self.emit)
        self.matcher.convert_old_rows(NOW)
        self.fields = fields

    def emit(self, columns, stream):
        width = len(self.fields) - len(self.options.by)
        left = len(self.fields) - 1
        self.rows += zip(*columns)
        self.results += [(stream, *pair) for pair in zip(columns[left], columns[left + width])]
        self.sizes.append(len(columns[0]))

    def send(self, side, rows):
        columns = [list(column) for column in zip(*rows)]
        arrival = self.matcher.sort_out(side, columns, times_in(columns[1], "t"))
        assert list(self.matcher.add(arrival))[-1] == len(rows)
        return arrival.mistakes

    def expire(self, horizon, latest=math.inf):
        while self.matcher.earliest < horizon:
            self.matcher.expire(horizon, latest)

    def watermark(self, time):
        self.expire(self.matcher.horizon(float(time)))

    def finish(self, latest=math.inf):
        self.expire(math.inf, latest)

    @property
    def stored_bytes(self):
        return sum(len(value) for value in self.state.values() if isinstance(value, bytes))


def result(stream, side, own, other=None):
    return (stream, other, own) if side else (stream, own, other)


class Model:
    """Compares every pair. Its times are whole ticks."""

    def __init__(self, within):
        self.within, self.waiting, self.dropped = within, ([], []), [-math.inf] * 2
        self.results, self.paired = [], set()

    def send(self, side, rows):
        for key, time, n in rows:
            if key is None:
                self.results.append(result("unmatched", side, n))
            elif time - self.within <= self.dropped[1 - side]:
                self.results.append(result("late", side, n))
            else:
                for other_key, other_time, other in self.waiting[1 - side]:
                    if key == other_key and abs(time - other_time) <= self.within:
                        self.results.append(result("default", side, n, other))
                        self.paired |= {n, other}
                self.waiting[side].append((key, time, n))

    def watermark(self, watermark):
        for side, rows in enumerate(self.waiting):
            for _, time, n in (row for row in rows if row[1] + self.within < watermark):
                self.dropped[side] = max(self.dropped[side], time)
                if n not in self.paired:
                    self.results.append(result("unmatched", side, n))
            rows[:] = [row for row in rows if row[1] + self.within >= watermark]


# The time at tick 0, and the length of a tick.
CLOCKS = {
    "whole": (-40, 1),
    "tenths": (-4, Fraction(1, 10)),
    "milliseconds": (NOW, Fraction(1, 1000)),
    "nanoseconds": (NOW * 10**9 + 1, 10_001),
    "past 64 bits": (10**22 + 1, 10**8 + 1),
}


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("seed", range(6))
def test_it_agrees_with_comparing_every_pair(seed, clock, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_ROWS", 20)
    monkeypatch.setattr(table, "_FEWEST_SLOTS_TO_FREE", 10)
    monkeypatch.setattr(index, "_SMALLEST_RUN", 2)
    monkeypatch.setattr(matcher, "MOST_RESULTS", 16)
    rng, (zero, tick) = random.Random(seed), CLOCKS[clock]
    as_number = int if tick == int(tick) else float
    within, lateness = [0, 1, 3, 7, 20, 90][seed], rng.choice([0, 3, 30])
    keys = [-1, -2, 1, 1.0, 2**80, "x", b"x", ["x", [1]], None, *range(rng.choice([2, 60]))]
    rig = Rig(float(within * tick), frame_bytes=1024, lateness=float(lateness * tick))
    model, serials = Model(within), count()
    for now in range(0, 240, 2):
        side, rows = rng.randrange(2), []
        for _ in range(rng.choice([1, 3, 30])):
            spread = rng.choice([4, 4, 4, 40, 200])
            rows.append((rng.choice(keys), now + rng.randint(-spread, spread), next(serials)))
        model.send(side, rows)
        rig.send(side, [(key, as_number(zero + at * tick), n) for key, at, n in rows])
        if rng.random() < 0.4:
            model.watermark(now - lateness)
            rig.watermark(float(zero + now * tick) - rig.options.lateness)  # rounded like a host's
        if rng.random() < 0.08:
            rig.restart()
        assert Counter(rig.results) == Counter(model.results)
    model.watermark(math.inf)
    rig.finish()
    assert Counter(rig.results) == Counter(model.results)
    assert {stream for stream, _, _ in rig.results} == {"default", "unmatched", "late"}
    assert not rig.stored_bytes


@pytest.mark.parametrize(
    ("first", "within", "near", "far"),
    [
        (0.7, 0.1, 0.8, 0.8000000000000002),
        (0.3, 0.2, 0.1, 0.09999999999999999),
        (NOW * 10**9, 5, NOW * 10**9 + 5, NOW * 10**9 + 6),
        (NOW * 10**9, 0, NOW * 10**9, NOW * 10**9 - 1),
        ("2027-01-01T00:00:00.1Z", 0.2, "2027-01-01T00:00:00.3Z", "2027-01-01T00:00:00.300001Z"),
    ],
)
def test_times_are_compared_as_they_were_written(first, within, near, far):
    rig = Rig(within)
    rig.send(0, [["k", first, "first"]])
    rig.send(1, [["k", near, "near"], ["k", far, "far"]])
    assert rig.results == [("default", "first", "near")]


def test_lateness_is_judged_to_the_nanosecond():
    rig, at = Rig(5), NOW * 10**9 + 1
    rig.send(0, [["k", at - 1, 1], ["k", at, 2], ["k", at - 2, 3]])
    rig.finish(latest=float(at))
    rig.send(1, [["k", at + 5, "late"], ["k", at + 6, "in time"]])
    assert rig.results[3:] == [("late", None, "late")]


def test_a_time_that_is_not_believed_makes_nothing_late_after_the_end():
    rig = Rig(5)
    rig.send(0, [["k", 10, 1], ["k", 10**15, 2]])
    rig.finish(latest=10.0)
    rig.restart()
    rig.send(1, [["k", 15, 3], ["k", 16, 4]])
    assert rig.results[2:] == [("late", None, 3)]


def test_a_key_may_have_several_fields_and_a_bad_row_spoils_no_other():
    rig = Rig(5, by=["k", "j"], fields=["k", "t", "j", "n"])
    rig.send(0, [["a", 0, [1], 1], ["a", 0, 2, 2]])
    bad = [[{}, 0, 2, 5], ["a", 0, math.nan, 6], ["a", "soon", 2, 7]]
    mistakes = rig.send(1, [*bad, ["a", 0, [1.0], 3], [{}, 0, None, 4]])
    assert [why.split(":")[0] for why in map(mistakes.pop, range(3))] == [
        f"field {field!r}" for field in "kjt"
    ]
    assert not mistakes
    rig.finish()
    assert rig.results == [("default", 1, 3), ("unmatched", None, 4), ("unmatched", 2, None)]


def test_a_hot_key_costs_only_the_pairs_that_it_has(monkeypatch):
    rig, candidates = Rig(1), []
    slots = index.Index.slots
    monkeypatch.setattr(
        index.Index, "slots", lambda *it: candidates.append(slots(*it)) or slots(*it)
    )
    for side in 0, 1:
        rig.send(side, [["hot", n, n] for n in range(5000)])
    assert sum(map(len, candidates)) == len(rig.results) == 3 * 5000 - 2


def test_results_come_in_bounded_parts():
    rig = Rig(1)
    rig.send(0, [["hot", 0, n] for n in range(300)] + [[n, 0, n] for n in range(25_000)])
    rig.send(1, [["hot", 0, n] for n in range(200)])
    rig.finish()
    assert sum(rig.sizes) == 300 * 200 + 25_000
    assert max(rig.sizes) <= matcher.MOST_RESULTS


def test_what_is_written_does_not_grow_with_what_waits():
    rig = Rig(10**6)
    rig.send(0, [[n, n, n] for n in range(30_000)])
    before = rig.state.written
    rig.send(1, [[7, 7, 7]])
    rig.watermark(10**6 + 3)
    assert len(rig.results) == 4
    assert rig.state.written - before < 400


def test_times_far_ahead_do_not_keep_the_rows_that_came_with_them():
    rig = Rig(1)
    for start in range(0, 20_000, 500):
        rig.send(0, [[0, 10**9, 0]] + [[n, n, n] for n in range(start, start + 500)])
        rig.watermark(start + 600)
    assert rig.stored_bytes < 40 * 50


def test_a_large_row_is_stored_in_parts():
    rig, text = Rig(1, frame_bytes=1024), "x" * 5000
    rig.send(0, [["k", 0, text]])
    assert max(len(value) for value in rig.state.values() if isinstance(value, bytes)) <= 256
    rig.restart()
    rig.send(1, [["k", 0, 1]])
    assert rig.results == [("default", text, 1)]


def test_waiting_rows_follow_a_change_of_their_inputs_fields():
    rig = Rig(1)
    rig.send(0, [["k", 0, 1]])
    rig.restart(["k", "t", "new", "n"])
    rig.send(1, [["k", 1, "x", 2]])
    assert rig.rows == [("k", 0, None, 1, 1, "x", 2)]


def test_other_keys_are_refused_only_while_rows_wait():
    rig = Rig(1)
    rig.send(0, [["k", 50, 1]])
    with pytest.raises(Unusable, match="Change them back"):
        Rig(1, rig.state, by=["n"])
    with pytest.raises(Unusable, match="moved between its tasks"):
        Rig(1, {key: value for key, value in rig.state.items() if "rows" in key})
    rig.finish()
    other = Rig(1, rig.state, right_time="n")
    other.send(1, [["k", 0, 0]])
    assert other.results == []
    with pytest.raises(Unusable, match="format 3"):
        Rig(1, rig.state | {"anybolt.join.format": 3})


def test_rows_of_format_1_keep_their_nanoseconds_and_their_partners():
    at = NOW * 10**9 + 1
    state = {"anybolt.join": Rig(1).state["anybolt.join"], ("anybolt.join.alone", 2): True}
    for n, (side, time) in enumerate([(0, at), (1, at), (0, 10**25)]):
        state["anybolt.join.row", n] = [side, float(time), ["k"], {"t": time, "n": n}]
    rig = Rig(1, state)
    rig.restart()
    rig.send(1, [["k", at + 1, 3], ["k", at - 2, 4]])
    rig.finish(latest=-math.inf)
    rig.send(1, [["k", at + 1, 5], ["k", at + 2, 6]])
    lone = [("unmatched", 2, None), ("unmatched", None, 4)]
    assert rig.results == [("default", 0, 3), *lone, ("late", None, 5)]
    assert all(type(key) is str for key in rig.state)
