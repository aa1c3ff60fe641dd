"""The first unacked position of a source whose acks come in any order."""


class AckedRanges:
    """Positions count up from `first_unacked`. Each is acked at most once, as part of a range.

    Positions that will never be emitted, such as a gap in a log's offsets, are acked too. Time
    and memory go with the number of ranges, not with their length.
    """

    def __init__(self, first_unacked: int = 0) -> None:
        self.first_unacked = first_unacked
        self._stop_by_start: dict[int, int] = {}
        self._start_by_stop: dict[int, int] = {}

    def ack(self, start: int, stop: int) -> bool:
        """Ack from `start` up to but excluding `stop`. True if `first_unacked` moved."""
        if stop <= max(start, self.first_unacked):
            return False
        if stop in self._stop_by_start:
            stop = self._stop_by_start.pop(stop)
            del self._start_by_stop[stop]
        if start <= self.first_unacked:
            self.first_unacked = stop
            return True
        start = self._start_by_stop.pop(start, start)
        self._stop_by_start[start] = stop
        self._start_by_stop[stop] = start
        return False

    @property
    def gaps(self) -> int:
        """How many runs of unacked positions lie before acked ones."""
        return len(self._stop_by_start)
