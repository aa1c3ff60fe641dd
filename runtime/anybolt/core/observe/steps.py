"""What a worker saw of the trees that a trace follows. The viewer puts them together.

Workers share no clock, so every time here is a length. A root is named by its ledger reference,
and each copy of a tuple by its edge. A copy that goes to its task again gets a new name.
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
    followed: bool = True  # False for a tuple that was only noticed when it failed
    origin: Sample | None = None  # the root above such a tuple, if it is known


class Left(Struct, tag=True):
    """Its sender's worker no longer holds it back."""

    edge: int
    dropped: bool


class Delivered(Struct, tag=True):
    edge: int
    queued_secs: float | None


class Settled(Struct, tag=True):
    edge: int
    held_secs: float | None
    failure: str | None
    omitted: int  # tuples that were anchored to it and not followed
    partial: bool  # there may be more of those than were counted
    timed_out: bool = False


class TakenBack(Struct, tag=True):
    edge: int
    again: int  # its name from now on
    reason: str


class GivenUp(Struct, tag=True):
    """A copy that was taken back is a dead letter."""

    edge: int


class Concluded(Struct, tag=True):
    root: int
    secs: float
    failure: str | None


Step = Launched | Sent | Left | Delivered | Settled | TakenBack | GivenUp | Concluded
