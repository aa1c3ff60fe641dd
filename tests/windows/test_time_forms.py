"""Both clients take the same forms of time, and give them the same values."""

import random
from datetime import UTC, datetime, timedelta, timezone

from anybolt_client import NeverRetry, as_time
from anybolt_client.times import rounded_down

ONE_AM = 1_711_846_800  # 2024-03-31, a Sunday
GOOD = {
    ONE_AM: ONE_AM,
    -0.5: -0.5,
    "1711846800": ONE_AM,
    "-17.25": -17.25,
    "20240331": 20240331,
    "2024-03-31": ONE_AM - 3600,
    "2024-W13": ONE_AM - 3600 - 6 * 86400,
    "2024-W13-7T01": ONE_AM,
    "2024W137T0100": ONE_AM,
    "20240331T010000Z": ONE_AM,
    "2024-03-31t01:00:00z": ONE_AM,
    "2024-03-31-01:00:00": ONE_AM,
    "2024-03-31 01:00:00,125": ONE_AM + 0.125,
    "2024-03-31 01:00:00.999999999Z": 1711846800.999999,
    "2024-03-31 03:00:00 +0200": ONE_AM,
    "2024-03-31T06:30+05:30": ONE_AM,
    "2024-03-30T23:00:00-02": ONE_AM,
    "2024-03-31T00:59:60.5Z": ONE_AM - 0.5,
    "0001-01-01T00:00:00+01:00": -62_135_600_400,
}
BAD = [None, True, [1], b"1", float("nan"), float("inf"), 1e25, 10**400, "", "soon", "1e9", " 1"]
BAD += ["١٢", "1\n", "2024-02-30", "2024-13-01", "0000-01-01", "2024-W53", "2024-03-31T24:00"]
# `fromisoformat` reads a zone as a time of day, or a fraction of an hour as one of a second.
BAD += ["2024-03-31+02:00", "2024-03-31-05", "2024-03-31T01.5", "2024-03-31T01:00.5"]
BAD += ["2024-03-31T01:00+00:00:00.5", "2024-03-31T01:00+00:99"]


def times_read(host, values):
    """What the client reports for each, or None if it makes a dead letter."""
    bolt = host({"by": "time", "size": 1e6 + 1}).start()
    bolt.send(*([n, value, 0] for n, value in enumerate(values)))
    assert {fail["kind"] for fail in bolt.failed} == {"never"}
    assert len(bolt.failed) + len(bolt.times) == len(values)
    return [bolt.times.get(serial) for serial in range(1, len(values) + 1)]


def test_known_forms(host):
    assert times_read(host, [*GOOD, *BAD]) == [*GOOD.values(), *[None] * len(BAD)]


def test_time_of_may_return_the_languages_own_type(host):
    bolt = host({"by": "time", "size": 10, "dates": True}).start()
    bolt.send(["a", "2024-03-31T03:00:00.125+02:00", 0], ["a", "2024-03-31", 0], ["a", "soon", 0])
    assert (bolt.times, len(bolt.failed)) == ({1: ONE_AM + 0.125, 2: ONE_AM - 3600}, 1)


def random_moment(rng):
    """Text in any of the forms, and the time that it was made from."""
    zone = timezone(timedelta(seconds=rng.choice([0, 3600, -19800, 86340, rng.randrange(9999)])))
    year = rng.choice([rng.randint(2, 9998), rng.randint(1960, 2040)])
    moment = datetime(year, 1, 1, tzinfo=zone) + rng.random() * timedelta(rng.choice([-5, 5, 365]))
    dash, colon = rng.choice(["-", ""]), rng.choice([":", ""])
    year, week, day = moment.isocalendar()
    date = rng.choice([moment.date().isoformat(), f"{year:04}-W{week:02}-{day}"]).replace("-", dash)
    parts = rng.randint(1, 4)
    unused = ["minute", "second", "microsecond"][parts - 1 :]
    moment = moment.replace(**dict.fromkeys(unused, 0))
    clock = moment.time().isoformat(["hours", "minutes", "seconds", "microseconds"][parts - 1])
    clock = clock.replace(":", colon).replace(".", rng.choice(".,"))
    offset = moment.isoformat(timespec="hours")[13:].replace(":", rng.choice([":", ""]))
    offset = rng.choice(["", " "]) + rng.choice([offset, *"Zz" * (zone == UTC)])
    return f"{date}{rng.choice('TTt _é😀')}{clock}{offset}", moment.timestamp()


def mangled(rng, text):
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(len(text) + 1)
        rest = text[at + rng.choice([0, 1, 1, 1, 3, 99]) :]
        text = text[:at] + rng.choice(["", "", "60", *"0123456789-+:.,TWZ \n\0"]) + rest
    return text


def in_python(text):
    try:
        time = as_time(text)
    except NeverRetry:
        return None
    return rounded_down(time) if abs(time) < 9e21 else None


def test_random_forms_are_read_rightly_and_mangled_ones_alike(host):
    rng = random.Random(1)
    good = dict(random_moment(rng) for _ in range(2000))
    others = [mangled(rng, text) for text in good for _ in range(5)]
    expected = good | {text: in_python(text) for text in others if text not in good}
    assert dict(zip(expected, times_read(host, list(expected)))) == expected
