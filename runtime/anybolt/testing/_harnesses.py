"""Driving a bolt, a spout or a whole topology from a test."""

import os
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from anybolt.core.arrays import as_ranges
from anybolt.core.executors.executor import Executor
from anybolt.core.lifecycle import Orders
from anybolt.core.requests.inbox import ABORT, FINISH
from anybolt.testing._rig import Rig
from anybolt.testing._step import Row, Step
from anybolt.topology.loader import load_topology
from anybolt.topology.model import Component, Input, Role, Topology, config_key
from anybolt.topology.problems import suggest
from anybolt.topology.traits import Traits
from anybolt.worker.site import Site
from anybolt_bridge.messages import Ack, Activate, Event, Fail, Flush, Next, Request, Tick
from anybolt_bridge.terms import SYSTEM

__tracebackhide__ = True  # pytest then shows a failure at the test's own line

TopologyOrPath = Topology | str | os.PathLike[str]
Values = Sequence[Any] | Mapping[str, Any]

_TIMEOUT_SECS = 20.0
_DRY_SPOUT_SECS = 0.005
_NOBODY = "__nobody"


class _Harness:
    """Entering it starts the components. Each method returns what happened since the last call."""

    _holding = False

    def __init__(self, topology: Topology, stand_ins: set[str], timeout: float) -> None:
        for name, component in topology.components.items():
            if component.attach and name not in stand_ins:
                raise ValueError(f"{name!r} is attached, so a test has no program to start")
        self._topology = replace(
            topology,
            components={
                name: _stand_in(component) if name in stand_ins else component
                for name, component in topology.components.items()
            },
        )
        self._real = [name for name in topology.components if name not in stand_ins]
        self._stand_ins = stand_ins
        self.timeout = timeout  # seconds, for each wait
        self._running: Rig | None = None

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            folder = tempfile.TemporaryDirectory(prefix="anybolt-test-")
            self._folder = Path(resources.enter_context(folder))
            self._site = resources.enter_context(closing(Site()))
            resources.callback(self._stop)
            self._start()
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def restart(self) -> None:
        """End the processes with no cleanup, and start new ones with the state that they stored.

        With `state:`, the rows that are pending stay so, and a bolt that held one gets it again.
        """
        real = list(self._rig.executors(stand_ins=False))
        is_over = any(it.cleaned for it in real)
        has_pending = any(it.source.pending for it in self._rig.engine.graph.executors)
        if self._topology.state is None or is_over or not has_pending:
            self._stop()
            self._start()
        else:
            self._rig.restart_processes()
            self._begin()

    def cleanup(self) -> Step:
        """The input has ended: flush, and then clean up, each component in its turn."""
        rig = self._rig
        for name in self._real:
            if self._topology.components[name].role == "bolt":
                self._ask(name, Flush())
            orders = Orders(flushing=self._holding, clean=name, exhausted=True)
            rig.engine.obey(orders, rig.poller.now)
            rig.rest(lambda: rig.engine.status(rig.poller.now).cleaned is not None)
        return self._step()

    @property
    def _rig(self) -> Rig:
        if self._running is None:
            raise RuntimeError(f"use a {type(self).__name__} in a `with` block")
        return self._running

    def _start(self) -> None:
        self._running = Rig(
            self._topology,
            self._stand_ins,
            self._folder,
            self._site,
            lambda: self.timeout,
            self._holding,
        )
        self._begin()

    def _begin(self) -> None:
        self._rig.rest()

    def _stop(self) -> None:
        rig, self._running = self._running, None
        if rig:
            rig.abort(None)
            rig.close()

    def _ask(self, name: str, request: Request) -> None:
        for executor in self._rig.executors_of(name):
            executor.process.ask(request, self._rig.poller.now)
        self._rig.rest()

    def _step(self) -> Step:
        recorder = self._rig.recorder
        step, recorder.step = recorder.step, Step()
        return step


