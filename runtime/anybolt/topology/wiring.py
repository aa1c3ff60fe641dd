"""Checks how components are joined: sources, streams, fields, groupings and cycles."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from anybolt.topology.model import Component, Input, Topology
from anybolt.topology.problems import Keys, Report, listing, suggest
from anybolt.topology.programs import custom_grouping_problem
from anybolt.topology.registry import connector_of
from anybolt.topology.traits import Traits

_KEYED = ("fields", "partial_key")


def keys_of(component: Component) -> Keys:
    return (f"{component.role}s", component.name)


def topological_order(components: Mapping[str, Component], report: Report) -> list[str]:
    """Each cycle is reported and then cut, so that the other checks can go on."""
    sources = {
        name: [each.source for each in component.inputs if each.source in components]
        for name, component in components.items()
    }
    while True:
        sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(sources, ()))
        for name, names in sources.items():
            sorter.add(name, *names)
        try:
            return list(sorter.static_order())
        except CycleError as error:
            cycle = error.args[1]
            source, bolt = cycle[-2], components[cycle[-1]]
            index = [each.source for each in bolt.inputs].index(source)
            message = f"closes the cycle {' -> '.join(cycle)}. Remove one of these inputs."
            report.add((*keys_of(bolt), "inputs", index), message)
            sources[bolt.name] = [name for name in sources[bolt.name] if name != source]


def check_wiring(topology: Topology, report: Report) -> None:
    first_readers: dict[tuple[str, str], tuple[str, str]] = {}
    for bolt in topology.components.values():
        if bolt.role == "spout":
            continue
        if not bolt.inputs and not report.troubled(*keys_of(bolt), "inputs"):
            fix = "a stream `to` it" if report.is_flux else "`inputs: [{from: COMPONENT}]`"
            report.add(keys_of(bolt), f"has no inputs. Add {fix}.")
        read = set()
        for index, subscription in enumerate(bolt.inputs):
            keys = (*keys_of(bolt), "inputs", index)
            if not subscription.source:
                continue
            _check_source(topology, subscription, keys, report)
            if report.troubled(*keys, "grouping"):
                continue
            _check_grouping(subscription, Path(topology.directory), keys, report)
            stream = (subscription.source, subscription.stream)
            reader, grouping = first_readers.setdefault(stream, (bolt.name, subscription.grouping))
            if stream in read:
                report.add(
                    keys, f"reads `{stream[1]}` of `{stream[0]}` again. Keep one of the two."
                )
            elif (grouping == "direct") != (subscription.grouping == "direct"):
                message = (
                    f"`{reader}` reads this stream with `{grouping}`, and an emit is either direct"
                    " or not. Give the direct tuples a stream of their own."
                )
                report.add((*keys, "grouping"), message)
            read.add(stream)
        if bolt.coordinated:
            _check_coordinated(topology, bolt, report)


def _check_source(topology: Topology, subscription: Input, keys: Keys, report: Report) -> None:
    name, stream = subscription.source, subscription.stream
    source = topology.components.get(name)
    if source is None:
        if not report.troubled("spouts", name) and not report.troubled("bolts", name):
            others = (other for other in topology.components if other != keys[1])
            report.add((*keys, "from"), f"there is no component `{name}`. {suggest(name, others)}")
        return
    if report.troubled(*keys, "stream") or streams_in_doubt(source, report):
        return
    if not source.streams:
        fix = "its fields as the second of `constructorArgs`" if report.is_flux else "`fields`"
        report.add((*keys, "from"), f"`{name}` declares no stream. Give it {fix}.")
    elif stream not in source.streams:
        fix = suggest(stream, source.streams)
        report.add((*keys, "stream"), f"`{name}` has no stream `{stream}`. {fix}")
    else:
        fields = source.streams[stream]
        for index, field in enumerate(subscription.by):
            if field not in fields:
                message = f"`{name}` emits no field `{field}`. {suggest(field, fields)}"
                report.add((*keys, "by", index), message)


def streams_in_doubt(source: Component, report: Report) -> bool:
    return any(report.troubled(*keys_of(source), key) for key in ("fields", "streams"))


def _check_grouping(subscription: Input, directory: Path, keys: Keys, report: Report) -> None:
    grouping = subscription.grouping
    if grouping in _KEYED and not subscription.by and not report.troubled(*keys, "by"):
        key = "args" if report.is_flux else "by"
        report.add((*keys, "grouping"), f"`{grouping}` needs a key. Add `{key}: [FIELD]`.")
    if grouping not in _KEYED and subscription.by:
        report.add((*keys, "by"), f"means nothing to `{grouping}`. Write `grouping: fields`.")
    if grouping != "custom":
        if subscription.custom or subscription.custom_options:
            report.add(keys, "`class` and `with` need `grouping: custom`.")
    elif subscription.custom:
        if problem := custom_grouping_problem(subscription.custom, directory):
            report.add((*keys, "class"), problem)
    elif not report.troubled(*keys, "class"):
        report.add((*keys, "grouping"), "`custom` needs a class. Add `class: file.py:Class`.")


def _check_coordinated(topology: Topology, bolt: Component, report: Report) -> None:
    keys = (*keys_of(bolt), "coordinated")
    all_spouts = sorted(it.name for it in topology.components.values() if it.role == "spout")
    spouts = [name for name in all_spouts if bolt.name in topology.downstream(name)]
    if topology.settings().acker_executors == 0:
        report.add(keys, "needs tracked tuples. Remove `topology.acker.executors: 0`.")
    if len(spouts) > 1:
        message = f"a request comes from one spout, but {listing(spouts)} all feed this bolt."
        report.add(keys, message + " Give each spout a bolt of its own.")
    retried = any(
        Traits(topology, topology.components[name]).max_retries is not None for name in spouts
    )
    for other in topology.components.values():
        if (spec := connector_of(other)) and bolt.name in topology.downstream(other.name):
            for key, message in spec.check_requests(other, bolt.name, retried):
                report.add((*keys_of(other), key), message)
