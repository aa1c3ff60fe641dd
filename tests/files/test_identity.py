"""Which files are one, and which are two: with `follow` or not, running or stopped."""

import gzip
import os
import resource
import shutil
from pathlib import Path
from zlib import crc32

import pytest

from anybolt.connectors.files.content import Content
from anybolt.connectors.files.endings import LINGER_SECS
from anybolt.connectors.files.scanner import COPY_WAIT_SECS
from files.test_following import age, append, either_pattern, either_rotation, rotate

LONG = "".join(f"line {n}\n" for n in range(500))


@pytest.fixture(params=["running", "stopped", "no follow"])
def watch(request, start):
    """Returns a function that gives the lines since its last call."""

    def watch(path, **options):
        def lines():
            if request.param != "running" or not lines.task:
                lines.task = start(path, follow=request.param != "no follow", **options)
            found = lines.task.lines() + lines.task.lines(after=COPY_WAIT_SECS + 1)
            lines.reasons += lines.task.reasons
            lines.task.rejected.clear()
            return found

        lines.task, lines.reasons = None, []
        return lines

    return watch


def compress(path, to=None):
    Path(to := to or path + ".gz").write_bytes(gzip.compress(Path(path).read_bytes()))
    shutil.copystat(path, to)
    os.remove(path)


def by_rename(text):
    Path(".new").write_text(text)
    os.replace(".new", "app.log")


def with_backup(text):
    os.rename("app.log", "app.log.bak")
    Path("app.log").write_text(text)


@pytest.mark.parametrize("text", ["a\n", LONG])
@pytest.mark.parametrize("save", [by_rename, with_backup, Path("app.log").write_text])
def test_a_longer_copy_goes_on_where_its_original_was(watch, text, save):
    append(text)
    lines = watch("app.log")
    lines()
    for added in "bc":
        save(text := text + added + "\n")
        assert lines() == [added]
    assert lines.reasons == lines.task.warnings == []


@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize("first", [lambda: None, lambda: os.remove("app.log")])
def test_a_longer_copy_is_waited_for_while_it_is_written(start, follow, first):
    append(LONG)
    (task := start("app.log", follow=follow)).lines()
    first()
    with open("app.log", "wb", buffering=0) as writer:
        for part in ("", LONG[:3], LONG[3:2000], LONG[2000:]):
            writer.write(part.encode())
            assert (task if follow else start("app.log")).lines() == []
        writer.write(b"new\n")
    assert (task if follow else start("app.log")).lines() == ["new"]


def test_a_file_that_stays_shorter_was_truncated(watch):
    append("ping\nping\n")
    lines = watch("app.log")
    lines()
    Path("app.log").write_text("ping\n")
    assert lines() == ["ping"]


@pytest.mark.parametrize("text", ["ping\n", LONG])
def test_files_with_equal_content_are_two(watch, text):
    append(text, "a.log")
    lines = watch("*.log")
    lines()
    for name in ("b.log", "a-2.log"):
        shutil.copy("a.log", name)
        assert lines() == text.splitlines()
    os.remove("b.log")
    append(text, "c.log")
    age("c.log", since=3e9)
    assert lines() == text.splitlines()


@either_pattern
@either_rotation
@pytest.mark.parametrize("text", ["ping\n", LONG])
def test_generations_with_equal_content_are_each_read(watch, pattern, how, text):
    append(text)
    age("app.log")
    lines = watch(pattern)
    lines()
    for day in range(1, 4):
        rotate(how)
        append(text)
        age("app.log.1", "app.log", since=1e9 + 10 * day)
        assert lines() == text.splitlines()


@either_pattern
@either_rotation
def test_the_rest_is_found_in_a_compressed_generation(watch, pattern, how):
    append(LONG)
    age("app.log")
    lines = watch(pattern)
    lines()
    for day, text in enumerate(["rest\n", "missed\n"], 1):
        append(text)
        how("app.log", name := f"app.log-2024010{day}")
        Path("app.log").write_text("")
        age(name, since=1e9 + day)
        compress(name)
    append("new\n")
    assert lines() == ["rest", "missed", "new"]
    assert lines() == lines.reasons == lines.task.warnings == []


