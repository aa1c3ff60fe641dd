"""Numbered rows reach a file once, wherever their writer is stopped. SEEDS=500 tries more."""

import errno
import gzip
import os
import random
import shutil
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import pytest

from anybolt.connectors.files import recovery, sidecar
from anybolt.connectors.files.appends import Append, Entry, shared_lines
from anybolt.connectors.files.exact_output import ExactOutput
from anybolt.connectors.files.output import Output
from anybolt.connectors.files.sidecar import SidecarError, open_sidecar
from anybolt.connectors.sink import Group, RowFailure

SIDECAR = Path(".out.anybolt-numbers")


class Killed(BaseException):
    pass


class Machine:
    """Stands between the writers and the kernel. It can stop them, and lose what is not synced."""

    def __init__(self, monkeypatch):
        self.boot, self.syncs, self.time = 1, 0, 4 * 10**9
        self.disk = {}  # what each inode held at its last sync
        self.before = lambda call: None  # it may raise
        self.room = lambda size: size  # how much of a write fits
        self.error = Killed()  # what follows a write that did not fit
        self._write, self._truncate, self._is_full = os.write, os.truncate, False
        monkeypatch.setattr(recovery, "this_boot", lambda: self.boot)
        monkeypatch.setattr("time.time_ns", lambda: self.time * 10**9)
        monkeypatch.setattr("os.write", self.write)
        monkeypatch.setattr("os.pwrite", self.stoppable("pwrite", os.pwrite))
        monkeypatch.setattr("os.truncate", self.stoppable("truncate", self.truncate))
        for name in ("fsync", "fdatasync"):
            monkeypatch.setattr(os, name, self.stoppable("sync", self.sync), raising=False)

    def stoppable(self, name, function):
        return lambda *arguments: (self.before(name), function(*arguments))[1]

    def write(self, descriptor, data):
        if self._is_full:
            self._is_full = False
            raise self.error
        self.before("write")
        size = self.room(len(data)) if len(data) > 1 else 1
        self._is_full = size < len(data)
        self._write(descriptor, data[:size])
        self.touch(descriptor)
        return size

    def truncate(self, path, size):
        self._truncate(path, size)
        self.touch(path)

    def sync(self, descriptor):
        self.syncs += 1
        inode = os.fstat(descriptor).st_ino
        with suppress(IsADirectoryError):
            self.disk[inode] = os.pread(descriptor, 1 << 20, 0)

    def stop_at(self, call, times=1, error=None):
        def before(name):
            nonlocal times
            times -= call in (name, "any")
            if not times:
                times -= 1
                raise error or Killed

        self.before = before

    def heal(self):
        self.before, self.room, self.error = lambda call: None, lambda size: size, Killed()

    def cut_power(self, rng):
        """A sidecar keeps any of its new slots, and an output some start of its new bytes."""
        self.boot += 1
        for path in Path().iterdir():
            old, new = self.disk.get(path.stat().st_ino, b""), path.read_bytes()
            if path == SIDECAR:
                slots = [(old[at : at + 128], new[at : at + 128]) for at in range(0, len(new), 128)]
                kept = b"".join(rng.choice(pair).ljust(128, b"\0") for pair in slots)
            else:
                kept = new[: rng.randint(shared_lines(old, new), len(new))]
            status = path.stat()
            path.write_bytes(kept)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
            self.disk[status.st_ino] = kept

    def rotate(self, how):
        new = Path(f"out.{len(os.listdir())}")
        how("out", new)
        Path("out").write_bytes(b"")
        for path in (new, Path("out")):
            self.disk[path.stat().st_ino] = path.read_bytes()
        if how is not os.rename:
            self.touch(new)
        self.touch("out")

    def touch(self, file):
        """The kernel's own times are coarser than these steps."""
        self.time += 1
        os.utime(file, (self.time, self.time))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Machine(monkeypatch)


class Rows:
    """As much of a Batch as a Group uses."""

    def __init__(self, lines, number, after):
        self.lines, self.number, self.after = lines, number, after

    def __len__(self):
        return len(self.lines)

    def __iter__(self):
        return iter(self.lines)

    def __getitem__(self, part):
        skipped = part.start or 0
        after = self.number + skipped - 1 if skipped else self.after
        return Rows(self.lines[part], self.number + skipped, after)


