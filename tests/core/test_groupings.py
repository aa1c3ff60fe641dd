import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from anybolt.core.routing.keys import hash_keys
from anybolt.core.routing.router import Router
from anybolt.topology.model import Component, Input, Topology
from anybolt_bridge.columns import Column, Rows
from anybolt_bridge.values import ExtType, pack

TASKS = range(1, 9)


def router(grouping, local=TASKS, custom=None):
    source = Component(name="source", role="spout", streams={"default": ("key",)})
    inputs = (Input(source="source", grouping=grouping, by=("key",)),)
    bolt = Component(name="bolt", role="bolt", tasks=len(TASKS), inputs=inputs)
    topology = Topology(name="t", directory="/", components={"source": source, "bolt": bolt})
    return Router(topology, source, local, lambda task: 10_000, lambda *_: custom)


def route(router, keys, packed=True, **more):
    """Return the (task, key) of each copy, and the refusals."""
    rows = Rows(len(keys), [Column(pack(keys)) if packed else Column(values=keys)], 0)
    choice = router.route("default", rows, 9, **more)
    copies = [(task, key) for task, at in choice.shares for (key,) in rows.take(at).tuples()]
    return copies, choice.refused


def loads(copies):
    counts = Counter(task for task, _ in copies)
    return [counts[task] for task in TASKS]


@pytest.mark.parametrize("grouping", ["shuffle", "none", "local_or_shuffle"])
@pytest.mark.parametrize("largest", [1, 7, 500, 5000])
def test_shuffle_is_even_within_one_percent_whatever_the_batches(grouping, largest):
    rng, shuffler, copies = random.Random(1), router(grouping), []
    for _ in range(2000 if largest < 1000 else 40):
        copies += route(shuffler, [0] * rng.randint(1, largest))[0]
    assert max(loads(copies)) <= 1.01 * min(loads(copies))


def test_local_or_shuffle_stays_local_if_it_can():
    assert loads(route(router("local_or_shuffle", [2, 3]), [0] * 8)[0])[:4] == [0, 4, 4, 0]
    assert loads(route(router("local_or_shuffle", []), [0] * 8)[0]) == [1] * 8


def test_all_copies_and_global_takes_the_lowest_task():
    assert loads(route(router("all"), [1, 2])[0]) == [2] * 8
    assert route(router("global"), [1, 2])[0] == [(1, 1), (1, 2)]


KEYS = ["a", "é😀", "", b"a", 0, -1, 2**63, -(2**70), 0.5, None, ["a", 1], {"a": 1, "b": [2]}]


def test_a_key_has_one_task_whatever_its_dialect_and_its_neighbours():
    fields = router("fields")
    together = route(fields, KEYS)[0]
    for packed in (True, False):
        alone = [route(fields, [key], packed)[0][0] for key in KEYS]
        assert sorted(alone, key=repr) == sorted(together, key=repr)


@pytest.mark.parametrize(
    "equal",
    [[1, 1.0, True], [0, -0.0, False], [2**70, 2.0**70], [{"a": 1, "b": 2}, {"b": 2, "a": 1.0}]],
)
def test_keys_that_some_language_cannot_tell_apart_are_one_key(equal):
    assert len({hash_keys([Column(pack([key]))]).item() for key in equal}) == 1


def test_hashes_never_change_since_stored_state_depends_on_them():
    tasks = [route(router("fields"), [key])[0][0][0] for key in KEYS]
    assert tasks == [8, 8, 1, 8, 1, 1, 2, 8, 4, 8, 4, 1]


@pytest.mark.parametrize("keys", [list(range(0, 64_000, 8)), [f"user{n}" for n in range(8000)]])
def test_fields_spreads_regular_keys_and_keeps_each_task_in_order(keys):
    copies, _ = route(router("fields"), keys)
    assert max(loads(copies)) < 1.15 * min(loads(copies))
    first = [key for task, key in copies if task == 1]
    members = set(first)
    assert first == [key for key in keys if key in members]


def test_a_custom_type_as_a_key_fails_its_own_row():
    copies, refused = route(router("fields"), ["a", ExtType(16, b"x"), "b"])
    assert sorted(key for _, key in copies) == ["a", "b"]
    assert list(refused) == [1] and "'key'" in refused[1]


@pytest.mark.parametrize("batch", [1, 2000])
def test_partial_key_uses_two_tasks_for_a_key_and_levels_skew(batch):
    rng = random.Random(1)
    keys = rng.choices(range(1000), [1 / rank for rank in range(1, 1001)], k=8000)
    partial, copies, tasks_of = router("partial_key"), [], defaultdict(set)
    for start in range(0, len(keys), batch):
        copies += route(partial, keys[start : start + batch])[0]
    for task, key in copies:
        tasks_of[key].add(task)
    assert Counter(key for _, key in copies) == Counter(keys)
    assert max(map(len, tasks_of.values())) == 2
    assert (
        max(loads(copies)) < 1.05 * 1000 < 1.3 * 1000 < max(loads(route(router("fields"), keys)[0]))
    )


def test_direct_goes_where_it_is_told_and_refuses_strangers():
    copies, refused = route(router("direct"), ["a", "b", "c"], direct=np.array([3, 99, 1]))
    assert sorted(copies) == [(1, "c"), (3, "a")]
    assert list(refused) == [1] and "task 99" in refused[1]
    assert "names no task" in route(router("direct"), ["a"])[1][0]
    assert "task 1" in route(router("shuffle"), ["a"], direct=np.array([1]))[1][0]


def test_custom_may_choose_any_number_of_tasks_and_its_errors_fail_one_row():
    class Chooser:
        def choose_tasks(self, source_task, values):
            return {"two": [1, 2], "none": [], "stranger": [source_task]}[values[0]]

    copies, refused = route(router("custom", custom=Chooser()), ["two", "none", "stranger", "?"])
    assert copies == [(1, "two"), (2, "two")]
    assert "task 9" in refused[2] and "KeyError" in refused[3]
