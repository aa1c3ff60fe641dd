"""Replaces a task's log by its net effect, in short transactions, while checkpoints go on.

The net effect is put in front of the log, a change at a time. Then the old changes are dropped,
oldest first. A key's last change decides, so the log gives the same state after every step, and a
merge may be left off at any of them.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from anybolt.core.records import Change, TaskKey
from anybolt.state.compaction import net_effect
from anybolt.state.database import BEFORE_ALL, Database
from anybolt.state.manifest import Manifest
from anybolt.state.stretch import Stretch

_BYTES_PER_STEP = 4 << 20


class OvertakenError(Exception):
    """Another has replaced the log."""


class Merge:
    """It takes the changes that count when it is made. Making it is the slow part, with no lock."""

    def __init__(self, db: Database, task: TaskKey, now: float) -> None:
        self._db, self._task = db, task
        self._last_id = BEFORE_ALL  # of the changes that have been read
        with db.reading() as manifest:
            runs = list(self._read_on(manifest.seal(task).length))
        self._old = list(map(Stretch.of, runs))
        # What is left of them before each is dropped, and at the end.
        self._left = [Stretch()]
        for run in reversed(self._old):
            self._left.insert(0, run.then(self._left[0]))
        if self._left[0].seal != manifest.seal(task):
            raise db.damaged_log(task)
        self._front, self._newer = self._left[0], Stretch()
        self._merged = net_effect(chain.from_iterable(runs), now)
        self.size = sum(change.size for change in self._merged)

    def steps(self) -> Iterator[None]:
        """It yields between transactions."""
        db, task, merged = self._db, self._task, Stretch()
        for change in reversed(self._merged):
            merged = Stretch.of([change]).then(merged)
            self._step(partial(db.prepend_to_log, task, change), merged.then(self._left[0]))
            yield
        for run, left in zip(self._old, self._left[1:]):
            drop = partial(db.cut_log, task, merged.seal.length, run.seal.length)
            self._step(drop, merged.then(left))
            yield

    def _step(self, act: Callable[[], None], front: Stretch) -> None:
        """`front` is what then stands in place of the changes that are being merged."""
        task = self._task
        with self._db.reading() as manifest:  # so that little is left to read under the lock
            self._catch_up(manifest)
        with self._db.writing() as manifest:
            self._catch_up(manifest)
            if manifest.unfinished and task in manifest.unfinished.logs:
                uncounted = [change for _, change in self._db.changes_after(task, self._last_id)]
                if manifest.seal(task).after(uncounted) != manifest.latest_seal(task):
                    raise self._db.damaged_log(task)
                manifest.unfinished.logs[task] = front.then(self._newer).seal.after(uncounted)
            manifest.logs[task] = front.then(self._newer).seal
            act()
        self._front = front

    def _catch_up(self, manifest: Manifest) -> None:
        """Take in the changes that have come to count since."""
        seal = manifest.seal(self._task)
        for run in self._read_on(seal.length - self._front.seal.length - self._newer.seal.length):
            self._newer = self._newer.then(Stretch.of(run))
        if self._front.then(self._newer).seal != seal:
            raise OvertakenError

    def _read_on(self, count: int) -> Iterator[list[Change]]:
        """The next changes, in runs that each suit one step."""
        run: list[Change] = []
        size = 0
        for number, change in self._db.changes_after(self._task, self._last_id, max(count, 0)):
            self._last_id = number
            run.append(change)
            if (size := size + change.size) >= _BYTES_PER_STEP:
                yield run
                run, size = [], 0
        if run:
            yield run
