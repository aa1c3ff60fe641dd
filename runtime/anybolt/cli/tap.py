"""`anybolt tap`."""

import json
import random
from typing import TYPE_CHECKING, Annotated

import typer

from anybolt.cli._cluster_options import NameArgument, RayOption
from anybolt.cli._shared import app, refuse
from anybolt.cli._watching import (
    ComponentArgument,
    SecondsOption,
    component_or_exit,
    remark,
    rounds,
    show,
    show_json,
    watching,
)

if TYPE_CHECKING:
    from anybolt.core.observe.samples import Sample
    from anybolt.topology.model import Topology


@app.command()
def tap(
    name: NameArgument,
    component: ComponentArgument,
    inputs: Annotated[
        bool, typer.Option("--inputs", help="What it is sent, and not what it emits.")
    ] = False,
    stream: Annotated[str | None, typer.Option(metavar="NAME", help="Only this stream.")] = None,
    rate: Annotated[
        float, typer.Option(metavar="N", min=0.01, max=1000, help="At most, tuples a second.")
    ] = 10,
    count: Annotated[
        int | None, typer.Option("--count", "-n", metavar="N", min=1, help="Stop after N tuples.")
    ] = None,
    seconds: SecondsOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
    ray: RayOption = None,
) -> None:
    """Print a sample of the tuples that a component emits. For a sink, of those that it is sent."""
    from anybolt.core.observe.limits import sample_allowance
    from anybolt.ui.viewer import Viewer

    with watching(name, ray) as (control, overview), Viewer(control) as viewer:
        tapped = component_or_exit(overview, component)
        if inputs and tapped.role == "spout":
            refuse(f"error: {component!r} is a spout, so it has no inputs")
        inputs = inputs or (tapped.role == "bolt" and not any(tapped.streams.values()))
        streams = sorted({it.stream for it in tapped.inputs} if inputs else tapped.streams)
        if stream not in (None, *streams):
            refuse(f"error: there is no stream {stream!r} to tap. There is {streams}")
        shown = passed = 0
        allowance = sample_allowance(rate)
        try:
            for now in rounds(seconds):
                # Each worker may send the whole rate, since one may have the whole stream.
                samples, left_out = viewer.tap(component, rate, inputs, stream)
                passed += len(samples) + left_out
                wanted = min(len(samples), int(allowance.left(now)))
                allowance.spend(wanted)
                chosen = sorted(random.sample(range(len(samples)), wanted))
                for index in chosen[: count and count - shown]:
                    _show(samples[index], overview.topology, as_json)
                    shown += 1
                if shown == count:
                    break
        finally:
            remark(f"{shown:,} of {passed:,} tuples shown")


def _show(sample: "Sample", topology: "Topology", as_json: bool) -> None:
    from anybolt.ui.viewer import as_object, task_name

    values = as_object(sample, topology)
    if as_json:
        sender = {"component": sample.component, "task": sample.task, "stream": sample.stream}
        show_json({**sender, "values": json.loads(values), "cut": sample.cut})
    else:
        stream = "" if sample.stream == "default" else f" {sample.stream}"
        show(f"{task_name(sample.component, sample.task)}{stream} {values}")