def encode(rows):
    return "".join(line + "\n" for line in rows.lines).encode()


def write(*batches, sink="a", acked=0, sync=True, path="out"):
    """A new process writes these batches as one group. Returns the number that it would ack."""
    group = Group([(rows, encode(rows)) for rows in batches], encode, acked)
    with closing(ExactOutput(path, lambda: None, sync, sink)) as output:
        output.write(group)
    return group.last


def rows(lines, number=1):
    return Rows(lines.split(), number, number - 1)


def written(pattern="out"):
    return [line for path in sorted(Path().glob(pattern)) for line in path.read_text().split()]


class Task:
    """A host's view of one sink. Some numbers belong to dead letters, and many rows are alike."""

    def __init__(self, name, rng):
        self.name, self.acked, self.checkpointed = name, 0, 0
        numbers = sorted(rng.sample(range(1, 40), 30))
        self.rows = {
            n: rng.choice(["same", f"{name}{n}" + "x" * rng.randrange(50)]) for n in numbers
        }

    def deliver(self, rng, after):
        batches = []
        for number in [n for n in self.rows if n > after][: rng.randint(1, 9)]:
            if batches and number == after + 1 and rng.random() < 0.8:
                batches[-1].lines.append(self.rows[number])
            else:
                batches.append(Rows([self.rows[number]], number, after))
            after = number
        return batches


@pytest.mark.parametrize("sync", [True, False])
def test_random_kills_power_cuts_full_disks_and_rotations_give_each_row_once(machine, sync):
    for seed in range(int(os.environ.get("SEEDS", 60))):
        os.mkdir(str(seed))
        os.chdir(str(seed))
        rng, others = random.Random(seed), []
        tasks = [Task(name, rng) for name in "ab"]
        how = rng.choice([os.rename, shutil.copyfile])
        Path("out").touch()
        machine.touch("out")
        while unfinished := [task for task in tasks if task.checkpointed < max(task.rows)]:
            task, fault, seen = rng.choice(unfinished), rng.random(), whole_lines()
            if fault < 0.35:
                machine.stop_at("any", rng.randint(1, 7))
            if 0.25 < fault < 0.6:
                machine.room = lambda size, rng=rng: rng.randrange(1, size)
                machine.error = rng.choice([Killed(), OSError(errno.ENOSPC, "full")])
            is_zombie = rng.random() < 0.15
            acked = rng.choice([0, task.checkpointed]) if is_zombie else task.acked
            batches = task.deliver(rng, acked)
            try:
                number = write(*batches, sink=task.name, acked=acked, sync=sync)
                if batches and not is_zombie:
                    assert number >= batches[-1].number, seed
                    task.acked = batches[-1].number + len(batches[-1]) - 1
                if rng.random() < 0.6:  # a checkpoint may hold only some of a group's acks
                    task.checkpointed = rng.choice(
                        [n for n in (0, *task.rows) if task.checkpointed <= n <= task.acked][-3:]
                    )
            except (Killed, OSError):
                task.acked = task.checkpointed
            machine.heal()
            assert whole_lines() >= seen, seed
            if sync and rng.random() < 0.25:
                machine.cut_power(rng)
                for task in tasks:
                    task.acked = task.checkpointed
            if rng.random() < 0.1:
                machine.rotate(how)
            if rng.random() < 0.1:
                with closing(Output("out", lambda: None, True)) as inexact:
                    inexact.write(b"same\n")
                    inexact.sync()
                others.append("same")
        expected = others + [line for task in tasks for line in task.rows.values()]
        assert Counter(written("out*")) == Counter(expected), seed
        os.chdir("..")
        machine.disk.clear()


def whole_lines():
    return Counter(
        line for path in Path().glob("out*") for line in path.read_text().split("\n")[:-1]
    )


