"""The supervisor's use of the store: where workers start from, at first and after a loss."""

from pathlib import Path

from msgspec.structs import replace

from anybolt.core.records import Checkpoint, InFlight, TaskKey
from anybolt.placement.scheduler import Assignment
from anybolt.state.dead_letters import dead_letter_path
from anybolt.state.store import opened
from anybolt.topology.model import Topology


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

    def _letters_written(self) -> int:
        if not self.has_checkpoints:
            return 0
        with opened(self.directory) as store:
            return store.letters_written()
