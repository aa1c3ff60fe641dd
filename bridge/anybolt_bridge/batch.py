"""The host's side of the batch dialect. No I/O."""

from collections import deque
from operator import gt
from typing import Any

import msgspec
import numpy as np

from anybolt_bridge import interleaved
from anybolt_bridge import messages as m
from anybolt_bridge.batch_gather import BatchGatherer
from anybolt_bridge.columns import Column, Rows
from anybolt_bridge.errors import BadValueError, ProtocolError
from anybolt_bridge.framing import BatchFrames
from anybolt_bridge.streams import INTERLEAVED
from anybolt_bridge.terms import Terms, undeliverable
from anybolt_bridge.values import decode_extension

_MOST_EMPTY_ROWS = 1_000_000  # they take no bytes, so the frame limit does not bound them


def _column(_: type, packed: Any) -> Column:
    if type(packed) is not bytes:
        raise TypeError("a column must be a msgpack bin")
    return Column(packed)


_decode = msgspec.msgpack.Decoder(
    m.ClientMessage,
    dec_hook=_column,
    ext_hook=lambda code, data: decode_extension(code, bytes(data)),
).decode
_encode = msgspec.msgpack.Encoder(enc_hook=Column.packed).encode


class BatchDialect:
    def __init__(self, terms: Terms, takes_interleaved: bool) -> None:
        self._terms = terms
        self._takes_interleaved = takes_interleaved
        self.frames = BatchFrames(terms.max_frame_bytes)
        self.gatherer = BatchGatherer(terms)
        self._output: list[bytes] = []
        # For each unanswered frame, whether its sync completes a request. A batch that cannot be
        # sent whole is split into several frames, and only the last one counts.
        self._owed: deque[bool] = deque()

    def feed(self, data: bytes, questions: list[m.Question]) -> None:
        gatherer = self.gatherer
        for frame in self.frames.feed(data):
            try:
                message: m.ClientMessage = _decode(frame)
            except (msgspec.DecodeError, ValueError, TypeError, RecursionError) as error:
                rule = "M1" if isinstance(error, msgspec.ValidationError) else "F1"
                raise ProtocolError(f"{error}, in the frame {frame[:80]!r}", rule) from error
            if type(message) is m.Ack:
                _check_ranges("ranges", message.ranges)
                gatherer.ack(message.ranges)
                continue
            if getattr(message, "task", self._terms.tasks[0]) not in self._terms.tasks:
                raise ProtocolError(
                    f"a frame names a task that is not this process's: {frame[:80]!r}", "N3"
                )
            if type(message) is m.Emit:
                _check_emit(message)
                self._check_columns(message)
                if message.stream == INTERLEAVED:
                    self._check_interleaved(message)
                message.size, message.refused = len(frame), None
                if message.need_task_ids:
                    questions.append(m.Question(message))
                gatherer.emit(message)
                continue
            if type(message) is m.Sync:
                answered = range(min(message.count, len(self._owed)))
                message.count = sum([self._owed.popleft() for _ in answered])
            elif isinstance(message, (m.Fail, m.Extend)):
                _check_ranges("ranges", message.ranges)
            elif type(message) is m.Step:
                _check_ranges("inputs", message.inputs)
            elif type(message) is m.Times:
                _check_times(message)
            gatherer.add(message)

    def send(self, command: m.Command) -> None:
        if type(command) is m.Tuples:
            self._send_tuples(command)
            return
        if type(command) is m.Fail and command.reason:
            command.reason = command.reason.encode(errors="backslashreplace").decode()
        self._write(command)
        if not isinstance(command, (m.State, m.TaskIds)):
            self._owed.append(True)

    def take_output(self) -> bytes:
        output = b"".join(self._output)
        self._output.clear()
        return output

    def _write(self, command: m.Command) -> None:
        payload = _encode(command)
        self._output += (len(payload).to_bytes(4), payload)

    def _send_tuples(self, tuples: m.Tuples) -> None:
        is_interleaved = tuples.stream == INTERLEAVED
        if (is_interleaved and not self._takes_interleaved) or not self._try_to_write(tuples):
            for part in m.runs_of(tuples):
                if self._try_to_write(part):
                    self._owed.append(False)
                else:
                    self._send_good_rows(part)
            self._write(m.Heartbeat())
        self._owed.append(True)

    def _try_to_write(self, tuples: m.Tuples) -> bool:
        try:
            self._write(tuples)
        except BadValueError:
            return False
        return True

    def _send_good_rows(self, tuples: m.Tuples) -> None:
        rows = Rows(tuples.count, tuples.columns, 0)
        refused = rows.refusals(self._terms.input_fields(tuples), Column.packed)
        for fail in undeliverable(tuples, refused):
            self.gatherer.add(fail)
        start = 0
        for stop in [*sorted(refused), tuples.count]:
            if stop > start:
                self._write(m.part_of(tuples, tuples.stream, start, rows.take(slice(start, stop))))
                self._owed.append(False)
            start = stop + 1

    def _check_interleaved(self, emit: m.Emit) -> None:
        try:
            if not self._terms.interleaved:
                raise BadValueError("it was not offered")
            if emit.first is not None or emit.direct is not None or emit.need_task_ids:
                raise BadValueError("it cannot have `first`, `direct` or `need_task_ids`")
            interleaved.check(emit.columns)
        except BadValueError as error:
            raise ProtocolError(f"an emit on {INTERLEAVED!r} is wrong: {error}", "M1") from error

    def _check_columns(self, emit: m.Emit) -> None:
        for index, column in enumerate(emit.columns):
            try:
                if (length := column.checked_length()) != emit.count:
                    raise BadValueError(f"it holds {length} values for {emit.count} rows")
            except BadValueError as error:
                field = self._terms.output_fields(emit.stream, len(emit.columns))[index]
                wrong = f"the column for field {field!r} is wrong: {error}"
                raise ProtocolError(wrong, "D2") from error


