"""Tuples on their way to one task."""

from dataclasses import dataclass

from anybolt.core.arrays import Edges, Refs
from anybolt_bridge.columns import Rows, Selection


@dataclass(slots=True)
class Batch:
    task: int
    component: str  # the sender, with its stream and task
    stream: str
    source_task: int
    rows: Rows
    refs: Refs
    edges: Edges
    cohort: int  # not 0 for suspects, which are kept apart from all other tuples at every hop
    origin: int  # the worker that routed it
    queued_at: float

    def take(self, rows: Selection) -> "Batch":
        return Batch(
            self.task,
            self.component,
            self.stream,
            self.source_task,
            self.rows.take(rows),
            self.refs[rows],
            self.edges[rows],
            self.cohort,
            self.origin,
            self.queued_at,
        )
