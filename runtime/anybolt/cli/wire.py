"""`anybolt wire`."""

from typing import Annotated

import typer

from anybolt.cli._cluster_options import NameArgument, RayOption
from anybolt.cli._shared import app, refuse
from anybolt.cli._watching import (
    ComponentArgument,
    SecondsOption,
    component_or_exit,
    rounds,
    show,
    watching,
)


@app.command()
def wire(
    name: NameArgument,
    component: ComponentArgument,
    task: Annotated[
        int | None, typer.Option(metavar="ID", help="Only the process that has this task.")
    ] = None,
    seconds: SecondsOption = None,
    ray: RayOption = None,
) -> None:
    """Print the messages to and from a component, in any dialect, as text.

    To log all of them from the handshake on, set `topology.debug: true` in its `config`.
    """
    from anybolt.ui.viewer import Viewer, task_name
    from anybolt.worker.wire_log import ARROWS

    with watching(name, ray) as (control, overview), Viewer(control) as viewer:
        component_or_exit(overview, component)
        tasks = list(overview.topology.task_ids()[component])
        if task not in (None, *tasks):
            refuse(f"error: {component!r} has no task {task}. It has {tasks}")
        for _ in rounds(seconds):
            for line in viewer.wire(component, task):
                if line.gap:
                    show("… some messages are left out, so as not to slow the topology")
                show(f"{task_name(component, line.task)} {ARROWS[line.side]} {line.text}")