def _check_ranges(key: str, ranges: list[int]) -> None:
    if len(ranges) == 2 and ranges[0] <= ranges[1]:
        return
    starts, stops = ranges[::2], ranges[1::2]
    if len(starts) != len(stops) or any(map(gt, starts, stops)):
        raise ProtocolError(f"`{key}` must hold a later stop for each start", "M1")


def _check_times(times: m.Times) -> None:
    _check_ranges("ranges", times.ranges)
    count = sum(times.ranges[1::2]) - sum(times.ranges[::2])
    if len(times.times) != 8 * count:
        raise ProtocolError(f"`times` must hold 8 bytes for each of its {count} tuples", "W2")


def _check_emit(emit: m.Emit) -> None:
    for numbers in (emit.parents, emit.sizes, emit.repeats, emit.direct):
        if numbers is not None and len(numbers) % 4:
            raise ProtocolError(
                "an emit has a list of u32s whose length is not a multiple of 4", "M1"
            )
    if emit.direct is not None and len(emit.direct) != 4 * emit.count:
        raise ProtocolError(
            f"an emit of {emit.count} rows names {len(emit.direct) // 4} tasks", "D2"
        )
    if not emit.columns and emit.count > _MOST_EMPTY_ROWS:
        raise ProtocolError(f"an emit with no fields has over {_MOST_EMPTY_ROWS:,} rows", "M1")
    if emit.need_task_ids and emit.count != 1:
        raise ProtocolError("an emit with need_task_ids must have one row", "M1")
    if emit.reject is not None and emit.first is None:
        raise ProtocolError("an emit with `reject` must be tracked", "M1")
    if emit.base is None:
        return
    if emit.first is not None:
        raise ProtocolError("an emit cannot be both tracked and anchored", "M1")
    sets = emit.count
    if emit.repeats is not None:
        sets = len(emit.repeats) // 4
        if (covered := _total(emit.repeats)) != emit.count:
            raise ProtocolError(f"an emit's anchors cover {covered} of its {emit.count} rows", "D2")
    parents = sets if emit.sizes is None else _total(emit.sizes)
    if (
        parents > m.MAX_ROWS
        or (emit.sizes is not None and len(emit.sizes) != 4 * sets)
        or (emit.parents is not None and len(emit.parents) != 4 * parents)
    ):
        raise ProtocolError("an emit's `parents`, `sizes` and `repeats` do not fit together", "D2")


def _total(numbers: bytes) -> int:
    if len(numbers) == 4:
        return int.from_bytes(numbers, "little")
    return int(np.frombuffer(numbers, "<u4").sum(dtype=np.int64))
