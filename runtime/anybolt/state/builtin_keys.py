"""Hands a built-in its tasks' state as plain mappings, for it to share among other tasks."""

import time
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from anybolt.core.records import Change
from anybolt.state.compaction import net_effect
from anybolt.state.fitting import shares
from anybolt.state.function_keys import Logs
from anybolt.topology.connector import Connector, Rescaling
from anybolt.topology.model import Component, Input, Topology
from anybolt_bridge.columns import EVERY_ROW, Column, Selection
from anybolt_bridge.values import pack, unpack


def moved(logs: Logs, spec: Connector, bolt: Component, topology: Topology) -> Logs:
    """Raises RescaleError."""

    def route(
        way: Input, count: int, column: Callable[[str], list[Any]]
    ) -> list[tuple[int, Selection]]:
        if way.grouping == "global" or bolt.tasks == 1:
            return [(0, EVERY_ROW)]
        return shares([Column(pack(column(field))) for field in way.by], way.by, count, bolt.tasks)

    assert spec.rescaler
    fields = [topology.components[it.source].streams[it.stream] for it in bolt.inputs]
    rescaling = Rescaling(bolt, fields, topology.settings(bolt).max_frame_bytes, route)
    old = [_mapping(log) for log in logs.values()]
    new = resolve_name(spec.rescaler)(spec.parse(bolt), old, rescaling)
    return {task: _log(state) for task, state in enumerate(new)}


def _mapping(log: list[Change]) -> dict[Any, Any]:
    return {
        tuple(key) if type(key) is list else key: value
        for change in log
        for key, value in zip(unpack(change.keys), unpack(change.values))
    }


def _log(state: dict[Any, Any]) -> list[Change]:
    return net_effect((Change(pack([key]), pack([it])) for key, it in state.items()), time.time())
