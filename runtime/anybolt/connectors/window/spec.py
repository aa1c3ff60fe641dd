"""The options of `window`, the fields that it emits, and the mistakes that can be made with it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import asdict

from anybolt.connectors.keyed import regrouping
from anybolt.topology.connector import Connector, Mistakes, Streams, Surroundings
from anybolt.topology.problems import listing, suggest

LATE = "late"
BOUNDS = "start", "end"
DAY = 86400
_MOST_OVERLAP = 100_000
_LONGEST_IN_A_ZONE = 36_600 * DAY

_IN_SECONDS = Meta(extra={"hint": "It is in seconds, or in the unit of the `time` field."})
_IS_THE_KEY = Meta(extra={"hint": "It is the key: for windows by time, write `time: FIELD`."})

Length = Annotated[float, Meta(ge=1e-9, le=1e30), _IN_SECONDS]


class WindowAggregate(Struct, frozen=True, forbid_unknown_fields=True):
    """Exactly one aggregate, with the field that it reads."""

    count: str | None = None
    sum: str | None = None
    min: str | None = None
    max: str | None = None
    mean: str | None = None
    first: str | None = None
    last: str | None = None
    distinct: str | None = None


class WindowKeep(Struct, frozen=True, forbid_unknown_fields=True):
    """Exactly one of the two, with the field that ranks the tuples."""

    min: str | None = None
    max: str | None = None


class WindowOptions(Struct, frozen=True, forbid_unknown_fields=True):
    compute: dict[str, str | WindowAggregate] = {}
    keep: WindowKeep | None = None
    by: Annotated[list[str], _IS_THE_KEY] = []
    time: str | None = None
    size: Length | None = None
    slide: Length | None = None
    gap: Length | None = None
    zone: str | None = None
    lateness: Annotated[float, Meta(ge=0, le=1e30), _IN_SECONDS] = 0
    idle_secs: Annotated[float, Meta(gt=0)] = 60

    @property
    def tumbles(self) -> bool:
        return self.gap is None and self.slide in (None, self.size)

    @property
    def computed(self) -> list[tuple[str, str | None]]:
        """Each aggregate, and its field."""
        return [pair for given in self.compute.values() for pair in _pairs(given)]

    @property
    def ranking(self) -> tuple[str, str] | None:
        """For `keep`: "min" or "max", and the field."""
        given = asdict(self.keep).items() if self.keep else ()
        return next(((name, field) for name, field in given if field is not None), None)

    @property
    def fields(self) -> set[str]:
        """All that it reads, apart from what `keep` carries."""
        named = [*self.by, self.time, *(field for _, field in self.computed)]
        return {field for field in named if field is not None}

    def carried(self, input_fields: Sequence[str]) -> list[str]:
        """The fields that `keep` holds on to. They are sorted, so that the input's may move."""
        return sorted(input_fields) if self.keep else []

    def shape(self, carried: Sequence[str] = ()) -> dict[str, Any]:
        """What stored windows depend on."""
        lengths = {"size": self.size, "slide": self.slide or self.size, "gap": self.gap}
        computed = [f"{name}: {field}" if field else name for name, field in self.computed]
        keep = self.ranking and "{}: {}, of the fields ".format(*self.ranking) + ", ".join(carried)
        results = {"keep": keep, "compute": computed}
        return {"by": self.by, "time": self.time, **lengths, "zone": self.zone, **results}


def _pairs(given: str | WindowAggregate | WindowKeep) -> list[tuple[str, str | None]]:
    if isinstance(given, str):
        return [(given, None)]
    return [(name, field) for name, field in asdict(given).items() if field is not None]


def _streams(options: WindowOptions, around: Surroundings) -> Streams:
    given = next(iter(around.input_fields.values()))
    fields = (*options.by, *BOUNDS, *options.compute)
    if options.keep:
        fields = (*given, *(name for name in BOUNDS if name not in given))
    return {"default": fields} | ({LATE: given} if options.time else {})


def _check_lengths(options: WindowOptions) -> Mistakes:
    size, slide = options.size, options.slide
    if options.gap is not None:
        for option in ("size", "slide", "zone"):
            if getattr(options, option) is not None:
                yield option, f"sessions, which `gap` asks for, have no `{option}`. Remove one."
    elif size is None:
        yield "size", "is missing. Add it, or `gap` for sessions."
    elif slide is not None and slide > size:
        yield "slide", "cannot exceed `size`: tuples between windows would be dropped."
    elif slide is not None and size / slide > _MOST_OVERLAP:
        yield "slide", f"puts each tuple in more than {_MOST_OVERLAP:,} windows. Raise it."
    elif options.zone is not None:
        yield from _check_zone(options.zone, size, slide or size)


