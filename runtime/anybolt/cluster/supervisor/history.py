"""What executors and workers that are gone had done, so that a run's counts outlive them."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from anybolt.cluster.control.result import Result
from anybolt.core.acking.verdicts import Losses
from anybolt.core.executors.stats import COUNTS, Totals
from anybolt.state.dead_letters import dead_letter_path
from anybolt.state.errors import StateError
from anybolt.state.letter_tail import LetterCount
from anybolt.topology.flux_advice import followable
from anybolt.topology.model import Topology
from anybolt.topology.traits import Traits
from anybolt.worker.report import ExecutorReport, WorkerReport


class History:
    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._totals = {name: Totals() for name in topology.components}
        self._losses = Losses()
        self._lost_memory: dict[str, str] = {}  # in words, since a reload may remove the bolt
        self._broken_promises: dict[str, None] = {}
        self._failure: str | None = None

    def fail(self, failure: str | None) -> None:
        self._failure = self._failure or failure

    def follow(self, topology: Topology) -> None:
        """It takes over, with the tuples that the last one left unfinished."""
        self._topology, self._losses.unfinished = topology, 0
        self._totals = {name: self._totals.get(name, Totals()) for name in topology.components}

    def add(self, report: WorkerReport) -> None:
        self.add_executors(report.executors)
        _add(self._losses, report.losses, Losses.__struct_fields__)
        self._note_lost_memory(report.lost_memory)
        self._broken_promises |= dict.fromkeys(report.broken_promises)

    def add_unfinished(self, count: int) -> None:
        self._losses.unfinished += count

    def set_dead_letters(self, count: int) -> None:
        self._losses.dead_letters = count

    def add_executors(self, executors: Iterable[ExecutorReport]) -> None:
        self._totals = self.totals(executors)

    def count_restarts(self, names: list[str]) -> list[str]:
        """Their worker died. Return the bolts that lost their memory with it.

        That is all but the stateless, since any may have acked tuples after its last report.
        """
        for name in names:
            self._totals[name].restarts += 1
        components = [self._topology.components[name] for name in names]
        lost_memory = {it.name for it in components if it.role == "bolt" and not it.stateless}
        self._note_lost_memory(lost_memory)
        return sorted(lost_memory)

    def totals(self, live: Iterable[ExecutorReport]) -> dict[str, Totals]:
        totals = {name: copy.copy(total) for name, total in self._totals.items()}
        for executor in live:
            _add(totals[executor.component], executor.stats, COUNTS)
        return totals

    def result(self, seconds: float, was_stopped: bool) -> Result:
        """Dead letters are no failure of a run that `was_stopped`: a service lives with them."""
        problems, notes = [self._failure] if self._failure else [], list[str]()
        if dead := self._losses.dead_letters:
            text = _describe_letters(dead, dead_letter_path(self._topology))
            (notes if was_stopped else problems).append(text)
        if lost := self._losses.tuples:
            problems.append(f"untracked tuples failed and cannot be replayed: {lost:,}")
        if unreplayed := self._losses.unreplayed:
            lost += unreplayed
            problems.append(
                f"tuples failed, and their spout did not emit them again: at least {unreplayed:,}. "
                "Replay them in its `fail`, or set `topology.max.retries` to have them retried"
            )
        if left := self._losses.unfinished:
            fate = (
                "The next run goes on with them" if self._topology.state else "They were not acked"
            )
            problems.append(f"the time to drain ran out with tuples unfinished: {left:,}. {fate}")
        doubts = list(self._broken_promises)
        if (repeated := self._losses.repeated_requests) and self._losses.request_effects:
            doubts.append(
                f"coordinated requests were tried again as a whole: {repeated:,}. What they did to "
                "state, or wrote, before their last coordinated bolt may count twice"
            )
        status = 1 if problems else 3 if self._lost_memory or doubts else 0
        problems += doubts
        problems += [text for _, text in sorted(self._lost_memory.items())]
        problems = [followable(it, self._topology.flux_file) for it in problems]
        settled = not (self._failure or lost or left)
        return Result(status, problems, self.totals(()), seconds, settled, notes)

    def _note_lost_memory(self, names: Iterable[str]) -> None:
        self._lost_memory |= {name: self._describe_lost_memory(name) for name in names}

    def _describe_lost_memory(self, name: str) -> str:
        component = self._topology.components[name]
        if component.use and Traits(self._topology, component).may_start_over:
            return f"spout {name!r} ran again from its start, so its lines may have come twice"
        what = f"bolt {name!r} restarted or was killed after it had taken input"
        if component.use:  # what a built-in holds is known, so `stateless` would only hide a loss
            return (
                f"{what}, and may have lost what it held in memory. If systemd's TERM to every "
                "process ended it, set `KillMode=mixed`"
            )
        if component.role == "spout":
            what = f"spout {name!r} was ended by TERM before its cleanup"
        return (
            f"{what}, and may have lost what it held in memory. If it keeps nothing there, set "
            "`stateless: true` on it"
        )


def _describe_letters(made: int, path: Path) -> str:
    with suppress(StateError):
        if (waiting := LetterCount().read(path)) < made:
            return f"dead letters were made: {made:,}. {path} has {waiting:,} now"
    return f"{'1 dead letter is' if made == 1 else f'{made:,} dead letters are'} in {path}"


def _add(total: object, part: object, counts: Iterable[str]) -> None:
    for count in counts:
        setattr(total, count, getattr(total, count) + getattr(part, count))
