"""What a worker saw of the trees that a trace follows. The viewer puts them together.

Workers share no clock, so every time here is a length. A root is named by its ledger reference,
and each copy of a tuple by its edge.
"""

from msgspec import Struct

from anybolt.core.observe.samples import Sample


class Sent(Struct, tag=True):
    parent: int  # the root that this is, or the copy that it is anchored to
    sample: Sample
    copies: list[tuple[int, int]]  # task and edge
    after_secs: float = 0.0  # since its parent was delivered
    anchors: int = 1
    refused: str | None = None


class Launched(Struct, tag=True):
    sent: Sent
    retry_of: str | None = None  # how it failed before
    followed: bool = True  # False for a root that was only noticed when it failed


class Delivered(Struct, tag=True):
    edge: int
    queued_secs: float


class Settled(Struct, tag=True):
    edge: int
    held_secs: float
    failure: str | None
    omitted: int  # tuples that were anchored to it and not followed
    partial: bool  # there may be more of those than were counted
    timed_out: bool = False


class Concluded(Struct, tag=True):
    root: int
    secs: float
    failure: str | None


Step = Launched | Sent | Delivered | Settled | Concluded
