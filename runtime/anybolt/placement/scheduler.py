"""Shares tasks among executors, executors among workers, and workers among nodes.

The aims, in order:

1. Be even: in tasks per executor, and in executors per worker. The exception is an attached
   component, whose executors share one worker because they share one endpoint.
2. Restart as few executors as that allows, and stateless ones sooner than others.
3. Spread each component over the workers, since its executors carry alike loads.
4. Put heavy neighbours on the same worker.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from anybolt.topology.model import Topology

Node = TypeVar("Node", bound=Hashable)
Traffic = Mapping[tuple[str, str], float]  # by (source, bolt), in any one unit
Share = tuple[int, ...]
Counts = NDArray[np.int64]  # one for each worker

# With no measurements, an edge that stays local whenever it can has the most to gain.
_LOCAL_OR_SHUFFLE_WEIGHT = 4.0


class PlacedExecutor(Struct, frozen=True):
    component: str
    tasks: tuple[int, ...]
    worker: int


class Assignment(Struct, frozen=True):
    workers: int
    executors: tuple[PlacedExecutor, ...]  # in order of first task


def schedule(
    topology: Topology,
    workers: int,
    previous: Assignment | None = None,
    traffic: Traffic | None = None,
) -> Assignment:
    """An executor that equals one in `previous` need not restart."""
    if workers < 1:
        raise ValueError(f"a topology needs at least one worker, not {workers}")
    before: dict[str, dict[Share, int]] = defaultdict(dict)
    for executor in previous.executors if previous else ():
        before[executor.component][executor.tasks] = executor.worker
    shares = {
        name: _share_tasks(tasks, topology.components[name].parallelism, list(before[name]))
        for name, tasks in topology.task_ids().items()
    }
    placed = _place_attached(topology, shares, before, workers)
    staying: list[list[PlacedExecutor]] = [[] for _ in range(workers)]
    for name, component in topology.components.items():
        for share in () if component.attach else shares[name]:
            if (worker := before[name].get(share, workers)) < workers:
                staying[worker].append(PlacedExecutor(name, share, worker))
    room = _quotas(sum(map(len, shares.values())), placed, staying)
    evicted: Counter[str] = Counter()
    for worker, executors in enumerate(staying):
        kept = _evict(topology, executors, len(executors) - int(room[worker]), evicted)
        room[worker] -= len(kept)
        placed += kept
    placed += _place_the_rest(shares, placed, room, _ties(topology, traffic))
    return Assignment(workers, tuple(sorted(placed, key=lambda executor: executor.tasks)))


def _share_tasks(tasks: range, executors: int, old: list[Share]) -> list[Share]:
    """Near-equal shares. Old ones stay whole where their size allows."""
    if not 1 <= executors <= len(tasks):
        raise ValueError(f"{executors} executors cannot share {len(tasks)} tasks")
    size, larger = divmod(len(tasks), executors)
    wanted = Counter({size + 1: larger, size: executors - larger})
    shares = []
    for share in old:
        if wanted[len(share)] and all(task in tasks for task in share):
            wanted[len(share)] -= 1
            shares.append(share)
    taken = {task for share in shares for task in share}
    free = (task for task in tasks if task not in taken)
    return shares + [tuple(next(free) for _ in range(length)) for length in wanted.elements()]


def _place_attached(
    topology: Topology,
    shares: dict[str, list[Share]],
    before: dict[str, dict[Share, int]],
    workers: int,
) -> list[PlacedExecutor]:
    """They never move while their worker lasts: the user's processes are connected to it."""
    names = [name for name, component in topology.components.items() if component.attach]
    homes = {name: next(iter(before[name].values()), workers) for name in names}
    load, placed = [0] * workers, []
    for name in sorted(names, key=lambda name: (homes[name] >= workers, -len(shares[name]))):
        worker = homes[name] if homes[name] < workers else load.index(min(load))
        load[worker] += len(shares[name])
        placed += [PlacedExecutor(name, share, worker) for share in shares[name]]
    return placed


def _quotas(
    total: int, pinned: list[PlacedExecutor], staying: list[list[PlacedExecutor]]
) -> Counts:
    """How many unpinned executors each worker gets. The odd ones go where they save a move."""
    fixed = Counter(executor.worker for executor in pinned)
    heap = sorted((fixed[w], -fixed[w] - len(held), w) for w, held in enumerate(staying))
    quotas = [0] * len(staying)
    for _ in range(total - len(pinned)):
        load, held, worker = heap[0]
        heapq.heapreplace(heap, (load + 1, held, worker))
        quotas[worker] += 1
    return np.array(quotas, dtype=np.int64)


def _evict(
    topology: Topology, executors: list[PlacedExecutor], excess: int, evicted: Counter[str]
) -> list[PlacedExecutor]:
    """Those of one worker's executors that stay, once `excess` of them have left."""
    groups: dict[str, list[PlacedExecutor]] = defaultdict(list)
    for executor in executors:
        groups[executor.component].append(executor)

    def reluctance(name: str) -> tuple[bool, int, int, str]:
        return not topology.components[name].stateless, -len(groups[name]), evicted[name], name

    heap = sorted(map(reluctance, groups))
    for _ in range(excess):
        name = heapq.heappop(heap)[-1]
        groups[name].pop()
        evicted[name] += 1
        if groups[name]:
            heapq.heappush(heap, reluctance(name))
    return [executor for group in groups.values() for executor in group]


