import random
import tracemalloc

import pytest

from anybolt.connectors.read_http import keys as module
from anybolt.connectors.read_http.keys import Keys, Verdict, record_for

KEEP = 100


@pytest.mark.parametrize("seed", range(10))
def test_a_key_is_kept_for_its_time_and_little_longer_through_restarts(seed, monkeypatch):
    monkeypatch.setattr(module, "_BUCKET_BYTES", 1)  # so that keys share buckets
    rng, state, taken, now = random.Random(seed), {}, {}, 1e9
    keys, verdicts = Keys(state, KEEP, 400, now), set()
    for _ in range(1500):
        now += rng.choice([0, 0.1, 0.1, 1, 1, 3]) + KEEP * 2 * (rng.random() < 0.002)
        if rng.random() < 0.02:
            keys = Keys(state, KEEP, 400, now)
        keys.expire(now)
        for _ in range(rng.choice([1, 1, 40])):
            key, body = str(rng.randrange(1000)), rng.choice([b"a", b"a", b"b"])
            verdicts.add(verdict := keys.take(record_for(key, body)))
            at, first_body = taken.get(key, (0, None))
            if verdict in (Verdict.REPEAT, Verdict.OTHER_BODY):
                assert now - at <= KEEP * 1.01 and (verdict is Verdict.REPEAT) == (
                    body == first_body
                )
                continue
            assert now - at > KEEP and keys.count <= 400
            if verdict is Verdict.NEW:
                taken[key] = now, body
            else:
                assert sum(now - at <= KEEP * 1.01 for at, _ in taken.values()) >= 400
        keys.write(now)
    assert verdicts == set(Verdict)
    keys.expire(now + KEEP + 1)
    assert (state, keys.count, keys._buckets) == ({}, 0, {})


def test_a_clock_that_is_set_back_makes_no_earlier_key_expire_sooner():
    keys = Keys({}, KEEP, 10, 1000)
    for key, now in [("first", 1000), ("second", 500)]:
        keys.take(record_for(key, b""))
        keys.write(now)
    keys.expire(1000 + KEEP)
    assert keys.take(record_for("first", b"")) is Verdict.REPEAT


def test_keys_that_come_one_at_a_time_take_under_50_bytes_each(monkeypatch):
    monkeypatch.setattr(module, "_BUCKET_BYTES", 1)  # as full as they are with millions of keys
    tracemalloc.start()
    try:
        keys = Keys(state := {}, 86_400, 10**6, 0)
        for number in range(20_000):
            keys.take(record_for(f"a key of any length {number}", b""))
            keys.write(number)
        assert tracemalloc.get_traced_memory()[0] < 50 * 20_000
    finally:
        tracemalloc.stop()
    assert sum(map(len, state.values())) < 17 * 20_000
