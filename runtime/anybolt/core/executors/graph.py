"""One worker's share of a topology: its executors, and an inbox for every task, near or far."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from anybolt.core.batch import Batch
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.inbox import Inbox
from anybolt.core.executors.unreplayed import Unreplayed
from anybolt.core.lifecycle import Orders, Status
from anybolt.core.records import Envelope, TaskKey, TaskRecord
from anybolt.placement.scheduler import Assignment
from anybolt.topology.model import Component, Topology
from anybolt_bridge.streams import INTERLEAVED


@dataclass(slots=True)
class ComponentRuntime:
    """A component, as this worker sees it."""

    component: Component
    executors: list[Executor] = field(default_factory=list)  # those in this worker
    inboxes: list[Inbox] = field(default_factory=list)  # of all its executors, in any worker
    downstream: list[Inbox] = field(default_factory=list)  # those that it sends to

    @property
    def at_rest(self) -> bool:
        return all(it.at_rest for it in self.executors) and all(it.is_empty for it in self.inboxes)


class LocalGraph:
    """`also_sends_to` names, for a component, bolts that it sends to with no subscription."""

    def __init__(
        self,
        topology: Topology,
        worker: int,
        new_inbox: Callable[[Component, int], Inbox],
        also_sends_to: Mapping[str, Sequence[str]],
        new_cohort: Callable[[], int],
    ) -> None:
        self.topology = topology
        self.worker = worker
        self._new_inbox = new_inbox
        self._also_sends_to = also_sends_to
        self._new_cohort = new_cohort
        self._task_ids = topology.task_ids()
        self._keys = {
            task: (name, index)
            for name, tasks in self._task_ids.items()
            for index, task in enumerate(tasks)
        }
        self._records: dict[
            int, TaskRecord
        ] = {}  # as of the checkpoint that new executors start at
        self._single_task: set[str] = set()  # components whose client hosts one task to a process
        self._assignment = Assignment(0, ())
        self.unreplayed = {name: Unreplayed() for name in topology.components}
        self.components: dict[str, ComponentRuntime] = {}  # in topological order
        self.executors: list[Executor] = []
        self.inboxes: dict[int, Inbox] = {}  # by task
        self.links: list[Inbox] = []  # the inboxes of other workers' executors

    def key_of(self, task: int) -> TaskKey:
        return self._keys[task]

    def task_of(self, key: TaskKey) -> int:
        return self._task_ids[key[0]][key[1]]

    def envelope(self, component: str, task: int, stream: str, receiver: int | None) -> Envelope:
        sender = self._keys.get(task, (component, 0))
        streams = self.topology.components[component].streams if task in self._keys else {}
        key = None if receiver is None else self._keys[receiver]
        each = tuple(streams.items()) if stream == INTERLEAVED else ()
        return Envelope(sender, stream, streams.get(stream, ()), key, streams=each)

    def envelope_of(self, batch: Batch) -> Envelope:
        return self.envelope(batch.component, batch.source_task, batch.stream, batch.task)

    def take_records(self, records: Iterable[tuple[TaskKey, TaskRecord]]) -> None:
        tasks = {key: task for task, key in self._keys.items()}
        self._records = {tasks[key]: record for key, record in records if key in tasks}

    def assign(self, assignment: Assignment, now: float) -> None:
        """Keep the executors whose tasks stay. Queued tuples follow the tasks that move."""
        self._assignment, before = assignment, self.inboxes
        kept = {executor.tasks: executor for executor in self.executors}
        self.executors, self.inboxes, self.links = [], {}, []
        self.components = {
            name: ComponentRuntime(component)
            for name, component in self.topology.components.items()
        }
        for placed in assignment.executors:
            runtime = self.components[placed.component]
            if placed.worker != self.worker:
                inbox = before.get(placed.tasks[0])
                if not inbox or inbox.worker != placed.worker or inbox in self.links:
                    inbox = Inbox(placed.component, placed.worker)
                self.links.append(inbox)
                self._connect(runtime, inbox, placed.tasks)
                continue
            single = placed.component in self._single_task
            for tasks in [(task,) for task in placed.tasks] if single else [placed.tasks]:
                executor = kept.get(tasks) or self._new_executor(runtime.component, tasks)
                self.executors.append(executor)
                runtime.executors.append(executor)
                self._connect(runtime, executor.inbox, tasks)
        for name, runtime in self.components.items():
            subscribers = [bolt.name for bolt, _ in self.topology.subscribers(name)]
            for bolt in dict.fromkeys([*subscribers, *self._also_sends_to.get(name, ())]):
                runtime.downstream += self.components[bolt].inboxes
        in_use = set(self.inboxes.values())
        self._requeue([it for it in dict.fromkeys(before.values()) if it not in in_use], now)

    def one_task_each(self, name: str, now: float) -> None:
        """Give each of a component's tasks an executor of its own."""
        self._single_task.add(name)
        if crowded := [it for it in self.components[name].executors if len(it.tasks) > 1]:
            for executor in crowded:
                executor.keep_first_task()
            self.assign(self._assignment, now)
            self._requeue(self.components[name].inboxes, now)

    def hosts_of(self, component: str) -> set[int]:
        return {inbox.worker for inbox in self.components[component].inboxes}

    def all_inboxes(self) -> list[Inbox]:
        return list(dict.fromkeys(self.inboxes.values()))

    def status(self, orders: Orders, activity: int, now: float) -> Status:
        spouts = [it.source for it in self.executors if it.is_spout]
        to_clean = self.components[orders.clean].executors if orders.clean else []
        cleaned = all(it.cleaned and not it.is_cleaning for it in to_clean)
        return Status(
            ready=not any(it.process.is_awaited for it in self.executors),
            done=all(source.done for source in spouts),
            blocked=any(source.blocked for source in spouts),
            still=all(source.is_still(now) for source in spouts),
            settled=all(it.is_settled for it in self.executors)
            and all(inbox.is_empty for inbox in self.links),
            idle_secs=now - max((source.idle_since(now) for source in spouts), default=-math.inf),
            activity=activity,
            cleaned=orders.clean if cleaned else None,
            abandoned=orders.abandon,
            frozen=orders.frozen,
        )

    def _connect(self, runtime: ComponentRuntime, inbox: Inbox, tasks: tuple[int, ...]) -> None:
        runtime.inboxes.append(inbox)
        self.inboxes.update(dict.fromkeys(tasks, inbox))

    def _new_executor(self, component: Component, tasks: tuple[int, ...]) -> Executor:
        inbox = self._new_inbox(component, self.worker)
        shared = self._records, self._new_cohort, self.unreplayed[component.name]
        return Executor(self.topology, component, tasks, inbox, *shared)

    def _requeue(self, inboxes: list[Inbox], now: float) -> None:
        for batch in [batch for inbox in inboxes for batch in inbox.drain()]:
            self.inboxes[batch.task].put(batch, now)
