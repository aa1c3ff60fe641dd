"""What every dialect can do, and the checks that they share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

import msgspec

from anybolt_bridge.errors import BadValueError
from anybolt_bridge.values import MAX_DEPTH, ExtType, check_depth
from anybolt_spec.errors import Violation
from anybolt_spec.events import Emit, Event, Outgoing, State
from anybolt_spec.text import shown

Level = Annotated[int, msgspec.Meta(ge=0, le=4)]
Positive = Annotated[int, msgspec.Meta(ge=1)]
Kind = Literal["retry", "never", "unavailable"]

SYSTEM_TASK = -1


class Wire(ABC):
    @abstractmethod
    def encode(self, message: Any) -> bytes: ...

    @abstractmethod
    def take(self, unread: bytearray) -> tuple[dict[str, Any], str] | None:
        """Remove the first message if it is whole. Return it, and its text for the transcript."""

    @abstractmethod
    def decode(self, message: dict[str, Any]) -> Iterator[Event]: ...

    @abstractmethod
    def describe(self, message: Any, encoded: bytes) -> str: ...

    @abstractmethod
    def tuples(
        self, rows: list[list[Any]], component: str, stream: str, source: int, task: int
    ) -> list[Outgoing]: ...

    @abstractmethod
    def number(self, delivery: list[Outgoing], number: int, after: int) -> None:
        """Number what one call of `tuples` gave, for an exact sink."""

    @abstractmethod
    def signal(self, name: str) -> Outgoing:
        """A bolt's heartbeat, tick, flush or cleanup."""

    @abstractmethod
    def command(self, name: str) -> Outgoing:
        """`start`, or a spout's activate, deactivate or cleanup."""

    @abstractmethod
    def next(self, task: int, count: int) -> Outgoing: ...

    @abstractmethod
    def verdict(self, verb: str, emit: Emit, reason: str | None) -> Outgoing: ...

    @abstractmethod
    def saved(self, count: int) -> Outgoing: ...

    @abstractmethod
    def task_ids(self, tasks: list[int]) -> Outgoing: ...

    @abstractmethod
    def state(self, state: State, task: int) -> Outgoing: ...


def shaped(message: Any, shape: Any, rule: str = "M1") -> Any:
    """The message as one of the shapes, if its keys have the types that SPEC.md shows."""
    try:
        return msgspec.convert(message, shape, builtin_types=(bytes,))
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        came = f"{shown(message)}: {error}"
        raise Violation(rule, "a message as SPEC.md shows it", came) from None


def given(value: Any) -> Any:
    return None if value is msgspec.UNSET else value


def as_map(message: Any) -> dict[str, Any]:
    if not isinstance(message, dict):
        raise Violation("F1", "a message, which is a map", shown(message))
    check_nesting(message.values(), -1)
    return message


def check_nesting(values: Iterable[Any], depth: int = 0) -> None:
    try:
        check_depth(values, depth)
    except BadValueError:
        raise Violation(
            "F1", f"values that nest at most {MAX_DEPTH} deep", "a deeper one"
        ) from None


def checked_state(state: State) -> State:
    lengths = {len(part) for part in (state.keys, state.values, state.expires) if part is not None}
    if len(lengths) > 1:
        raise Violation("M1", "`keys`, `values` and `expires` of one length", shown(state))
    if not _is_key([*state.keys, *state.deleted]):
        raise Violation("M1", "keys with no map or custom type in them", shown(state))
    return state


def _is_key(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_key, value))
    return not isinstance(value, dict | ExtType)
