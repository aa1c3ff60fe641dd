"""How far a topology has got, as plain data. Each `text` is ready to show."""

from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

_LIKELY_DATES = (1e8, 1e10)  # other times may have any unit
_WORTH_SAYING_SECS = 2.0


class Lag(Struct, frozen=True, kw_only=True):
    """What a spout's source holds that the topology has not finished with."""

    bytes: int | None = None  # not read yet
    records: int | None = None  # not read yet, if the source counts them, or not processed yet
    seconds: float | None = None  # for how long the oldest of those has waited
    limit_secs: float | None = None  # with more `seconds` than this, it counts as behind
    catch_up_secs: float | None = None  # at its recent rate; None if it is not gaining
    done: float | None = None  # the share that is read, from 0 to 1, if the input has an end
    is_reported: bool = True  # False if the spout does not say what it has left
    text: str = ""

    def described(self) -> "Lag":
        return replace(self, text=self._describe())

    def _describe(self) -> str:
        amounts = [f"{_size(self.bytes)} unread"] if self.bytes else []
        if self.records:
            amounts.append(f"{self.records:,} record{'s' * (self.records != 1)} to process")
        if not amounts:
            return "caught up" if self.is_reported else "nothing waits in the topology"
        parts = [" and ".join(amounts)]
        if self.done is not None:
            parts.insert(0, f"{percent(self.done)} read")
        if self.seconds and self.seconds >= _WORTH_SAYING_SECS:
            parts.append(f"{span(self.seconds)} behind")
            if self.catch_up_secs is None:
                parts.append("not catching up")
            elif self.catch_up_secs >= _WORTH_SAYING_SECS:
                parts.append(f"about {span(self.catch_up_secs)} to go")
        return ", ".join(parts)


class Watermark(Struct, frozen=True, kw_only=True):
    time: float | None = None  # in the unit of the tuples' times; None until there is one
    held_by: str | None = None
    text: str = ""

    def described(self) -> "Watermark":
        if self.time is None:
            text = "none yet"
        elif _LIKELY_DATES[0] < self.time < _LIKELY_DATES[1]:
            text = f"{datetime.fromtimestamp(self.time, UTC):%Y-%m-%d %H:%M:%S} UTC"
        else:
            text = f"{self.time:.15g}"
        return replace(self, text=f"{text}, held by {self.held_by}" if self.held_by else text)


def span(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


def percent(share: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{int(share * 100)}%"


def _size(count: int) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count} byte{'s' * (count != 1)}"
