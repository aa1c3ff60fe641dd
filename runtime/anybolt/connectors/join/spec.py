"""The options of `join`, the fields that it emits, and the mistakes that can be made with it."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from anybolt.topology.connector import Connector, Mistakes, Streams, Surroundings

UNMATCHED, LATE = "unmatched", "late"
SIDES = ("left", "right")
_SIDE_FIELD = "side"
_LONGEST = 1e300  # keeps infinity out

Names = Annotated[list[str], Meta(min_length=1)]


class JoinOptions(Struct, frozen=True, forbid_unknown_fields=True):
    by: Names
    within: Annotated[float, Meta(ge=0, le=_LONGEST)] | Literal["forever"]
    time: str | None = None
    lateness: Annotated[float, Meta(ge=0, le=_LONGEST)] = 0
    idle_secs: Annotated[float, Meta(gt=0)] = 60
    right_by: Names | None = None
    right_time: str | None = None

    @property
    def is_endless(self) -> bool:
        return self.within == "forever"

    @property
    def reach(self) -> float:
        return _LONGEST if isinstance(self.within, str) else self.within

    @property
    def keys(self) -> tuple[list[str], list[str]]:
        return self.by, self.right_by or self.by

    @property
    def times(self) -> tuple[str | None, str | None]:
        return self.time, self.right_time or self.time


class Side(NamedTuple):
    source: str
    stream: str
    fields: Sequence[str]

    def beside(self, key: Sequence[str]) -> list[str]:
        return [field for field in self.fields if field not in key]


def _sides(around: Surroundings) -> list[Side]:
    return [
        Side(each.source, each.stream, around.input_fields[each.source, each.stream])
        for each in around.component.inputs
    ]


def _joined_fields(options: JoinOptions, sides: list[Side]) -> tuple[str, ...]:
    """The key, then each side's other fields. A repeated name gets its side as a prefix."""
    labelled = [
        (side.stream if sides[0].source == sides[-1].source else side.source, field)
        for side, key in zip(sides, options.keys)
        for field in side.beside(key)
    ]
    uses = Counter([*options.by, _SIDE_FIELD, *(field for _, field in labelled)])
    rest = [f"{label}_{field}" if uses[field] > 1 else field for label, field in labelled]
    return (*options.by, *rest)


def _streams(options: JoinOptions, around: Surroundings) -> Streams:
    fields = _joined_fields(options, _sides(around))
    alone = (*fields, _SIDE_FIELD)
    return {"default": fields, UNMATCHED: alone, LATE: alone}


def _check_inputs(options: JoinOptions, around: Surroundings) -> Mistakes:
    component = around.component
    for at, (side, subscription) in enumerate(zip(_sides(around), component.inputs)):
        key, time = options.keys[at], options.times[at]
        for option, names in (("by", key), ("time", [time] if time else [])):
            given = f"right_{option}" if at and getattr(options, f"right_{option}") else option
            hint = f". `right_{option}` can name another for it" if at and given == option else ""
            for name in (name for name in names if name not in side.fields):
                has = ", ".join(side.fields)
                yield given, f"{side.source} has no field {name!r}; it has {has}{hint}"
        grouped = subscription.grouping == "fields" and list(subscription.by) == key
        if component.tasks > 1 and not grouped:
            fix = f"give {side.source} `grouping: fields, by: [{', '.join(key)}]`"
            yield "inputs", f"with {component.tasks} tasks, partners could miss each other; {fix}"


def _check(options: JoinOptions, around: Surroundings) -> Mistakes:
    inputs = around.component.inputs
    if not around.has_state:
        yield "use", "a join keeps waiting tuples in state; add `state: DIR` at the top level"
    if around.component.streams:
        yield "fields", "a join takes its fields from its inputs; remove `fields` and `streams`"
    if around.component.dialect not in (None, "batch"):
        yield "dialect", "a join needs the batch dialect; remove `dialect`"
    if len(options.keys[0]) != len(options.keys[1]):
        yield "right_by", "`right_by` must name as many fields as `by`"
    if options.time and options.is_endless:
        yield "time", "with `within: forever`, times make no difference; remove `time`"
    if not options.time:
        for option in ("right_time", "lateness"):
            if getattr(options, option):
                yield option, f"`{option}` needs `time`, the field that holds each tuple's time"
    if len(inputs) != 2 or len({(each.source, each.stream) for each in inputs}) != 2:
        yield "inputs", "a join takes exactly two different streams: the left, then the right"
        return
    yield from _check_inputs(options, around)
    for name, uses in Counter(_streams(options, around)[UNMATCHED]).items():
        if uses > 1:
            yield "inputs", f"the join would emit two fields named {name!r}; rename one upstream"


JOIN = Connector(
    modules={"bolt": "anybolt.connectors.join.bolt"},
    options=JoinOptions,
    streams=_streams,
    check=_check,
    stateless=lambda options: True,
    uses_numpy=True,
    key_fields=lambda options, index: options.keys[index],
    rescaler="anybolt.connectors.join.rescaling:rescaled",
)
