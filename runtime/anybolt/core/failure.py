"""Why a tree failed."""

from msgspec import Struct
from msgspec.structs import replace

from anybolt_bridge.messages import FailKind


class Failure(Struct, frozen=True):
    reason: str
    kind: FailKind = "retry"
    alone: bool = False  # each tuple failed on its own account
    timed_out: bool = False
    # A worker numbers the tuples that it hands to a bolt. If `newest_ack` is past `position`, the
    # bolt has acked a later tuple than the failed ones, so they are bad and it is not in an outage.
    bolt: str | None = None
    worker: int = 0
    position: int = 0
    newest_ack: int = -1

    def shared(self) -> "Failure":
        """The same failure, as it reaches the several parents of one tuple."""
        return replace(self, alone=False)
