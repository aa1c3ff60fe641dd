"""What a component is told about its place in the topology, in Storm's terms."""

import os
from typing import Any

from msgspec.structs import asdict

from anybolt.core.executors.executor import Executor
from anybolt.core.records import Checkpoint
from anybolt.state import journals
from anybolt.topology.connector import OPTIONS_KEY
from anybolt.topology.model import Component, Input, Topology, config_key
from anybolt_bridge.functions import SETTINGS_KEY
from anybolt_bridge.terms import Terms

_STORM_SETTINGS = ("workers", "message_timeout_secs", "max_spout_pending", "tick_tuple_freq_secs")


def terms_for(
    topology: Topology,
    executor: Executor,
    pid_directory: str,
    start: Checkpoint,
    state_directory: str,
) -> Terms:
    component, settings = executor.component, executor.settings
    conf: dict[str, Any] = {
        "topology.name": topology.name,
        "topology.debug": False,
        **{config_key(name): getattr(settings, name) for name in _STORM_SETTINGS},
        **topology.config_for(component),
    }
    ackers = settings.acker_executors
    conf[config_key("acker_executors")] = settings.workers if ackers is None else ackers
    if component.use:
        conf[OPTIONS_KEY] = component.options
    conf |= function_conf(component)
    has_state = topology.state is not None
    may_be_exact = has_state and ackers != 0 and not (executor.is_spout or component.coordinated)
    if component.use and may_be_exact:
        conf[journals.FOLDER_KEY] = os.path.abspath(os.path.join(state_directory, journals.FOLDER))
    return Terms(
        role=component.role,
        tasks=executor.tasks,
        conf=conf,
        context=context_for(topology, component.name, executor.tasks[0]),
        pid_directory=pid_directory,
        dialects=(component.dialect,) if component.dialect else ("batch", "json"),
        state=executor.is_spout or has_state,
        steps=executor.is_spout or has_state,
        event_time=True,
        # A request's progress is counted by stream.
        interleaved=not (
            executor.is_spout or any(it.coordinated for it in topology.components.values())
        ),
        supervised=component.attach is None,
        directory={"id": start.directory_id, "fresh": start.fresh} if has_state else None,
        sinks=_sinks(topology, executor, start) if may_be_exact else None,
        max_frame_bytes=settings.max_frame_bytes,
        tick_seconds=settings.tick_tuple_freq_secs,
        send_activate=component.send_activate,
        direct_task_ids=component.direct_task_ids,
    )


def function_conf(component: Component) -> dict[str, Any]:
    more = {"options": component.options, "stateless": component.stateless}
    return {SETTINGS_KEY: asdict(component.function) | more} if component.function else {}


def _sinks(topology: Topology, executor: Executor, start: Checkpoint) -> dict[str, dict[str, Any]]:
    name, first = start.component_ids.get(executor.name, ""), topology.task_ids()[executor.name][0]
    records = {task: executor.recorded.seen_by_sink(task) for task in executor.tasks}
    return {
        str(task): {
            "id": f"{name}-{task - first}",
            "acked": it.acked_number,
            "last": it.last_number,
            "written": it.written_number,
        }
        for task, it in records.items()
    }


def context_for(topology: Topology, name: str, task: int) -> dict[str, Any]:
    component = topology.components[name]
    targets: dict[str, dict[str, Any]] = {}
    for bolt, subscription in topology.subscribers(name):
        targets.setdefault(subscription.stream, {})[bolt.name] = _grouping(subscription)
    sources: dict[str, dict[str, Any]] = {}
    for subscription in component.inputs:
        sources.setdefault(subscription.source, {})[subscription.stream] = _grouping(subscription)
    return {
        "taskid": task,
        "componentid": name,
        "task->component": {
            str(each): owner for owner, tasks in topology.task_ids().items() for each in tasks
        },
        "streams": list(component.streams),
        "stream->outputfields": component.streams,
        "stream->target->grouping": targets,
        "source->stream->grouping": sources,
        "source->stream->fields": {
            source: topology.components[source].streams for source in sources
        },
    }


def _grouping(subscription: Input) -> dict[str, Any]:
    if subscription.grouping in ("fields", "global"):
        return {"type": "FIELDS", "fields": subscription.by}
    if subscription.grouping in ("custom", "partial_key"):
        return {"type": "CUSTOM_SERIALIZED"}
    return {"type": subscription.grouping.upper()}