def test_a_position_far_into_a_compressed_file_is_reached_in_strides(start, monkeypatch):
    monkeypatch.setattr("anybolt.connectors.files.cursor._CHECKED_AT_ONCE", 2000)
    monkeypatch.setattr("anybolt.connectors.files.content._STRIDE", 500)
    Path("a.gz").write_bytes(gzip.compress(LONG.encode()))
    assert start("a.gz").lines(400) + start("a.gz").lines() == LONG.splitlines()


@pytest.mark.parametrize("packed", [False, True])
def test_lines_between_the_copy_and_the_truncation_are_reported_if_unread(start, packed):
    append(LONG)
    shutil.copy("app.log", "app.log.1")
    append("read\nunread\n")
    assert start("app.log", follow=True).lines(501)[-1] == "read"
    Path("app.log").write_text("new\n")
    if packed:
        compress("app.log.1")
    task = start("app.log", follow=True)
    assert task.lines() == ["new"]
    assert ["the file went away" in reason for reason in task.reasons] == [True]


def test_a_generation_that_was_rotated_out_of_reach_is_reported(watch):
    append("a\n")
    age("app.log")
    lines = watch("app.log")
    lines()
    Path("app.log.1").write_text("c\n")
    Path("app.log").write_text("d\n")
    assert lines() == ["c", "d"]
    assert [reason[:35] for reason in lines.reasons] == ["app.log, line 2: the file went away"]


@pytest.mark.parametrize("rest", ["", "b\n"])
def test_a_generation_that_cannot_be_unpacked_is_reported_only_if_it_may_have_more(start, rest):
    append("a\n")
    age("app.log")
    start("app.log").lines()
    Path("app.log.1.zst").write_bytes(b"\x28\xb5\x2f\xfd....")
    age("app.log.1.zst", since=1e9 + len(rest))
    Path("app.log").write_text("c\n")
    task = start("app.log")
    assert task.lines() == ["c"]
    assert any("app.log.1.zst is compressed (zstd)" in it for it in task.reasons) == bool(rest)
    assert bool(task.rejected) == bool(rest)
    if rest:
        assert task.reasons[-1].endswith("and add the result to `path`")
        Path("unpacked").write_text(rest)
        assert start(["app.log", "unpacked"]).lines() == ["b"]


def test_another_log_is_no_generation_though_both_are_rotated(watch):
    append("a\n")
    lines = watch("app.log")
    lines()
    rotate(os.rename)
    append("other\n", "app-2.log")
    append("b\n")
    assert lines() == ["b"]


def test_a_name_that_the_log_was_seen_to_take_is_a_generation(start):
    append("a\n")
    age("app.log")
    start("app.log").lines()
    for number, line in enumerate("bc", 1):
        os.rename("app.log", f"app-{number}.log")
        append(line + "\n")
    assert start("app.log").lines() == ["b", "c"]


def test_old_generations_are_read_only_once_the_path_asks_for_them(start):
    for line in "ab":
        append(line + "\n")
        rotate(os.rename)
    compress("app.log.2")
    append("c\n")
    assert start("app.log").lines() == ["c"]
    assert sorted(start("app.log*").lines()) == ["a", "b"]
    assert start("app.log*").lines() == []


def test_a_generation_that_is_unpacked_beside_its_archive_is_not_read_again(watch):
    append("a\n")
    Path("app.log.1.gz").write_bytes(gzip.compress(LONG.encode()))
    lines = watch("app.log*")
    assert len(lines()) == 501
    Path("app.log.1").write_text(LONG)
    assert lines() == []
    os.remove("app.log.1.gz")
    assert lines() == lines.reasons == []


def test_a_log_that_came_and_was_rotated_unseen_is_read_whole(start):
    assert "no file matches app.log" in start("app.log", follow=True).warnings[0]
    append("a\n")
    rotate(os.rename)
    append("b\n")
    assert start("app.log", follow=True).lines() == ["a", "b"]


def test_a_writer_that_never_reopens_its_log_is_still_followed(start):
    append("a\n")
    (task := start("app.log", follow=True)).lines()
    rotate(os.rename)
    assert task.lines() + task.lines(after=2 * LINGER_SECS) + task.lines() == []
    append("b\n", "app.log.1")
    assert task.lines() == ["b"]


def test_a_file_that_is_put_aside_is_read_to_its_end_and_then_forgotten(start):
    append("a\n")
    append("", "other.log")
    start("*.log").lines()
    append("b\n")
    os.rename("app.log", "app.log.done")
    assert start("*.log").lines() == ["b"]
    assert len(start("*.log").entries) == 1


