"""Tasks' state, checkpoints, and dead letters on their way to their file."""

import fcntl
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from anybolt.core.records import Change, Checkpoint, Part, TaskKey
from anybolt.state import checkpoints, dead_letters, journals, witness
from anybolt.state.adoption import adopt
from anybolt.state.database import FILE_NAME, Database
from anybolt.state.errors import StateError as StateError
from anybolt.state.files import make_private, open_privately
from anybolt.state.layout import Layout
from anybolt.state.merges import Merges
from anybolt.state.revision import Revision
from anybolt.topology.model import Topology

_LOCK = "lock"

Tell = Callable[[str], object]  # gives the user a line about state that has moved


def _tell_nobody(note: str) -> None:
    pass


class StateStore:
    """Use it from one thread. Several workers may share the file, each with its own tasks.

    With `read_only` it sees the file as it was when opened, whatever a live run commits.
    """

    def __init__(
        self, directory: Path, durable: bool = True, *, read_only: bool = False, fresh: bool = False
    ) -> None:
        self._db = Database(directory, durable, read_only, fresh)
        self._merges = Merges(directory, durable)

    def close(self) -> None:
        self._merges.close()
        self._db.close()

    def load(self, task: TaskKey) -> list[Change]:
        """All that is stored for a task, whether or not it counts yet."""
        return self.load_each([task])[0]

    def load_each(self, tasks: list[TaskKey]) -> list[list[Change]]:
        """With one reading of the manifest, which has an entry for every task."""
        with self._db.reading() as manifest:
            logs = [self._db.log(task, manifest.latest_seal(task)) for task in tasks]
            for task, changes in zip(tasks, logs):
                sizes = [change.size for change in changes]
                self._merges.loaded(task, sum(sizes), sum(sizes[: self._db.merged_length(task)]))
        return logs

    def load_counted(self, task: TaskKey) -> list[Change]:
        with self._db.reading() as manifest:
            return self._db.log(task, manifest.latest_seal(task))[: manifest.seal(task).length]

    def tasks(self) -> list[TaskKey]:
        with self._db.reading() as manifest:
            return manifest.tasks()

    def layouts(self) -> dict[str, Layout]:
        with self._db.reading() as manifest:
            return manifest.layouts

    def component_ids(self) -> dict[str, str]:
        with self._db.reading() as manifest:
            return manifest.component_ids

    def last_checkpoint(self) -> Checkpoint:
        with self._db.reading() as manifest:
            return Checkpoint(
                manifest.epoch,
                manifest.number,
                manifest.directory_id,
                manifest.fresh,
                manifest.component_ids,
                list(checkpoints.in_flight(self._db, manifest)),
                manifest.task_records(),
            )

    def fresh_id(self) -> str | None:
        """The directory's id, if `--fresh` made it."""
        with self._db.reading() as manifest:
            return manifest.directory_id if manifest.fresh else None

    def letters_written(self) -> int:
        with self._db.reading() as manifest:
            return manifest.letters_written

    def begin_epoch(self, dead_letter_path: Path) -> Checkpoint:
        """Shut out every worker that has run so far, and go back to the last checkpoint."""
        with self._db.locked():
            with self._db.writing() as manifest:
                checkpoints.raise_epoch(self._db, manifest)
            self.settle_letters(dead_letter_path)
            return self.last_checkpoint()

    def commit(self, changes: list[tuple[TaskKey, Change]]) -> None:
        """Store changes that count at once, for a topology that takes no checkpoints."""
        with self._db.writing() as manifest:
            manifest.logs |= checkpoints.extend_logs(self._db, manifest, changes)
        self._note_growth(changes)

    def save(self, part: Part, dead_letter_path: Path) -> None:
        """Saving a part again only finishes what the first call left undone."""
        with self._db.locked():
            with self._db.writing() as manifest:
                were_due = bool(manifest.letters_due)
                is_new = checkpoints.is_new(self._db, manifest, part)
                if is_new:
                    checkpoints.add(self._db, manifest, part)
            if is_new:
                self._note_growth(part.changes)
            if manifest.letters_due:
                self._write_letters(dead_letter_path, is_first_attempt=not were_due)

    def settle_letters(self, path: Path) -> None:
        """Bring the dead-letter file into line with the store, after a kill or a redrive."""
        with self._db.reading() as manifest:
            due, redriven = manifest.letters_due, manifest.redriven or manifest.letters_taken
        if due:
            self._write_letters(path, is_first_attempt=False)
        if redriven:
            self._remove_redriven(path)

    @contextmanager
    def letters_settled(self, path: Path) -> Iterator[None]:
        """Meanwhile no worker saves, so no line that is removed can still be due."""
        with self._db.locked():
            self.settle_letters(path)
            yield

    def has_redriven_letters(self) -> bool:
        """Whether the file may have letters that have been sent again."""
        with self._db.reading() as manifest:
            return bool(manifest.redriven or manifest.letters_taken)

    def letters_removed(self) -> int:
        """How many have left the file because they were sent again."""
        with self._db.reading() as manifest:
            return manifest.letters_removed

    def compact_grown(self) -> None:
        """Have logs merged in the background. Call it after each write."""
        self._merges.tend()

    @contextmanager
    def revising(self, tell: Tell = _tell_nobody) -> Iterator[Revision]:
        """For whoever has the directory `locked`. An exception leaves all as it was."""
        with self._db.writing() as manifest:
            self._db.check_structure()
            yield (revision := Revision(self._db, manifest))
            revision.finish()
        for note in revision.notes:
            tell(note)

    def _write_letters(self, path: Path, is_first_attempt: bool) -> None:
        with self._db.writing() as manifest:
            if lines := b"".join(map(self._db.get, manifest.letters_due)):
                dead_letters.complete(path, lines, is_first_attempt)
            self._db.free(manifest.letters_due)
            manifest.letters_due = []
            manifest.letters_written += lines.count(b"\n")

    def _remove_redriven(self, path: Path) -> None:
        with self._db.writing() as manifest:
            marks = dead_letters.split_marks(b"".join(map(self._db.get, manifest.redriven)))
            if taken := manifest.letters_taken:
                marks += map(dead_letters.mark, self._db.get(taken).split(b"\n"))
                self._db.free([taken])
            dead_letters.remove(path, marks)
            self._db.free(manifest.redriven)
            manifest.redriven, manifest.letters_taken = [], None
            manifest.letters_removed += len(marks)

    def _note_growth(self, changes: Iterable[tuple[TaskKey, Change]]) -> None:
        for task, change in changes:
            self._merges.grew(task, change.size)