def test_a_row_that_the_store_refuses_fails_the_unwritten_rest_of_its_group():
    old, new, again = rows("a"), rows("b c", 2), rows("c", 3)
    group = Group([(batch, encode(batch)) for batch in (old, new, again)], encode, 0)
    group.skip_to(1)
    assert (group.items, group.last) == ([b"b\nc\n"], 3)
    failed, _ = group.verdicts({1: RowFailure("too large", "never")})
    assert {kind: [row for it in inputs for row in it] for (_, kind), inputs in failed.items()} == {
        "never": ["c"],
        "retry": ["b", "c", "c"],
    }


def test_a_row_costs_two_syncs_and_can_be_read_before_the_second(machine):
    with closing(ExactOutput("out", lambda: None, True, "a")) as output:
        output.highest_number()
        for number in (1, 2):
            write(rows("other", number), sink="b")
            seen = []
            machine.before = lambda call, seen=seen: call == "sync" and seen.append(written()[-1])
            output.write(Group([(rows("mine", number), b"mine\n")], encode, number - 1))
            machine.heal()
            assert seen == ["other", "mine"]


def test_without_sync_a_write_syncs_nothing(machine):
    write(rows("a"), sync=False)
    machine.stop_at("sync")
    assert write(rows("a b"), sync=False) == 2
    assert written() == ["a", "b"]


def test_rows_that_were_written_are_not_repeated_though_their_file_has_gone(machine):
    write(rows("a"))
    machine.stop_at("sync", 2)
    with pytest.raises(Killed):
        write(rows("b", 2), acked=1)
    os.remove("out")
    write(rows("b c", 2), acked=1)
    assert written() == ["c"]


def test_rows_that_fitted_on_a_full_disk_are_not_repeated_once_the_file_is_moved_away(machine):
    machine.room, machine.error = lambda size: 6, OSError(errno.ENOSPC, "full")
    with pytest.raises(OSError, match="full"):
        write(rows("one two three"))
    machine.heal()
    os.mkdir("away")
    os.rename("out", "away/out")
    write(rows("one two three"))
    assert (Path("away/out").read_text(), written()) == ("one\n", ["two", "three"])


@pytest.mark.parametrize("left", [b"a\nb\nc\n", b"a\nb\n\0\0", b"a\n\0\0\0\0", b"a\n"])
def test_after_a_failed_sync_the_file_decides_what_is_written_again(machine, left):
    write(rows("a"))
    machine.stop_at("sync", 2, OSError(errno.EIO, "I/O error"))
    with pytest.raises(OSError, match="I/O error"):
        write(rows("b c", 2), acked=1)
    Path("out").write_bytes(left)
    write(rows("b c", 2), acked=1)
    assert Path("out").read_bytes() == b"a\nb\nc\n"


@pytest.mark.parametrize("foreign", ["x\ny\n", "unfinished"])
def test_what_another_program_wrote_in_place_of_a_killed_write_is_left_alone(machine, foreign):
    machine.stop_at("write")
    with pytest.raises(Killed):
        write(rows("first second third"))
    Path("out").write_text(foreign)
    write(rows("first second third"))
    assert written() == [*foreign.split(), "first", "second", "third"]


@pytest.mark.parametrize("meddle", [lambda: os.remove("out"), lambda: os.truncate("out", 0)])
def test_a_file_that_changes_while_the_note_is_synced_gets_the_rows_once(machine, meddle):
    write(rows("a"))

    def before(call):
        if call == "sync":
            machine.heal()
            meddle()

    machine.before = before
    write(rows("b", 2), acked=1)
    machine.boot += 1
    write(rows("b c", 2), acked=1)
    assert written() == ["b", "c"]


def test_an_older_generation_with_the_same_rows_is_not_taken_for_a_copy(machine):
    write(rows("ping"))
    machine.rotate(shutil.copyfile)
    machine.stop_at("write")
    with pytest.raises(Killed):
        write(rows("ping", 2), acked=1)
    write(rows("ping", 2), acked=1)
    assert written("out*") == ["ping", "ping"]


