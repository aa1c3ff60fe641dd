"""One worker's share of a topology: its executors, and the way from each to every task."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from anybolt.core.executors.executor import Executor, Tally
from anybolt.core.executors.feeder import Feeder
from anybolt.core.executors.inbox import Inbox
from anybolt.core.executors.retries import Retrier
from anybolt.core.executors.source import Source
from anybolt.core.routing.router import CustomFactory, Router
from anybolt.placement.scheduler import Assignment
from anybolt.topology.model import Component, Topology, config_key
from anybolt.topology.traits import Traits

_BOLT_MAX_RETRIES = 10


@dataclass(slots=True, eq=False)
class Node:
    """An executor with the two halves that drive it."""

    executor: Executor
    feeder: Feeder
    source: Source
    wake_at: float = 0.0


@dataclass(slots=True)
class Station:
    """A component, as this worker sees it."""

    component: Component
    router: Router
    nodes: list[Node] = field(default_factory=list)
    inboxes: list[Inbox] = field(default_factory=list)  # of all its executors, on any worker
    downstream: list[Inbox] = field(default_factory=list)
    callers: list[int] = field(default_factory=list)  # the spout tasks that its tuples answer
    coordinated: set[str] = field(default_factory=set)  # its streams that reach a coordinated bolt
    retried: bool = False  # the worker retries a spout above it

    @property
    def at_rest(self) -> bool:
        return all(node.executor.at_rest for node in self.nodes) and not any(
            inbox.queued or inbox.unread for inbox in self.inboxes
        )


class Network:
    def __init__(
        self,
        topology: Topology,
        worker: int,
        make_custom: CustomFactory,
        new_cohort: Callable[[], int],
    ) -> None:
        self._topology = topology
        self.worker = worker
        self._make_custom = make_custom
        self._new_cohort = new_cohort
        self._task_ids = topology.task_ids()
        self._tallies: dict[str, Tally] = defaultdict(Tally)
        self._alone: set[str] = set()  # components whose client hosts one task to a process
        self._assignment = Assignment(0, ())
        self.stations: dict[str, Station] = {}  # in topological order
        self.nodes: dict[Executor, Node] = {}
        self.inboxes: dict[int, Inbox] = {}  # by task
        self.links: list[Inbox] = []

    def assign(self, assignment: Assignment) -> list[Inbox]:
        """Keep the executors whose tasks stay. Return the inboxes that are no longer in use."""
        self._assignment = assignment
        kept = {executor.tasks: node for executor, node in self.nodes.items()}
        before = self.inboxes
        local = {
            task for it in assignment.executors if it.worker == self.worker for task in it.tasks
        }
        self.nodes, self.inboxes, self.links = {}, {}, []
        self.stations = {
            name: Station(
                component, Router(self._topology, component, local, self._credit, self._make_custom)
            )
            for name, component in self._topology.components.items()
        }
        for placed in assignment.executors:
            station = self.stations[placed.component]
            if placed.worker != self.worker:
                inbox = before.get(placed.tasks[0])
                if not inbox or inbox.worker != placed.worker or inbox in self.links:
                    inbox = Inbox(placed.component, placed.worker)
                self.links.append(inbox)
                self._connect(station, inbox, placed.tasks)
                continue
            alone = placed.component in self._alone
            for tasks in [(task,) for task in placed.tasks] if alone else [placed.tasks]:
                node = kept.get(tasks) or self._new_node(station.component, tasks)
                self.nodes[node.executor] = node
                station.nodes.append(node)
                self._connect(station, node.executor.inbox, tasks)
        for name, station in self.stations.items():
            for bolt in {bolt.name: None for bolt, _ in self._topology.subscribers(name)}:
                station.downstream += self.stations[bolt].inboxes
            for spout in Traits(self._topology, station.component).callers:
                station.callers += self._task_ids[spout]
        self._mark_request_paths()
        in_use = set(self.inboxes.values())
        return [inbox for inbox in dict.fromkeys(before.values()) if inbox not in in_use]

    def one_task_each(self, name: str) -> bool:
        """Give each of a component's tasks an executor, and return whether that added any."""
        self._alone.add(name)
        crowded = [node for node in self.stations[name].nodes if len(node.executor.tasks) > 1]
        for node in crowded:
            node.executor.tasks = node.executor.tasks[:1]
            node.source.forget_process()
        if crowded:
            self.assign(self._assignment)
        return bool(crowded)

    def _mark_request_paths(self) -> None:
        topology = self._topology
        coordinated = {name for name, it in topology.components.items() if it.coordinated}
        for name, station in self.stations.items() if coordinated else ():
            component = station.component
            station.coordinated = {
                stream
                for stream in component.streams
                if coordinated.intersection(topology.downstream(name, stream))
            }
            if component.role == "spout" and Traits(topology, component).max_retries is not None:
                for bolt in topology.downstream(name):
                    self.stations[bolt].retried = True
                    if bolt in coordinated:  # a request may start there, with an abort
                        station.downstream += self.stations[bolt].inboxes

    def _credit(self, task: int) -> int:
        return self.inboxes[task].pace.credit

    def _connect(self, station: Station, inbox: Inbox, tasks: tuple[int, ...]) -> None:
        station.inboxes.append(inbox)
        self.inboxes.update(dict.fromkeys(tasks, inbox))

    def _new_node(self, component: Component, tasks: tuple[int, ...]) -> Node:
        topology, settings = self._topology, self._topology.settings(component)
        executor = Executor(component, tasks, settings, self.worker, self._tallies[component.name])
        retries, stages = settings.max_retries, {}
        finite = config_key("max_outage_secs") in topology.config_for(component)
        if component.role == "bolt":
            retries = _BOLT_MAX_RETRIES if retries is None else retries
        else:
            retries = Traits(topology, component).max_retries
            stages = {
                stream: [
                    self._task_ids[name]
                    for name in topology.downstream(component.name, stream)
                    if topology.components[name].coordinated
                ]
                for stream in component.streams
            }
            finite |= Traits(topology, component).is_finite
        patient = settings.max_retries is None
        retrier = None if retries is None else Retrier(retries, patient, self._new_cohort)
        return Node(executor, Feeder(executor), Source(executor, retrier, stages, finite))
