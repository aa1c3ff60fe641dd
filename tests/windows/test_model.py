"""Both clients agree with a naive model, on random input that is out of order and late."""

import json
import math
import random
from collections import defaultdict

import pytest

KEYS = ["a", "é", 7, None, True, ["a", 1]]
TASKS = 12


def by_time(events, sources, size, slide, lateness):
    """Look at every window there could be, and at all earlier tuples, for each tuple."""
    windows, late = defaultdict(list), []

    def watermark(earlier):
        reached = [
            max((time for sender, (_, time, _) in earlier if sender == source), default=-math.inf)
            for source in range(1, sources + 1)
        ]
        return min(reached) - lateness

    for at, (_, (key, time, n)) in enumerate(events):
        starts = [s for s in range(-100 * slide, 400, slide) if s <= time < s + size]
        if min(starts) + size <= watermark(events[:at]):
            late.append([key, time, n])
        else:
            for start in starts:
                windows[json.dumps(key), start].append(n)
    last = watermark(events)
    rows = [[json.loads(k), s, s + size, ns, s + size > last] for (k, s), ns in windows.items()]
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


def random_settings(rng):
    size = rng.randint(1, 12)
    settings = {"by": "count", "size": size, "slide": rng.choice([size, rng.randint(1, size)])}
    timed = {"by": "time", "lateness": rng.choice([0, 1, 2.5, 9]), "idle_secs": 1e9}
    return settings | timed if rng.random() < 0.7 else settings


def random_batches(rng, sources):
    """Each source has a clock of its own."""
    clocks, n = [rng.uniform(-30, 0) for _ in range(sources)], 0
    for _ in range(24):
        source, rows = rng.randrange(sources), []
        for _ in range(rng.randint(1, 8)):
            clocks[source] += rng.uniform(0, 2)
            time = round((clocks[source] - rng.choice([0, 0, 2, 25]) * rng.random()) * 4) / 4
            rows.append([rng.choice(KEYS), rng.choice([time, int(time)]), n := n + 1])
        yield source + 1, rows


def in_order(rows):
    return sorted(json.dumps([key, *map(float, row[:2]), *row[2:]]) for key, *row in rows)


@pytest.mark.parametrize("sources", [1, 2, 3])
def test_windows_agree_with_the_model_across_a_stop(host, sources):
    rng = random.Random(sources)
    settings = [random_settings(rng) for _ in range(TASKS)]
    inputs = [list(random_batches(rng, sources)) for _ in settings]
    bolt = host(*settings, sources=sources)
    for part, finished in ((slice(12), False), (slice(12, None), True)):
        bolt.start()
        for index, batches in enumerate(inputs):
            for source, rows in batches[part]:
                bolt.send(*rows, source=source, index=index)
        assert len(bolt.acked) == bolt.sent
        bolt.ack_results()
        before_the_end = len(bolt.emitted["default"])
        bolt.end(finished)
        assert all(row[-1] for _, row in bolt.emitted["default"][before_the_end:])

    for index, (given, batches) in enumerate(zip(settings, inputs)):
        events = [(source, row) for source, rows in batches for row in rows]
        grid = given["size"], given["slide"]
        if given["by"] == "count":
            results, late = by_count(events, *grid)
        else:
            results, late = by_time(events, sources, *grid, given["lateness"])
        assert in_order(bolt.rows("default", index)) == in_order(results), given
        assert bolt.rows("late", index) == late, given
    assert bolt.emitted["late"]
    assert {key[0] for key in bolt.keys if isinstance(key, list)} <= {"anybolt.count"}
