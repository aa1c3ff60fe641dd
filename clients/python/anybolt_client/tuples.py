"""A bolt's input: one tuple, or a batch of them."""

from collections import namedtuple
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import repeat
from typing import Any, Self, TypeAlias, overload

from anybolt_client._spans import Arrival, Span, Spans
from anybolt_client.errors import OutOfOrder


class Values(tuple[Any, ...]):
    """A tuple's values, by position, and by field name as attributes."""

    __slots__ = ()
    _fields: tuple[str, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return _named_values, (self._fields, tuple(self))

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self))


@cache
def _values_class(fields: tuple[str, ...]) -> type[Values]:
    # A named tuple's getters are quick and work on any tuple, but it refuses many field names.
    numbered = vars(namedtuple("Numbered", [f"at{at}" for at in range(len(fields))]))
    getters = {
        name: numbered[f"at{at}"]
        for at, name in enumerate(fields)
        if not name.startswith("__") and name not in vars(Values)
    }
    return type("Values", (Values,), {**getters, "__slots__": (), "_fields": fields})


def _named_values(fields: tuple[str, ...], values: Iterable[Any]) -> Values:
    return _values_class(fields)(values)


def _position(field: str | int, fields: Sequence[str]) -> int:
    if not isinstance(field, str):
        return field
    try:
        return fields.index(field)
    except ValueError:
        raise KeyError(f"there is no field {field!r}; the fields are {list(fields)}") from None


class TupleId(str):
    """A tuple's id, which can stand for the tuple in `ack`, `fail` and `anchors`."""

    _arrival: Arrival | None
    _index: int

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class Tuple:
    """One input. A tick, or a Tuple made by hand, needs no verdict and anchors nothing."""

    __slots__ = ("_arrival", "_id", "_index", "component", "stream", "task", "values")
    _arrival: Arrival | None
    _index: int
    values: Values

    def __init__(
        self, id: object, component: str, stream: str, task: int, values: Iterable[Any]
    ) -> None:
        self._id = id
        self._arrival, self._index = None, 0
        self.component = component
        self.stream = stream
        self.task = task
        self.values = values if isinstance(values, Values) else Values(values)

    @property
    def id(self) -> TupleId:
        made = TupleId(self._arrival.ids[self._index] if self._arrival else self._id)
        made._arrival, made._index = self._arrival, self._index
        return made

    def __getitem__(self, field: str | int) -> Any:
        return self.values[_position(field, self.values._fields)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Tuple, (str(self.id), self.component, self.stream, self.task, self.values)

    def __repr__(self) -> str:
        return (
            f"Tuple(id={self.id!r}, component={self.component!r}, stream={self.stream!r}, "
            f"task={self.task}, values={self.values!r})"
        )


class TupleSource:
    """A task and stream that send tuples. `tuple_class` holds both, so no tuple has to."""

    def __init__(self, component: str, stream: str, task: int, fields: Sequence[str]) -> None:
        self.description = component, stream, task, tuple(fields)
        self.values_class = _values_class(tuple(fields))
        shared = {"component": component, "stream": stream, "task": task}
        self.tuple_class: Any = type(
            "Tuple", (Tuple,), {**shared, "__slots__": (), "__init__": object.__init__}
        )

    def rows(self, columns: list[list[Any]], count: int) -> Iterator[Values]:
        return map(self.values_class, zip(*columns) if columns else repeat((), count))


class Batch:
    """Consecutive inputs from one task and stream, as a list of values for each field."""

    __slots__ = ("_source", "_span", "columns", "component", "fields", "stream", "task")

    def __init__(self, source: TupleSource, span: Span, columns: list[list[Any]]) -> None:
        self._source = source
        self._span = span
        self.columns = columns
        self.component, self.stream, self.task, self.fields = source.description

    @property
    def number(self) -> int | None:
        """In an exact sink, the first tuple's number. The others follow on."""
        arrival, start, _ = self._span
        return None if arrival.number is None else arrival.number + start

    @property
    def after(self) -> int | None:
        """In an exact sink, the number of the tuple before the first."""
        arrival, start, _ = self._span
        if arrival.number is None:
            return None
        return arrival.number + start - 1 if start else arrival.after

    @property
    def origin(self) -> int | None:
        """Above a window, a number that batches from one file or partition have in common."""
        return self._span[0].origin

    def unwritten(self, own_number: int) -> Self:
        """The part above a sink's own number. Raises OutOfOrder if that would leave a gap."""
        number, after = self.number, self.after
        if number is None or after is None:
            return self
        if after > own_number:
            raise OutOfOrder(f"it follows tuple {after}, and the sink is at {own_number}")
        return self[own_number - number + 1 :] if own_number >= number else self

    def column(self, field: str | int) -> list[Any]:
        return self.columns[_position(field, self.fields)]

    def __len__(self) -> int:
        return self._span[2] - self._span[1]

    def __iter__(self) -> Iterator[Tuple]:
        _, start, stop = self._span
        return map(self._tuple, range(start, stop), self._source.rows(self.columns, stop - start))

    @overload
    def __getitem__(self, at: int) -> Tuple: ...
    @overload
    def __getitem__(self, at: slice) -> Self: ...
    def __getitem__(self, at: int | slice) -> Tuple | Self:
        arrival, start, stop = self._span
        if not isinstance(at, slice):
            values = self._source.values_class([column[at] for column in self.columns])
            return self._tuple(range(start, stop)[at], values)
        part = range(start, stop)[at]
        if part.step != 1:
            raise ValueError("a slice of a batch cannot have a step")
        span = (arrival, part.start, part.start + len(part))
        return type(self)(self._source, span, [column[at] for column in self.columns])

    def __repr__(self) -> str:
        return f"<Batch of {len(self)} from {self.component!r} on {self.stream!r}>"

    def _tuple(self, index: int, values: Values) -> Tuple:
        tup: Tuple = self._source.tuple_class()
        tup.values = values
        tup._arrival = self._span[0]
        tup._index = index
        return tup


Inputs: TypeAlias = Tuple | TupleId | Batch | Iterable[Tuple | TupleId | Batch]


def span_of(batch: Batch) -> Span:
    return batch._span


def spans_of(inputs: Inputs) -> Spans:
    spans: list[Span] = []
    for item in (inputs,) if isinstance(inputs, (Tuple, Batch, str)) else inputs:
        if isinstance(item, (Tuple, TupleId)):
            if item._arrival is None:
                continue
            arrival, start, stop = item._arrival, item._index, item._index + 1
        elif isinstance(item, Batch):
            arrival, start, stop = item._span
        else:
            raise TypeError(f"expected a Tuple, its id or a Batch, not {item!r:.80}")
        if spans and spans[-1][0] is arrival and spans[-1][2] == start:
            start = spans.pop()[1]
        if start < stop:
            spans.append((arrival, start, stop))
    return tuple(spans)
