"""The built-in `window` agrees with a naive model, through batches, watermarks and restarts."""

import math
import random
from collections import defaultdict
from datetime import datetime
from fractions import Fraction
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from msgspec import convert

from anybolt.connectors.time_columns import times_in
from anybolt.connectors.window import aggregator, fixed, sliding, store
from anybolt.connectors.window.aggregator import Aggregator
from anybolt.connectors.window.spec import DAY, WindowOptions
from anybolt.connectors.window.store import Store, StoreError
from anybolt_bridge.values import pack

FIELDS = ["a", "b", "t", "x", "y"]
COMPUTE = {
    "n": "count",
    **{name: {name: "x"} for name in ("sum", "min", "max", "mean")},
    **{name: {name: "y"} for name in ("count", "first", "last", "distinct")},
}
KEYS = [
    ["p", "q", "r"],
    [1, 2, 2**70],
    [-1, 0, 3],
    [1, 1.0, True, None, "1", 0.5, [1, "a"], [True, "a"], b"1"],
]
NUMBERS = [
    lambda rng: rng.randrange(-50, 50),
    lambda rng: rng.choice([2**63 - 1, -(2**63), 2**62, 2**53 + 1]),
    lambda rng: rng.uniform(-1, 1) * 10 ** rng.randrange(-20, 20),
    lambda rng: rng.choice([1, 1.0, 2, 2.0, 0.1, 1e16, 10**30, 5e-324, None]),
    lambda rng: rng.choice([None, None, None, 7]),
    lambda rng: rng.choice([3, 4, 5, 6, 0.25, None, "7", True, math.inf, [1]]),
]
NANOS = 1_700_000_000 * 10**9


class Task:
    """An aggregator as the bolt drives it. `restart` leaves it only its state."""

    def __init__(self, has_state=True, **options):
        self.options = convert({"time": "t", "compute": COMPUTE} | options, WindowOptions)
        self.state, self.results = Counted() if has_state else None, []
        self.restart()

    def restart(self):
        kept = None if self.state is None else Store(self.state, 4096)
        self.it = Aggregator(self.options, kept, self.options.carried(FIELDS))

    def fold(self, rows):
        columns = dict(zip(FIELDS, map(list, zip(*rows))))
        return self.it.fold(columns, times_in(columns["t"], "t"))

    def close(self, crashes=lambda: False):
        before = len(self.results)
        while self.it.is_closing:
            self.results += zip(*self.it.close_some() or ())
            if crashes():
                self.restart()
        return self.results[before:]

    def advance(self, watermark):
        self.it.advance(watermark)
        return self.close()

    def finish(self, latest):
        self.it.finish(latest)
        return self.close()


class Counted(dict):
    written = 0

    def __setitem__(self, key, value):
        self.written += len(value)
        super().__setitem__(key, value)


def exact(number):
    return Fraction(str(number))


def canonical(value):
    return tuple(map(canonical, value)) if type(value) is list else value


def rank(value):
    if type(value) in (bool, int, float):
        return 0, value, [bool, int, float].index(type(value))
    return (1, value) if type(value) is str else (2, pack(value))


def is_wrong(row):
    return row[3] is not None and (type(row[3]) not in (int, float) or math.isinf(row[3]))


def computed(rows):
    xs = [row[3] for row in rows if row[3] is not None]
    ys = [(row[2], row[4]) for row in rows if row[4] is not None]
    total = sum(map(Fraction, xs))
    numbers = [None] * 4
    if xs:
        kind = float if float in map(type, xs) else int
        numbers = [kind(total), min(xs, key=rank), max(xs, key=rank), float(total / len(xs))]
    ordered = [y for _, y in sorted(ys, key=lambda it: (it[0], rank(it[1])))] or [None]
    distinct = len({canonical(y) for _, y in ys})
    return [len(rows), *numbers, len(ys), ordered[0], ordered[-1], distinct]


def kept(rows, pick):
    best = pick((row[3] for row in rows if row[3] is not None), default=None)
    return [row for row in rows if row[3] == best is not None]


