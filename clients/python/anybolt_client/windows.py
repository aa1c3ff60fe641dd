"""Tumbling and sliding windows. Tuples are folded into state and acked as they come."""

import math
import time
from collections.abc import Iterable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, Literal, NamedTuple

from anybolt_bridge.values import SCALARS
from anybolt_client._mutables import canonical_key
from anybolt_client.durable import DurableBolt
from anybolt_client.errors import EmitError, NeverRetry, reason_of
from anybolt_client.tuples import Inputs, Tuple
from anybolt_client.watermark import Watermark, as_time

# State keys. The Node client uses the same.
_PROGRESS = "anybolt.windows"
_VALUE = "anybolt.window"  # with the window's number and key
_KEY = "anybolt.key"  # likewise. It keeps a key such as True, which as a state key becomes 1
_COUNT = "anybolt.count"  # with the key

_LATE = "late"
# After a crash, replays come behind newer tuples. The watermark waits, lest they be late.
_RECOVERY_SECS = 5.0
_LONGEST_SLEEP_SECS = 1.0  # The clock may jump.
_MOST_WINDOWS = 2**53  # Past it, a float cannot tell one window from the next.
_MOST_OVERLAP = 10_000
_ROUNDING = 1e-9
_MISSING: Any = object()


class Window(NamedTuple):
    """It covers `start` up to, but not including, `end`."""

    key: Any
    start: float
    end: float
    value: Any
    partial: bool  # The run's end closed it early.


