"""What all of a worker's executors share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from anybolt.core.effects import Level
from anybolt.core.engine import Engine
from anybolt.core.executors.executor import Executor
from anybolt.core.records import TaskKey
from anybolt.topology.model import Topology
from anybolt.worker.disk import Disk
from anybolt.worker.inspection import Inspector
from anybolt.worker.log import Log
from anybolt.worker.poller import Poller
from anybolt_bridge.guardian import Guardian


@dataclass
class WorkerContext:
    topology: Topology
    engine: Engine
    poller: Poller
    log: Log
    disk: Disk
    inspector: Inspector
    guardian: Guardian
    scratch: Path
    abort: Callable[[str | None], None]  # end the run now; with no reason, that is no failure
    lost_memory: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._task_ids = self.topology.task_ids()

    def task_key(self, executor: Executor, task: int) -> TaskKey:
        return executor.name, task - self._task_ids[executor.name].start

    def note_lost_memory(self, executor: Executor) -> None:
        self.lost_memory.add(executor.name)

    def tell(
        self,
        executor: Executor,
        level: Level,
        text: str,
        topic: str | None = None,
        task: int | None = None,
    ) -> None:
        tags = {"component": executor.name, "task": task or executor.tasks[0]}
        if topic:
            self.log.write_seldom(topic, self.poller.now, level, text, **tags)
        else:
            self.log.write(level, text, **tags)
