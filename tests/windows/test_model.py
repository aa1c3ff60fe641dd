"""Both clients agree with a naive model, on random input that is out of order and late."""

import json
import math
import random
from collections import defaultdict
from fractions import Fraction

import pytest

KEYS = ["a", "é", 7, None, True, ["a", 1]]
TASKS = 12


def by_time(events, last_watermark, size, slide):
    """Look at every window that could hold each tuple. An edge is the float nearest to it."""
    windows, late = defaultdict(list), []
    for watermark, (key, time, n) in events:
        near = int(time / slide)
        edges = [(float(i * slide), float(i * slide + size)) for i in range(near - 14, near + 2)]
        covering = [(start, end) for start, end in edges if start <= time < end]
        if covering[0][1] <= watermark:
            late.append([key, time, n])
        else:
            for window in covering:
                windows[json.dumps(key), *window].append(n)
    rows = [[json.loads(k), s, e, ns, e > last_watermark] for (k, s, e), ns in windows.items()]
    return rows, late


def by_count(events, size, slide):
    rows = []
    for key in KEYS:
        ns = [n for _, (other, _, n) in events if other == key]
        for start in range(0, len(ns), slide):
            rows.append(
                [key, start, start + size, ns[start : start + size], start + size > len(ns)]
            )
    return rows, []


def random_grid(rng, by):
    size = rng.randint(1, 12)
    unit = Fraction(1, rng.choice([1, 1, 3, 4, 10]) if by == "time" else 1)
    return size * unit, rng.choice([size, rng.randint(1, size)]) * unit


def as_number(fraction):
    return int(fraction) if fraction.denominator == 1 else float(fraction)


def random_rows(rng, now):
    for _ in range(rng.randint(1, 8)):
        time = round((now - rng.choice([1, 1, 4, 25]) * rng.random()) * 60) / 60
        yield [rng.choice(KEYS), rng.choice([time, round(time, 1), int(time)]), rng.getrandbits(30)]


def in_order(rows):
    return sorted(json.dumps([key, *map(float, row[:2]), *row[2:]]) for key, *row in rows)


@pytest.mark.parametrize(("by", "lateness"), [("count", 0), ("time", 0), ("time", 2.5)])
def test_windows_agree_with_the_model_across_stops_and_crashes(host, by, lateness):
    rng = random.Random(f"{by} {lateness}")
    grids = [random_grid(rng, by) for _ in range(TASKS)]
    shared = {"by": by, "lateness": lateness}
    bolt = host(*(shared | {"size": as_number(a), "slide": as_number(b)} for a, b in grids)).start()
    inputs, watermark = [[] for _ in grids], -math.inf
    for now in range(-24, 24, 2):
        for index, events in enumerate(inputs):
            rows = list(random_rows(rng, now))
            bolt.send(*rows, index=index)
            events += [(watermark, row) for row in rows]
        assert len(bolt.acked) == bolt.sent
        if by == "time" and (now == 0 or rng.random() < 0.6):
            bolt.advance()
            watermark = bolt.latest - lateness
        if now == 0:
            bolt.end(finished=False)
        if now in (0, 10):
            bolt.start()
    bolt.end(finished=True)

    for index, (grid, events) in enumerate(zip(grids, inputs)):
        if by == "count":
            results, late = by_count(events, *map(int, grid))
        else:
            results, late = by_time(events, bolt.latest - lateness, *grid)
        assert in_order(bolt.rows("default", index)) == in_order(results), grid
        assert bolt.rows("late", index) == late, grid
    assert bolt.late_count == len(bolt.emitted["late"])
    assert bolt.late_count or by == "count"
    assert {key[0] for key in bolt.keys if isinstance(key, list)} <= {"anybolt.count"}
