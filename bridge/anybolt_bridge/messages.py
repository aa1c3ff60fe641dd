"""What a host and a client say to each other, whatever the dialect.

These are the batch dialect's messages. The classic dialects are translated to and from them.
"""

from array import array
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from anybolt_bridge import interleaved
from anybolt_bridge.columns import Column, Rows

MAX_ROWS = 16_000_000
INFO = 2
_LONGEST = 1e300  # keeps infinity out

FailKind = Literal["retry", "never", "unavailable"]
Serial = Annotated[int, Meta(ge=0, le=1 << 62)]
Ranges = list[Serial]  # start, stop, start, stop, ...


class Message(Struct, tag=str.lower, omit_defaults=True, gc=False):
    pass


# Either way


class Ack(Message):
    ranges: Ranges


class Fail(Message):
    ranges: Ranges
    reason: str | None = None
    kind: FailKind = "retry"
    alone: bool = False
    inferred: bool = False  # the kind is a client's guess, from the type of an error


class State(Message):
    task: int
    keys: Column
    values: Column
    expires: Column | None = None
    deleted: Column | None = None


# From the host


class Start(Message):
    pass


class Tuples(Message):
    task: int
    comp: str
    stream: str
    source: int
    first: int
    count: int
    columns: list[Column]
    number: int | None = None  # these two are for an exact sink
    after: int | None = None
    origin: int | None = None  # equal for tuples of one origin, above a window


class Tick(Message):
    seconds: float


class Flush(Message):
    pass


class Cleanup(Message):
    finished: bool = False


class Activate(Message):
    pass


class Deactivate(Message):
    pass


class Heartbeat(Message):
    pass


class Next(Message):
    task: int
    count: int


class Saved(Message):
    count: int


class Watermark(Message):
    time: float
    latest: float  # the greatest time that the component has had, suspects aside


class ListOrigins(Message, tag="list_origins"):
    pass


class CatchUp(Message, tag="catch_up"):
    task: int
    id: int
    origins: list[str]


class Behind(Message):
    task: int
    origins: list[str]  # the one that is furthest behind first


class TaskIds(Message, tag="task_ids"):
    tasks: list[int]


# From the client


class Sync(Message):
    count: Serial


class Emit(Message):
    task: int
    stream: str
    count: Annotated[int, Meta(ge=1, le=MAX_ROWS)]
    columns: list[Column]
    base: Serial | None = None
    parents: bytes | None = None
    sizes: bytes | None = None
    repeats: bytes | None = None
    first: Serial | None = None
    reject: str | None = None
    direct: bytes | None = None
    need_task_ids: bool = False
    origin: str | None = None
    # The bridge sets these two.
    size: int = 0
    refused: dict[int, str] | None = None  # rows that must not be delivered, and why


class Extend(Message):
    ranges: Ranges


class Step(Message):
    inputs: Ranges = []
    notify: bool = False


class Done(Message):
    task: int


class Wake(Message):
    """The spout has something for its next turn."""

    task: int


class Timing(Message):
    """The bolt is a window or a join. Without `lateness`, it does not go by event time."""

    lateness: Annotated[float, Meta(ge=0, le=_LONGEST)] | None = None
    idle_secs: Annotated[float, Meta(gt=0)] = 60
    in_order: bool = True  # its results come in the order of their times


class Times(Message):
    ranges: Ranges
    times: bytes  # f64s, one for each serial
    late: Serial = 0


class Floor(Message):
    task: int
    time: float  # no later result of the task is for a time before this


class Origins(Message):
    task: int
    opened: list[str] = []
    ended: list[str] = []


class CaughtUp(Message, tag="caught_up"):
    task: int
    id: int


class Log(Message):
    task: int
    msg: str
    level: int = INFO


class Error(Message):
    task: int
    msg: str


class Metrics(Message):
    task: int
    name: str
    params: Any = None


# From the bridge itself


class Greeted(Message):
    """The client has answered the handshake."""

    dialect: str
    extended: bool  # it accepted the offer
    steps: bool = False  # it marks its steps
    exact: bool = False  # it is an exact sink
    origins: bool = False  # it is a spout that names its origins


class Question(Message):
    """Which tasks get these rows? The client may be waiting. They come again in an `Emit`."""

    rows: Emit  # its anchors and serials may be left out


class Oddity(Message):
    """The client broke the protocol in a way that loses no data. It is only logged."""

    what: str
    detail: str
    rule: str


SpoutRequest = Activate | Deactivate | Next | Ack | Fail | Saved
TimeRequest = Watermark | ListOrigins | CatchUp | Behind
Request = Start | Tuples | Tick | Flush | Cleanup | Heartbeat | SpoutRequest | TimeRequest
Command = Request | State | TaskIds
TimeMessage = Timing | Times | Floor | Origins | CaughtUp
Note = Log | Error | Metrics
ClientMessage = Sync | Emit | Ack | Fail | Extend | State | Step | Done | Wake | Note | TimeMessage
Event = ClientMessage | Greeted | Question | Oddity


def add_to_ranges(ranges: list[int], serial: int) -> None:
    if ranges and ranges[-1] == serial:
        ranges[-1] = serial + 1
    else:
        ranges += (serial, serial + 1)


def set_anchors(emit: Emit, parents: list[int], sizes: list[int], repeats: list[int]) -> None:
    """`parents` are serials, within a u32 of each other. What is the default is left out."""
    base = emit.base = min(parents, default=None)
    emit.parents = emit.sizes = emit.repeats = None
    if base is None:
        return
    if parents != list(range(base, base + len(parents))):
        emit.parents = array("I", [serial - base for serial in parents]).tobytes()
    if sizes.count(1) != len(sizes):
        emit.sizes = array("I", sizes).tobytes()
    if repeats.count(1) != len(repeats):
        emit.repeats = array("I", repeats).tobytes()


def part_of(tuples: Tuples, stream: str, start: int, rows: Rows) -> Tuples:
    first = tuples.first + start
    part = replace(tuples, stream=stream, first=first, count=rows.count, columns=rows.columns)
    if tuples.number is not None and start:
        part.number, part.after = tuples.number + start, tuples.number + start - 1
    return part


def runs_of(tuples: Tuples) -> Iterator[Tuples]:
    """The same tuples, with none interleaved."""
    for run in interleaved.runs(tuples.stream, Rows(tuples.count, tuples.columns, 0)):
        yield part_of(tuples, *run)


def serials_in(ranges: list[int]) -> list[int]:
    return [serial for pair in zip(ranges[::2], ranges[1::2]) for serial in range(*pair)]
