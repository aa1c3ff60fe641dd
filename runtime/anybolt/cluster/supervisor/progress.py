"""What only time shows about a run, such as for how long each source has been behind."""

from anybolt.cluster.control.progress import Lag
from anybolt.cluster.supervisor.pool import WorkerPool
from anybolt.core.lifecycle import Lifecycle

_SAMPLE_SECS = 1.0


class Progress:
    def __init__(self) -> None:
        self.due_at = 0.0
        self.lags: dict[str, Lag] = {}

    def observe(self, pool: WorkerPool, lifecycle: Lifecycle, now: float) -> None:
        """Call this once `due_at` has come."""
        self.due_at = now + _SAMPLE_SECS