class _FedHarness(_Harness):
    """Its sources are stand-ins, so the test supplies the tuples."""

    _feedable: list[tuple[str, str]]  # each source and stream that can be fed

    def feed(
        self,
        *rows: Values,
        source: str | None = None,
        stream: str | None = None,
        direct_task: int | None = None,
        hold: bool = False,
    ) -> Step:
        """Send tuples, and wait until each is acked or failed, or with `hold`, until it is read."""
        fitting = [
            it for it in self._feedable if source in (None, it[0]) and stream in (None, it[1])
        ]
        if len(fitting) != 1:
            known = "; ".join(f"source={name!r}, stream={each!r}" for name, each in self._feedable)
            raise ValueError(f"say where the tuples come from, with one of: {known}")
        return self._feed(rows, *fitting[0], direct_task, hold)

    def tick(self, bolt: str | None = None) -> Step:
        """Tick this bolt, or every bolt that takes ticks. No tick comes at any other time."""
        topology = self._topology
        periods = {
            name: topology.settings(topology.components[name]).tick_tuple_freq_secs
            for name in self._real
            if bolt in (None, name)
        }
        if not any(periods.values()):
            who = f"no bolt named {bolt!r}" if bolt else "no bolt"
            raise ValueError(f"{who} under test has {config_key('tick_tuple_freq_secs')} set")
        for name, seconds in periods.items():
            if seconds:
                self._ask(name, Tick(seconds))
        return self._step()

    def flush(self) -> Step:
        """Ask each bolt in turn to settle what it holds."""
        for name in self._real:
            self._ask(name, Flush())
        return self._step()

    def wait(self, until: Callable[[Step], object] | None = None) -> Step:
        """Wait for work in the background: until this is true, or else until nothing is held."""
        rig = self._rig
        if until:
            rig.rest(lambda: bool(until(rig.recorder.step)), "the condition is still false")
        else:
            real = list(rig.executors(stand_ins=False))
            rig.rest(lambda: not any(it.held.count for it in real), "tuples are still held")
        return self._step()

    @property
    def pending(self) -> list[Row]:
        """The tuples that were fed, and are neither acked nor failed."""
        return list(self._rig.recorder.fed.values())

    def _feed(
        self, given: Sequence[Values], source: str, stream: str, direct: int | None, hold: bool
    ) -> Step:
        rig, fields = self._rig, self._topology.components[source].streams[stream]
        rows = [Row(_in_order(values, fields), source, stream, fields) for values in given]
        earlier = set(rig.recorder.fed)
        if rows:
            rig.emit(source, stream, rows, direct)
        rig.rest(
            lambda: hold or rig.recorder.fed.keys() <= earlier,
            "some tuples are neither acked nor failed. If a bolt is meant to hold them, "
            "feed them with hold=True",
        )
        return self._step()


class BoltHarness(_FedHarness):
    """One task of one bolt. `config` overrides the bolt's own."""

    def __init__(
        self,
        topology: TopologyOrPath,
        name: str,
        *,
        config: Mapping[str, Any] | None = None,
        timeout: float = _TIMEOUT_SECS,
    ) -> None:
        topology = _loaded(topology)
        bolt = _as_one_task(topology, name, "bolt", config)
        self._feedable = [(each.source, each.stream) for each in bolt.inputs]
        inputs = [Input(source=source, stream=stream) for source, stream in self._feedable]
        components = {}
        if bolt.coordinated:  # here the test says when a request is over
            streams: dict[str, tuple[str, ...]] = dict.fromkeys([FINISH, ABORT], ("request",))
            components[SYSTEM] = Component(name=SYSTEM, role="spout", streams=streams)
            inputs += [Input(source=SYSTEM, stream=stream) for stream in streams]
        components |= topology.components
        for source, _ in self._feedable:
            components[source] = replace(components[source], role="spout", inputs=())
        components[name] = replace(bolt, inputs=tuple(inputs), coordinated=False)
        super().__init__(
            replace(topology, components=components), components.keys() - {name}, timeout
        )

    def finish_request(self, request: Any) -> Step:
        """Tell a coordinated bolt that it has had every tuple of this request."""
        return self._end_request(request, FINISH)

    def abort_request(self, request: Any) -> Step:
        return self._end_request(request, ABORT)

    def _end_request(self, request: Any, stream: str) -> Step:
        if SYSTEM not in self._stand_ins:
            raise ValueError(f"{self._real[0]!r} is not marked `coordinated: true`")
        return self._feed([[request]], SYSTEM, stream, None, hold=False)


class TopologyHarness(_FedHarness):
    """Every spout, every built-in sink, and the bolts in `stand_ins` are replaced."""

    def __init__(
        self,
        topology: TopologyOrPath,
        *,
        stand_ins: Collection[str] = (),
        config: Mapping[str, Any] | None = None,
        timeout: float = _TIMEOUT_SECS,
    ) -> None:
        topology = _loaded(topology)
        replaced = {_named(topology, name).name for name in stand_ins}
        self._feedable = []
        for name, component in topology.components.items():
            if component.role == "spout":
                replaced.add(name)
                self._feedable += [(name, stream) for stream in component.streams]
            elif Traits(topology, component).is_sink:
                replaced.add(name)
        super().__init__(
            replace(topology, config={**topology.config, **(config or {})}), replaced, timeout
        )


