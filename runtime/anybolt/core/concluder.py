"""What follows the end of a root's tree: a verdict, a retry, or a request's next stage."""

from dataclasses import replace

from anybolt.core.acker import Acker
from anybolt.core.coordination import ABORT, FINISH, abort_rows, ids_of
from anybolt.core.effects import Bury, Effect
from anybolt.core.failure import Failure
from anybolt.core.roots import Roots
from anybolt.core.traffic import Traffic


class Concluder:
    def __init__(self, acker: Acker[Roots], traffic: Traffic, effects: list[Effect]) -> None:
        self._acker = acker
        self._traffic = traffic
        self._effects = effects

    def conclude(self, now: float) -> None:
        """Act on the acker's verdicts."""
        verdicts = self._acker.verdicts
        for roots, rows, failure in verdicts:  # finishing a request adds to the list
            source = roots.source
            if watcher := self._traffic.watcher:
                watcher.concluded(roots, rows, failure, now)
            if failure := failure or roots.aborted_by:
                self._failed(roots.take(rows), failure, now)
            elif roots.clearing:
                self._traffic.launch(replace(roots.take(rows), clearing=False), now)
            elif roots.stage < len(roots.stages):
                self._finish_requests(roots.take(rows), now)
            else:
                if source.retrier:
                    source.retrier.acked(roots, len(rows), now)
                if source.executor.is_spout:
                    source.executor.stats.add_acked(len(rows), now - roots.emitted_at)
                source.conclude(roots, roots.serials[rows], None, now)
                if roots.has_turn:
                    self._traffic.end_requests(roots.take(rows), now)
        verdicts.clear()

    def _failed(self, roots: Roots, failure: Failure, now: float) -> None:
        source, executor = roots.source, roots.source.executor
        source.has_news, roots.clearing = True, False
        if roots.trees is not None and not roots.aborted_by:
            # A retry, or a twin, has to wait until every coordinated bolt has forgotten this try.
            roots.aborted_by = failure if source.retrier or source.waiting_turn else None
            rows = abort_rows(roots.rows, roots.trees)
            self._traffic.tell_coordinated(roots, ABORT, rows, roots.stages, now)
            if roots.aborted_by:
                return
        failure, roots.aborted_by = roots.aborted_by or failure, None
        self._traffic.end_requests(roots, now)
        if executor.is_spout:
            executor.stats.failed += roots.count
            executor.stats.timed_out += roots.count * failure.timed_out
        if not source.retrier:
            source.conclude(roots, roots.serials, failure.reason, now)
        elif source.retrier.failed(roots, failure, source.may_show_outage, now):
            self._effects.append(Bury(roots, failure.reason))

    def _finish_requests(self, roots: Roots, now: float) -> None:
        """A request's tree is empty, so the next coordinated bolt has had all that it will get."""
        bolt = roots.stages[roots.stage]
        roots.stage += 1
        self._traffic.tell_coordinated(roots, FINISH, ids_of(roots.rows), [bolt], now)
