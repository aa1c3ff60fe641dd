"""What follows the end of a root's tree: a verdict, a retry, or a request's next stage."""

from collections import deque
from dataclasses import replace

from anybolt.core.acking.acker import Acker
from anybolt.core.effects import Bury, Effect
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt.core.requests.inbox import ABORT, FINISH, REMEMBERED_REQUESTS, abort_rows, ids_of
from anybolt.core.routing.sender import Traffic

_MOST_REFUSED_ABORTS = 5  # so that a bolt which acks no abort cannot hold an id for ever


class Concluder:
    def __init__(self, acker: Acker[Roots], traffic: Traffic, effects: list[Effect]) -> None:
        self._acker = acker
        self._traffic = traffic
        self._effects = effects
        self.aborted_trees: deque[int] = deque(maxlen=REMEMBERED_REQUESTS)

    def conclude(self, now: float) -> None:
        """Act on the acker's verdicts."""
        verdicts = self._acker.verdicts
        for roots, rows, failure in verdicts:  # finishing a request adds to the list
            if roots.aborted_by:
                self._aborted(roots.take(rows), failure, now)
                continue
            source = roots.source
            if watcher := self._traffic.watcher:
                watcher.concluded(roots, rows, failure, now)
            if failure:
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
        roots.source.has_news, roots.clearing = True, False
        if roots.trees is None:
            self._traffic.end_requests(roots, now)
        else:
            roots.aborted_by, roots.refused_aborts = failure, 0
            self.aborted_trees += roots.trees.tolist()
            self._abort(roots, now)
        if not (roots.aborted_by and roots.source.retrier):
            self._fail_or_retry(roots, failure, now)

    def _abort(self, roots: Roots, now: float) -> None:
        assert roots.trees is not None
        rows = abort_rows(roots.rows, roots.trees)
        self._traffic.tell_coordinated(roots, ABORT, rows, roots.stages, now)

    def _aborted(self, roots: Roots, failure: Failure | None, now: float) -> None:
        """A retry, or a twin, waits until every coordinated bolt has forgotten this try."""
        if failure:
            roots.refused_aborts += failure.bolt is not None or failure.timed_out
            if roots.refused_aborts < _MOST_REFUSED_ABORTS:
                self._abort(roots, now)
                return
        cause, roots.aborted_by = roots.aborted_by, None
        roots.source.has_news = True
        self._traffic.end_requests(roots, now)
        if cause and roots.source.retrier:
            self._fail_or_retry(roots, cause, now)

    def _fail_or_retry(self, roots: Roots, failure: Failure, now: float) -> None:
        source, executor = roots.source, roots.source.executor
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
