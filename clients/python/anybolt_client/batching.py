"""Bolts that gather tuples by key, and process each group in one call."""

from functools import partial
from typing import Any

from anybolt_client._runner import Task
from anybolt_client.bolt import Bolt
from anybolt_client.tuples import Tuple, spans_of

_DEFAULT_SECS = 1.0


class BatchingBolt(Bolt):
    """A group is processed when it is full, when its time is up, or when input has ended.

    Its time is `secs_between_batches`. If that is None, it is `ticks_between_batches`, or one
    second where the bolt gets no ticks.
    """

    batch_size = 10_000
    secs_between_batches: float | None = None
    ticks_between_batches = 1
    _holds_inputs = True

    def group_key(self, tup: Tuple) -> Any:
        return None

    def process_batch(self, key: Any, tups: list[Tuple]) -> None:
        """Emits are anchored to all of `tups`, which are acked on return and fail on an error."""
        self.abort_run(f"{type(self).__name__} must define `process_batch`")

    def _attach(self, task: Task, conf: dict[str, Any], context: dict[str, Any]) -> None:
        super()._attach(task, conf, context)
        self.__groups: dict[Any, list[Tuple]] = {}
        self.__ticks = 0
        self.__gets_ticks = bool(self.storm_conf.get("topology.tick.tuple.freq.secs"))

    def process(self, tup: Tuple) -> None:
        key = self.group_key(tup)
        if not self.__groups and (self.secs_between_batches is not None or not self.__gets_ticks):
            secs = _DEFAULT_SECS if self.secs_between_batches is None else self.secs_between_batches
            self._anybolt.runner.set_alarm(self._anybolt, secs, self.process_batches)
        group = self.__groups.setdefault(key, [])
        group.append(tup)
        if len(group) >= self.batch_size:
            self.__release(key)

    def process_tick(self, tup: Tuple) -> None:
        self.__ticks += 1
        waited = self.__ticks > self.ticks_between_batches
        if waited and self.__groups and self.secs_between_batches is None:
            self.process_batches()

    def flush(self) -> None:
        self.process_batches()

    def process_batches(self) -> None:
        """Have every group processed as soon as the present call returns."""
        self.__ticks = 0
        for key in list(self.__groups):
            self.__release(key)

    def __release(self, key: Any) -> None:
        tups = self.__groups.pop(key)
        call = partial(self.process_batch, key, tups)
        self._anybolt.runner.defer(self._anybolt, call, spans_of(tups))


class TicklessBatchingBolt(BatchingBolt):
    secs_between_batches: float | None = 2
