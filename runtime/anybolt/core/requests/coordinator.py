"""Takes each request from its emit to its verdict.

A request waits until no other has its id, and is sent. Each time that its tree is done, the next
coordinated bolt is told to finish it, which opens a new tree. After the last, the spout gets its
ack. If a tree fails, all those bolts are told to abort, and only then is the id free again.
"""

from collections import deque
from dataclasses import replace
from itertools import chain

import numpy as np

from anybolt.core.acking.verdicts import RootAcker, Verdicts
from anybolt.core.arrays import Indexes, Refs
from anybolt.core.batch import Choice
from anybolt.core.effects import Notice
from anybolt.core.executors.anchoring import Anchoring
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt.core.outbox import Outbox
from anybolt.core.requests.id_queue import RequestIdQueue, packed_ids
from anybolt.core.requests.inbox import ABORT, ABORTED, FINISH, REMEMBERED, abort_rows, ids_of
from anybolt.core.requests.paths import RequestPaths
from anybolt.core.requests.requests import Requests, Route
from anybolt.core.routing.sender import Sender
from anybolt_bridge.columns import Column, Rows
from anybolt_bridge.messages import Emit

_MOST_REFUSED_ABORTS = 5  # so that a bolt which acks no abort cannot hold an id for ever
_UNFORGOTTEN = Failure(
    "a coordinated bolt has not acked the abort of an earlier try with this request's id", "never"
)


