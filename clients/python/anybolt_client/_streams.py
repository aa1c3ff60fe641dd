"""The streams that a component has declared, and the checks on what it emits to them."""

import struct
from collections.abc import Sequence
from typing import Any

from anybolt_bridge.errors import BadValueError
from anybolt_bridge.values import SCALARS
from anybolt_client._emits import pack_u32s, unpack_u32s
from anybolt_client._session import Session
from anybolt_client.errors import EmitError


def bad_field(stream: str, field: str, error: object) -> str:
    return f"cannot emit field {field!r} on stream {stream!r}: {error}"


class Streams:
    def __init__(self, session: Session, is_bolt: bool) -> None:
        declared = session.context.get("stream->outputfields") or {}
        targets = session.context.get("stream->target->grouping") or {}
        self.fields = {stream: tuple(fields) for stream, fields in declared.items()}
        # Order matters only between streams that can reach the same component.
        readers = {stream: set(targets.get(stream, ())) for stream in declared}
        self.ordered_with = {
            stream: {stream, *(other for other in declared if readers[stream] & readers[other])}
            for stream in declared
        }
        self.may_interleave = session.may_interleave
        self._wire = session.wire
        # Some bad values show only when they are encoded. After the call, state cannot be undone.
        self._encodes_early = is_bolt and (session.has_state or not session.wire.is_batch)

    def check(self, stream: str, values: Sequence[Any], what: str = "values") -> tuple[str, ...]:
        """Return the stream's fields, if there is one of `values` for each."""
        if stream not in self.fields:
            raise EmitError(
                f"stream {stream!r} is not declared; the declared streams are {list(self.fields)}"
            )
        if not isinstance(values, (list, tuple)):
            raise EmitError(f"an emit takes a list of {what}, not a {type(values).__name__}")
        fields = self.fields[stream]
        if len(values) != len(fields):
            raise EmitError(
                f"stream {stream!r} has the fields {list(fields)}, "
                f"but the emit has {len(values)} {what}"
            )
        return fields

    def freeze(self, stream: str, values: Sequence[Any], encode: bool = False) -> Sequence[Any]:
        """Copy a row that has passed `check`, so that later changes to its values do not show."""
        row, encode = list(values), encode or self._encodes_early
        try:
            for at, value in enumerate(row):
                if type(value) not in SCALARS:
                    value = row[at] = self._wire.codec.freeze(value)
                if encode and type(value) is not int:
                    self._wire.encode_value(value)
        except BadValueError as error:
            raise EmitError(bad_field(stream, self.fields[stream][at], error)) from None
        return row

    def check_columns(self, stream: str, columns: Sequence[Any]) -> tuple[list[Any], int]:
        """Return the columns as lists or tuples, and their length."""
        fields = self.check(stream, columns, "columns")
        lists = []
        for field, column in zip(fields, columns):
            if isinstance(column, (str, bytes, dict)) or not hasattr(column, "__iter__"):
                why = f"a column is a list of values, not a {type(column).__name__}"
                raise EmitError(bad_field(stream, field, why))
            if not isinstance(column, (list, tuple)):
                column = column.tolist() if hasattr(column, "tolist") else list(column)
            lists.append(column)
        lengths = [len(column) for column in lists]
        if len(set(lengths)) > 1:
            raise EmitError(f"the columns differ in length: {dict(zip(fields, lengths))}")
        return lists, lengths[0] if lengths else 0

    def pack_columns(self, columns: list[Any]) -> list[bytes] | None:
        """None means that they must be sent row by row."""
        try:
            return list(map(self._wire.codec.pack_column, columns)) if self._wire.is_batch else None
        except BadValueError:
            return None


def check_targets(direct_task: Any, count: int) -> list[int]:
    """The target of each row, from one task or from a task for each."""
    targets = list(direct_task) if hasattr(direct_task, "__iter__") else [direct_task] * count
    try:
        if len(targets) == count:
            return list(unpack_u32s(pack_u32s(targets)))
    except struct.error:
        pass
    raise EmitError(f"direct_task must be a task id, or one for each row: {direct_task!r:.80}")