def opened(
    directory: Path, *, read_only: bool = False, fresh: bool = False
) -> "closing[StateStore]":
    return closing(StateStore(directory, read_only=read_only, fresh=fresh))


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Keep other runs out. The kernel frees the lock however this process ends."""
    directory.mkdir(parents=True, exist_ok=True, mode=0o700)
    with open(directory / _LOCK, "wb", opener=open_privately) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StateError(
                f"another run is using the state in {directory}: stop it first"
            ) from None
        _close_to_others(directory)
        yield


def _close_to_others(directory: Path) -> None:
    """An earlier version left its files open. A folder that has other files keeps its mode."""
    ours = {_LOCK, witness.FILE_NAME, *(FILE_NAME + suffix for suffix in ("", "-wal", "-shm"))}
    ours.add(journals.FOLDER)
    for name in ours:
        make_private(directory / name)
    if all(it.name in ours or it.name.endswith(".dead.jsonl") for it in directory.iterdir()):
        make_private(directory)


@contextmanager
def claimed(
    topology: Topology, fresh: bool = False, tell: Tell = _tell_nobody
) -> Iterator[Path | None]:
    """Lock and check a topology's state directory, if it has one, for the length of a run."""
    if topology.state is None:
        yield None
        return
    directory = Path(topology.directory, topology.state)
    with locked(directory):
        with opened(directory, fresh=fresh) as store:
            with store.revising(tell) as revision:
                adopt(revision, topology)
            journals.discard_stale(directory, store.component_ids().values())
        yield directory
