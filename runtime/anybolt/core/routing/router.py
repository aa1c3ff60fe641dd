"""Where each of a component's emitted rows goes, or why it cannot."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

import numpy as np

from anybolt.core.arrays import Indexes, Mask
from anybolt.core.batch import Choice
from anybolt.core.routing import groupings
from anybolt.topology.model import Component, Input, Topology
from anybolt_bridge import interleaved
from anybolt_bridge.columns import EVERY_ROW, Rows
from anybolt_bridge.streams import INTERLEAVED

CustomFactory = Callable[[Component, Input, Sequence[int]], groupings.CustomGrouping]


class Router:
    def __init__(
        self,
        topology: Topology,
        component: Component,
        local_tasks: Collection[int],
        credit: Callable[[int], int],
        make_custom: CustomFactory,
    ) -> None:
        self._streams = component.streams
        self._groupings: dict[str, list[groupings.Grouping]] = {
            stream: [] for stream in component.streams
        }
        self._direct_tasks: dict[str, list[int]] = {}
        task_ids = topology.task_ids()
        for bolt, subscription in topology.subscribers(component.name):
            tasks: Sequence[int] = task_ids[bolt.name]
            fields, kind = component.streams[subscription.stream], subscription.grouping
            if kind == "local_or_shuffle":
                tasks = [task for task in tasks if task in local_tasks] or tasks
            grouping: groupings.Grouping
            if kind == "direct":
                grouping = groupings.Direct(tasks)
                self._direct_tasks.setdefault(subscription.stream, []).extend(tasks)
            elif kind == "custom":
                grouping = groupings.Custom(tasks, fields, make_custom(bolt, subscription, tasks))
            elif kind == "all":
                grouping = groupings.Everyone(tasks)
            elif kind == "global" or len(tasks) == 1:
                grouping = groupings.Everyone(tasks[:1])
            elif kind == "fields":
                grouping = groupings.Fields(tasks, fields, subscription.by)
            elif kind == "partial_key":
                grouping = groupings.PartialKey(tasks, fields, subscription.by)
            else:
                grouping = groupings.Shuffle(tasks, credit)
            self._groupings[subscription.stream].append(grouping)

    def route(
        self,
        stream: str,
        rows: Rows,
        source_task: int,
        direct: Indexes | None = None,
        refused: dict[int, str] | None = None,
    ) -> Choice:
        """A refused row goes to no task at all."""
        if stream == INTERLEAVED:
            return self._route_each_stream(rows, source_task, refused or {})
        if mistake := self._mistake(stream, rows):
            return Choice([], dict.fromkeys(range(rows.count), mistake), "M2")
        if direct is None and stream in self._direct_tasks:
            mistake = "the stream is direct, but the emit names no task"
            return Choice([], dict.fromkeys(range(rows.count), mistake))
        if direct is not None and not refused:
            refused = self._strangers(stream, direct)
        choice = Choice([], refused or {})
        for grouping in self._groupings[stream]:
            if choice.refused:
                break
            chosen = grouping.choose(rows, source_task, direct)
            choice.shares += chosen.shares
            choice.refused = chosen.refused
        if not choice.refused:
            return choice
        kept = np.delete(np.arange(rows.count), list(choice.refused))
        if not len(kept):
            return Choice([], choice.refused)
        rest = self.route(
            stream, rows.take(kept), source_task, None if direct is None else direct[kept]
        )
        return Choice(
            [(task, kept[at]) for task, at in rest.shares],
            choice.refused | {int(kept[row]): why for row, why in rest.refused.items()},
        )

    def _route_each_stream(self, rows: Rows, source_task: int, refused: dict[int, str]) -> Choice:
        """A reason starts with the row's stream."""
        choice = Choice([])
        wanted: dict[int, Mask] = defaultdict(lambda: np.zeros(rows.count, np.bool_))
        for stream, places, own in interleaved.by_stream(rows):
            numbered = enumerate(places.tolist()) if refused else ()
            own_refused = {row: refused[place] for row, place in numbered if place in refused}
            chosen = self.route(stream, own, source_task, None, own_refused)
            for task, at in chosen.shares:
                wanted[task][places[at]] = True
            for row, why in chosen.refused.items():
                choice.refused[int(places[row])] = f"{stream!r}: {why}"
            choice.rule = choice.rule or chosen.rule
        for task, mask in wanted.items():
            choice.shares.append((task, EVERY_ROW if mask.all() else mask.nonzero()[0]))
        return choice

    def _mistake(self, stream: str, rows: Rows) -> str | None:
        fields = self._streams.get(stream)
        if fields is None:
            declared = ", ".join(map(repr, self._streams)) or "none; give it `fields` or `streams`"
            return f"that stream is not declared (it has: {declared})"
        if len(fields) != len(rows.columns):
            return f"expected {len(fields)} values, for {list(fields)}, but got {len(rows.columns)}"
        return None

    def _strangers(self, stream: str, direct: Indexes) -> dict[int, str]:
        tasks = self._direct_tasks.get(stream, [])
        return {
            row: f"task {direct[row]} is not one of its direct subscribers, which are {tasks}"
            for row in np.isin(direct, tasks, invert=True).nonzero()[0].tolist()
        }
