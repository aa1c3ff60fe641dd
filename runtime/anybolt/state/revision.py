"""Changes that are made to stored state between runs."""

from collections.abc import Mapping
from typing import Any

from anybolt.core.records import Change, DeadLetters, TaskKey
from anybolt.state import checkpoints, dead_letters
from anybolt.state.database import Database
from anybolt.state.layout import Layout
from anybolt.state.manifest import Manifest, Seal, new_component_id


class Revision:
    """The last checkpoint, to be changed in one transaction."""

    def __init__(self, db: Database, manifest: Manifest) -> None:
        self._db, self._manifest = db, manifest
        checkpoints.raise_epoch(db, manifest)
        self.directory = db.directory
        self.fresh_id = manifest.directory_id if manifest.fresh else None
        self.layouts, self.outlines = manifest.layouts, manifest.outlines
        self.absent = manifest.absent
        self.in_flight = list(checkpoints.in_flight(db, manifest))
        self.records = dict(manifest.task_records())
        self.retired = dict(manifest.retired)
        self.notes: list[str] = []  # for the log, once the changes are stored
        self._before = self.in_flight.copy(), self.records.copy()

    def tasks(self) -> list[TaskKey]:
        return self._manifest.tasks()

    def log(self, task: TaskKey) -> list[Change]:
        return self._db.log(task, self._manifest.seal(task))

    def replace_log(self, task: TaskKey, changes: list[Change]) -> None:
        self._db.cut_log(task, 0)
        self._manifest.logs[task] = self._db.extend_log(task, Seal(), changes)

    def replace_logs(self, name: str, logs: Mapping[int, list[Change]]) -> None:
        """A task that is not named is left with no keys."""
        had = {index for owner, index in self.tasks() if owner == name}
        for index in sorted(had | logs.keys()):
            self.replace_log((name, index), logs.get(index, []))

    def set_layout(self, name: str, layout: Layout) -> None:
        if name in self.outlines and self.layouts[name] != layout:
            self.outlines[name] = self.outlines[name]._replace(inputs=[])
        self.layouts[name] = layout
        self.absent.discard(name)
        self._manifest.component_ids.setdefault(name, new_component_id())

    def move(self, old: str, new: str) -> None:
        """Its keys and its id. The id lets a sink skip what it wrote under the old name."""
        for task in self.tasks():
            if task[0] == old:
                self.replace_log((new, task[1]), self.log(task))
                self.replace_log(task, [])
        tables: list[dict[str, Any]] = [self.layouts, self.outlines, self._manifest.component_ids]
        for table in tables:
            table.pop(new, None)
            if old in table:
                table[new] = table.pop(old)
        self.absent -= {old, new}

    def clear(self, name: str) -> None:
        """Drop a component's keys and times. Its tuples in flight, and their numbers, stay."""
        self.replace_logs(name, {})
        self.clear_records(name)

    def clear_records(self, name: str) -> None:
        """All but the numbers of an exact sink."""
        for records in self.records, self.retired:
            for task, it in records.items():
                if task[0] == name:
                    records[task] = it.numbers()

    def forget(self, name: str) -> None:
        """Drop all that a component has, and its id, so that a sink's old numbers mean nothing."""
        self._manifest.component_ids.pop(name, None)
        self.clear(name)
        self.records = {task: it for task, it in self.records.items() if task[0] != name}
        self.retired = {task: it for task, it in self.retired.items() if task[0] != name}
        self.in_flight = [
            each
            for each in self.in_flight
            if (each.envelope.receiver or each.envelope.sender)[0] != name
        ]

    def add_letters(self, letters: list[DeadLetters]) -> None:
        """`StateStore.settle_letters` then appends them to the file."""
        if letters:
            blob = checkpoints.put_letters(self._db, self._manifest, letters)
            self._manifest.letters_due.append(blob)

    def take_letters(self, lines: list[bytes]) -> None:
        """`StateStore.settle_letters` then takes them out of the file."""
        if marks := b"".join(map(dead_letters.mark, lines)):
            self._manifest.redriven.append(self._db.put(self._manifest, marks))

    def finish(self) -> None:
        self._manifest.retired = list(self.retired.items())
        if (self.in_flight, self.records) != self._before:
            checkpoints.amend(self._db, self._manifest, self.in_flight, list(self.records.items()))