@pytest.mark.parametrize("follow", [False, True])
def test_a_run_on_another_path_keeps_the_positions_in_the_first(start, follow):
    append("a\nb\n")
    append("x\n", "other.log")
    assert start("app.log", follow=follow).lines(1) == ["a"]
    rotate(os.rename)
    append("c\n")
    assert start("other.log", follow=follow).lines() == ["x"]
    compress("app.log.1")
    assert start("other.log", follow=follow).lines() == []
    assert start(os.path.abspath("app.log"), follow=follow).lines() == ["b", "c"]


def test_a_directory_that_is_copied_goes_on(start, tmp_path):
    os.mkdir("here")
    os.chdir("here")
    for line in "ab":
        append(line + "\n")
        rotate(os.rename)
    compress("app.log.2")
    append("c\n")
    assert len(start("app.log*").lines()) == 3
    os.chdir(shutil.copytree(".", tmp_path / "there", copy_function=shutil.copy))
    append("d\n")
    task = start("app.log*")
    assert task.lines() == ["d"] and task.rejected == task.warnings == []


@pytest.mark.parametrize("follows", [(False, False), (False, True), (True, False)])
def test_a_file_keeps_its_task_through_a_rename_or_a_change_of_follow(start, follows):
    def run(follow):
        tasks = [start("*.txt", follow=follow, share=(index, 3)) for index in range(3)]
        return sorted(line for task in tasks for line in task.lines())

    for n in range(6):
        append(f"{n * n}\n", f"{n}.txt")
    assert len(run(follows[0])) == 6
    for n in range(6):
        os.rename(f"{n}.txt", f"a{n}.txt")
        append(f"more {n}\n", f"a{n}.txt")
    assert run(follows[1]) == [f"more {n}" for n in range(6)]


@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize("moved", [False, True])
def test_what_an_earlier_version_passed_over_is_not_read(start, follow, moved):
    """It read app.log.2.gz as app.log, and stored no more than that it had seen the name."""
    Path("app.log.2.gz").write_bytes(gzip.compress(b"read before\n"))
    append("a\n")
    age("app.log.2.gz", "app.log")

    def stored(name, offset, mark):
        status = os.stat(name)
        where = [b"app.log*", name.encode(), status.st_ino, False]
        return [*where, offset, 1 + bool(offset), mark, status.st_mtime_ns, None]

    state = {"begun": True, 1: stored("app.log", 2, crc32(b"a\na\n"))}
    state[2] = stored("app.log.2.gz", 0, 0)
    append("b\n")
    if moved:
        os.rename("app.log.2.gz", "app.log.3.gz")
        os.rename("app.log", "app.log.2")
        compress("app.log.2")
        append("")
    task = start("app.log*", follow=follow, state=state)
    assert task.lines() == ["b"] and "passed over it" in task.warnings[0]
    shutil.copy(f"app.log.{2 + moved}.gz", "app.log-again")
    assert start("app.log*", state=state).lines() == ["read before"]


@pytest.mark.parametrize(("unfinished", "lines"), [(None, ["b"]), (crc32(b"a"), ["b", "packed"])])
def test_an_archive_that_ended_an_earlier_versions_run_is_read(start, unfinished, lines):
    Path("x.gz").write_bytes(gzip.compress(b"packed\n"))
    append("a\nb\n")
    log, archive = os.stat("app.log"), os.stat("x.gz")
    state = {
        "begun": True,
        1: [b"*", b"app.log", log.st_ino, False, 2, 2, crc32(b"a\na\n"), 1, unfinished],
        2: [b"*", b"x.gz", archive.st_ino, False, 0, 1, 0, archive.st_mtime_ns, None],
    }
    assert start("*", state=state).lines() == lines


