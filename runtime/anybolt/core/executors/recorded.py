"""What a checkpoint records about an executor's tasks, other than their state and tuples."""

from collections.abc import Mapping

from msgspec.structs import replace

from anybolt.core.executors.inputs import Inputs
from anybolt.core.executors.sink_outbox import SinkOutbox
from anybolt.core.records import TaskRecord


class Recorded:
    """An exact sink's outbox takes over the numbers, once its process has said that it is one."""

    def __init__(
        self, inputs: Inputs, records: Mapping[int, TaskRecord], tasks: tuple[int, ...]
    ) -> None:
        self._inputs = inputs
        self.at_start = {task: records.get(task, TaskRecord()) for task in tasks}

    def start_sink(self, max_retries: int) -> None:
        if not self._inputs.sink:
            self._inputs.become_sink(SinkOutbox(self.at_start, max_retries))

    def seen_by_sink(self, task: int) -> TaskRecord:
        """For a handshake."""
        return self._inputs.sink.seen(task) if self._inputs.sink else self.at_start[task]

    def note_none_left(self) -> None:
        """It may have been an exact sink in an earlier run. All of those tuples are done now."""
        self.at_start = {
            task: replace(it.numbers(), acked_number=it.last_number)
            for task, it in self.at_start.items()
        }

    def current(
        self, tasks: tuple[int, ...], holding: bool, may_repeat: int, has_memory: bool
    ) -> dict[int, TaskRecord]:
        """The first task stands for the process."""
        sink, records = self._inputs.sink, {}
        for task in tasks:
            numbers = sink.record(task, holding) if sink else self.at_start[task]
            records[task] = replace(numbers, may_repeat=may_repeat, has_memory=has_memory)
            may_repeat = 0
        return records
