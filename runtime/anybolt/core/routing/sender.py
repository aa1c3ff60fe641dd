"""Sending tuples: each copy gets an edge in its tree, and a place in its task's inbox."""

from collections.abc import Callable, Iterable

import numpy as np

from anybolt.core.acking.anchors import anchor
from anybolt.core.acking.settler import SETTLED
from anybolt.core.acking.verdicts import RootAcker, Verdicts
from anybolt.core.arrays import Edges, Indexes, Refs
from anybolt.core.batch import Batch, Choice, Outgoing
from anybolt.core.effects import Notice
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt.core.outbox import Outbox
from anybolt.core.routing.router import CustomFactory, Router
from anybolt.topology.traits import Traits
from anybolt_bridge.columns import Rows
from anybolt_bridge.messages import Emit
from anybolt_bridge.terms import SYSTEM, SYSTEM_TASK


class Sender:
    def __init__(
        self,
        graph: LocalGraph,
        acker: RootAcker,
        verdicts: Verdicts,
        outbox: Outbox,
        draw_edges: Callable[[int], Edges],
        make_custom: CustomFactory,
    ) -> None:
        self._graph = graph
        self._acker = acker
        self._verdicts = verdicts
        self._outbox = outbox
        self._draw_edges = draw_edges
        self._make_custom = make_custom
        topology, task_ids = graph.topology, graph.topology.task_ids()
        self._tracking = topology.settings().acker_executors != 0
        self._callers = {  # the spout tasks that a component's tuples go back to
            name: [task for spout in Traits(topology, it).callers for task in task_ids[spout]]
            for name, it in topology.components.items()
        }
        self._routers: dict[str, Router] = {}
        self.sends = 0

    def plan_routes(self) -> None:
        """Call this whenever tasks have moved between workers."""
        graph = self._graph
        local = {task for executor in graph.executors for task in executor.tasks}
        self._routers = {
            name: Router(graph.topology, component, local, self._credit, self._make_custom)
            for name, component in graph.topology.components.items()
        }

    def route(self, executor: Executor, emit: Emit, rows: Rows, direct: Indexes | None) -> Choice:
        if (callers := self._callers[executor.name]) or emit.reject is not None:
            return Choice.all_to(callers)
        return self._routers[executor.name].route(
            emit.stream, rows, emit.task, direct, emit.refused
        )

    def send_roots(
        self, executor: Executor, roots: Roots, choice: Choice | None, now: float
    ) -> Refs:
        """Open a tree for each, and return the trees. With no `choice`, they are routed anew."""
        rows = roots.rows
        if choice is None:
            choice = self._routers[executor.name].route(
                roots.stream, rows, roots.task, roots.direct
            )
        edges, sent = self._draw(choice, roots.count)
        if self._tracking:
            refs = self._acker.open((executor, roots), sent, now)
        else:
            refs = self._acker.skip((executor, roots), roots.count)
        out = Outgoing(executor.name, roots.stream, roots.task, rows, choice, refs, edges)
        if watcher := self._outbox.watcher:
            watcher.launched(executor, roots, out, now)
        self._enqueue(out, roots.cohort, now)
        if choice.refused:
            self._refuse(executor, out)
        return refs

    def send_anchored(
        self, executor: Executor, emit: Emit, rows: Rows, choice: Choice, now: float
    ) -> None:
        """Send tuples that are not roots. They join their anchors' trees, if they have any."""
        edges, sent = self._draw(choice, emit.count)
        if emit.base is None:
            refs = np.zeros(emit.count, np.uint64)
        else:
            refs, all_held = anchor(emit, sent, executor.held, self._acker, self._draw_edges, now)
            if not all_held:
                text = f"anchored to {SETTLED}. The new tuple is not tracked through it"
                self._outbox.add(Notice("warning", text, executor, "anchor"))
        out = Outgoing(executor.name, emit.stream, emit.task, rows, choice, refs, edges)
        if watcher := self._outbox.watcher:
            watcher.emitted(executor, emit, out, now)
        self._enqueue(out, executor.feeder.cohort, now)
        if choice.refused:
            self._refuse(executor, out)

    def send_system(
        self,
        stream: str,
        rows: Rows,
        tasks: Iterable[int],
        on_behalf_of: tuple[Executor, Roots] | None,
        now: float,
    ) -> Refs:
        """Send the worker's own tuples to all these tasks: a tree for each root, or untracked."""
        choice = Choice.all_to(tasks)
        if on_behalf_of:
            edges, sent = self._draw(choice, rows.count)
            refs, cohort = self._acker.open(on_behalf_of, sent, now), on_behalf_of[1].cohort
        else:
            refs, cohort = np.zeros(rows.count, np.uint64), 0
            edges = [refs] * len(choice.shares)
        self._enqueue(Outgoing(SYSTEM, stream, SYSTEM_TASK, rows, choice, refs, edges), cohort, now)
        return refs

    def _credit(self, task: int) -> int:
        return self._graph.inboxes[task].pace.credit

    def _draw(self, choice: Choice, count: int) -> tuple[list[Edges], Edges]:
        """Return an edge for each row of each share, and for each row the XOR of its edges."""
        shares = choice.shares
        if len(shares) == 1 and isinstance(shares[0][1], slice):
            return [only := self._draw_edges(count)], only
        sent = np.zeros(count, np.uint64)
        edges = []
        for _, at in shares:
            before = sent[at]
            edges.append(self._draw_edges(len(before)))
            sent[at] = before ^ edges[-1]
        if choice.refused:  # an edge that nobody will ack keeps the tree open for its fail
            sent[list(choice.refused)] = self._draw_edges(len(choice.refused))
        return edges, sent

    def _enqueue(self, out: Outgoing, cohort: int, now: float) -> None:
        self.sends += 1
        graph, sender = self._graph, (out.component, out.stream, out.task)
        for (task, at), edges in zip(out.choice.shares, out.edges):
            rows, refs = out.rows.take(at), out.refs[at]
            batch = Batch(task, *sender, rows, refs, edges, cohort, graph.worker, now)
            graph.inboxes[task].put(batch, now)

    def _refuse(self, executor: Executor, out: Outgoing) -> None:
        by_reason: dict[str, list[int]] = {}
        for row, reason in out.choice.refused.items():
            by_reason.setdefault(reason, []).append(row)
        for reason, rows in by_reason.items():
            executor.stats.note_error(text := f"a bad emit on stream {out.stream!r}: {reason}")
            self._outbox.add(Notice("error", text, executor, "emit"))
            failure = Failure(f"{executor.title}: {text}", "never", alone=True)
            self._verdicts.fail_trees(out.refs[rows], failure)
