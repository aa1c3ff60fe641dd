"""What passes between host and client, in one form for every dialect."""

from dataclasses import dataclass, field
from typing import Any, Literal


def _listed(**details: Any) -> str:
    given = [f"{name} {value!r}" for name, value in details.items() if value is not None]
    return f" ({', '.join(given)})" if given else ""


@dataclass(slots=True)
class Emit:
    """One row. `id` is a spout's id or, in the batch dialect, a serial."""

    stream: str
    values: list[Any]
    anchors: list[Any]
    id: Any = None
    direct: int | None = None
    wants_task_ids: bool = False
    reject: str | None = None
    task: int | None = None
    origin: str | None = None
    answered_with: list[int] | None = None

    @property
    def value(self) -> Any:
        """The test program's streams have one field. A rejected row may have any number."""
        return self.values[0] if len(self.values) == 1 else self.values

    def __repr__(self) -> str:
        details = _listed(
            id=self.id, task=self.direct, reject=self.reject, by=self.task, origin=self.origin
        )
        return f"an emit of {self.values!r} on {self.stream!r}{details}"


@dataclass(slots=True)
class Verdict:
    verb: Literal["ack", "fail", "extend"]
    id: Any
    reason: str | None = None
    kind: str | None = None
    alone: bool | None = None
    inferred: bool | None = None

    @property
    def is_blameless(self) -> bool:
        """A fail that asks only for the tuple to come again."""
        return self.verb == "fail" and self.kind in (None, "retry") and not self.alone

    def __repr__(self) -> str:
        why = _listed(reason=self.reason, kind=self.kind, alone=self.alone, inferred=self.inferred)
        return f"`{self.verb}` for {self.id!r}{why}"


@dataclass(slots=True)
class Sync:
    count: int = 1


@dataclass(slots=True)
class Log:
    text: str
    level: int
    task: int | None = None


@dataclass(slots=True)
class Error:
    text: str
    task: int | None = None


@dataclass(slots=True)
class Metric:
    name: str
    params: Any
    task: int | None = None


@dataclass(slots=True)
class State:
    keys: list[Any] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    expires: list[float | None] | None = None
    deleted: list[Any] = field(default_factory=list)
    task: int | None = None


@dataclass(slots=True)
class Step:
    """`held` is the state changes and unanchored emits that it ends. The ledger fills that in."""

    inputs: list[Any] = field(default_factory=list)
    notify: bool = False
    held: list[Emit | State] = field(default_factory=list, repr=False)

    @property
    def emits(self) -> list[Emit]:
        return [event for event in self.held if isinstance(event, Emit)]

    @property
    def changes(self) -> list[State]:
        return [event for event in self.held if isinstance(event, State)]


@dataclass(slots=True)
class Done:
    task: int | None = None


@dataclass(slots=True)
class Wake:
    task: int


@dataclass(slots=True)
class Timing:
    lateness: float | None
    idle_secs: float
    in_order: bool


@dataclass(slots=True)
class Times:
    times: dict[int, float]  # by serial
    late: int


@dataclass(slots=True)
class Floor:
    task: int
    time: float


@dataclass(slots=True)
class Origins:
    task: int
    opened: list[str]
    ended: list[str]


@dataclass(slots=True)
class CaughtUp:
    task: int
    id: int


TimeEvent = Timing | Times | Floor | Origins | CaughtUp
Event = Emit | Verdict | Sync | Log | Error | Metric | State | Step | Done | Wake | TimeEvent


@dataclass(slots=True)
class Input:
    """A tuple that the bolt was sent. `id` is its id or its serial."""

    id: str | int
    stream: str
    values: list[Any]
    verdict: Verdict | None = None

    @property
    def is_signal(self) -> bool:
        """It only stands for a message that the batch dialect gives no serial."""
        return self.stream in ("__heartbeat", "__tick", "__flush", "__cleanup")

    @property
    def is_acked(self) -> bool:
        return self.verdict is not None and self.verdict.verb == "ack"


@dataclass(slots=True)
class Outgoing:
    """A message from the host, the tuples in it, and its name if it asks for a sync."""

    message: Any
    inputs: list[Input] = field(default_factory=list)
    request: str | None = None