class Coordinator:
    def __init__(
        self,
        paths: RequestPaths,
        sender: Sender,
        acker: RootAcker,
        verdicts: Verdicts,
        outbox: Outbox,
        checkpointed: bool,
    ) -> None:
        self._paths = paths
        self._sender = sender
        self._acker = acker
        self._verdicts = verdicts
        self._outbox = outbox
        self._checkpointed = checkpointed
        self._ids = RequestIdQueue()
        self._aborted_trees: deque[int] = deque(maxlen=REMEMBERED)
        self._lost_a_worker = False
        self._unforgotten: set[tuple[str, bytes]] = set()  # ids whose aborts were all refused

    def open(self, spout: Executor, roots: Roots, choice: Choice | None, now: float) -> None:
        """These roots, just emitted, are on a way to a coordinated bolt."""
        bolts, first = self._paths.bolts_below[spout.name, roots.stream], int(roots.serials[0])
        emitted = (roots.incarnation, roots.task, roots.stream, roots.serials, roots.rows)
        route = Route(choice, range(first, first + roots.count)) if choice else None
        kept = (roots.direct, now, roots.heard, roots.retried, roots.progress)
        requests = Requests(
            *emitted, *kept, origin=roots.origin, spout=spout, bolts=bolts, route=route
        )
        if roots.retried and (self._checkpointed or spout.origins.traced):
            spout.source.open_requests.add(roots)
        self._start(self._ids.enter(requests), now)

    def resend(self, executor: Executor, roots: Roots, now: float) -> None:
        """Send a retry. Roots that are not requests go straight on."""
        if isinstance(roots, Requests):
            self.note_repeat(executor, roots.count, self._has_shown_results(roots))
            roots.finished = 0
            self._start(self._ids.enter(roots), now)
        else:
            self._sender.send_roots(executor, roots, None, now)

    def tree_ended(
        self, requests: Requests, rows: Indexes, failure: Failure | None, now: float
    ) -> None:
        if requests.aborted_by:
            self._abort_ended(requests.take(rows), failure, now)
        elif failure:
            if watcher := self._outbox.watcher:
                watcher.concluded(requests.spout, requests, rows, failure, now)
            self._failed(requests.take(rows), failure, now)
        elif requests.clearing:
            self._send(replace(requests.take(rows), clearing=False), now)
        elif requests.finished < len(requests.bolts):
            self._finish_next(requests.take(rows), now)
        else:
            self._verdicts.tree_ended(requests.spout, requests, rows, None, now)
            self._end_try(requests.take(rows), now)

    def without_strays(self, bolt: Executor, emit: Emit, choice: Choice) -> Choice:
        """Leave out the rows that are not in one request's tree.

        An abort stops tuples by their tree, so these would get past it and join the next try.
        """
        mixed = bolt.name in self._paths.retried and emit.sizes is not None
        lost = bolt.stats.timed_out > 0
        if not (mixed or lost):
            return choice
        stray, trees = Anchoring(emit, bolt.held).strays(mixed, lost)
        if not stray.any():
            return choice
        if trees.any():
            text = "anchored a tuple to several requests, above a coordinated bolt"
            self._outbox.add(Notice("warning", f"{text}. They fail", bolt, "requests"))
            self._acker.fail(trees, Failure(f"{bolt.title}: {text}"))
        rows = np.arange(emit.count)
        shares = [(task, rows[at][~stray[at]]) for task, at in choice.shares]
        return Choice([(task, at) for task, at in shares if len(at)], choice.refused)

    def note_repeat(self, spout: Executor, count: int, has_shown_results: bool) -> None:
        self._verdicts.count_repeated_requests(count)
        if has_shown_results:
            text = "a request is tried again, though some of its results may have left"
            self._verdicts.break_promise(spout, text)

    def worker_replaced(self) -> None:
        self._lost_a_worker = True

    def tell_of_aborts(self, tasks: list[int], now: float) -> None:
        """These tasks are in a new worker, which has not seen the aborts so far."""
        if trees := list(self._aborted_trees):
            rows = Rows(len(trees), [Column(values=trees)], 0)
            self._sender.send_system(ABORTED, rows, tasks, None, now)

    def give_up(self) -> list[Requests]:
        """Return the requests that still wait for their id."""
        return self._ids.clear()

    def _has_shown_results(self, requests: Requests) -> bool:
        """A last coordinated bolt was told to finish, and its emits may have left without the
        request's end. They cannot if it is a single task beside the spout."""
        lasts = [tasks for tasks in requests.bolts if tasks in self._paths.last_tasks]
        if not any(tasks in lasts for tasks in requests.bolts[: requests.finished]):
            return False
        return len(lasts) > 1 or len(lasts[0]) > 1 or not self._sender.is_local(lasts[0][0])

    def _start(self, requests: Requests, now: float) -> None:
        requests = self._without_unforgotten(requests) if self._unforgotten else requests
        if not requests.count:
            return
        if self._lost_a_worker and requests.spout.name not in self._paths.unique_ids:
            # The lost worker may have sent part of a try with this id, and no abort after it.
            requests.clearing = True
            self._tell(requests, ABORT, ids_of(requests.rows), requests.bolts, now)
        else:
            self._send(requests, now)

    def _without_unforgotten(self, requests: Requests) -> Requests:
        """Fail those whose id a bolt would not forget, since they would mix with what it kept."""
        going = np.array([it not in self._unforgotten for it in packed_ids(requests)], np.bool_)
        if not going.all():
            refused = replace(requests.take(np.flatnonzero(~going)), trees=None)
            self._acker.refuse((refused.spout, refused), refused.count, _UNFORGOTTEN)
        return requests.take(np.flatnonzero(going))

    def _send(self, requests: Requests, now: float) -> None:
        choice = requests.route.of(requests.serials) if requests.route else None
        requests.route = None
        requests.trees = self._sender.send_roots(requests.spout, requests, choice, now)

    def _finish_next(self, requests: Requests, now: float) -> None:
        """Their trees are done, so the next coordinated bolt has had all that it will get."""
        bolt = requests.bolts[requests.finished]
        requests.finished += 1
        if self._has_shown_results(requests):
            requests.spout.source.open_requests.mark_partly_done(requests)
        requests.trees = self._tell(requests, FINISH, ids_of(requests.rows), [bolt], now)

    def _failed(self, requests: Requests, failure: Failure, now: float) -> None:
        requests.clearing = False
        if requests.trees is None:  # no bolt has had any of them
            self._end_try(requests, now)
        else:
            requests.aborted_by, requests.refused_aborts = failure, 0
            self._aborted_trees += requests.trees.tolist()
            self._abort(requests, now)
        # A retry has to wait for the abort. A spout that hears its own fails need not.
        if not (requests.aborted_by and requests.retried):
            self._verdicts.fail_roots(requests.spout, requests, failure, now)

    def _abort(self, requests: Requests, now: float) -> None:
        assert requests.trees is not None
        self._tell(requests, ABORT, abort_rows(requests.rows, requests.trees), requests.bolts, now)

    def _abort_ended(self, requests: Requests, failure: Failure | None, now: float) -> None:
        if failure:
            requests.refused_aborts += failure.bolt is not None or failure.timed_out
            if requests.refused_aborts < _MOST_REFUSED_ABORTS:
                self._abort(requests, now)
                return
            if requests.spout.name not in self._paths.unique_ids:
                self._unforgotten.update(packed_ids(requests))
        cause, requests.aborted_by = requests.aborted_by, None
        self._end_try(requests, now)
        if cause and requests.retried:
            self._verdicts.fail_roots(requests.spout, requests, cause, now)

    def _end_try(self, requests: Requests, now: float) -> None:
        for successor in self._ids.leave(requests):
            self._start(successor, now)

    def _tell(
        self, requests: Requests, stream: str, rows: Rows, bolts: list[range], now: float
    ) -> Refs:
        return self._sender.send_system(
            stream, rows, chain(*bolts), (requests.spout, requests), now
        )
