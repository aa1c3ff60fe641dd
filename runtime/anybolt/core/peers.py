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
class Forgotten:
    """A coordinated bolt has restarted, and lost its part of every open request."""

    failure: Failure
    sender: int
    number: int = 0  # any other asks for a `Confirmed`


@dataclass(slots=True)
class Confirmed:
    """The sender has failed its requests, so a finish that follows this is for a later one."""

    sender: int
    number: int


PeerMessage = Batch | Taken | Acks | Fails | Renewals | Forgotten | Confirmed
