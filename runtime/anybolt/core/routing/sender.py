"""Sending tuples: each copy gets an edge in its tree, and a place in its task's inbox."""

from collections.abc import Callable, Iterable

import numpy as np

from anybolt.core.acking.anchors import anchor
from anybolt.core.acking.verdicts import RootAcker, Verdicts
from anybolt.core.arrays import UNTRACKED, Edges, Indexes, Refs
from anybolt.core.batch import Choice, Outgoing
from anybolt.core.effects import Notice
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.executors.held import Places
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt.core.outbox import Outbox
from anybolt.core.routing.router import CustomFactory, Router
from anybolt.topology.traits import Traits
from anybolt_bridge.columns import Rows
from anybolt_bridge.messages import Emit
from anybolt_bridge.streams import INTERLEAVED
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
        # The reference of a tuple with no tree. With `state:`, the worker keeps that too.
        self.treeless = UNTRACKED if self._tracking and topology.state else np.uint64(0)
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

    def open_roots(
        self, executor: Executor, roots: Roots, choice: Choice | None, now: float
    ) -> Outgoing:
        """Open a tree for each. With no `choice`, they are routed anew."""
        rows = roots.rows
        if choice is None:
            choice = self._routers[executor.name].route(
                roots.stream, rows, roots.task, roots.direct
            )
        edges, sent = self._draw(choice, roots.count)
        executor.source.sending(roots)
        if self._tracking:
            refs = self._acker.open((executor, roots), sent, now, roots.is_retried_in_place)
        else:
            refs = self._acker.skip((executor, roots), roots.count)
        sender = (executor.name, roots.stream, roots.task)
        out = Outgoing(*sender, rows, choice, refs, edges, roots.cohort, roots.origin)
        if watcher := self._outbox.watcher:
            watcher.launched(executor, roots, out, now)
        if choice.refused:
            self._refuse(executor, out)
        return out

    def send_roots(
        self, executor: Executor, roots: Roots, choice: Choice | None, now: float
    ) -> Refs:
        self.send(out := self.open_roots(executor, roots, choice, now), now)
        return out.refs

    def tie(
        self,
        executor: Executor,
        emit: Emit,
        rows: Rows,
        choice: Choice,
        trees: Places | np.uint64,
        now: float,
    ) -> Outgoing:
        """For tuples that are not roots. They join the trees of the parents in these places, or
        else all get this reference."""
        edges, sent = self._draw(choice, emit.count)
        if isinstance(trees, np.uint64):
            refs = np.full(emit.count, trees)
        else:
            refs = anchor(emit, trees, sent, executor.held, self._acker, self._draw_edges, now)
            if self.treeless and not isinstance(trees, slice):
                refs = np.where(refs == 0, self.treeless, refs)
        out = Outgoing(executor.name, emit.stream, emit.task, rows, choice, refs, edges)
        if watcher := self._outbox.watcher:
            watcher.emitted(executor, emit, out, now)
        if choice.refused:
            self._refuse(executor, out)
        return out

    def send(self, out: Outgoing, now: float) -> None:
        self.sends += 1
        if watcher := self._outbox.watcher:
            watcher.released(out, now)
        graph = self._graph
        for batch in out.batches(graph.worker, now):
            graph.inboxes[batch.task].put(batch, now)

    def report_refusals(
        self, executor: Executor, stream: str, choice: Choice
    ) -> list[tuple[list[int], Failure]]:
        """Log why rows go nowhere, and return them by cause."""
        by_reason: dict[str, list[int]] = {}
        named = "" if stream == INTERLEAVED else f"{stream!r}: "
        for row, reason in choice.refused.items():
            by_reason.setdefault(f"a bad emit on stream {named}{reason}", []).append(row)
        for text in by_reason:
            executor.stats.note_error(text)
            self._outbox.add(Notice("error", text, executor, "emit", rule=choice.rule))
        return [
            (rows, Failure(f"{executor.title}: {text}", "never", alone=True))
            for text, rows in by_reason.items()
        ]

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
        self.send(Outgoing(SYSTEM, stream, SYSTEM_TASK, rows, choice, refs, edges, cohort), now)
        return refs

    def is_local(self, task: int) -> bool:
        return self._graph.inboxes[task].worker == self._graph.worker

    def _credit(self, task: int) -> int:
        return self._graph.inboxes[task].pace.credit

    def _draw(self, choice: Choice, count: int) -> tuple[list[Edges], Edges]:
        """Return an edge for each row of each share, and for each row the XOR of its edges."""
        shares = choice.shares
        if len(shares) == 1 and isinstance(shares[0][1], slice):
            return [only := self._draw_edges(count)], only
        sent = np.zeros(count, np.uint64)
        edges: list[Edges] = []
        for _, at in shares:
            if not (edges or isinstance(at, slice)):  # there is nothing to XOR with yet
                edges.append(self._draw_edges(len(at)))
                sent[at] = edges[0]
                continue
            before = sent[at]
            edges.append(self._draw_edges(len(before)))
            sent[at] = before ^ edges[-1]
        if choice.refused:  # an edge that nobody will ack keeps the tree open for its fail
            sent[list(choice.refused)] = self._draw_edges(len(choice.refused))
        return edges, sent

    def _refuse(self, executor: Executor, out: Outgoing) -> None:
        for rows, failure in self.report_refusals(executor, out.stream, out.choice):
            self._verdicts.fail_trees(out.refs[rows], failure)
