"""The built-in bolt `join`."""

import heapq
import math
import time
from bisect import bisect_left, insort
from collections import deque
from itertools import count
from typing import Any

import msgspec

from anybolt.connectors.handshake import options_in
from anybolt.connectors.join.spec import SIDES, UNMATCHED, JoinOptions, Side
from anybolt_client import DurableBolt, Tuple, Watermark, as_time, canonical_key

# Keys in state.
_ROW = "anybolt.join.row"  # with a serial: [side, time, key, {field: value}]
_ALONE = "anybolt.join.alone"  # with a serial: that row has had no partner yet
_OPTIONS = "anybolt.join"  # the inputs, keys and times that the rows were stored under

_SHORTEST_SLEEP_SECS = 0.05

Place = tuple[float, int]  # a row's time and serial


class Join(DurableBolt):
    """Rows wait in state. The indexes may list missing rows, since a failed call is rolled back."""

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._options = options = options_in(conf, JoinOptions)
        self._sides = [
            Side(source, stream, context["source->stream->fields"][source][stream])
            for source, streams in context["source->stream->grouping"].items()
            for stream in streams
        ]
        self._others = [side.beside(key) for side, key in zip(self._sides, options.keys)]
        self._numbers = {side[:2]: number for number, side in enumerate(self._sides)}
        self._watermark = Watermark(context, options.idle_secs)
        # A failed tuple comes again behind newer ones, and must still find its partners.
        self._grace = conf["topology.message.timeout.secs"] if options.time else 0
        self._by_key: dict[tuple[int, Any], list[Place]] = {}
        self._by_time: list[tuple[float, int, tuple[int, Any]]] = []
        self._expiring: deque[tuple[float, Place, tuple[int, Any]]] = deque()
        self._wakes_next = False
        self._restore()
        self.call_later(0, self._expire)

    def _restore(self) -> None:
        serials = self._stored_serials()
        shape = [[side.source, side.stream] for side in self._sides], self._options.keys
        described = msgspec.json.encode([*shape, self._options.times]).decode()
        if serials and self.state[_OPTIONS] != described:
            self.abort_run(
                "the tuples that wait in this join have the inputs, keys and times "
                f"{self.state[_OPTIONS]}. Change them back, or rename the component, "
                "or discard all state with --fresh"
            )
        self.state[_OPTIONS] = described
        latest = 0.0
        for serial in serials:
            side, at, key, _ = self.state[_ROW, serial]
            self._index((side, canonical_key(key)), (at, serial))
            latest = max(latest, at)
        self._serials = count(max(serials, default=-1) + 1)
        # The clock resumes at the last arrival, so rows do not expire while the run is stopped.
        self._clock_zero = time.monotonic() - latest

    def _stored_serials(self) -> list[int]:
        return [key[1] for key in self.state if type(key) is tuple and key[:1] == (_ROW,)]

    def _index(self, group: tuple[int, Any], place: Place) -> None:
        insort(self._by_key.setdefault(group, []), place)
        heapq.heappush(self._by_time, (*place, group))

    def process(self, tup: Tuple) -> None:
        options, now = self._options, time.monotonic()
        side = self._numbers[tup.component, tup.stream]
        time_field = options.times[side]
        at = as_time(tup[time_field]) if time_field else now - self._clock_zero
        key = [tup[field] for field in options.keys[side]]
        values = {field: tup[field] for field in self._others[side]}
        if None in key:  # as in SQL, a null is equal to nothing
            self._emit_unmatched(side, key, values)
        else:
            self._add(side, at, key, values)
        self._watermark.observe(tup.component, tup.stream, tup.task, at, now)
        if not self._wakes_next:
            self._wakes_next = True
            self.call_later(0, self._expire)

    def _add(self, side: int, at: float, key: list[Any], values: dict[str, Any]) -> None:
        state, name, within = self.state, canonical_key(key), self._options.within
        places = self._by_key.get((1 - side, name), [])
        first = bisect_left(places, (at - within, -1))
        alone = True
        for _, partner in places[first : bisect_left(places, (at + within, math.inf), first)]:
            if row := state.get((_ROW, partner)):
                alone = False
                state.pop((_ALONE, partner), None)
                pair = (row[2], row[3], values) if side else (key, values, row[3])
                self.emit_durably(self._joined(*pair))
        serial = next(self._serials)
        state[_ROW, serial] = [side, at, key, values]
        if alone:
            state[_ALONE, serial] = True
        self._index((side, name), (at, serial))

    def _joined(self, key: list[Any], left: dict[str, Any], right: dict[str, Any]) -> list[Any]:
        return [*key, *map(left.get, self._others[0]), *map(right.get, self._others[1])]

    def _emit_unmatched(self, side: int, key: list[Any], values: dict[str, Any]) -> None:
        row = self._joined(key, {}, values) if side else self._joined(key, values, {})
        self.emit_durably([*row, SIDES[side]], UNMATCHED)

    def _expire(self) -> None:
        self._wakes_next = False
        options, now = self._options, time.monotonic()
        reached = self._watermark.time if options.time else now - self._clock_zero
        horizon = reached - options.lateness - options.within
        while self._by_time and self._by_time[0][0] < horizon:
            at, serial, group = heapq.heappop(self._by_time)
            self._expiring.append((now + self._grace, (at, serial), group))
        while self._expiring and self._expiring[0][0] <= now:
            _, place, group = self._expiring.popleft()
            places = self._by_key[group]
            del places[bisect_left(places, place)]
            if not places:
                del self._by_key[group]
            self._remove(place[1])
        if self._expiring:
            self._expire_in(self._expiring[0][0] - now)
        elif self._by_time and not options.time:
            self._expire_in(min(self._by_time[0][0] - horizon, 3600))

    def _expire_in(self, secs: float) -> None:
        self.call_later(max(secs, _SHORTEST_SLEEP_SECS), self._expire)

    def _remove(self, serial: int) -> None:
        if self.state.pop((_ALONE, serial), False):
            side, _, key, values = self.state[_ROW, serial]
            self._emit_unmatched(side, key, values)
        if (_ROW, serial) in self.state:
            del self.state[_ROW, serial]

    def cleanup(self) -> None:
        if self.input_ended:
            for serial in sorted(self._stored_serials()):
                self._remove(serial)


if __name__ == "__main__":
    Join().run()
