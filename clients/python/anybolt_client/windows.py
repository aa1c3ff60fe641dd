"""Tumbling and sliding windows. Tuples are folded into state and acked as they come."""

import math
import time
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Literal, NamedTuple

from anybolt_bridge.values import SCALARS
from anybolt_client._mutables import CANONICAL, canonical_key, copy_of
from anybolt_client._window_settings import field_outside_key, inputs_in, mistake_in
from anybolt_client.errors import EmitError, NeverRetry, reason_of
from anybolt_client.grid import Grid
from anybolt_client.timed import LATE, TimedBolt, late_reason
from anybolt_client.times import EXACT_IN_A_FLOAT, as_time, rounded_down
from anybolt_client.tuples import Inputs, Tuple

# State keys. The Node client uses the same.
_PROGRESS = "anybolt.windows"
_VALUE = "anybolt.window"  # with the window's number and key
_KEY = "anybolt.key"  # likewise. It keeps a key such as True, which as a state key becomes 1
_COUNT = "anybolt.count"  # with the key

_LONGEST_SLEEP_SECS = 1.0  # The clock may jump.
_MISSING: Any = object()


class Window(NamedTuple):
    """It covers `start` up to, but not including, `end`."""

    key: Any
    start: float
    end: float
    value: Any
    partial: bool  # The run's end closed it early.