class WindowBolt(DurableBolt):
    """Override `fold` and `close_window`. The settings are read after `initialize`."""

    by: Literal["clock", "count", "time"] = "clock"
    size: float = 0
    slide: float | None = None
    time_field = "time"
    lateness: float = 0
    idle_secs: float = 60

    __closing = False
    __wakes_next = False

    def key_of(self, tup: Tuple) -> Any:
        return None

    def time_of(self, tup: Tuple) -> float | str:
        """A number, or ISO 8601 text."""
        found: float | str = tup[self.time_field]
        return found

    def initial(self) -> Any:
        """The value of a window that has no tuple yet."""
        return None

    def fold(self, value: Any, tup: Tuple) -> Any:
        """Return the window's new value."""
        self.abort_run(f"{type(self).__name__} must define `fold`")

    def close_window(self, window: Window) -> None:
        """The host takes what this emits together with the removal of the window."""
        self.abort_run(f"{type(self).__name__} must define `close_window`")

    def process_late(self, tup: Tuple) -> None:
        self.emit(tup.values, _LATE, [tup])

    def process(self, tup: Tuple) -> None:
        if not self.__wakes_next:
            self.__wakes_next = True
            self.call_later(0, self.__wake)
        if self.by == "time":
            self.__place_by_time(tup)
        elif self.by == "count":
            self.__place_by_count(tup)
        else:
            self.__fold_into(self.__advance_clock(), self.key_of(tup), tup)

    def emit(
        self,
        values: Sequence[Any],
        stream: str | None = None,
        anchors: Inputs | None = None,
        direct_task: int | None = None,
        need_task_ids: bool = False,
        tup_id: Any = None,
    ) -> list[int] | None:
        if not self.__closing:
            return super().emit(values, stream, anchors, direct_task, need_task_ids, tup_id)
        if anchors or need_task_ids or tup_id is not None:
            raise EmitError("an emit in `close_window` takes only `stream` and `direct_task`")
        self.emit_durably(values, stream, direct_task)
        return None

    def emit_columns(self, *arguments: Any, **options: Any) -> None:
        if self.__closing:
            raise EmitError("in `close_window`, use `emit` for each row")
        super().emit_columns(*arguments, **options)

    def _after_initialize(self) -> None:
        self.__state = state = self._anybolt.state
        self.__grid = _Grid(self.by, self.size, self.size if self.slide is None else self.slide)
        self.__saved = saved = state.get(_PROGRESS, {}).copy()
        if mistake := self.__mistake(saved.get("grid")):
            self.abort_run(f"{type(self).__name__}: {mistake}")
        self.__watermark = Watermark(self.context, self.idle_secs)
        for *source, latest in saved.get("latest", ()):
            if tuple(source) in self.__watermark.latest:
                self.__watermark.latest[tuple(source)] = latest
        self.__first_open: float = saved.get("first_open", -math.inf)
        self.__held_until = time.monotonic() + _RECOVERY_SECS if saved.get("running") else 0.0
        self.__now = 0.0
        # Indexes into state. They may name a window that is not there, if its call was undone.
        self.__open: dict[int, dict[Any, None]] = {}
        self.__full: list[tuple[int, Any]] = []
        for number, key in _windows_in(state):
            if self.by == "count":
                self.__full.append((number, key))
            else:
                self.__open.setdefault(number, {})[key] = None
        self.__full.sort(key=lambda window: window[0])
        self.__wake()

    def __mistake(self, stored: list[Any] | None) -> str | None:
        if mistake := _mistake_in(self.__grid, self.lateness, self.idle_secs):
            return mistake
        if stored and stored != list(self.__grid):
            return (
                f"its stored windows have `by`, `size` and `slide` {stored}. Change them back, "
                "or rename the component, or discard all state with --fresh"
            )
        late = self.context["stream->outputfields"].get(_LATE)
        sources = self.context["source->stream->grouping"] if self.by == "time" else {}
        for source, streams in sources.items():
            for stream in streams:
                fields = self.context["source->stream->fields"][source][stream]
                if self.time_field not in fields and not self._overrides(WindowBolt.time_of):
                    return f"`time_field` is {self.time_field!r}, but {source} has {fields}"
                if len(late or ()) != len(fields) and not self._overrides(WindowBolt.process_late):
                    return f"late tuples need a stream: add `{_LATE}: {fields}` under `streams`"
        return None

    def __place_by_time(self, tup: Tuple) -> None:
        at, now = as_time(self.time_of(tup)), time.monotonic()
        numbers = self.__grid.covering(at)
        if numbers.start < self.__first_open:
            self.process_late(tup)
        else:
            self.__fold_into(numbers, self.key_of(tup), tup)
        self.__watermark.observe(tup.component, tup.stream, tup.task, at, now)
        if now >= self.__held_until:
            self.__advance_time()

    def __place_by_count(self, tup: Tuple) -> None:
        key, state, grid = self.key_of(tup), self.__state, self.__grid
        position = state.get((_COUNT, key), 0)
        numbers = [
            number
            for number in grid.covering(position)
            if number * grid.slide == position or (_VALUE, number, key) in state
        ]
        self.__fold_into(numbers, key, tup)
        state[_COUNT, key] = position + 1
        if grid.bounds(numbers[0])[1] == position + 1:
            self.__full.append((numbers[0], canonical_key(key)))

    def __fold_into(self, numbers: Sequence[int], key: Any, tup: Tuple) -> None:
        state = self.__state
        plain = type(key) is str or type(key) is int or key is None
        name = key if plain else canonical_key(key)
        values = tup.values
        can_be_shared = len(numbers) > 1 and not SCALARS.issuperset(map(type, values))
        for number in numbers:
            value = state.get((_VALUE, number, name), _MISSING)
            if value is _MISSING:
                value = self.initial()
                if not plain:
                    state[_KEY, number, name] = key
                if self.by != "count":
                    self.__open.setdefault(number, {})[name] = None
            if can_be_shared:
                # `fold` may keep or change the tuple's lists and maps, so each window gets a copy.
                tup.values = values if type(value) in (int, float) else deepcopy(values)
            folded = self.fold(value, tup)
            if folded is None and value is not None:
                raise NeverRetry("`fold` must return the window's value, and it returned None")
            state[_VALUE, number, name] = folded
        tup.values = values

    def __advance_clock(self) -> range:
        self.__now = max(self.__now, time.time())
        numbers = self.__grid.covering(self.__now)
        self.__first_open = numbers.start
        return numbers

    def __advance_time(self) -> None:
        if (reached := self.__watermark.time) > -math.inf:
            first = self.__grid.covering(reached - self.lateness).start
            self.__first_open = max(self.__first_open, first)

    def __wake(self) -> None:
        self.__wakes_next = False
        holding = self.by == "time" and time.monotonic() < self.__held_until
        if self.by == "clock":
            self.__advance_clock()
        elif self.by == "time" and not holding:
            self.__advance_time()
        self.__save(running=True)
        full, self.__full = self.__full, []
        for number, key in dict.fromkeys(full):
            if self.__has_ended(number, key):
                self.__defer(self.__close, number, key, early=False)
        for number in sorted(number for number in self.__open if number < self.__first_open):
            for key in self.__open.pop(number):
                self.__defer(self.__close, number, key, early=False)
        if holding:
            self.call_later(self.__held_until - time.monotonic(), self.__wake)
        elif self.by == "clock" and self.__open:
            secs = self.__grid.bounds(min(self.__open))[1] - time.time()
            self.call_later(min(secs, _LONGEST_SLEEP_SECS), self.__wake)

    def _before_cleanup(self) -> None:
        self.__held_until = 0.0
        self.__wake()
        if self.input_ended or not self._anybolt.runner.session.has_state:
            self.__defer(self.__close_the_rest)
        self.__defer(self.__save, running=False)

    def __close_the_rest(self) -> None:
        state, slide = self.__state, self.__grid.slide
        rest = sorted(_windows_in(state), key=lambda it: it[0])
        rest = [(number, key) for number, key in rest if not self.__has_ended(number, key)]
        for number, key in rest:
            self.__defer(self.__close, number, key, early=True)
            # A later run must not open these windows again.
            if self.by == "count":
                state[_COUNT, key] = -(-state[_COUNT, key] // slide) * slide
            else:
                self.__first_open = number + 1

    def __has_ended(self, number: int, key: Any) -> bool:
        if self.by == "count":
            return bool(self.__state.get((_COUNT, key), 0) >= self.__grid.bounds(number)[1])
        return number < self.__first_open

    def __save(self, running: bool) -> None:
        progress: dict[str, Any] = {"grid": list(self.__grid)}
        if self.by == "time":
            latest = self.__watermark.latest.items()
            progress["latest"] = [[*source, at] for source, at in latest if at > -math.inf]
            progress["running"] = running
            if self.__first_open > -math.inf:
                progress["first_open"] = self.__first_open
        if progress != self.__saved:
            self.__saved = progress
            self.__state[_PROGRESS] = progress.copy()

    def __defer(self, function: Any, *arguments: Any, **options: Any) -> None:
        """Each window closes in a call of its own, so that an error undoes no other."""
        self._anybolt.runner.defer(self._anybolt, partial(function, *arguments, **options), ())

    def __close(self, number: int, key: Any, early: bool) -> None:
        if (_VALUE, number, key) not in self.__state:
            return
        self.__closing = True
        try:
            self.close_window(self.__window(number, key, early))
        except Exception as error:
            self.__defer(self.__reject, number, key, f"close_window failed: {reason_of(error)}")
            raise
        finally:
            self.__closing = False
        self.__forget(number, key)

    def __reject(self, number: int, key: Any, reason: str) -> None:
        task, values = self._anybolt, self.__window(number, key, False)[:-1]
        task.runner.emitters[task].reject(values, reason)
        self.__forget(number, key)

    def __window(self, number: int, key: Any, early: bool) -> Window:
        start, end = self.__grid.bounds(number)
        given = self.__state.get((_KEY, number, key), key)
        return Window(given, start, end, self.__state[_VALUE, number, key], early)

    def __forget(self, number: int, key: Any) -> None:
        for name in (_VALUE, _KEY):
            if (name, number, key) in self.__state:
                del self.__state[name, number, key]


class _Grid(NamedTuple):
    """Window number n covers n * slide up to n * slide + size."""

    by: str
    size: float
    slide: float

    def bounds(self, number: int) -> tuple[float, float]:
        return number * self.slide, number * self.slide + self.size

    def covering(self, at: float) -> range:
        """The windows that hold this moment. All before them have ended by then."""
        last = math.floor(at / self.slide)
        if abs(last) >= _MOST_WINDOWS:
            raise NeverRetry(f"the time {at} is out of range")
        overlap = self.size / self.slide
        if abs(overlap - round(overlap)) < _ROUNDING:
            return range(last - round(overlap) + 1, last + 1)
        return range(min(math.floor((at - self.size) / self.slide) + 1, last), last + 1)


def _windows_in(state: Iterable[Any]) -> list[tuple[Any, ...]]:
    """The number and the key of each."""
    return [name[1:] for name in state if type(name) is tuple and name[:1] == (_VALUE,)]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and value == value


def _mistake_in(grid: _Grid, lateness: float, idle_secs: float) -> str | None:
    by, size, slide = grid
    if by not in ("clock", "count", "time"):
        return f'`by` must be "clock", "count" or "time", not {by!r}'
    for name, value in (("size", size), ("slide", slide)):
        if not (_is_number(value) and 0 < value < math.inf):
            return f"`{name}` must be a positive number, not {value!r}"
        if by == "count" and type(value) is not int:
            return f"`{name}` counts tuples, so it must be a whole number, not {value!r}"
    if slide > size:
        return "`slide` cannot exceed `size`: tuples between windows would be dropped"
    if size / slide > _MOST_OVERLAP:
        return f"`size` can be at most {_MOST_OVERLAP} times `slide`"
    if not (_is_number(lateness) and 0 <= lateness < math.inf):
        return f"`lateness` must be a number from 0, not {lateness!r}"
    if lateness and by != "time":
        return '`lateness` needs `by` to be "time"'
    if not (_is_number(idle_secs) and idle_secs > 0):
        return f"`idle_secs` must be a positive number, not {idle_secs!r}"
    return None
