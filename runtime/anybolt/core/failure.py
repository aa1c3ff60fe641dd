"""Why a tuple failed, and how it has fared since."""

from msgspec import Struct
from msgspec.structs import replace

from anybolt_bridge.messages import FailKind


class Failure(Struct, frozen=True):
    reason: str
    kind: FailKind = "retry"
    alone: bool = False  # each tuple failed on its own account
    inferred: bool = False  # the kind is a client's guess
    timed_out: bool = False
    bolt: str | None = None  # where it happened, if at a bolt

    def shared(self) -> "Failure":
        """The same failure, as it reaches the several parents of one tuple."""
        return replace(self, alone=False)


class Tries(Struct, frozen=True):
    """The history that some failed tuples share."""

    failure: Failure  # the latest
    position: int  # among all that was sent, when they first failed
    strikes: int = 0  # retries that failed alone
    streak: int = 0  # the run of failures that they have been counted in, if any
    alone: bool = False  # this and the next say how they were last sent
    probe: bool = False
