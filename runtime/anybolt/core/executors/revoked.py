"""Which tuples a process was sent, and can no longer answer for."""

from collections import deque

import numpy as np

from anybolt.core.arrays import Mask, Serials

_MOST_REVOKED = 200_000


class Revoked:
    """They have failed or gone again, so an emit or a step that names one is dropped."""

    def __init__(self) -> None:
        self._recent: deque[Serials] = deque()
        self._count = 0
        self._below = 0  # those that are forgotten are below this

    def add(self, serials: Serials, unheard_until: int) -> None:
        """Of those below `unheard_until`, the process may not know. Only they matter for long."""
        self._recent.append(serials)
        self._count += len(serials) + 16  # so that many short arrays count for something
        while self._count > _MOST_REVOKED and len(self._recent) > 1:
            oldest = self._recent.popleft()
            self._count -= len(oldest) + 16
            self._below = max(self._below, min(int(oldest.max()) + 1, unheard_until))

    def among(self, unheld: Serials) -> Mask:
        recent = np.concatenate(self._recent) if self._recent else unheld[:0]
        return np.isin(unheld, recent) | (unheld < self._below)
