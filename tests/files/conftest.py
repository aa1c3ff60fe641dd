import pytest

from anybolt.connectors.files.options import ReadOptions
from anybolt.connectors.files.parsing import Accepted
from anybolt.connectors.files.reader import Reader
from anybolt.connectors.files.sharing import Share
from anybolt_client import Origins


class Task:
    """One task of read_file with no host, and a clock that moves only when it is read."""

    def __init__(
        self, path, state, fields, share, max_line, windowed=False, announce=None, **options
    ):
        self.now, self.warnings, self.rejected = 4e9, [], []
        self.origins, self.origin_of = Origins(), {}
        self.origins.wanted = windowed
        self.reader = Reader(
            ReadOptions(path, **options),
            fields,
            Share(*share),
            max_line,
            state,
            self.origins,
            self.warnings.append,
            lambda: self.now,
            announce,
        )
        if windowed:
            self.origins.behind = []

    def rows(self, count=10**9, after=0):
        """What it emits until it is idle or has emitted `count` lines."""
        self.now += after
        rows, idle = [], 0
        while count and idle < 2:
            pieces = list(map(self._note_origin, self.reader.take(count)))
            idle = 0 if pieces else idle + 1
            self.now += 0 if pieces else 0.25
            for piece in pieces:
                if isinstance(piece, Accepted):
                    rows += zip(*piece.columns, strict=True)
                else:
                    self.rejected.append((piece.values, piece.reason))
                count -= piece.lines if isinstance(piece, Accepted) else 1
                assert count >= 0
        return rows

    def _note_origin(self, piece):
        if self.origins.wanted and isinstance(piece, Accepted):
            assert piece.origin in self.origins
            self.origin_of |= dict.fromkeys(piece.columns[0], piece.origin)
        return piece

    @property
    def entries(self):
        return [entry for key, entry in self.state.items() if isinstance(key, int)]

    @property
    def reasons(self):
        return [reason for _, reason in self.rejected]

    def lines(self, *arguments, **options):
        return [row[0] for row in self.rows(*arguments, **options)]


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts tasks in an empty folder. They share one state, like a task and its successor."""
    monkeypatch.chdir(tmp_path)
    # The pause between scans grows with the time that they take, which a loaded machine inflates.
    monkeypatch.setattr("time.process_time", lambda: 0)
    tasks, states = [], {}

    def start(
        path, fields=("line",), share=(0, 1), max_line=1 << 20, fresh=False, state=None, **options
    ):
        if state is None:
            state = {} if fresh else states.setdefault(share[0], {})
        tasks.append(Task(path, state, fields, share, max_line, **options))
        tasks[-1].state = state
        return tasks[-1]

    yield start
    for task in tasks:
        task.reader.close()
