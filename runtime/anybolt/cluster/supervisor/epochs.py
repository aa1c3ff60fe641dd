"""The supervisor's use of the store: where workers start from, at first and after a loss."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from anybolt.core.records import Checkpoint, InFlight, TaskKey
from anybolt.placement.scheduler import Assignment
from anybolt.state import journals
from anybolt.state.adoption import adopt
from anybolt.state.dead_letters import dead_letter_path
from anybolt.state.errors import StateError
from anybolt.state.store import opened
from anybolt.topology.model import Topology


class _Undo(Exception):
    """Takes back a revision that was only tried."""


class Epochs:
    """Every method may raise StateError. `redrive` is for a topology with no `state:`."""

    def __init__(self, topology: Topology, directory: Path, redrive: list[InFlight]) -> None:
        self.directory = directory
        self._topology = topology
        self._letters_before = self._letters_written()
        self._start = Checkpoint(in_flight=redrive)
        self.begin()

    @property
    def has_checkpoints(self) -> bool:
        return self._topology.state is not None

    @property
    def tuples_at_start(self) -> int:
        return sum(it.rows.length for it in self._start.in_flight)

    def begin(self) -> None:
        """Shut out all workers so far. Their successors start from the last checkpoint."""
        if self.has_checkpoints:
            with opened(self.directory) as store:
                self._start = store.begin_epoch(dead_letter_path(self._topology))

    def catch_up(self) -> None:
        """Nothing is in flight or moving, and new executors are about to join this epoch."""
        if self.has_checkpoints:
            with opened(self.directory) as store:
                self._start = store.last_checkpoint()

    def check_fit(self, topology: Topology, with_tuples: bool) -> None:
        """Change nothing, and raise if `change_to` would. Tuples in flight may yet drain."""
        if not self.has_checkpoints:
            self._check_positions(topology)
            return
        with suppress(_Undo), opened(self.directory) as store, store.revising() as revision:
            adopt(revision, topology, evict=not with_tuples)
            raise _Undo

    def change_to(self, topology: Topology) -> list[str]:
        """No worker is left. Return what there is to say of state that has moved."""
        notes: list[str] = []
        if self.has_checkpoints:
            with opened(self.directory) as store:
                store.settle_letters(dead_letter_path(self._topology))
                with store.revising(notes.append) as revision:
                    adopt(revision, topology)
                journals.discard_stale(self.directory, store.component_ids().values())
        self._topology, self._start = topology, Checkpoint()
        self.begin()
        return notes

    def without_tuples(self) -> Checkpoint:
        """The last checkpoint, for components that are only tried."""
        if not self.has_checkpoints:
            return Checkpoint()
        with opened(self.directory) as store:
            return replace(store.last_checkpoint(), in_flight=[])

    def has_own_exact_sink(self) -> bool:
        components = self._topology.components
        numbered = {name for (name, _), it in self.without_tuples().tasks if it.last_number}
        return any(not components[name].use for name in numbered & components.keys())

    def start_of(self, worker: int, assignment: Assignment) -> Checkpoint:
        task_ids = self._topology.task_ids()
        own = {task for it in assignment.executors if it.worker == worker for task in it.tasks}

        def is_own(key: TaskKey) -> bool:
            return task_ids[key[0]][key[1]] in own

        share = [
            it for it in self._start.in_flight if is_own(it.envelope.receiver or it.envelope.sender)
        ]
        return replace(self._start, in_flight=share)

    def tasks_with_state(self) -> set[TaskKey]:
        with opened(self.directory) as store:
            return set(store.tasks())

    def new_letters(self) -> int:
        """How many dead letters this run has put in the file, through checkpoints."""
        return self._letters_written() - self._letters_before

    def _check_positions(self, topology: Topology) -> None:
        """Without `state:`, spouts' positions are all that is stored, and only for this run."""
        old, new = self._topology.components, topology.components
        has_new_spout = any(new[name].role == "spout" for name in new.keys() - old.keys())
        for name in sorted({name for name, _ in self.tasks_with_state()} & old.keys()):
            was, now = old[name], new.get(name)
            if (was.use, was.tasks) != (now.use, now.tasks) if now else has_new_spout:
                raise StateError(
                    f"the position of the spout {name!r} cannot follow a change of its name, kind "
                    "or `tasks`. Change it back, or stop the run and start another"
                )

    def _letters_written(self) -> int:
        if not self.has_checkpoints:
            return 0
        with opened(self.directory) as store:
            return store.letters_written()