def even_windows(size, slide):
    size, slide = exact(size), exact(slide)
    kind = int if size.denominator == slide.denominator == 1 else float

    def covering(time):
        numbers = range((exact(time) - size) // slide + 1, exact(time) // slide + 1)
        return [(kind(n * slide), kind(n * slide + size)) for n in numbers]

    return covering


def local_windows(size, slide, zone, around):
    """It reads the clock each quarter of an hour, which is when zones change."""
    seconds = range(around // 900 * 900 - 14 * DAY, around + 14 * DAY, 900)
    walls = [
        at + int(datetime.fromtimestamp(at, zone).utcoffset().total_seconds()) for at in seconds
    ]
    if size < DAY:
        edges = [
            at
            for at, (before, wall) in zip(seconds[1:], pairwise(walls))
            if wall % size == 0 or wall // size > before // size
        ]
        windows = list(pairwise(edges))
    else:
        days = range(walls[0] // DAY + 1, walls[-1] // DAY)
        starts = {d: next(at for at, wall in zip(seconds, walls) if wall >= d * DAY) for d in days}
        length = size // DAY
        windows = [(starts[d], starts[d + length]) for d in days[:-length] if d * DAY % slide == 0]
    return lambda time: [window for window in windows if window[0] <= time < window[1]]


def sessions_of(rows, gap):
    found = []
    for row in sorted(rows, key=lambda row: row[2]):
        if not found or exact(row[2]) >= exact(found[-1][-1][2]) + exact(gap):
            found.append([])
        found[-1].append(row)
    for own in found:
        edges = exact(own[0][2]), exact(own[-1][2]) + exact(gap)
        yield tuple(int(it) if it.denominator == 1 else float(it) for it in edges), own


def batch_job(rows, width, covering, gap, keep=None):
    by_key, results = defaultdict(list), []
    for row in rows:
        by_key[canonical(row[:width])].append(row)
    for own in by_key.values():
        windows = defaultdict(list, sessions_of(own, gap) if gap else ())
        for row in () if gap else own:
            for window in covering(row[2]):
                windows[window].append(row)
        for window, its in windows.items():
            key = [min((row[at] for row in its), key=rank) for at in range(width)]
            results += [
                (*key, *window, *it) for it in (kept(its, keep) if keep else [computed(its)])
            ]
    return results


CHANGES = [
    ("Europe/Paris", "2024-03-31"),
    ("Europe/Paris", "2024-10-27"),
    ("America/Sao_Paulo", "2017-10-15"),  # There was no midnight.
    ("America/Sao_Paulo", "2018-02-18"),
    ("America/Havana", "2023-11-05"),  # There were two.
    ("Australia/Lord_Howe", "2024-04-07"),
    ("Australia/Lord_Howe", "2024-10-06"),
    ("Asia/Kolkata", "2024-01-01"),
]


def scenario(kind, rng):
    """Options, the windows that cover a time, and the time at each point from 0 to 1."""
    if kind == "zone":
        zone, date = rng.choice(CHANGES)
        around = int(datetime.fromisoformat(f"{date}T00:00Z").timestamp())
        size, slide = rng.choice([(1, 1), (1, 1), (3, 1), (3, 2), (2, 2)])
        size, slide = rng.choice(
            [(size * DAY, slide * DAY), [rng.choice([1, 2, 3, 4, 12]) * 1800] * 2]
        )
        span = 4 * DAY if size >= DAY else DAY
        covering = local_windows(size, slide, ZoneInfo(zone), around)
        options = {"size": size, "slide": slide, "zone": zone}
        return options, covering, lambda at: around + int((2 * at - 1) * span) // 450 * 450
    step, zero = rng.choice([(1, 0), (1, -40), (Fraction(1, 10), -3), (10**6, NANOS + 1)])
    span = rng.choice([30, 100, 2000, 10**9 if step == 1 else 50])

    def scaled(steps, zero=0):
        time = zero + steps * step
        return int(time) if time == int(time) else float(time)

    if kind == "sessions":
        options, covering = {"gap": scaled(rng.choice([1, 3, 10]))}, None
    else:
        size = rng.choice([1, 2, 3, 7, 8, 20, 33])
        slide = size if kind == "tumbling" else rng.randint(1, min(size, 6))
        options = {"size": scaled(size), "slide": scaled(slide)}
        covering = even_windows(**options)
    return options, covering, lambda at: scaled(int(at * span), zero)


@pytest.mark.parametrize("kind", ["tumbling", "sliding", "sessions", "zone"])
@pytest.mark.parametrize("seed", range(80))
def test_results_equal_a_batch_job(kind, seed, monkeypatch):
    rng = random.Random(f"{kind}{seed}")
    if seed % 2:  # so that little data is enough for slices and rewrites
        monkeypatch.setattr(aggregator, "RESULTS_AT_ONCE", 3)
        monkeypatch.setattr(store, "_SLACK_BYTES", 0)
        for module in (fixed, sliding):
            monkeypatch.setattr(module, "ROWS_AT_ONCE", 4)
    options, covering, time_at = scenario(kind, rng)
    width, keys, gap = rng.randrange(3), rng.choice(KEYS), options.get("gap")
    keep = rng.choice([min, max]) if seed >= 60 else None
    options |= {"compute": {}, "keep": {keep.__name__: "x"}} if keep else {}
    task = Task(has_state=seed % 5 > 0, by=FIELDS[:width], **options)
    numbers, others = rng.sample(NUMBERS, rng.randint(1, 2)), rng.choice([*KEYS, [None, 0.5, 1.5]])

    def crashes():
        return task.state is not None and rng.random() < 0.1

    taken, watermark, floor, batches = [], -math.inf, -math.inf, rng.choice([3, 25])
    for batch in range(batches):
        number = rng.choice(numbers)
        rows = [
            [*rng.choices(keys, k=2), time, number(rng), rng.choice(others)]
            for _ in range(rng.choice([1, 4, 20]))
            for time in [time_at(batch / batches + rng.uniform(-0.15, 0.1))]
        ]
        mistakes, late = task.fold(rows)
        assert sorted(mistakes) == [at for at, row in enumerate(rows) if is_wrong(row)]
        for at, row in enumerate(rows):
            is_late = row[2] < watermark if gap else covering(row[2])[0][1] <= watermark
            assert (at in late) == (is_late and not is_wrong(row))
            taken += [row] * (not is_late and not is_wrong(row))
        if crashes():
            task.restart()
        if rng.random() < 0.5:
            watermark = float(time_at(batch / batches - 0.1))
            before = len(task.results)
            while task.it.advance(watermark) or task.it.is_closing:
                task.close(crashes)
            assert all(
                floor <= it[width] and it[width + 1] <= watermark for it in task.results[before:]
            )
            floor = task.it.floor()
            ends = [it[width + 1] for it in task.results]
            assert ends == sorted(ends)
    before = len(task.results)
    task.it.finish(float(time_at(1.1)))
    task.close(crashes)
    assert all(floor <= it[width] and watermark < it[width + 1] for it in task.results[before:])
    expected = batch_job(taken, width, covering, gap, keep)
    # As text, since 1, 1.0 and True are equal.
    assert sorted(map(repr, task.results)) == sorted(map(repr, expected))
    assert len(task.state or "..") == 2, "only the header and the mark are left"


def rows_at(*times, key="k", x=1, y=None):
    return [[key, None, time, x, y] for time in times]


@pytest.mark.parametrize(
    ("options", "first_on_time"),
    [({"size": 10}, 30), ({"size": 10, "slide": 5}, 35), ({"gap": 4}, 29)],
)
def test_the_end_closes_all_but_only_the_windows_up_to_latest_stay_closed(options, first_on_time):
    task = Task(**options)
    task.fold(rows_at(25, 10**12))
    assert task.finish(latest=25.0)[-1][0] == 10**12
    task.restart()
    assert task.fold(rows_at(first_on_time - 1, first_on_time)) == ({}, [0])


def test_a_tuple_bridges_sessions_but_one_a_whole_gap_later_starts_its_own():
    task = Task(gap=10, compute={"n": "count"})
    for time in (0, 18, 9, 28):
        task.fold(rows_at(time))
    assert task.advance(27.0) == []
    assert task.it.floor() == 0
    assert task.advance(30.0) == [(0, 28, 3)]
    assert task.it.floor() == 28


def test_a_sum_beyond_any_float_is_an_integer():
    task = Task(size=10, compute={"sum": {"sum": "x"}, "mean": {"mean": "x"}})
    task.fold(rows_at(1, 2, x=1e308))
    assert task.finish(2.0) == [(0, 10, 2 * int(1e308), 1e308)]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (rows_at(1, key={"a": 1}), "field 'a': {'a': 1} is not text, a number, a boolean, null or"),
        (rows_at(1, key=math.nan), "field 'a': nan is not text"),
        (rows_at(1, y=[{}]), "field 'y': [{}] is not text"),
        (rows_at(1, x="12"), "field 'x': '12' is text, not a number. A script gives numbers"),
        (rows_at(1, x=math.inf), "field 'x': inf is not a finite number"),
        (rows_at(None), "field 't': None is not a time"),
        (rows_at(1e25), "field 't': the time 1e+25 is out of range"),
    ],
)
@pytest.mark.parametrize("options", [{"size": 10}, {"gap": 9}, {"size": DAY, "zone": "UTC"}])
def test_a_wrong_value_spoils_only_its_own_row(row, reason, options):
    task = Task(by=["a"], **options)
    mistakes, _ = task.fold([*rows_at(1), *row, *rows_at(2)])
    assert list(mistakes) == [1]
    assert mistakes[1].startswith(reason)
    assert [result[3] for result in task.finish(2.0)] == [2]


@pytest.mark.parametrize(
    "options", [{"size": 10**6}, {"size": 10**6, "slide": 10**5}, {"gap": 1e6}]
)
@pytest.mark.parametrize("growing", [0, 4])
def test_bytes_written_grow_with_what_changes_and_not_with_what_is_open(options, growing):
    """Either the keys never repeat, or one key's distinct values."""
    task, written = Task(by=["a"], compute={"d": {"distinct": "y"}}, **options), []
    for batch in range(400):
        rows = rows_at(*[batch] * 50, y="y")
        for at, row in enumerate(rows):
            row[growing] = f"{batch:08}{at:08}"
        task.fold(rows)
        written.append(task.state.written)
    assert written[-1] < 4 * 400 * written[0]
    assert max(map(len, task.state.values())) <= 1024


@pytest.mark.parametrize("options", [{"size": 10**6}, {"size": 20, "slide": 5}, {"gap": 5}])
def test_state_stays_small_while_little_is_open(options):
    task = Task(by=["a"], **options)
    for time in range(600):
        task.fold(rows_at(time))
        task.advance(float(time))
    assert task.state.written > 150_000
    assert sum(map(len, task.state.values())) < 70_000


def test_other_options_and_other_bolts_state_are_refused():
    task = Task(size=10, compute={"n": {"sum": "x"}})
    for change, message in [
        ({"size": 20}, "`size` 10.0, not 20.0"),
        ({"by": ["a"]}, "`by`"),
        ({"compute": {"n": {"max": "x"}}}, "`compute`"),
    ]:
        other = Task(**{"size": 10, "compute": {"n": {"sum": "x"}}} | change)
        with pytest.raises(StoreError, match=message):
            Aggregator(other.options, Store(task.state, 4096))
    with pytest.raises(StoreError, match="another kind of bolt"):
        Aggregator(task.options, Store({"anybolt.windows": {}}, 4096))
    renamed = Task(size=10, slide=10, lateness=3, compute={"total": {"sum": "x"}})
    Aggregator(renamed.options, Store(task.state, 4096))
