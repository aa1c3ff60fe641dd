"""What one worker knows of a bolt's watermark, for people to look at."""

from msgspec import Struct


class Mark(Struct, frozen=True):
    time: float | None = None  # only the keeper's worker has it
    held_by: str | None = None
    is_sweep: bool = False  # the watermark could move, but for what holds its sweep here
