"""What one worker's engine sends to another's. Ledger updates may arrive in any order."""

from dataclasses import dataclass

from anybolt.core.arrays import Edges, Refs
from anybolt.core.batch import Batch
from anybolt.core.failure import Failure


@dataclass(slots=True)
class Taken:
    """Credit: these tuples, sent for `task`, have left the receiving worker's queue."""

    task: int
    count: int


@dataclass(slots=True)
class Acks:
    refs: Refs
    edges: Edges


@dataclass(slots=True)
class Fails:
    refs: Refs
    failure: Failure


@dataclass(slots=True)
class Renewals:
    refs: Refs


@dataclass(slots=True)
class TreesLost:
    """Any open tree may have lost a part, with a link or a coordinated bolt. Fail them all."""

    failure: Failure
    sender: int
    number: int = 0  # if not 0, the sender waits for a `Confirmed` with this number


@dataclass(slots=True)
class Confirmed:
    """The sender has failed its trees, so any finish that follows is for a newer request."""

    sender: int
    number: int


PeerMessage = Batch | Taken | Acks | Fails | Renewals | TreesLost | Confirmed
