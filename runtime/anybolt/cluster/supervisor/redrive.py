"""Sending dead letters again while the topology runs, a batch at a time.

With `state:`, a worker stores a letter's mark in the same checkpoint as its tuple, and only the
store takes lines out of the file. So after a rollback the file has just the letters that are still
to be sent, and the redrive goes through it again. Without, a line goes once its tuple has settled.
"""

from collections import Counter
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial

from anybolt.cluster.errors import ControlError
from anybolt.cluster.supervisor.jobs import Job, JobContext
from anybolt.cluster.supervisor.letters import Selecting, aside, ask, waiting
from anybolt.core.lifecycle import Stage
from anybolt.core.records import TaskKey
from anybolt.state import dead_letters, letter_queue
from anybolt.state.errors import StateError
from anybolt.state.letter_queue import Share
from anybolt.state.letter_views import Redriven

_REWRITES = 4  # of the file in one redrive, at most, before the last


class Redrive(Selecting):
    def _steps(self, run: JobContext) -> Job:
        with run.letters.alone("redrive"):
            redrive = _Redrive(run)
            try:
                yield from redrive.carry_out(self.bolt, self.reason)
            except _CutShortError as error:
                yield from redrive.clear()
                counts = redrive.counts()
                text = f"the redrive was cut short, with {counts.sent:,} sent: {error}"
                run.log.write("warning", text, kind="redrive", count=counts.sent, **self._tags())
                raise ControlError(text) from None
            except GeneratorExit:
                redrive.clear_at_end()
                raise
        sent, staying = (counts := redrive.counts()).sent, counts.staying
        text = f"dead letters sent again: {sent:,}" + (f"; staying: {staying:,}" if staying else "")
        run.log.write("info", text, kind="redrive", count=sent, staying=staying, **self._tags())
        return counts


class _CutShortError(Exception):
    pass


