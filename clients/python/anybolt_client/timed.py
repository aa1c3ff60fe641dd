"""The base of windows and joins: bolts that the host tells how far time has come."""

from collections.abc import Callable
from typing import Any

from anybolt_client._bolt_runner import BoltRunner
from anybolt_client._session import Session
from anybolt_client.durable import DurableBolt
from anybolt_client.tuples import Batch, span_of

LATE = "late"


def late_reason(time: float, what: str = "windows have closed") -> str:
    """For the dead letter of a late tuple."""
    return (
        f"it is late: {what} up to the time {time if time % 1 != 0 else int(time)}. "
        "If an earlier run's end did that, use `--keep-open`. "
        "Otherwise raise `lateness`, or read the stream `late`"
    )


class TimedBolt(DurableBolt):
    """Call `declare_timing` in `initialize`."""

    def declare_timing(
        self, lateness: float | None = None, idle_secs: float = 60, in_order: bool = True
    ) -> None:
        """With `lateness` it goes by event time. `in_order`: so do its results, as they leave."""
        keys: dict[str, Any] = {"idle_secs": float(idle_secs), "in_order": in_order}
        if lateness is not None:
            keys["lateness"] = float(lateness)
        self._anybolt.runner.sender.note("timing", self.task_id, **keys)

    def report_times(self, batch: Batch, times: bytes, late: int = 0) -> None:
        """Before any of the batch is settled: a little-endian f64 for each row, or NaN for none."""
        arrival, start, stop = span_of(batch)
        if len(times) != 8 * (stop - start):
            raise ValueError(f"there are {len(times) / 8:g} times for {stop - start} rows")
        runner: BoltRunner = self._anybolt.runner
        with runner.sender.lock:
            runner.outbox.times.add(arrival.ids[start], times)
            runner.outbox.times.count_late(late)

    def process_watermark(self, watermark: float, latest: float) -> float:
        """Close what is complete. Return the earliest time that a later result can be for."""
        self.abort_run(f"{type(self).__name__} must define `process_watermark`")

    def call_next(self, function: Callable[[], object]) -> None:
        """Make a call of its own once this one is over, before the host gets its answer."""
        self._anybolt.runner.defer(self._anybolt, function, ())

    def late_is_read(self) -> bool:
        """Whether a bolt subscribes to the stream `late`."""
        return bool(self.context["stream->target->grouping"].get(LATE))

    def _runner_for(self, session: Session) -> BoltRunner:
        runner = super()._runner_for(session)
        if not session.has_event_time:
            self.abort_run(f"{type(self).__name__} needs a version of anybolt that has watermarks")
        return runner
