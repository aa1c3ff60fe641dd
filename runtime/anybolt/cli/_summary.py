"""A run's counts, live on a terminal and once more at its end."""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from anybolt.cluster.control.progress import Lag, percent, span
from anybolt.cluster.control.summary import table
from anybolt.cluster.supervisor.progress import Progress
from anybolt.core.executors.stats import Totals
from anybolt.core.lifecycle import Stage
from anybolt.topology.model import Topology
from anybolt.topology.traits import Traits
from anybolt.worker.log import printable

_BAR_WIDTH = 24
_ASCII = str.maketrans("█░", "#.")


@contextmanager
def progress_display(
    topology: Topology, progress: Progress, enabled: bool
) -> Iterator[Callable[[Stage, dict[str, Totals]], None] | None]:
    if not enabled or _shares_terminal(topology):
        yield None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    def show(stage: Stage, totals: dict[str, Totals]) -> None:
        heading = f"{printable(topology.name)}: {stage}"
        if stage is Stage.RUNNING and (bar := progress_bar(progress.lags.values())):
            heading += f"  {bar if console.encoding.startswith('utf') else bar.translate(_ASCII)}"
        live.update(Text(f"{heading}\n{table(totals)}"), refresh=True)

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield show


def progress_bar(lags: Collection[Lag]) -> str | None:
    """That of the spout with most to do, if every spout's input has a known end."""
    shares = [it.done for it in lags if it.done is not None]
    if not shares or len(shares) < len(lags):
        return None
    filled = int((share := min(shares)) * _BAR_WIDTH)
    bar = f"{'█' * filled}{'░' * (_BAR_WIDTH - filled)} {percent(share)}"
    times = [it.catch_up_secs for it in lags if it.catch_up_secs is not None]
    is_known = len(times) == len(lags) and share < 1
    return f"{bar}, {span(max(*times, 1))} left" if is_known else bar


def _shares_terminal(topology: Topology) -> bool:
    """Redrawing would wipe out what a built-in reads from or writes to the same screen."""
    return any(
        Traits(topology, component).uses_stdio
        and (sys.stdin if component.role == "spout" else sys.stdout).isatty()
        for component in topology.components.values()
    )