@pytest.fixture
def few_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (160, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("follow", [False, True])
def test_many_files_need_no_more_descriptors_than_the_limit(start, few_descriptors, follow):
    text = "x" * 999 + "\n"
    for number in range(400):
        append(f"{number}\n" + text * 20, f"{number}.log")
    Path("400.log").write_bytes(gzip.compress(os.urandom(300_000).hex("\n", 500).encode()))
    tasks = [start("*.log", follow=follow, share=(index, 2), windowed=True) for index in (0, 1)]
    assert sum(len(task.lines()) for task in tasks) == 400 * 21 + 600
    for number in range(400):
        append("last\n", f"{number}.log")
        os.rename(f"{number}.log", f"{number}.log.1")
    lines = [line for task in tasks for line in task.lines()]
    assert lines == ["last"] * 400 * follow and not any(task.rejected for task in tasks)


@either_pattern
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("first", ["", "a\n"])
def test_a_line_that_a_truncation_cuts_in_two_is_read_whole(watch, pattern, packed, first):
    with open("app.log", "ab", buffering=0) as writer:
        writer.write(first.encode())
        lines = watch(pattern)
        lines()
        writer.write(b"b\nha")
        rotate(shutil.copy)
        os.utime("app.log.1", (4e9, 4e9))  # which is now
        if packed:
            compress("app.log.1")
        assert lines() == ["b"]
        writer.write(b"l")
        assert lines() == []
        writer.write(b"f\nc\n")
        assert lines() == ["half", "c"]
    assert lines() == lines.reasons == []


@pytest.mark.parametrize("multiline", [None, "#"])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_stop_at_the_cut_repeats_neither_half(start, multiline, count):
    append("")
    start("app.log").lines()
    append("# a\n# ha")
    rotate(shutil.copy)
    append("lf\n# c\n")
    lines = start("app.log", multiline=multiline).lines(count)
    assert lines + start("app.log", multiline=multiline).lines() == ["# a", "# half", "# c"]


def test_a_cut_line_whose_end_another_task_has_is_reported(start):
    append("0\nha")
    tasks = [start("app.log", follow=True, share=(index, 2)) for index in (0, 1)]
    rotate(shutil.copy)
    append("lm\n")
    assert [task.lines() for task in tasks] == [["0"], ["lm"]]
    [(values, reason)] = tasks[0].rejected
    assert values == ["ha"] and "a rotation cut it in two" in reason


def test_names_that_only_look_rotated_are_all_read(start):
    names = ["app.log", "app.1.log", "app.1.log.2", "app.log.1.tmp", "app", "app.1", "app.gz.gz"]
    for name in names:
        append(f"this is {name}\n", name)
    assert sorted(start("*", fields=["file"]).lines()) == sorted(names)


def test_a_dated_file_beside_a_small_log_is_no_generation(watch):
    append("a\n")
    age("app.log")
    lines = watch("app.log")
    lines()
    append("other\n", "app-2024-01-31.log")
    append("b\n")
    assert lines() == ["b"]
    append("another\n", "app-2024-02-01.log")
    rotate(os.rename)
    append("c\n")
    assert lines() == ["c"]


def test_what_a_sink_writes_is_no_generation(watch):
    append("")
    lines = watch("app.log")
    lines()
    append("", ".app-2024-01-31.log.anybolt-numbers")
    append("output\n", "app-2024-01-31.log")
    append("a\n")
    assert lines() == ["a"]


def test_a_dated_file_in_another_directory_is_no_copy(start):
    for path in ("a/app.log", "b/app-2024-01-31.log"):
        os.mkdir(path[0])
        append("ping\n", path)
    assert start("*/*.log").lines() == ["ping", "ping"]


def test_an_olddir_that_the_path_names_belongs_to_its_log(start):
    for directory in ("archive", "logs"):
        os.mkdir(directory)
    append("old\n", "archive/app.log.1")
    append("a\n", "logs/app.log")
    assert start("*/*").lines() == ["old", "a"]
    append("b\n", "logs/app.log")
    compress("archive/app.log.1", "archive/app.log.2.gz")
    compress("logs/app.log", "archive/app.log.1.gz")
    task = start("*/*")
    assert task.lines() == ["b"] and task.rejected == []


@pytest.mark.parametrize("keep", [False, True])
def test_a_file_that_is_unpacked_goes_on_where_it_was(watch, keep):
    Path("data.gz").write_bytes(gzip.compress(LONG.encode()))
    lines = watch("data*")
    assert len(lines()) == 500
    Path("data").write_text(LONG)
    if not keep:
        os.remove("data.gz")
    assert lines() == []
    append("more\n", "data")
    assert lines() + lines() == ["more"]


def test_a_generation_that_is_compressed_under_a_passing_name_is_read_once(watch):
    append(LONG, name := "app.log.20240131-120000")
    append("a\n")
    lines = watch("app.log*")
    assert len(lines()) == 501
    data = gzip.compress(LONG.encode())
    with open(name + ".tmp", "wb", buffering=0) as writer:
        for part in (b"", data[:500], data[500:]):
            writer.write(part)
            assert lines() == []
    os.rename(name + ".tmp", name + ".gz")
    os.remove(name)
    assert lines() == lines.reasons == []


def test_a_mirror_may_be_without_a_generation_for_a_while(start):
    Path("app.log.1.gz").write_bytes(old := gzip.compress(b"old\n"))
    age("app.log.1.gz")
    append("a\n")
    (task := start("app.log*", follow=True)).lines()
    os.remove("app.log.1.gz")
    assert task.lines() == []
    Path("app.log.2.gz").write_bytes(old)
    age("app.log.2.gz")
    assert task.lines() == []


def test_a_truncated_log_with_a_long_header_is_not_waited_for_while_it_trickles(start):
    append((header := "x" * 2000 + "\n") + LONG * 100)
    (task := start("app.log", follow=True)).lines()
    Path("app.log").write_text(header)
    lines = []
    for _ in range(COPY_WAIT_SECS + 2):
        append("row\n")
        lines += task.lines(after=1)
    assert lines[1:] == ["row"] * (COPY_WAIT_SECS + 2)


@pytest.mark.parametrize("kept", [1, 2])
@pytest.mark.parametrize("packed", [False, True])
@either_rotation
def test_equal_generations_are_each_read_while_the_oldest_are_dropped(watch, how, packed, kept):
    append("ping\n")
    age("app.log")
    lines, suffix = watch("app.log"), ".gz" * packed
    lines()
    for day in range(1, 6):
        Path(f"app.log.{kept}{suffix}").unlink(missing_ok=True)
        if kept == 2 and day > 1:
            os.rename(f"app.log.1{suffix}", f"app.log.2{suffix}")
        how("app.log", "app.log.1")
        if how is shutil.copy:
            age("app.log.1", since=1e9 + 100 * day - 1)
        if packed:
            compress("app.log.1")
        Path("app.log").write_text("ping\n")
        age("app.log", since=1e9 + 100 * day)
        assert lines() == ["ping"], day
    assert lines.reasons == []


@pytest.mark.parametrize("first", ["", "a\n"])
@either_rotation
def test_generations_that_keep_the_extension_are_found_compressed(watch, how, first):
    append(first)
    age("app.log")
    lines = watch("app.log")
    lines()
    for number, line in ((2, "b"), (1, "c")):
        append(line + "\n")
        how("app.log", name := f"app.{number}.log")
        Path("app.log").write_text("")
        compress(name)
        age(name + ".gz", since=3e9 - number)  # as if compressing kept no time
    assert lines() == ["b", "c"]


def test_an_old_generation_stays_unread_though_compressing_changes_its_time(start):
    append("old\n", "app.log.1")
    append("a\n")
    start("app.log").lines()
    compress("app.log.1", "app.log.2.gz")
    age("app.log.2.gz", since=3e9)
    os.rename("app.log", "app.log.1")
    append("b\n")
    assert start("app.log").lines() == ["b"]


def test_a_new_file_that_got_a_deleted_ones_inode_is_read_whole(start, monkeypatch):
    append("1\n", "a.txt")
    monkeypatch.setattr(Content, "inode_generation", lambda _: 1)
    start("*.txt").lines()
    os.rename("a.txt", "b.txt")
    append("2\n", "b.txt")
    monkeypatch.setattr(Content, "inode_generation", lambda _: 2)
    assert start("*.txt").lines() == ["1", "2"]


def test_a_generation_keeps_its_turn_while_its_compressor_has_yet_to_close_it(watch):
    append("a\n")
    lines = watch("app.log")
    lines()
    append("b\n")
    rotate(shutil.copy)
    compress("app.log.1")
    append("c\n")
    with open("app.log.1.gz", "ab"):
        assert lines() == ["b", "c"]


def test_half_a_first_line_does_not_let_the_next_generation_overtake(start):
    append("fir")
    task = start("app.log", follow=True)
    append("st\n")
    rotate(shutil.copy)
    append("second\n")
    assert task.lines() == ["first", "second"]


def test_a_mirror_that_keeps_no_times_may_write_a_generation_anew(watch):
    append("old\n", "app.log.1")
    append("a\n")
    age("app.log.1", "app.log")
    lines = watch("app.log*")
    lines()
    os.replace(shutil.copy("app.log.1", ".new"), "app.log.1")
    assert lines() + lines() == []
