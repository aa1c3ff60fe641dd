"""Assignments are whole, even and stable, and keep heavy neighbours together."""

import itertools
import json
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from anybolt.placement.scheduler import place_workers, schedule
from anybolt.topology.model import Attach, Component, Input, Topology
from support import anybolt, write_files


def chain(**keys_by_name):
    """Each component reads the one before. A number stands for its parallelism."""
    components, inputs = {}, ()
    for name, keys in keys_by_name.items():
        keys = {"parallelism": keys} if isinstance(keys, int) else keys
        keys = {"tasks": keys["parallelism"], **keys}
        components[name] = Component(
            name=name, role="bolt" if inputs else "spout", inputs=inputs, **keys
        )
        inputs = (Input(source=name),)
    return Topology(name="t", directory="/", components=components)


def random_chain(chance, most=6):
    sizes = [chance.randint(1, most) for _ in range(chance.randint(1, most))]
    return chain(
        **{
            f"c{i}": {"parallelism": n, "tasks": n * chance.randint(1, 3) + 1}
            for i, n in enumerate(sizes)
        }
    )


def spread(workers, count):
    loads = Counter(workers)
    return max(loads.values()) - min(loads[worker] for worker in range(count))


def homes(assignment, name):
    return [executor.worker for executor in assignment.executors if executor.component == name]


def check(topology, assignment):
    for name, tasks in topology.task_ids().items():
        shares = [each.tasks for each in assignment.executors if each.component == name]
        assert sorted(itertools.chain(*shares)) == list(tasks)
        assert len(shares) == topology.components[name].parallelism
        assert max(map(len, shares)) - min(map(len, shares)) <= 1
    workers = [executor.worker for executor in assignment.executors]
    assert set(workers) <= set(range(assignment.workers))
    assert spread(workers, assignment.workers) <= 1


def restarted(before, after):
    return [executor for executor in before.executors if executor not in after.executors]


def test_shares_are_contiguous_and_larger_first():
    assignment = schedule(chain(b=1, a={"parallelism": 3, "tasks": 8}), 1)
    assert [each.tasks for each in assignment.executors] == [(1, 2, 3), (4, 5, 6), (7, 8), (9,)]


def test_a_new_assignment_is_even_in_all_and_for_each_component():
    chance = random.Random(1)
    for _ in range(300):
        topology, workers = random_chain(chance, 9), chance.randint(1, 8)
        assignment = schedule(topology, workers)
        check(topology, assignment)
        assert all(spread(homes(assignment, name), workers) <= 1 for name in topology.components)
        assert schedule(topology, workers, assignment) == assignment


def test_a_rebalance_restarts_no_more_than_evenness_needs():
    chance = random.Random(2)
    for _ in range(300):
        topology = random_chain(chance)
        before = schedule(topology, chance.randint(1, 5))
        name = chance.choice(list(topology.components))
        component = topology.components[name]
        if chance.random() < 0.5:
            parallelism = chance.randint(1, component.tasks)
            topology.components[name] = replace(component, parallelism=parallelism)
        after = schedule(topology, chance.randint(1, 5), before)
        check(topology, after)

        shares = {executor.tasks for executor in after.executors}
        held = Counter(each.worker for each in before.executors if each.tasks in shares)
        least, extra = divmod(len(after.executors), after.workers)
        best = max(
            sum(min(held[worker], least + (worker in larger)) for worker in range(after.workers))
            for larger in itertools.combinations(range(after.workers), extra)
        )
        assert len(before.executors) - len(restarted(before, after)) == best


def test_one_more_executor_splits_one_share():
    before = schedule(chain(a={"parallelism": 4, "tasks": 8}), 2)
    after = schedule(chain(a={"parallelism": 5, "tasks": 8}), 2, before)
    assert len(restarted(before, after)) == 1


def test_stateless_executors_move_first():
    topology = chain(a=2, b={"parallelism": 2, "stateless": True})
    before = schedule(topology, 1)
    assert {each.component for each in restarted(before, schedule(topology, 2, before))} == {"b"}


@pytest.mark.parametrize(
    ("traffic", "pairs"),
    [
        (None, ["ab", "cd"]),
        ({("a", "b"): 1, ("b", "c"): 100, ("c", "d"): 1}, ["bc", "ad"]),
        ({("a", "b"): 10, ("b", "c"): 1, ("c", "d"): 90}, ["ab", "cd"]),
    ],
)
def test_heavy_neighbours_share_a_worker(traffic, pairs):
    assignment = schedule(chain(a=1, b=1, c=1, d=1), 2, traffic=traffic)
    assert all(homes(assignment, one) == homes(assignment, other) for one, other in pairs)


def test_parallel_neighbours_share_their_workers():
    assignment = schedule(chain(a=2, b=2, c=2, d=2), 4)
    assert homes(assignment, "a") == homes(assignment, "b") != homes(assignment, "c")


def test_attached_executors_share_one_worker_and_stay_there():
    topology = chain(a=3, b={"parallelism": 4, "attach": Attach(endpoint="ipc://b")}, c=3)
    before = schedule(topology, 3)
    assert len(set(homes(before, "b"))) == 1
    assert sorted(Counter(each.worker for each in before.executors).values()) == [3, 3, 4]
    assert homes(schedule(topology, 5, before), "b") == homes(before, "b")


def test_ten_thousand_tasks_on_five_hundred_workers():
    topology = chain(**{f"c{i}": 500 + (-1) ** i * 13 * (i // 2) for i in range(20)})
    before = schedule(topology, 500)
    check(topology, before)
    assert len(restarted(before, schedule(topology, 499, before))) == 20


def test_workers_spread_over_nodes_and_stay():
    slots = {"a": 4, "b": 4, "c": 1}
    before = place_workers(6, slots)
    assert sorted(Counter(before.values()).items()) == [("a", 3), ("b", 2), ("c", 1)]
    assert place_workers(6, slots, before) == before
    after = place_workers(6, {"a": 4, "b": 4}, before)
    assert [worker for worker in before if before[worker] != after[worker]] == [2]
    assert before[2] == "c" and Counter(after.values()) == {"a": 3, "b": 3}
    with pytest.raises(ValueError, match="10 workers do not fit in 9 slots"):
        place_workers(10, slots)


def test_plan_command(tmp_path):
    text = "config: {topology.workers: 2}\nspouts: {s: {command: cat, parallelism: 2, tasks: 3}}"
    write_files(tmp_path, {"t.yaml": text})
    assert anybolt("plan", tmp_path / "t.yaml").stdout.splitlines() == [
        "t: 2 workers, 2 executors, 3 tasks",
        "",
        "worker  component  tasks",
        "0       s          1-2",
        "1       s          3",
    ]
    plan = json.loads(anybolt("plan", tmp_path / "t.yaml", "--workers=1", "--json").stdout)
    assert [executor["worker"] for executor in plan["executors"]] == [0, 0]
