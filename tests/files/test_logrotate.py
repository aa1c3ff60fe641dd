"""Numbered lines under the real logrotate, with a reader that is slow, stopped and killed."""

import itertools
import os
import random
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from files.readers import Readers
from files.test_runs import running, topology  # noqa: F401
from support import read_jsonl, wait_until

SEEDS = range(int(os.environ.get("ANYBOLT_TEST_SEEDS", "2")))
XZ = "compress; compresscmd /usr/bin/xz; compressext .xz; compressoptions -0"
MODES = [
    *(
        "; ".join(filter(None, parts))
        for parts in itertools.product(
            ["create", "copytruncate"], ["", "dateext"], ["", "compress", "compress; delaycompress"]
        )
    ),
    "nocreate",
    "nocreate; compress",
    "copy",
    "copy; compress",
    "renamecopy; create",
    "create; extension .log; compress",
    "copytruncate; extension .log; dateext",
    "create; olddir old; compress",
    "copytruncate; olddir old",
    f"create; {XZ}",
]


class RotatedLog:
    """Its writer keeps it open, and opens it again after a rotation, as a daemon does."""

    def __init__(self, folder, mode, rng):
        self.lines, self._folder, self._mode, self._rng = [], folder, mode, rng
        self._rotations = itertools.count()
        (folder / "old").mkdir()
        self._reopen()

    def write(self):
        first, count = len(self.lines), self._rng.choice([1, 5, 2000])
        lines = [f"{n} {'x' * self._rng.randrange(80)}" for n in range(first, first + count)]
        self.lines += lines
        data = "".join(line + "\n" for line in lines).encode()
        os.write(self._writer, data[: (cut := self._rng.randrange(len(data)))])
        yield
        os.write(self._writer, data[cut:])

    def rotate(self):
        # logrotate takes a date only once, so each rotation gets a suffix of its own.
        settings = [*self._mode.split("; "), f"dateformat -%Y%m%d-{next(self._rotations):03}"]
        config = self._folder / "old" / ".config"
        config.write_text("\n".join([f"{self._folder}/app.log {{", "rotate 99", *settings, "}\n"]))
        config.chmod(0o600)
        command = ["logrotate", "--force", "--state", config.with_name(".status"), config]
        with subprocess.Popen(command) as logrotate:
            while logrotate.poll() is None:
                yield
        assert logrotate.returncode == 0
        self.close()
        self._reopen()

    def steps(self):
        for _ in range(self._rng.randrange(3, 7)):
            for _ in range(self._rng.randrange(4)):
                yield from self.write()
            yield from self.rotate()
        yield from self.write()

    def close(self):
        os.close(self._writer)

    def _reopen(self):
        self._writer = os.open(self._folder / "app.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("follow", [False, True])
def test_each_line_is_read_once_and_in_order(start, tmp_path, mode, follow):
    for seed, path in itertools.product(SEEDS, ["app.log", "app*"]):
        (folder := tmp_path / f"{seed}-{len(path)}").mkdir(0o700)
        os.chdir(folder)
        rng = random.Random(f"{seed} {mode} {follow} {path}")
        log = RotatedLog(folder, mode, rng)
        readers = Readers(start, rng, path, rng.choice([1, 1, 2]), follow=follow)
        attention = 1
        for _ in log.steps():
            if rng.random() < 0.02:
                attention = rng.choice([0, 0.01, 1])
            if rng.random() < attention:
                readers.act()
        log.close()
        read = readers.finish()
        assert (sorted(itertools.chain(*read)), readers.rejected) == (sorted(log.lines), []), seed
        assert len(read) > 1 or read[0] == log.lines, seed


SLOW = """
    import time
    from anybolt_client import Bolt

    class Slow(Bolt):
        def process(self, tup):
            if tup.values[0].endswith("0 x"):
                time.sleep(0.02)
            self.emit(tup.values)

    Slow().run()
"""


@pytest.mark.parametrize(
    "mode", ["create; compress; delaycompress", "copytruncate; compress", "create; dateext"]
)
def test_each_line_reaches_the_sink_once_through_real_kills(topology, tmp_path, mode):  # noqa: F811
    tmp_path.chmod(0o700)
    rng, out = random.Random(mode), tmp_path / "out"
    config = {"topology.max.spout.pending": 200}
    read = {"path": "app.log", "follow": True}
    path = topology(read, bolt=SLOW, state="state", stateless=True, config=config)
    log = RotatedLog(tmp_path, mode, rng)
    for ending in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP, None):
        list(log.write())
        before = len(read_jsonl(out))
        with ExitStack() as stack:
            run = stack.enter_context(running(path))
            wait_until(lambda before=before: len(read_jsonl(out)) > before)
            reader = int(Path(tmp_path / "pid").read_text())
            if ending == signal.SIGSTOP:
                os.kill(reader, signal.SIGSTOP)
            list(log.steps())
            if ending == signal.SIGSTOP:
                os.kill(reader, signal.SIGKILL)
            if ending in (signal.SIGSTOP, None):
                wait_until(lambda: len(read_jsonl(out)) >= len(log.lines))
                ending = signal.SIGTERM
            run.send_signal(ending)
            assert run.wait() == (0 if ending == signal.SIGTERM else -ending)
        if rng.random() < 0.5 and len(read_jsonl(out)) < len(log.lines):
            list(log.rotate())
    log.close()
    assert [row["line"] for row in read_jsonl(out)] == log.lines
    assert not (tmp_path / "t.dead.jsonl").exists()