class WindowBolt(TimedBolt):
    """Override `fold` and `close_window`. The settings are read after `initialize`."""

    by: Literal["clock", "count", "time"] = "clock"
    size: float = 0
    slide: float | None = None
    time_field = "time"
    lateness: float = 0
    idle_secs: float = 60

    __closing = False
    __wakes_next = False
    __first_open: float
    __latest: float

    def key_of(self, tup: Tuple) -> Any:
        return None

    def time_of(self, tup: Tuple) -> float | str | datetime:
        """A number, digits, ISO 8601 text, or a `datetime`. With no offset it is in UTC."""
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
        if self.late_is_read():
            self.emit(tup.values, LATE, [tup])
        else:
            self.fail(tup, late_reason(self.__grid.end(int(self.__first_open) - 1)), "never")

    def process(self, tup: Tuple) -> None:
        if self.__unchecked:
            self.__check_grouping(tup)
        if self.by == "time":
            self.__place_by_time(tup)
            return
        if not self.__wakes_next:
            self.__wakes_next = True
            self.call_later(0, self.__wake)
        if self.by == "count":
            self.__place_by_count(tup)
        else:
            self.__fold_into(self.__advance_clock(), self.key_of(tup), tup)

    def process_watermark(self, watermark: float, latest: float) -> float:
        self.__latest = max(self.__latest, latest)
        if watermark > -math.inf:
            self.__first_open = max(self.__first_open, self.__grid.first_open_at(watermark))
        self.__wake()
        return self.__floor()

    def __floor(self) -> float:
        first = self.__first_open
        return first if first == -math.inf else rounded_down(self.__grid.start(int(first)))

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
        self.__seal, self.__times = self._anybolt.journal.seal, self._anybolt.runner.outbox.times
        slide = self.size if self.slide is None else self.slide
        self.__saved = saved = copy_of(state.get(_PROGRESS, {}))
        if mistake := self.__mistake(slide, saved.get("grid")) or self.__mistake_in_inputs():
            self.abort_run(f"{type(self).__name__}: {mistake}")
        lateness = self.lateness if self.by == "time" else None
        self.declare_timing(lateness, self.idle_secs, in_order=slide == self.size)
        self.__grid = Grid(self.size, slide)
        self.__first_open = saved.get("first_open", -math.inf)
        self.__latest = _latest_of(saved.get("latest", ()))
        self.__now = 0.0
        # The last tuple's windows, and the times that have the same ones.
        self.__numbers, self.__pane_start, self.__pane_end = range(0), math.inf, -math.inf
        self.__unchecked = {
            (it.source, it.stream): it.grouping["fields"]
            for it in inputs_in(self.context)
            if it.grouping.get("fields") and self.__is_keyed_and_spread()
        }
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

    def __mistake(self, slide: float, stored: list[Any] | None) -> str | None:
        if mistake := mistake_in(self.by, self.size, slide, self.lateness, self.idle_secs):
            return mistake
        if stored and stored != [self.by, self.size, slide]:
            return (
                f"its stored windows have `by`, `size` and `slide` {stored}. Change them back, "
                "or have it start empty with `anybolt state reset FILE COMPONENT`, "
                "or discard all state with --fresh. Output that is already written stays"
            )
        return None

    def __mistake_in_inputs(self) -> str | None:
        late = self.context["stream->outputfields"].get(LATE, ())
        emits_late = self.late_is_read() and not self._overrides(WindowBolt.process_late)
        for it in inputs_in(self.context):
            if it.goes_to_any_task and self.__is_keyed_and_spread():
                return _ungrouped(it.source, "may go to any of its tasks")
            if self.by != "time":
                continue
            if self.time_field not in it.fields and not self._overrides(WindowBolt.time_of):
                return f"`time_field` is {self.time_field!r}, but {it.source} has {it.fields}"
            if emits_late and len(late) != len(it.fields):
                return f"late tuples need their input's fields: make it `{LATE}: {it.fields}`"
        return None

    def __is_keyed_and_spread(self) -> bool:
        """A component's tasks have consecutive ids."""
        beside = (self.context["task->component"].get(str(self.task_id + by)) for by in (-1, 1))
        return self.component_name in beside and self._overrides(WindowBolt.key_of)

    def __check_grouping(self, tup: Tuple) -> None:
        if fields := self.__unchecked.get(sender := (tup.component, tup.stream)):
            if field := field_outside_key(self.key_of, tup, fields):
                why = _ungrouped(
                    tup.component, f"are grouped by {field!r}, which is not in the key"
                )
                self.abort_run(f"{type(self).__name__}: {why}")
            del self.__unchecked[sender]

    def __place_by_time(self, tup: Tuple) -> None:
        at = self.time_of(tup)
        if type(at) is not int and type(at) is not float:
            at = as_time(at)
        if not self.__pane_start <= at < self.__pane_end:
            self.__numbers = self.__grid.covering(as_time(at))
            self.__pane_start, self.__pane_end = self.__grid.pane(self.__numbers)
        if abs(at) > EXACT_IN_A_FLOAT:
            at = rounded_down(at)
        arrival = tup._arrival  # noqa: SLF001
        report = (arrival.ids[tup._index], at) if arrival else ()  # noqa: SLF001
        if self.__numbers.start >= self.__first_open:
            self.__fold_into(self.__numbers, self.key_of(tup), tup)
            self.__times.pairs += report
            return
        with self._anybolt.runner.sender.lock:  # The count must leave with the time.
            self.__times.pairs += report
            self.__times.count_late(len(report) // 2)
        self.process_late(tup)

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
        if grid.end(numbers[0]) == position + 1:
            self.__full.append((numbers[0], canonical_key(key)))

    def __fold_into(self, numbers: Sequence[int], key: Any, tup: Tuple) -> None:
        state = self.__state
        plain = type(key) in CANONICAL
        name = key if plain else canonical_key(key)
        values = tup.values
        can_be_shared = len(numbers) > 1 and not SCALARS.issuperset(map(type, values))
        for number in numbers:
            value = state.get(slot := (_VALUE, number, name), _MISSING)
            if value is _MISSING:
                value = self.initial()
                if not plain:
                    state[_KEY, number, name] = key
                if self.by != "count":
                    self.__open.setdefault(number, {})[name] = None
            if can_be_shared:
                # `fold` may keep or change the tuple's lists and maps, so each window gets a copy.
                tup.values = type(values)(map(copy_of, values))
            folded = self.fold(value, tup)
            if folded is None and value is not None:
                raise NeverRetry("`fold` must return the window's value, and it returned None")
            self.__seal(slot, folded)
        tup.values = values

    def __advance_clock(self) -> range:
        self.__now = max(self.__now, time.time())
        numbers = self.__grid.covering(self.__now)
        self.__first_open = numbers.start
        return numbers

    def __wake(self) -> None:
        self.__wakes_next = False
        if self.by == "clock":
            self.__advance_clock()
        self.__save()
        full, self.__full = self.__full, []
        for number, key in dict.fromkeys(full):
            if self.__has_ended(number, key):
                self.call_next(partial(self.__close, number, key, early=False))
        for number in sorted(number for number in self.__open if number < self.__first_open):
            for key in self.__open.pop(number):
                self.call_next(partial(self.__close, number, key, early=False))
        if self.by == "clock" and self.__open:
            secs = self.__grid.end(min(self.__open)) - time.time()
            self.call_later(min(secs, _LONGEST_SLEEP_SECS), self.__wake)

    def _before_cleanup(self) -> None:
        self.__wake()
        if self.input_ended or not self._anybolt.runner.session.has_state:
            self.call_next(self.__close_the_rest)

    def __close_the_rest(self) -> None:
        state, slide = self.__state, self.__grid.slide
        rest = sorted(_windows_in(state), key=lambda it: it[0])
        rest = [(number, key) for number, key in rest if not self.__has_ended(number, key)]
        # A later run must not open these windows again, but for an outlier's.
        if self.__latest > -math.inf:
            self.__first_open = max(self.__first_open, self.__grid.covering(self.__latest).stop)
        for number, key in rest:
            self.call_next(partial(self.__close, number, key, early=True))
            if self.by == "count":
                state[_COUNT, key] = -(-state[_COUNT, key] // slide) * slide
            elif number == self.__first_open and self.__floor() <= self.__latest:
                self.__first_open += 1  # `latest` was rounded down, out of this window.
        self.__save()

    def __has_ended(self, number: int, key: Any) -> bool:
        if self.by == "count":
            return bool(self.__state.get((_COUNT, key), 0) >= self.__grid.end(number))
        return number < self.__first_open

    def __save(self) -> None:
        progress = self.__saved | {"grid": [self.by, self.__grid.size, self.__grid.slide]}
        if self.by == "time" and self.__first_open > -math.inf:
            progress["first_open"] = self.__first_open
        if progress != self.__saved:
            self.__saved = progress
            self.__seal(_PROGRESS, progress)

    def __close(self, number: int, key: Any, early: bool) -> None:
        """Each window closes in a call of its own, so that an error undoes no other."""
        if (window := self.__take(number, key, early)) is None:
            return
        self.__closing = True
        try:
            self.close_window(window)
        except Exception as error:
            reason = f"close_window failed: {reason_of(error)}"
            self.call_next(partial(self.__reject, number, key, reason))
            raise
        finally:
            self.__closing = False

    def __reject(self, number: int, key: Any, reason: str) -> None:
        if window := self.__take(number, key, early=False):
            self._anybolt_emitter.reject(window[:-1], reason)

    def __take(self, number: int, key: Any, early: bool) -> Window | None:
        """Remove a window from state, if it is there."""
        state = self.__state
        if (value := state.pop((_VALUE, number, key), _MISSING)) is _MISSING:
            return None
        return Window(
            state.pop((_KEY, number, key), key), *self.__grid.bounds(number), value, early
        )


def _ungrouped(source: str, fate: str) -> str:
    return (
        f"the tuples from {source} {fate}, so one key would get several partial results. "
        "Give that input `grouping: fields`, `by` the fields that `key_of` returns"
    )


def _latest_of(sources: Iterable[list[Any]]) -> float:
    """State format 1 has the latest time from each upstream task, which the host never heard."""
    times: list[float] = [source[-1] for source in sources]
    believable = 2 * max(time.time(), min(times, default=0))
    return max((at for at in times if at <= believable), default=-math.inf)


def _windows_in(state: Iterable[Any]) -> list[tuple[Any, ...]]:
    """The number and the key of each."""
    return [name[1:] for name in state if type(name) is tuple and name[:1] == (_VALUE,)]
