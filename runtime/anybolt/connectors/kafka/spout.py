"""The built-in spout `read_kafka`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

from confluent_kafka import Message

from anybolt.connectors.handshake import options_in, place_among_tasks, setting
from anybolt.connectors.kafka.connection import Connection
from anybolt.connectors.kafka.dealing import Starts
from anybolt.connectors.kafka.fetcher import Fetcher
from anybolt.connectors.kafka.member import Member
from anybolt.connectors.kafka.offsets import NextRecords, Partition
from anybolt.connectors.kafka.schemes import Scheme, Unreadable, place_of
from anybolt.connectors.kafka.share import Share
from anybolt.connectors.kafka.spec import ReadOptions
from anybolt_client import Spout

_LAST_COMMIT_SECS = 15.0
_LAST_MIRROR_SECS = 5.0


class ReadKafka(Spout):
    keeps_position = names_origins = True

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._options = options = options_in(conf, ReadOptions)
        connection = Connection(self, options)
        try:
            self._scheme = Scheme(options.scheme, context["stream->outputfields"]["default"])
        except Exception as error:
            connection.abort(f"the scheme {options.scheme} cannot be loaded: {error!r}")
        directory = self.state_directory()
        self._fetcher: Fetcher
        if directory or options.stop_at_end:
            starts = Starts(dict(self.state.items()), options.start, *directory or ())
            place, outage_secs = place_among_tasks(context), setting(conf, "max_outage_secs")
            self._fetcher = Share(connection, options, starts, place, outage_secs)
        else:
            self._fetcher = Member(connection, options)
        self._advice: Sequence[str] = ()
        self._fetcher.start()

    def next_columns(self, count: int) -> None:
        if self.origins.behind is not self._advice:
            self._advice = self.origins.behind
            self._fetcher.advise(list(map(_partition_named, self._advice)))
        taken = self._fetcher.take(count)
        if taken.opened is not None:
            self.origins.open(map(_name_of, taken.opened))
        if taken.records:
            self._emit_records(taken)
        # A revoked partition does not end: it goes on in another task, under the same name.
        self.origins.end(map(_name_of, taken.ended))
        for partition, offsets in taken.gaps:
            reason = f"Kafka deleted the records from here to offset {offsets[-1]}, unread"
            self._reject_missing(partition, offsets[0], reason)
        for partition, offset in taken.resets:
            reason = "this offset is no longer in the log, so records may have been missed"
            self._reject_missing(partition, offset, reason)
        if isinstance(self._fetcher, Share):  # a member's position is the group's alone
            self.state.update(taken.widths)
            self.state.update({claim.partition: at for claim, at in taken.moved.items()})
        if taken.moved:
            self.when_saved(partial(self._fetcher.saved, taken.moved))
        if taken.last:
            self.done()

    def catch_up(self, origins: list[str]) -> Callable[[], bool]:
        return self._fetcher.catch_up(list(map(_partition_named, origins)))

    def measure_lag(self) -> dict[str, object] | None:
        return self._fetcher.measure_lag()

    def _reject_missing(self, partition: Partition, offset: int, reason: str) -> None:
        record = (*partition, offset, None, None)
        self.reject(record, reason=f"{place_of(record)}: {reason}")

    def _emit_records(self, taken: NextRecords) -> None:
        keys = list(map(Message.key, taken.records))
        values = list(map(Message.value, taken.records))
        raw: list[list[Any]] = [taken.topics, taken.partitions, taken.offsets, keys, values]
        for origin, columns in _by_origin(raw, taken) if self.origins.wanted else [(None, raw)]:
            for piece in self._scheme.read(columns):
                if isinstance(piece, Unreadable):
                    self.reject(piece.record, reason=piece.reason)
                else:
                    self.emit_columns(piece, origin=origin)

    def cleanup(self) -> None:
        has_state = self.state_directory() is not None
        if why := self._fetcher.close(_LAST_MIRROR_SECS if has_state else _LAST_COMMIT_SECS):
            result = (
                "its lag will show too high" if has_state else "the next run will repeat records"
            )
            text = f"{result}: cannot commit to the group {self._options.group}: {why}"
            if self._options.stop_at_end and not has_state:
                self.abort_run(text)
            self.log(text, "warn")


def _name_of(partition: Partition) -> str:
    return f"{partition[0]}-{partition[1]}"


def _partition_named(name: str) -> Partition:
    topic, _, number = name.rpartition("-")
    return topic, int(number)


def _by_origin(
    columns: list[list[Any]], taken: NextRecords
) -> Iterator[tuple[str | None, list[list[Any]]]]:
    """Kafka orders records only within a partition, so each one's runs can be joined."""
    runs = defaultdict(list)
    for partition, run in taken.runs:
        runs[partition].append(run)
    for partition, its_runs in runs.items():
        parts = [map(column.__getitem__, its_runs) for column in columns]
        yield _name_of(partition), [list(chain.from_iterable(part)) for part in parts]


if __name__ == "__main__":
    ReadKafka().run()
