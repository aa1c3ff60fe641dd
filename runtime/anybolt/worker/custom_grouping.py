"""Loads the class that a custom grouping names."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from anybolt.core.routing.groupings import CustomGrouping
from anybolt.topology.model import Component, Input, Topology
from anybolt.topology.secrets import mask_for
from anybolt.worker.errors import StartError
from anybolt.worker.handshake import context_for


def make_custom(
    topology: Topology, bolt: Component, subscription: Input, tasks: Sequence[int]
) -> CustomGrouping:
    assert subscription.custom
    where, _, name = subscription.custom.rpartition(":")
    source = subscription.source
    sys.path.append(topology.directory)
    try:
        grouping: CustomGrouping = getattr(_module(topology, where), name)(
            **subscription.custom_options
        )
        if not callable(getattr(grouping, "choose_tasks", None)):
            raise TypeError("it has no method choose_tasks(source_task, values)")
        if prepare := getattr(grouping, "prepare", None):
            context = context_for(topology, source, topology.task_ids()[source][0])
            prepare(context, subscription.stream, list(tasks))
    except Exception as error:
        text = f"the grouping {subscription.custom} into {bolt.name!r} cannot be set up: {error!r}"
        raise StartError(mask_for(topology.secrets)(text)) from None
    finally:
        sys.path.remove(topology.directory)
    return grouping


def _module(topology: Topology, where: str) -> ModuleType:
    if not where.endswith(".py"):
        return importlib.import_module(where)
    path = Path(topology.directory, where)
    spec = importlib.util.spec_from_file_location(f"anybolt_grouping_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
