"""What one worker's engine sends to another's. Nothing may overtake a marker, or fall behind it."""

from msgspec import Struct

from anybolt.core.arrays import Edges, Refs
from anybolt.core.batch import Batch
from anybolt.core.failure import Failure


class Taken(Struct):
    """Credit: these tuples, sent for `task`, have left the receiving worker's queue."""

    task: int
    count: int


class Acks(Struct):
    refs: Refs
    edges: Edges


class Fails(Struct):
    refs: Refs
    failure: Failure


class Renewals(Struct):
    refs: Refs


class TreesLost(Struct):
    """Any open tree may have lost a part, with a link or a coordinated bolt. Fail them all."""

    failure: Failure
    sender: int
    number: int = 0  # if not 0, the sender waits for a `Confirmed` with this number


class Confirmed(Struct):
    """The sender has failed its trees, so any finish that follows is for a newer request."""

    sender: int
    number: int


class Marker(Struct):
    """The sender has cut this checkpoint: what it sent before is in it, and nothing after."""

    sender: int
    number: int


class PartStored(Struct):
    sender: int
    number: int


PeerMessage = Batch | Taken | Acks | Fails | Renewals | TreesLost | Confirmed | Marker | PartStored
