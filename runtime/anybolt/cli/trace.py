"""`anybolt trace`."""

import math
from typing import TYPE_CHECKING, Annotated

import typer

from anybolt.cli._cluster_options import NameArgument, RayOption
from anybolt.cli._shared import app
from anybolt.cli._watching import SecondsOption, remark, rounds, show, show_json, watching

if TYPE_CHECKING:
    from anybolt.core.observe.holders import Holder
    from anybolt.topology.model import Topology

_ASK_HOLDERS_SECS = 1.0
_REPEAT_HOLDER_SECS = 10.0
_QUIET_SECS = 5.0
_UNTRACKED = "no tracked tuple has been emitted yet. Only those have trees; try `tap`"


@app.command()
def trace(
    name: NameArgument,
    rate: Annotated[
        float,
        typer.Option(metavar="N", min=0.01, max=100, help="Roots a second, from each spout."),
    ] = 1,
    failed: Annotated[
        bool, typer.Option("--failed", help="Only trees with a failure, or that stay open.")
    ] = False,
    count: Annotated[
        int | None, typer.Option("--count", "-n", metavar="N", min=1, help="Stop after N trees.")
    ] = None,
    seconds: SecondsOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
    ray: RayOption = None,
) -> None:
    """Follow a sample of tuples, and of those that fail, and print each one's tree.

    A tree shows who emitted what, how long each step took, and who failed it or still holds it.
    """
    from anybolt.ui.trees import Forest, describe_tree
    from anybolt.ui.viewer import Viewer

    with watching(name, ray) as (control, overview), Viewer(control) as viewer:
        forest, holders = Forest(overview.topology), _Holders(as_json)
        shown, hint_at = 0, None
        for now in rounds(seconds):
            if now >= holders.ask_at:
                overview = control.overview()
                forest.reshape(overview.topology)
                holders.show(viewer.holders(), overview.topology, now)
            steps = viewer.trace(rate)
            trees = [it for it in forest.grow(steps, now) if it.had_trouble or not failed]
            for tree in trees[: count and count - shown]:
                if as_json:
                    show_json({"tree": tree})
                else:
                    show(*describe_tree(tree), "")
                shown += 1
            if shown == count:
                break
            hint_at = math.inf if steps else hint_at or now + _QUIET_SECS
            if now >= hint_at:
                remark(_UNTRACKED if overview.active else f"{name} is inactive")
                hint_at = math.inf


class _Holders:
    """Reports a bolt that holds tuples as soon as it is seen, and after that only now and then."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._reported: dict[tuple[int, ...], tuple[float, Holder]] = {}
        self.ask_at = -math.inf

    def show(self, holders: list["Holder"], topology: "Topology", now: float) -> None:
        from anybolt.ui.trees import describe_holder

        self.ask_at = now + _ASK_HOLDERS_SECS
        for holder in holders:
            reported_at, reported = self._reported.get(holder.tasks, (-math.inf, None))
            if now - reported_at >= _REPEAT_HOLDER_SECS and holder != reported:
                self._reported[holder.tasks] = now, holder
                text = describe_holder(holder, topology)
                if self._as_json:
                    show_json({"holder": holder, "text": text})
                else:
                    show(text, "")