@pytest.mark.parametrize("how", [os.rename, shutil.copyfile])
@pytest.mark.parametrize("room", [4, 5, 6])
def test_the_rows_of_a_killed_append_are_found_though_they_were_compressed(machine, how, room):
    write(rows("a"))
    machine.room = lambda size: room
    machine.stop_at("sync", 2)
    with pytest.raises(Killed):
        write(rows("b c d", 2), acked=1)
    machine.heal()
    machine.rotate(how)
    [rotated] = Path().glob("out.*")
    there = rotated.read_text().split("\n")[:-1]
    Path("out.1.gz").write_bytes(gzip.compress(rotated.read_bytes()))
    shutil.copystat(rotated, "out.1.gz")
    rotated.unlink()
    write(rows("b c d e", 2), acked=1)
    assert len(there) > 2 and there + written() == list("abcde")


def test_a_copy_that_has_all_the_rows_counts_before_a_file_that_begins_alike(machine):
    write(rows("same last"))
    machine.rotate(shutil.copyfile)
    write(rows("same"), sink="b")
    machine.boot += 1
    write(rows("last", 2), acked=1)
    assert written("out*") == ["same", "same", "last"]


def test_a_link_shares_the_sidecar_of_its_target_and_a_long_name_has_one(machine):
    os.symlink("out", "link")
    write(rows("a"), path="link")
    write(rows("a b"))
    assert written() == ["a", "b"]
    for _ in range(2):
        write(rows("a"), path="é" * 127)
    assert written("é*") == ["a"]


def test_the_sidecar_is_as_private_as_its_output(machine):
    Path("out").touch(0o640)
    write(rows("secret"))
    assert SIDECAR.stat().st_mode == Path("out").stat().st_mode


def test_a_full_sidecar_forgets_the_sink_that_wrote_longest_ago(machine, monkeypatch):
    monkeypatch.setattr(sidecar, "MOST_SINKS", 3)
    for now, (sink, lines) in enumerate(["ax", "bx", "cx", ("a", "x y"), "dx", ("a", "x y"), "cx"]):
        monkeypatch.setattr("time.time", lambda now=now: now)
        write(rows(lines), sink=sink)
    assert written() == ["x", "x", "x", "y", "x"]
    assert SIDECAR.stat().st_size == 4 * 128


FORMAT_1 = b"anybolt write_file numbers, version 1\n".ljust(128, b"\0") + bytes.fromhex(
    "291fc32dbc43be75c570645500d2496b07000000000000000900000000000000"
    "d204000000000000000064a7b3b6e00d00100000000000000c00000000000000"
    "0500000006000000046865616400000000000000000000000000000000000000"
    "0000000000000000004d000000000000000104000000000000000000a5b607ee"
)


def test_format_1_is_read_and_written_as_it_was_released(machine, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1_800_000_000)
    entry = Entry(7, Append(9, 1234, 10**18, 4096, 12, 5, 6, b"head", 77, True, 4))
    key = bytes.fromhex("291fc32dbc43be75c5706455")
    with open_sidecar("out", lambda: None, create=True) as opened:
        opened.put(key, entry)
    assert SIDECAR.read_bytes() == FORMAT_1
    with open_sidecar("out", lambda: None, create=False) as opened:
        assert opened.entries() == {key: entry}
    with closing(ExactOutput("out", lambda: None, True, "9b1e-0")) as output:
        assert output.highest_number() == 9


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FORMAT_1.replace(b"version 1", b"version 2"), "newer version"),
        (FORMAT_1.replace(b"head", b"heap"), "is damaged"),
        (b"something else", "is damaged"),
    ],
)
def test_a_sidecar_that_cannot_be_read_is_never_guessed_at(machine, content, message):
    SIDECAR.write_bytes(content)
    with pytest.raises(SidecarError, match=message):
        write(rows("a"))
    assert (written(), SIDECAR.read_bytes()) == ([], content)


@pytest.mark.parametrize(
    ("other", "size"), [(b"", 0), (b"a", 0), (b"a\nbx\n", 2), (b"a\nbc", 2), (b"a\nbc\nd\n", 5)]
)
def test_shared_lines(other, size):
    assert shared_lines(b"a\nbc\n", other) == shared_lines(other, b"a\nbc\n") == size
