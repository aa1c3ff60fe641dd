"""The tasks of one spout, read slowly, and stopped or killed at random."""

import copy

from anybolt.connectors.files.endings import LINGER_SECS


class Readers:
    def __init__(self, start, rng, path, tasks=1, **options):
        self._start, self._rng, self._path, self._options = start, rng, path, options
        self._shares = [(index, tasks) for index in range(tasks)]
        self._lines = [[] for _ in range(tasks)]
        self._checkpoints = [({}, 0)] * tasks
        self.tasks, self.rejected = [None] * tasks, []
        for index in range(tasks):
            self._restart(index)
            self._checkpoint(index)

    def act(self):
        index = self._rng.randrange(len(self.tasks))
        action = self._rng.choice(["read"] * 4 + ["checkpoint", "stop", "kill"])
        if action == "read":
            self._read(index, self._rng.choice([1, 20, 3000]), self._rng.choice([0, 0, 1, 100]))
        if action in ("checkpoint", "stop"):
            self._checkpoint(index)
        if action in ("stop", "kill"):
            self._restart(index)

    def finish(self):
        """Each task's lines, once nothing is left."""
        for index in range(len(self.tasks)):
            if not self._options.get("follow"):
                self._checkpoint(index)
                self._restart(index)
            for after in (0, 10, 2 * LINGER_SECS, 10):
                self._read(index, 10**9, after)
            self.tasks[index].reader.close()
        return self._lines

    def _read(self, index, count, after):
        task = self.tasks[index]
        self._lines[index] += task.lines(count, after)
        self.rejected += task.rejected
        task.rejected.clear()

    def _checkpoint(self, index):
        self._checkpoints[index] = copy.deepcopy(self.tasks[index].state), len(self._lines[index])

    def _restart(self, index):
        if task := self.tasks[index]:
            task.reader.close()
        state, emitted = self._checkpoints[index]
        del self._lines[index][emitted:]
        share, state = self._shares[index], copy.deepcopy(state)
        self.tasks[index] = self._start(self._path, share=share, state=state, **self._options)
