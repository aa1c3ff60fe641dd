"""A bolt that writes each tuple to a store exactly once."""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from anybolt_client._spans import FAILED, SENT, having
from anybolt_client.bolt import Bolt
from anybolt_client.errors import OutOfOrder
from anybolt_client.tuples import Batch, span_of


class SinkRecord(NamedTuple):
    """What the host knew of a task when its process started."""

    id: str  # The name under which it stores its number.
    acked: int  # The tuples up to this number are written, or are dead letters.
    last: int  # It has never been sent one past this.
    written: int  # It has stored this number, so a store with a lower one has lost rows.


class ExactSink(Bolt):
    """Override `transaction`, `stored_number` and `store`, or else `process_columns`."""

    __committed: int | None = None  # The number as this process last saw it.

    def transaction(self) -> AbstractContextManager[Any]:
        """It must shut out other writers, commit on leaving, and roll back on an exception."""
        self.abort_run(f"{type(self).__name__} must define `transaction`")

    def stored_number(self, name: str) -> int | None:
        """Read the number that `store` last stored under this name, if any."""
        self.abort_run(f"{type(self).__name__} must define `stored_number`")

    def store(self, batch: Batch, name: str, number: int) -> None:
        """Write the rows, and the number under this name."""
        self.abort_run(f"{type(self).__name__} must define `store`")

    def wants_numbers(self, conf: dict[str, Any]) -> bool:
        """False makes this an ordinary bolt. It is asked before `initialize`."""
        return True

    def sink(self) -> SinkRecord | None:
        """None if tuples come without numbers, as they do without `state:`."""
        sinks = self._anybolt.runner.session.sinks
        if sinks is None:
            return None
        entry = sinks[str(self._anybolt.id)]
        return SinkRecord(entry["id"], entry["acked"], entry["last"], entry.get("written", 0))

    def process_columns(self, batch: Batch) -> None:
        sink = self.__record()
        with self.transaction():
            number = self.__own_number(sink)
            if rest := batch.unwritten(number):
                number = (rest.number or 0) + len(rest) - 1
                self.store(rest, sink.id, number)
                if having([span_of(rest)], FAILED, SENT):
                    raise OutOfOrder("it was rolled back, since a row beside it failed")
        self.__committed = number

    def _extensions_for(self, offer: dict[str, Any], conf: dict[str, Any]) -> list[str]:
        exact = ["exact"] if offer.get("sinks") and self.wants_numbers(conf) else []
        return super()._extensions_for(offer, conf) + exact

    def _after_initialize(self) -> None:
        if not self._overrides(ExactSink.process_columns):
            sink = self.__record()
            with self.transaction():
                self.__own_number(sink)

    def __record(self) -> SinkRecord:
        return self.sink() or self.abort_run(
            f"{type(self).__name__} is an ExactSink, but its host does not number its tuples: "
            "run it on anybolt, with `state: DIRECTORY` at the top level of the topology"
        )

    def __own_number(self, sink: SinkRecord) -> int:
        stored = self.stored_number(sink.id)
        if stored is not None and not isinstance(stored, int):
            self.abort_run(f"`stored_number` must return an int or None, not {stored!r:.80}")
        if (stored or 0) < sink.written:
            self.abort_run(
                f"{self.component_name} has written tuple {sink.written}, but its store has the "
                f"number {stored}, so that is an older copy or another store. Put back the latest, "
                f"or write all again with --fresh, or go on without those rows by storing the "
                f"number {sink.written} under the name {sink.id}"
            )
        number = max(stored or 0, sink.acked)
        if self.__committed is None:
            if number > sink.last:
                self.abort_run(
                    f"{self.component_name} has stored tuple {number}, but the state directory "
                    f"knows of none past {sink.last}, so it is an older copy. Put back the "
                    "latest, or discard all state with --fresh"
                )
            self.__committed = number
        elif number < self.__committed:
            self.abort_run(
                f"{self.component_name} stored the number {self.__committed}, but now reads "
                f"{stored}. `store` must write it and `transaction` must commit it. If they do, "
                "the store has lost rows that it had committed"
            )
        return number