def _ties(topology: Topology, traffic: Traffic | None) -> dict[str, dict[str, float]]:
    """How much each component exchanges with each of its neighbours."""
    ties: dict[str, dict[str, float]] = {name: {} for name in topology.components}
    for name, bolt in topology.components.items():
        for subscription in bolt.inputs:
            source = subscription.source
            guess = _LOCAL_OR_SHUFFLE_WEIGHT if subscription.grouping == "local_or_shuffle" else 1.0
            weight = traffic.get((source, name), 0.0) if traffic else guess
            ties[name][source] = ties[source][name] = max(weight, ties[name].get(source, 0.0))
    return ties


def _along_heavy_ties(ties: dict[str, dict[str, float]]) -> Iterator[str]:
    """Each next component is the one most tied to those before it, as in Prim's algorithm."""
    seen: set[str] = set()
    for start in sorted(ties, key=lambda name: -max(ties[name].values(), default=0)):
        frontier = [(0.0, 0, start)]
        while frontier:
            name = heapq.heappop(frontier)[-1]
            if name not in seen:
                seen.add(name)
                yield name
                for other, weight in ties[name].items():
                    heapq.heappush(frontier, (-weight, -len(seen), other))


def _place_the_rest(
    shares: dict[str, list[Share]],
    placed: list[PlacedExecutor],
    room: Counts,
    ties: dict[str, dict[str, float]],
) -> Iterator[PlacedExecutor]:
    workers = len(room)
    homes: dict[str, list[int]] = defaultdict(list)
    for executor in placed:
        homes[executor.component].append(executor.worker)
    settled = {executor.tasks for executor in placed}
    waiting = {name: [share for share in shares[name] if share not in settled] for name in shares}
    # reach[k]: the most that the waiting components can put on k + 1 workers and stay spread.
    reach = np.zeros(workers, dtype=np.int64)
    for size, components in Counter(map(len, waiting.values())).items():
        reach += components * _reach(size, workers)

    for name in _along_heavy_ties(ties):
        if not (count := len(waiting[name])):
            continue
        reach -= _reach(count, workers)
        own = np.bincount(np.array(homes[name], dtype=np.int64), minlength=workers)
        pull = _pull(ties[name], homes, room)
        chosen = _deal(count, own, room, pull, by_room=False)
        left = room - np.bincount(chosen, minlength=workers)
        # Gale and Ryser's test: would a later component have to double up on a worker?
        if (np.sort(left)[::-1].cumsum() > reach).any():
            chosen = _deal(count, own, room, pull, by_room=True)
            left = room - np.bincount(chosen, minlength=workers)
        room = left
        homes[name] += chosen
        for share, worker in zip(waiting[name], sorted(chosen)):
            yield PlacedExecutor(name, share, worker)


def _reach(executors: int, workers: int) -> Counts:
    rounds, rest = divmod(executors, workers)
    sizes = np.arange(1, workers + 1, dtype=np.int64)
    return rounds * sizes + np.minimum(sizes, rest)


def _pull(ties: dict[str, float], homes: dict[str, list[int]], room: Counts) -> NDArray[np.float64]:
    """How much of a component's traffic would stay inside each worker."""
    pull, to_come = np.zeros(len(room)), 0.0
    for other, weight in ties.items():
        if homes[other]:
            np.add.at(pull, homes[other], weight / len(homes[other]))
        else:
            to_come = max(to_come, weight)
    if to_come > max((ties[other] for other in ties if homes[other]), default=0):
        pull += to_come * (room > 1)  # leave room for its heaviest neighbour
    return pull


def _deal(
    count: int, own: Counts, room: Counts, pull: NDArray[np.float64], by_room: bool
) -> list[int]:
    """Workers for `count` more executors, in rounds over those that hold fewest of their kind."""
    own, room = own.copy(), room.copy()
    chosen: list[int] = []
    while len(chosen) < count:
        free = np.flatnonzero(room)
        free = free[own[free] == own[free].min()]
        keys = (-pull[free], -room[free]) if by_room else (-room[free], -pull[free])
        picked = free[np.lexsort(keys)[: count - len(chosen)]]  # the last key counts most
        own[picked] += 1
        room[picked] -= 1
        chosen += picked.tolist()
    return chosen


def place_workers(
    workers: int, slots: Mapping[Node, int], previous: Mapping[int, Node] | None = None
) -> dict[int, Node]:
    """Spread workers over nodes, at most `slots` on each, and move as few as that allows."""
    if workers > (total := sum(max(count, 0) for count in slots.values())):
        raise ValueError(f"{workers} workers do not fit in {total} slots")
    previous = {worker: node for worker, node in (previous or {}).items() if worker < workers}
    held = Counter(previous.values())
    nodes = sorted(slots, key=lambda node: (-held[node], -slots[node], str(node)))
    rounds = sorted(
        (turn, index)
        for index, node in enumerate(nodes)
        for turn in range(min(slots[node], workers))
    )
    seats = [nodes[index] for _, index in rounds[:workers]]
    room, placed = Counter(seats), {}
    for worker, node in sorted(previous.items(), key=lambda item: item[0]):
        if room[node]:
            room[node] -= 1
            placed[worker] = node
    free = []
    for node in seats:
        if room[node]:
            room[node] -= 1
            free.append(node)
    newcomers = (worker for worker in range(workers) if worker not in placed)
    placed |= dict(zip(newcomers, free))
    return {worker: placed[worker] for worker in range(workers)}
