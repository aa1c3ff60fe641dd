"""Decides each bolt's watermark. Only the first worker has a keeper.

A round first works out a target, from the times that have been reported so far. Every tuple from
before those has left its spout, so once a sweep has seen them all through, the target holds.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from anybolt.core.executors.graph import LocalGraph
from anybolt.core.lifecycle import Orders
from anybolt.core.peers import (
    Progress,
    Ranking,
    Revived,
    Sweep,
    Swept,
    TaskTimes,
    TimeNews,
    TimeReport,
)
from anybolt.core.records import Heard, Listing, Origin
from anybolt.core.watermarks.frontier import Frontier
from anybolt.core.watermarks.marks import Mark
from anybolt.core.watermarks.paths import Catchment, catchments
from anybolt_bridge.messages import Timing

HELD_SECS = 10.0  # the log names what has held a watermark for this long
_LOOK_SECS = 0.25  # with no news, an origin may still become idle
_RANKING_SECS = 0.1


class _Target(NamedTuple):
    watermark: float
    idle: set[Origin]  # those behind it, which must first catch up
    holder: str | None
    is_last: bool = False  # all origins have ended
    slowest: Origin | None = None


@dataclass(slots=True)
class _Round:
    number: int
    target: _Target
    unswept: set[int]  # workers


@dataclass(slots=True)
class _Bolt:
    name: str
    catchment: Catchment
    frontier: Frontier
    moved_at: float
    round: _Round | None = None
    has_all_input: bool = False  # a sweep has passed since its origins ended
    published: Progress | None = None
    target: _Target | None = None  # the latest
    lower: list["_Bolt"] = field(default_factory=list)  # those that wait for its floor


class Keeper:
    """`announce` tells all workers. Without `spouts`, nothing is known of what is still to come."""

    def __init__(
        self,
        graph: LocalGraph,
        announce: Callable[[TimeNews], None],
        incarnation: int,
        spouts: bool,
        clock_zero: float,
    ) -> None:
        self._clock_zero, self._began_at = clock_zero, math.inf
        self._graph = graph
        self._announce = announce
        self._with_spouts = spouts
        self._task_ids = graph.topology.task_ids()
        self._numbers = itertools.count(incarnation << 40 | 1)
        self._bolts: dict[str, _Bolt] = {}
        self._times: dict[int, TaskTimes] = {}
        self._listings: dict[int, Listing] = {}
        self._paused: dict[int, bool] = {}  # for each worker that has reported
        self._input_at = self._ranked_at = self._looked_at = -math.inf
        self._active_since: float | None = None
        self._ranking: list[Origin] | None = None
        self._has_news = False

    @property
    def is_settled(self) -> bool:
        return not (self._has_news or any(bolt.round for bolt in self._bolts.values()))

    def marks(self) -> dict[str, Mark]:
        return {name: _mark_of(bolt) for name, bolt in self._bolts.items()}

    def arrange(self, timings: Mapping[str, Timing], now: float) -> None:
        self._start_over()
        self._began_at = min(self._began_at, now)
        self._bolts = {
            name: _Bolt(name, catchment, Frontier(timings[name]), now)
            for name, catchment in catchments(self._graph.topology, timings).items()
        }
        for bolt in self._bolts.values():
            self._update(bolt)
            for name in bolt.catchment.floors:
                self._bolts[name].lower.append(bolt)

    def reported(self, worker: int, report: TimeReport, now: float) -> None:
        self._pass_time(now)
        self._times |= report.times
        self._listings |= report.listings
        self._paused[worker], self._has_news = report.paused, True
        if report.new_input:
            self._input_at = now
        if report.restarted or report.paused:
            self._start_over()
        for bolt in self._bolts.values():
            if not report.times.keys().isdisjoint(self._task_ids[bolt.name]):
                self._update(bolt)

    def swept(self, worker: int, news: Swept, now: float) -> None:
        bolt = self._bolts.get(news.bolt)
        if not (bolt and bolt.round and (bolt.round.number, bolt.name) == (news.number, news.by)):
            return
        bolt.round.unswept.discard(worker)
        if not bolt.round.unswept:
            target, bolt.round = bolt.round.target, None
            bolt.frontier.advance(target.watermark)
            bolt.moved_at, bolt.has_all_input, self._has_news = now, target.is_last, True

    def step(self, orders: Orders, workers: int, now: float) -> None:
        if not (self._has_news or now >= self._looked_at + _LOOK_SECS):
            return
        self._pass_time(now)
        self._has_news = False
        if orders.starting or any(worker not in self._paused for worker in range(workers)):
            return
        if orders.active and self._active_since is None:
            self._active_since = now
        may_move = self._with_spouts and not any(map(self._paused.get, range(workers)))
        for bolt in self._bolts.values():
            bolt.target = target = self._target(bolt, orders, now) if may_move else None
            self._publish(bolt, target, now)
            if target and not bolt.round and self._is_worth_a_round(bolt, target, orders):
                self._begin_round(bolt, target)
            elif bolt.round and bolt.round.target.idle and not orders.active:
                self._end_round(bolt)  # no spout will catch up
                self._has_news = True
        if orders.active and now >= self._ranked_at + _RANKING_SECS:
            self._rank(now)

    def wake(self) -> None:
        self._has_news = True

    def _pass_time(self, now: float) -> None:
        if self._input_at > -math.inf:
            for bolt in self._bolts.values():
                bolt.frontier.pass_time(self._looked_at, now, self._input_at)
        self._looked_at = now

    def _start_over(self) -> None:
        """Some worker has dropped its sweeps, and may have missed what it was told."""
        self._ranking, self._has_news = None, True
        for bolt in self._bolts.values():
            self._end_round(bolt)
            bolt.published, bolt.has_all_input = None, False

    def _update(self, bolt: _Bolt) -> None:
        tasks, frontier = self._task_ids[bolt.name], bolt.frontier
        known = {task: self._times[task] for task in tasks if task in self._times}
        floor = min(known[task].floor if task in known else -math.inf for task in tasks)
        before = frontier.heard
        fresh = frontier.update({task: it.record for task, it in known.items()}, floor)
        if not bolt.round:
            return
        # The target did not wait for origins that were idle, or had not been heard of.
        target = bolt.round.target
        revived = fresh & target.idle
        least = min(map(frontier.time_of, revived | fresh.difference(before)), default=math.inf)
        if frontier.less_lateness(least) < target.watermark:
            self._end_round(bolt)
        elif revived:
            target.idle.difference_update(revived)
            self._announce(Revived(bolt.name, list(revived)))

    # Rounds

    def _is_worth_a_round(self, bolt: _Bolt, target: _Target, orders: Orders) -> bool:
        shows_the_silent = orders.keep_open and target.is_last and not bolt.has_all_input
        return target.watermark > bolt.frontier.watermark or shows_the_silent

    def _begin_round(self, bolt: _Bolt, target: _Target) -> None:
        bolt.round = _Round(next(self._numbers), target, self._graph.hosts_of(bolt.name))
        components, idle = bolt.catchment.components, list(target.idle)
        self._announce(Sweep(bolt.name, bolt.round.number, components, idle))

    def _end_round(self, bolt: _Bolt) -> None:
        if bolt.round:
            bolt.round = None
            self._announce(Sweep(bolt.name, next(self._numbers), [], []))

    def _target(self, bolt: _Bolt, orders: Orders, now: float) -> _Target:
        catchment, frontier = bolt.catchment, bolt.frontier
        listed: set[Origin] = set()
        for name in catchment.spouts:
            for task in self._task_ids[name]:
                if (listing := self._listings.get(task)) is None:
                    return _Target(-math.inf, set(), f"the spout {name!r}, which is starting")
                listed.update(listing)
        live, idle = self._live_and_idle(bolt, listed, orders, now)
        greatest, holder = max((it.time for it in frontier.heard.values()), default=-math.inf), None
        slowest = None
        if live:
            time = frontier.time_of(slowest := min(live, key=frontier.time_of))
            holder = _describe(slowest) if time < greatest else None
        else:
            may_borrow = idle or bolt.has_all_input or not orders.keep_open
            borrowed = self._heard_below(bolt) if may_borrow else []
            time = max([greatest, *(it.time for it in borrowed)])
        watermark = frontier.less_lateness(time)
        for name in catchment.floors:
            if (floor := self._bolts[name].frontier.floor) < watermark:
                watermark, holder = floor, f"the results that {name!r} has yet to emit"
                slowest = None
        behind = {it for it in idle & listed if frontier.time_of(it) < time}
        return _Target(watermark, behind, holder, not listed, slowest)

    def _live_and_idle(
        self, bolt: _Bolt, listed: set[Origin], orders: Orders, now: float
    ) -> tuple[set[Origin], set[Origin]]:
        """A window above is neither: its floor, or the order of its results, is enough."""
        catchment, frontier = bolt.catchment, bolt.frontier
        between = set(catchment.components).difference(catchment.windows)
        heard = [origin for origin in frontier.heard if origin[0] in between]
        if orders.keep_open and bolt.has_all_input and not listed:
            return self._heard_lately(bolt, heard), set()
        origins = listed.union(it for it in heard if it[0] not in catchment.spouts)
        origins.update(
            (name, index)
            for name in catchment.task_origins
            for index in range(len(self._task_ids[name]))
        )
        idle = set()
        if orders.active and self._active_since is not None:
            idle = {it for it in origins if frontier.is_idle(it, now - self._active_since)}
            idle.update(it for it in listed if it[0] in catchment.hidden)
            if orders.keep_open and orders.bounded:  # each run may be shorter than `idle_secs`
                idle |= listed - self._heard_lately(bolt, heard)
        # The next run may go on with an origin that has ended in this one.
        return origins.union(heard if orders.keep_open else ()) - idle, idle

    def _heard_lately(self, bolt: _Bolt, origins: list[Origin]) -> set[Origin]:
        """Those that have sent in this run, or just before it. With no news, the last that did."""
        own = [bolt.frontier.heard[it] for it in origins]
        last_news = max((it.at for it in own + self._heard_below(bolt)), default=0)
        since = min(last_news, self._clock_zero + self._began_at) - bolt.frontier.timing.idle_secs
        return {it.origin for it in own if it.at >= since}

    def _heard_below(self, bolt: _Bolt) -> list[Heard]:
        """With no input of its own it goes by these, or its floor would hold them up for ever."""
        heard = [it for lower in bolt.lower for it in lower.frontier.heard.values()]
        further = [it for lower in bolt.lower for it in self._heard_below(lower)]
        return [it for it in heard if it.origin[0] != bolt.name] + further

    # What the workers are told

    def _publish(self, bolt: _Bolt, target: _Target | None, now: float) -> None:
        is_held = target and not bolt.round and target.watermark <= bolt.frontier.watermark
        holder = target.holder if target and is_held and now >= bolt.moved_at + HELD_SECS else None
        progress = Progress(bolt.name, bolt.frontier.watermark, bolt.frontier.greatest, holder)
        if progress != bolt.published:
            bolt.published = progress
            self._announce(progress)

    def _rank(self, now: float) -> None:
        """A backlog keeps its windows open until its slowest origin is read, so that goes first."""
        times: dict[Origin, float] = {}
        for bolt in self._bolts.values():
            for origin, time, _ in bolt.frontier.heard.values():
                if isinstance(origin[1], str):
                    times[origin] = min(time, times.get(origin, time))
        self._ranked_at, ranking = now, sorted(times, key=times.__getitem__)
        if ranking != self._ranking or self._input_at >= now - _RANKING_SECS:
            self._ranking = ranking
            self._announce(Ranking(ranking))


def _mark_of(bolt: _Bolt) -> Mark:
    time, target = bolt.frontier.watermark, bolt.target
    held_by = target and (_name(target.slowest) if target.slowest else target.holder)
    return Mark(time if math.isfinite(time) else None, held_by)


def _describe(origin: Origin) -> str:
    return f"{_name(origin)}, until it goes on or is idle (`idle_secs`)"


def _name(origin: Origin) -> str:
    component, which = origin
    part = which if isinstance(which, str) else f"task {which}"
    return f"{part} of {component!r}"
