"""`anybolt health`."""

from typing import Annotated

import typer

from anybolt.cli._cluster_options import RayOption
from anybolt.cli._shared import app
from anybolt.cli._watching import remark, show, show_json


@app.command()
def health(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="By default, all that are running.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    ray: RayOption = None,
) -> None:
    """Say whether a topology is healthy, and why. The exit status is 0 if it is, and 1 if not."""
    from anybolt.cluster.control.health import NOT_RUNNING, Health
    from anybolt.ui.roster import call_once

    found = {
        name: it if isinstance(it, Health) else it.health
        for name, it in call_once(ray, name).items()
    }
    if name is not None:
        found.setdefault(name, NOT_RUNNING)
    is_ok = bool(found) and all(it.ok for it in found.values())
    if as_json:
        entries = {name: it.as_json() for name, it in found.items()}
        show_json({"ok": is_ok, "topologies": entries})
    elif found:
        show(*(f"{name}: {it.verdict}: {it.reason}" for name, it in found.items()))
    else:
        remark("No topology is running.")
    raise typer.Exit(0 if is_ok else 1)
