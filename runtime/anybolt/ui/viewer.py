"""Asks a topology's workers what they have seen."""

import json
import secrets
from contextlib import AbstractContextManager, suppress
from typing import Any

from msgspec import convert

from anybolt.cluster.control.control import Control
from anybolt.cluster.errors import ControlError
from anybolt.core.observe.holders import Holder
from anybolt.core.observe.samples import Sample
from anybolt.core.observe.steps import Step
from anybolt.topology.model import Topology
from anybolt.worker.inspection import WireLine


class Viewer(AbstractContextManager["Viewer"]):
    """Each request renews a lease. Workers stop collecting a few seconds after the last one."""

    def __init__(self, control: Control) -> None:
        self._control = control
        self._id = secrets.token_hex(8)

    def tap(
        self, component: str, rate: float, inputs: bool = False, stream: str | None = None
    ) -> tuple[list[Sample], int]:
        """Up to `rate` tuples a second from each worker, and how many were left out."""
        answers = self._ask("tap", component=component, rate=rate, inputs=inputs, stream=stream)
        parts = convert(answers, list[tuple[list[Sample], int]])
        return [it for samples, _ in parts for it in samples], sum(count for _, count in parts)

    def trace(self, rate: float) -> list[Step]:
        return convert(self._gather("trace", rate=rate), list[Step])

    def holders(self) -> list[Holder]:
        return convert(self._gather("holders"), list[Holder])

    def wire(self, component: str, task: int | None = None) -> list[WireLine]:
        return convert(self._gather("wire", component=component, task=task), list[WireLine])

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:  # otherwise a reply may be half read, and the lease ends soon enough
            with suppress(ControlError):
                self._ask("leave")

    def _ask(self, verb: str, **arguments: object) -> list[Any]:
        return self._control.inspect(verb, {"viewer": self._id, **arguments})

    def _gather(self, verb: str, **arguments: object) -> list[Any]:
        return [item for answer in self._ask(verb, **arguments) for item in answer]


def as_object(sample: Sample, topology: Topology) -> str:
    """The tuple as a JSON object. One that fits no declared stream has numbers for keys."""
    component = topology.components.get(sample.component)
    fields = component.streams.get(sample.stream, ()) if component else ()
    if len(fields) != len(sample.values):
        fields = tuple(map(str, range(len(sample.values))))
    pairs = zip(fields, sample.values)
    return "{" + ", ".join(f"{json.dumps(it, ensure_ascii=False)}: {v}" for it, v in pairs) + "}"


def task_name(component: str, *tasks: int) -> str:
    return f"{component}[{','.join(map(str, tasks))}]"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.{2 if seconds < 0.001 else 1 if seconds < 0.01 else 0}f} ms"
    return f"{seconds:.{1 if seconds < 100 else 0}f} s"
