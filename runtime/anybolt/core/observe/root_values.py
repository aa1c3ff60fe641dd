"""The values of roots that their spout replays itself. The worker drops those at the emit."""

from dataclasses import dataclass

from anybolt.core.executors.roots import Roots
from anybolt_bridge.columns import Rows

MOST_BYTES = 32 << 20
_BATCH_BYTES = 1_000  # what a batch counts for on top of its values


@dataclass(slots=True)
class _Kept:
    roots: Roots  # so that no other object gets its id
    rows: Rows
    unconcluded: int


class RootValues:
    """A trace keeps them until the roots have their verdicts. The oldest fall out."""

    def __init__(self) -> None:
        self._kept: dict[int, _Kept] = {}
        self.size = 0.0

    def keep(self, roots: Roots) -> None:
        if roots.retried or id(roots) in self._kept:
            return
        self._kept[id(roots)] = _Kept(roots, roots.rows, roots.count)
        self.size += roots.rows.size + _BATCH_BYTES
        while self.size > MOST_BYTES:
            self._forget(next(iter(self._kept)))

    def of(self, roots: Roots) -> Rows:
        """With no columns, if they are gone."""
        kept = self._kept.get(id(roots))
        return kept.rows if kept else roots.rows

    def concluded(self, roots: Roots, count: int) -> None:
        if kept := self._kept.get(id(roots)):
            kept.unconcluded -= count
            if kept.unconcluded <= 0:
                self._forget(id(roots))

    def _forget(self, key: int) -> None:
        self.size -= self._kept.pop(key).rows.size + _BATCH_BYTES
