"""What all of a worker's executors share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from anybolt.core.effects import Level, Notice
from anybolt.core.engine import Engine
from anybolt.core.executors.executor import Executor
from anybolt.core.records import Change, Checkpoint
from anybolt.topology.model import Topology
from anybolt.worker.conform_command import conform_command
from anybolt.worker.disk import Disk
from anybolt.worker.faults import citing
from anybolt.worker.go_builds import GoBuilds
from anybolt.worker.head_start import HeadStart
from anybolt.worker.inspection import Inspector
from anybolt.worker.log import Log
from anybolt.worker.poller import Poller
from anybolt_bridge.guardian import Guardian
from anybolt_bridge.messages import State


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
    head_start: HeadStart
    go_builds: GoBuilds
    abort: Callable[[str | None], None]  # end the run now; with no reason, that is no failure
    flush_writes: Callable[[], None]
    start: Checkpoint  # for its identities
    state_directory: str  # on the supervisor's machine
    lost_memory: set[str] = field(default_factory=set)
    _said_once: set[tuple[str, str]] = field(default_factory=set)
    _rule_breakers: set[str] = field(default_factory=set)

    def load_state(self, executor: Executor, then: Callable[[list[State]], None]) -> None:
        """Its tasks' state as of their last whole steps, stored or not."""
        keys = list(map(self.engine.graph.key_of, executor.tasks))
        unsaved = list(map(self.engine.unsaved, keys))

        def loaded(stored: list[list[Change]]) -> None:
            logs = zip(executor.tasks, stored, unsaved)
            then([it.as_message(task) for task, old, new in logs for it in (*old, *new)])

        self.flush_writes()  # so that the disk has been asked to take all that is not in `unsaved`
        self.disk.load(keys, loaded)

    def note_lost_memory(self, executor: Executor) -> None:
        self.lost_memory.add(executor.name)

    def notify(self, notice: Notice) -> None:
        executor, rules = notice.executor, (notice.rule,) if notice.rule else ()
        if notice.is_guess and executor.name in self._rule_breakers:
            rules = ()  # it may well follow from what is known
        elif rules and not notice.is_guess:
            self._rule_breakers.add(executor.name)
        text = citing(notice.text, rules)
        self.tell(executor, notice.level, text, notice.topic, notice.task, **notice.fields)
        if rules:
            self.refer_to_protocol(executor, rules)

    def refer_to_protocol(self, executor: Executor, rules: tuple[str, ...]) -> None:
        """Quote each rule, and say how to check the component. Neither is said twice."""
        from anybolt_spec.rules import RULES  # it reads SPEC.md, which few runs need

        for rule in rules:
            self.tell_once(executor, "info", f"rule {rule} of SPEC.md: {RULES[rule].text}", rule)
        if not executor.component.use and (executor.name, "conform") not in self._said_once:
            command = conform_command(self.topology, executor, self.scratch)
            self.tell_once(executor, "info", command, "conform")

    def tell_once(self, executor: Executor, level: Level, text: str, topic: str) -> bool:
        """Once for its component. Return whether that was now."""
        if is_new := (executor.name, topic) not in self._said_once:
            self._said_once.add((executor.name, topic))
            # Other workers may say the same, so the run's log has to look at `once` too.
            self.log.write(level, text, component=executor.name, task=executor.tasks[0], once=topic)
        return is_new

    def tell(
        self,
        executor: Executor,
        level: Level,
        text: str,
        topic: str | None = None,
        task: int | None = None,
        **fields: object,
    ) -> None:
        tags = {"component": executor.name, "task": task or executor.tasks[0], **fields}
        if topic:
            self.log.write_seldom(topic, self.poller.now, level, text, **tags)
        else:
            self.log.write(level, text, **tags)