class SpoutHarness(_Harness):
    """One task of one spout. Its tuples stay pending until the test acks or fails them."""

    _holding = True

    def __init__(
        self,
        topology: TopologyOrPath,
        name: str,
        *,
        config: Mapping[str, Any] | None = None,
        timeout: float = _TIMEOUT_SECS,
    ) -> None:
        topology = _loaded(topology)
        components = topology.components | {name: _as_one_task(topology, name, "spout", config)}
        self._name = name
        # A tuple that goes nowhere would be acked at once.
        unread = [it for it in components[name].streams if not topology.subscribers(name, it)]
        if unread:
            inputs = tuple(Input(source=name, stream=stream) for stream in unread)
            components[_NOBODY] = Component(name=_NOBODY, role="bolt", inputs=inputs)
        super().__init__(
            replace(topology, components=components), components.keys() - {name}, timeout
        )

    @property
    def done(self) -> bool:
        """The spout has said that it has nothing left."""
        return self._rig.executors_of(self._name)[0].source.done

    def next(self, count: int | None = 1) -> Step:
        """Ask until it has emitted `count` tuples, or with None any number, or says it is done."""
        rig, asked = self._rig, -1
        executor, emitted = rig.executors_of(self._name)[0], rig.recorder.step.emitted

        def has_enough() -> bool:
            nonlocal asked
            wanted = 1000 if count is None else count - len(emitted)
            if wanted <= 0 or self.done:
                return True
            if asked == len(emitted):
                time.sleep(_DRY_SPOUT_SECS)
            asked, task = len(emitted), executor.tasks[0]
            executor.process.ask(Next(task, wanted), rig.poller.now, task)
            return False

        rig.rest(has_enough, f"{self._name!r} has neither emitted enough nor said that it is done")
        return self._step()

    def ack(self, *rows: Row) -> Step:
        return self._settle(rows, Ack)

    def fail(self, *rows: Row, reason: str = "the test failed it") -> Step:
        return self._settle(rows, lambda ranges: Fail(ranges, reason))

    def _begin(self) -> None:
        super()._begin()
        self._ask(self._name, Activate())

    def _settle(self, rows: Iterable[Row], verdict: Callable[[list[int]], Event]) -> Step:
        rig, trees = self._rig, self._rig.recorder.trees
        for row in rows:
            if id(row) not in trees:
                raise ValueError(f"{row!r} is not a pending row of `emitted` that has an id")
            _, tree = trees.pop(id(row))
            for stand_in in rig.executors(stand_ins=True):
                if ranges := _serials_held(stand_in, tree):
                    rig.say(stand_in, verdict(ranges))
        rig.rest()
        return self._step()


def _serials_held(executor: Executor, tree: int) -> list[int]:
    places = executor.held.everything()
    serials = executor.held.serials(places[executor.held.refs[places] == np.uint64(tree)])
    return as_ranges(serials) if len(serials) else []


def _loaded(topology: TopologyOrPath) -> Topology:
    return topology if isinstance(topology, Topology) else load_topology(topology)


def _named(topology: Topology, name: str) -> Component:
    if name not in topology.components:
        raise ValueError(f"there is no component {name!r}. {suggest(name, topology.components)}")
    return topology.components[name]


def _as_one_task(
    topology: Topology, name: str, role: Role, config: Mapping[str, Any] | None
) -> Component:
    component = _named(topology, name)
    if component.role != role:
        raise ValueError(f"{name!r} is a {component.role}; use {component.role.title()}Harness")
    return replace(component, parallelism=1, tasks=1, config={**component.config, **(config or {})})


def _stand_in(component: Component) -> Component:
    """With no retries, so that the test sees each failure as it happens."""
    return Component(
        name=component.name,
        role=component.role,
        streams=component.streams,
        inputs=component.inputs,
        tasks=component.tasks,
        stateless=True,
        config=dict.fromkeys(map(config_key, ["max_retries", "tick_tuple_freq_secs"])),
    )


def _in_order(values: Values, fields: tuple[str, ...]) -> Sequence[Any]:
    if isinstance(values, Mapping) and values.keys() == set(fields):
        return [values[field] for field in fields]
    if isinstance(values, list | tuple) and len(values) == len(fields):
        return values
    raise ValueError(f"a tuple here is a list or a dict of {list(fields)}, not {values!r:.200}")
