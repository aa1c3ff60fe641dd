"""How far a topology has got, as plain data. Each `text` is ready to show."""

from msgspec import Struct


class Lag(Struct, frozen=True, kw_only=True):
    """What a spout's source holds that the topology has not finished with."""

    bytes: int | None = None  # not read yet
    records: int | None = None  # not read yet, if the source counts them, or not processed yet
    seconds: float | None = None  # for how long the oldest of those has waited
    catch_up_secs: float | None = None  # at its recent rate; None if it is not gaining
    done: float | None = None  # from 0 to 1, if the input has an end
    text: str = ""


class Watermark(Struct, frozen=True, kw_only=True):
    time: float | None = None  # in seconds since the epoch; None until there is one
    held_by: str | None = None
    text: str = ""
