"""Finds the root that a tuple comes from."""

from anybolt.core.arrays import Refs
from anybolt.core.engine import Engine
from anybolt_bridge.columns import Rows

Place = tuple[tuple[str, int, str], Rows, int]  # a tuple's sender, its batch and its row there


def origin_of(engine: Engine, refs: Refs) -> Place | None:
    """None unless this worker has the root's values."""
    for owner, rows in engine.acker.ledger.find(engine.acker.with_ancestors(refs)):
        if isinstance(owner, tuple) and (roots := owner[1]).rows.columns:
            return (owner[0].name, roots.task, roots.stream), roots.rows, int(rows[0])
    return None
