import errno
import os
import signal
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from anybolt.connectors.files.output import Output
from anybolt.connectors.sink import GroupCommit
from anybolt_client import Unavailable

PRELUDE = """
import resource, signal, sys
from anybolt.connectors.files.output import Output
path = sys.argv[1]
output = Output(path, lambda: None, False, 1 if path == "-" else None)
"""


def writer(code, *arguments, **options):
    return subprocess.Popen([sys.executable, "-c", PRELUDE + code, *map(str, arguments)], **options)


def output(path):
    return closing(Output(str(path), lambda: None, True))


def test_an_existing_last_line_is_kept_and_ended(tmp_path):
    (tmp_path / "out").write_bytes(b"x" * 4096)
    with output(tmp_path / "out") as out:
        out.write(b"a\n")
        out.write(b"b\n")
    assert (tmp_path / "out").read_bytes() == b"x" * 4096 + b"\na\nb\n"


def test_a_write_that_does_not_fit_is_taken_back(tmp_path):
    code = """
resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
output.write(b"one\\n")
try:
    output.write(b"two\\nthree\\n")
except OSError as error:
    output.write(b"four\\n")
    sys.exit(error.errno)
"""
    assert writer(code, tmp_path / "out").wait() == errno.EFBIG
    assert (tmp_path / "out").read_bytes() == b"one\nfour\n"


def test_the_half_line_of_a_killed_writer_is_not_joined(tmp_path):
    code = """
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
output.write(b"one\\n")
output.write(b"x" * 9000 + b"\\n")
"""
    path = tmp_path / "out"
    assert writer(code, path).wait() == -signal.SIGXFSZ
    assert path.stat().st_size == 4096
    marked = hasattr(os, "listxattr") and "user.anybolt.writing" in os.listxattr(path)
    with output(path) as out:
        out.write(b"two\n")
    assert path.read_bytes().split() == [b"one", *([] if marked else [b"x" * 4092]), b"two"]


@pytest.mark.parametrize("piped", [False, True])
def test_processes_never_interleave_within_a_line(tmp_path, piped):
    size = 100_000 if sys.platform == "linux" else 400
    code = f"for _ in range(30): output.write((sys.argv[2].encode() * {size} + b'\\n') * 2)"
    read, write = os.pipe()
    writers = [writer(code, "-" if piped else tmp_path / "out", c, stdout=write) for c in "abc"]
    os.close(write)
    with open(read, "rb") as pipe:
        data = pipe.read()
    assert [process.wait() for process in writers] == [0, 0, 0]
    lines = (data if piped else (tmp_path / "out").read_bytes()).split()
    assert sorted(lines) == [letter * size for letter in (b"a", b"b", b"c") for _ in range(60)]


def test_a_rotated_or_deleted_file_is_made_again(tmp_path):
    path = tmp_path / "new folder" / "out"
    with output(path) as out:
        out.write(b"a\n")
        path.rename(tmp_path / "old")
        out.write(b"b\n")
        out.sync()
    assert ((tmp_path / "old").read_bytes(), path.read_bytes()) == (b"a\n", b"b\n")


@pytest.mark.parametrize("failure", [None, Unavailable("I/O error")])
def test_a_write_is_settled_only_by_a_sync_that_covers_it(failure):
    began, go_on, events = threading.Event(), threading.Event(), []

    def settle(written, error):
        events.extend((item, error) for item in written)

    def sync(written):
        began.set()
        go_on.wait()
        events.append("sync")
        if failure:
            raise failure
        settle(written, None)

    group = GroupCommit()
    threading.Thread(target=group.run, args=(sync, settle), daemon=True).start()
    group.add(1)
    began.wait()
    group.add(2)
    group.add(3)
    go_on.set()
    group.wait()
    second_sync = [] if failure else ["sync"]
    assert events == ["sync", (1, failure), *second_sync, (2, failure), (3, failure)]