def _check_zone(zone: str, size: float, slide: float) -> Mistakes:
    import zoneinfo  # Few need it, and the bolt imports this file.

    try:
        zoneinfo.ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        known = sorted(zoneinfo.available_timezones())
        fix = suggest(next((it for it in known if it.endswith(f"/{zone.title()}")), zone), known)
        if not known:
            fix = "This machine has no zones: `pip install tzdata`."
        elif not fix.endswith("?"):
            fix = "Give a name such as `Europe/Paris`."
        yield "zone", f"there is no time zone `{zone}`. {fix}"
    if size % DAY and (size % 1 or DAY % size):
        yield (
            "size",
            f"with `zone`, it must be whole days ({DAY} each), or seconds that divide one.",
        )
    elif size > _LONGEST_IN_A_ZONE:
        yield "size", "with `zone`, it is in seconds, and at most 100 years."
    elif slide != size and (slide % DAY or size % DAY):
        yield "slide", f"with `zone`, windows slide only by whole days ({DAY} each)."


def _likely_aggregate(name: str, given: str) -> str:
    aggregates = WindowAggregate.__struct_fields__
    fix = suggest(given, aggregates)
    if call := re.fullmatch(r"(\w+) ?\((.*)\)", given):
        if call[1] == "count" and call[2] in ("", "*"):
            return f"Write {{{name}: count}}."
        if call[1] in aggregates:
            return f"Write {{{name}: {{{call[1]}: {call[2]}}}}}."
        return f"Write it as in {{total: {{sum: FIELD}}}}. {suggest(call[1], aggregates)}"
    if name in aggregates and not fix.endswith(f"`{name}`?"):
        return f"Name the result first, as in {{total: {{{name}: {given}}}}}."
    return fix


def _check_compute(options: WindowOptions) -> Mistakes:
    aggregates = WindowAggregate.__struct_fields__
    if options.keep and options.compute:
        yield "keep", "gives whole tuples, so it cannot go with `compute`. Remove one."
    elif options.keep and len(_pairs(options.keep)) != 1:
        yield "keep", "must have `min` or `max` and its field, as in {max: FIELD}."
    elif not (options.keep or options.compute or options.by):
        yield "compute", "is missing. Add it, as in {n: count}, or `keep`."
    for name, given in options.compute.items():
        key = f"compute.{name}"
        if name in (*BOUNDS, *options.by):
            yield key, f"the window already emits a field `{name}`. Choose another name."
        if not isinstance(given, str):
            if len(_pairs(given)) != 1:
                yield key, "must have one aggregate and its field, as in {sum: FIELD}."
        elif given not in aggregates:
            yield key, f"there is no aggregate `{given}`. {_likely_aggregate(name, given)}"
        elif given != "count":
            yield key, f"`{given}` needs a field. Write {{{given}: FIELD}}."
    for name, uses in Counter(options.by).items():
        if uses > 1:
            yield "by", f"names `{name}` twice."
        if name in BOUNDS and not options.keep:
            yield "by", f"the window emits a field `{name}` of its own. Rename this one upstream."


def _check_inputs(options: WindowOptions, around: Surroundings) -> Mistakes:
    component = around.component
    wanted = [*(("by", field) for field in options.by), ("time", options.time)]
    for name, given in options.compute.items():
        wanted += [(f"compute.{name}", field) for _, field in _pairs(given)]
    wanted += [("keep", field) for _, field in _pairs(options.keep)] if options.keep else []
    for (source, _), fields in around.input_fields.items():
        for key, field in wanted:
            if field is not None and field not in fields:
                yield key, f"`{source}` emits no field `{field}`. {suggest(field, fields)}"
    differ = len({frozenset(it) for it in around.input_fields.values()}) > 1
    if differ and (options.time or options.keep):
        taker = "`keep` passes on" if options.keep else "the stream `late` takes"
        has = "; ".join(f"`{it[0]}` has {listing(its)}" for it, its in around.input_fields.items())
        yield "inputs", f"they must have the same fields, which {taker}: {has}."
    if fix := regrouping(component, options.by):
        why = f"with {component.tasks} tasks, a window would give several partial results"
        yield "inputs", f"{why}. {fix}"


def _check(options: WindowOptions, around: Surroundings) -> Mistakes:
    if around.component.streams:
        yield "fields", "a window names its own fields. Remove `fields` and `streams`."
    if around.component.dialect not in (None, "batch"):
        yield "dialect", "a window needs the batch dialect. Remove `dialect`."
    if options.lateness and not options.time:
        yield "lateness", "needs `time`, the field that holds each tuple's time."
    yield from _check_lengths(options)
    yield from _check_compute(options)
    yield from _check_inputs(options, around)


WINDOW = Connector(
    modules={"bolt": "anybolt.connectors.window.bolt"},
    options=WindowOptions,
    streams=_streams,
    check=_check,
    stateless=lambda options: True,
    uses_numpy=True,
    needs_state_to_restart=True,
    key_fields=lambda options, index: options.by,
    rescaler="anybolt.connectors.window.rescaling:rescaled",
)