class _Redrive:
    def __init__(self, run: JobContext) -> None:
        self._run, self._lots = run, run.letters.lots
        self._has_state = run.pool.topology.state is not None
        # Letters that come later, as those that fail again do, are not for this redrive.
        self._wanted: Counter[bytes] = Counter()
        self._selected = self._handed = 0
        self._removed = 0  # with `state:`, since the directory was made
        self._removed_before: int | None = None

    def counts(self) -> Redriven:
        sent = 0 if self._removed_before is None else self._removed - self._removed_before
        return Redriven(sent, self._selected - sent)

    def carry_out(self, bolt: str | None, reason: str | None) -> Job:
        run = self._run
        epoch = yield from self._come_to_rest()
        self._removed_before = self._removed
        selector = yield from ask(run, lambda it: it.selector(bolt, reason))
        select = partial(letter_queue.select, run.pool.topology, selector)
        self._wanted = yield from aside(run, select)
        self._selected = self._wanted.total()
        while True:
            is_through = yield from self._go_through(epoch)
            before, epoch = epoch, (yield from self._come_to_rest(is_last=is_through))
            if is_through and (epoch == before or not self._has_state):
                break
        if (unsure := self._handed - self._removed) > 0:
            raise _CutShortError(
                f"{unsure:,} were on their way when workers were replaced. They stay listed, "
                "though some may have been delivered"
            )

    def clear(self) -> Job:
        """Take the letters that have been sent out of the file."""
        run, topology, marks = self._run, self._run.pool.topology, self._lots.take_settled()
        if self._has_state:
            settle = partial(letter_queue.settle, topology)
            self._removed = yield from aside(run, settle)
        elif marks:
            remove = partial(dead_letters.remove, dead_letters.dead_letter_path(topology), marks)
            self._removed += yield from aside(run, remove)

    def clear_at_end(self) -> None:
        """The run is over. With `state:`, its workers see to this."""
        if not self._has_state:
            path = dead_letters.dead_letter_path(self._run.pool.topology)
            with suppress(StateError):  # they stay listed
                dead_letters.remove(path, self._lots.take_settled())

    def _go_through(self, epoch: int | None) -> Generator[float | None, None, bool]:
        """Return False if the workers have changed on the way."""
        run, pool, lots = self._run, self._run.pool, self._lots
        topology, _ = placed = pool.topology, pool.assignment
        most_unsettled = letter_queue.BATCH_LETTERS if self._has_state else 0
        uncleared, most_uncleared = 0, waiting(run) / _REWRITES
        batches = letter_queue.batches(topology, self._wanted, self._workers())
        while shares := (yield from aside(run, partial(next, batches, None))):
            is_same = (yield from self._await(lambda: lots.unsettled <= most_unsettled)) == epoch
            if epoch is None or not is_same or (pool.topology, pool.assignment) != placed:
                return False
            if not (yield from self._hand_over(shares, epoch)):
                return False
            uncleared += sum(len(share.marks) for share in shares.values())
            if uncleared > max(most_uncleared, letter_queue.BATCH_LETTERS):
                uncleared = 0
                yield from self.clear()
        return True

    def _hand_over(
        self, shares: dict[int, Share], epoch: int
    ) -> Generator[float | None, None, bool]:
        run = self._run
        refusing = yield from self._lots.hand_over(run.pool, shares, epoch, run.poller.now)
        if not self._has_state:  # Nobody knows what a lost worker had done, so those stay.
            for worker in shares.keys() - refusing:
                self._handed += len(shares[worker].marks)
                for mark in shares[worker].marks:
                    self._wanted.pop(mark, None)
            yield from self._await(self._is_at_rest, is_last=True)
        return not refusing

    def _come_to_rest(self, is_last: bool = False) -> Generator[float | None, None, int | None]:
        """Return an epoch in which the file has no letter that a worker has taken."""
        epoch = yield from self._await(self._is_at_rest, is_last)
        yield from self.clear()
        return epoch

    def _is_at_rest(self) -> bool:
        return self._lots.are_stored if self._has_state else not self._lots.unsettled

    def _await(
        self, condition: Callable[[], bool], is_last: bool = False
    ) -> Generator[float | None, None, int | None]:
        """Return the epoch once this holds, and, unless the last has gone, more can be sent."""
        run, lifecycle, lots = self._run, self._run.lifecycle, self._lots
        moved_at, unsettled = run.poller.now, lots.unsettled
        while True:
            yield from lots.review(run.pool)
            is_starting = lifecycle.stage is Stage.STARTING or lifecycle.change is not None
            is_ending = lifecycle.stopping or not (is_starting or lifecycle.stage is Stage.RUNNING)
            if is_ending and not is_last and self._is_at_rest():
                raise _CutShortError(f"the topology {run.name!r} is ending")
            may_go_on = is_last or not (is_starting or is_ending)
            if may_go_on and (is_ending or lots.epoch is not None) and condition():
                return lots.epoch
            if is_starting or not lifecycle.ready or unsettled != lots.unsettled:
                moved_at, unsettled = run.poller.now, lots.unsettled
            patience = run.pool.topology.settings().message_timeout_secs
            # Without `state:` it must see its tuples settle, or their letters would stay listed.
            if self._has_state and run.poller.now > moved_at + patience:
                raise _CutShortError(self._describe_stall(patience))
            rounds = run.rounds.count
            while run.rounds.count == rounds:
                yield None

    def _describe_stall(self, seconds: float) -> str:
        unsettled = self._lots.unsettled
        what = f"{unsettled:,} of its tuples have not settled" if unsettled else "nothing has moved"
        return (
            f"{what} for {seconds:g} s, as in an outage. Those on their way go on. "
            "Redrive again once that is over, which does not send them twice"
        )

    def _workers(self) -> dict[TaskKey, int]:
        pool = self._run.pool
        task_ids = pool.topology.task_ids()
        return {
            (it.component, task_ids[it.component].index(task)): it.worker
            for it in pool.assignment.executors
            for task in it.tasks
        }
