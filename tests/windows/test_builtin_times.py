"""A column of times is read as `as_time` reads each of them."""

import math
import random
import struct
from datetime import UTC, datetime, timedelta, timezone

import pytest

from anybolt.connectors.time_columns import times_in
from anybolt_client import NeverRetry, as_time

ODD = [None, True, "", "soon", [1], math.nan, math.inf, 1e30, 10**30, 2**63, 0.5, 7, "12.5", "é"]


def _text(rng, style):
    zone = [UTC, None, timezone(timedelta(hours=5, minutes=30)), timezone(timedelta(hours=-8))]
    year = rng.choice([1, 1969, 2024, 2024, 2024, 2100, 9999])
    moment = datetime(year, 1, 2, tzinfo=zone[style % 4]) + timedelta(rng.uniform(0, 360))
    text = moment.isoformat(" T"[style % 2], ["seconds", "milliseconds", "auto"][style % 3])
    text = text.replace("+00:00", "789Z" if style % 3 == 2 else "Z")
    if rng.random() < 0.3:
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice("0123456789:-+ x") + text[at + 1 :]
    return text


@pytest.mark.parametrize("seed", range(120))
def test_a_column_agrees_with_as_time(seed):
    rng = random.Random(seed)
    make = [
        lambda: rng.randrange(-(2**63), 2**63),
        lambda: rng.uniform(-1e9, 1e9),
        lambda: rng.choice([rng.randrange(10**9), rng.random()]),
        lambda: str(rng.randrange(10 ** rng.choice([10, 19]))),
        lambda: _text(rng, seed // 7),
        lambda: _text(rng, seed // 7),
        lambda: _text(rng, rng.randrange(3)),
    ][seed % 7]
    odd = rng.choice([0, 0, 0.02])
    column = [rng.choice(ODD) if rng.random() < odd else make() for _ in range(300)]
    times = times_in(column, "ts")
    reported = struct.unpack("<300d", times.packed())
    for row, (value, found) in enumerate(zip(column, times.exact.tolist())):
        try:
            expected = as_time(value)
        except NeverRetry as error:
            assert times.mistakes[row] == f"field 'ts': {error}"
            assert math.isnan(reported[row])
        else:
            assert (found, reported[row], row in times.mistakes) == (
                expected,
                1.0 * expected,
                False,
            )
