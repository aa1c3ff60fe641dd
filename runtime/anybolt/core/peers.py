"""What one worker's engine sends to another's. Nothing may overtake a marker, or fall behind it."""

from msgspec import Struct

from anybolt.core.arrays import Edges, Refs
from anybolt.core.batch import Batch
from anybolt.core.failure import Failure
from anybolt.core.records import Listing, Origin, TimeRecord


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


class TaskTimes(Struct):
    record: TimeRecord
    floor: float


class TimeReport(Struct, tag=True):
    """For the keeper of the watermarks: the tasks of one worker that have news."""

    times: dict[int, TaskTimes]
    listings: dict[int, Listing]
    new_input: bool
    restarted: bool  # it has dropped its sweeps
    paused: bool  # and takes no new ones


class Sweep(Struct, tag=True):
    """With no components, it only ends the last one."""

    bolt: str
    number: int
    components: list[str]
    idle: list[Origin]  # their spouts must first emit all that these have


class Revived(Struct, tag=True):
    """These have been heard again, past the sweep's target, so it need not wait for them."""

    bolt: str
    origins: list[Origin]


class Swept(Struct, tag=True):
    """The sender's executors of one component are clear, and their tuples have gone before this."""

    bolt: str
    number: int
    by: str


class Progress(Struct, tag=True):
    bolt: str
    watermark: float
    latest: float
    holder: str | None  # what has long kept the watermark from moving


class Ranking(Struct, tag=True):
    origins: list[Origin]  # the one that is furthest behind first


TimeNews = TimeReport | Sweep | Revived | Swept | Progress | Ranking


class TimeMail(Struct):
    sender: int
    news: TimeNews


class TimeMailRead(Struct):
    """Until this comes, the mail's sender does not count as settled."""

    sender: int
    count: int


Acking = Acks | Fails | Renewals | TreesLost | Confirmed
PeerMessage = Batch | Taken | Acking | Marker | PartStored | TimeMail | TimeMailRead
