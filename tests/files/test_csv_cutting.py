"""Rows are cut where the `csv` module cuts them, however the bytes come. SEEDS=500 tries more."""

import copy
import csv
import gzip
import io
import itertools
import os
import random
from pathlib import Path

import pytest

from anybolt.connectors.files import csv_rows, csv_seeking
from anybolt.connectors.files.csv_cutter import STALL_SECS, CsvCutter
from anybolt.connectors.files.csv_layout import Layout
from anybolt.connectors.files.syntax import Syntax
from files.readers import Readers
from files.test_pipes import stdin  # noqa: F401
from files.test_rotation_races import Interleaving, World

SEEDS = range(int(os.environ.get("SEEDS", 12)))
FIELDS = ("a", "b", "c")
PIECES = [
    "x",
    "é",
    "ਊ",
    "😀",
    " ",
    '"',
    '""',
    ",",
    ";",
    "\t",
    "\n",
    "\r\n",
    "\n\n",
    "\r",
    "1,2,3\n",
]


@pytest.fixture
def read(start):
    def read(path="in.csv", fields=FIELDS, **options):
        return start(path, fields, format="csv", **options)

    return read


def append(data, path="in.csv"):
    with open(path, "ab") as file:
        file.write(data.encode() if isinstance(data, str) else data)


def random_table(rng, count=None):
    """Its text, and the rows that the library reads from all of that."""
    separator, end = rng.choice(",;\t"), rng.choice(["\n", "\r\n"])
    lines = [separator.join(FIELDS)]
    for number in range(count or rng.choice([1, 5, 60])):
        cells = [str(number)]
        for _ in range(2):
            text = "".join(rng.choices(PIECES, k=rng.choice([0, 1, 3, 12])))
            quoted = '"' + text.replace('"', '""') + '"'
            cells.append(rng.choice([quoted, quoted, "plain", '5" nail', 'a""', ""]))
        lines += [separator.join(cells)] + [""] * (rng.random() < 0.1)
    text = end.join(lines) + end
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    return text, [tuple(row) for row in rows if row][1:]


def pieces_of(data, rng):
    cuts = sorted(rng.sample(range(len(data)), min(len(data), rng.choice([2, 40]))))
    return [data[a:b] for a, b in itertools.pairwise([0, *cuts, len(data)])]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("follow", [True, False])
def test_a_growing_file_gives_each_row_once_through_restarts(read, encoding, follow):
    for seed in SEEDS:
        rng, path, state, rows = random.Random(seed), f"{seed}.csv", {}, []
        text, expected = random_table(rng)
        task = None
        with open(path, "wb", buffering=0) as writer:
            for piece in pieces_of(text.encode(encoding), rng):
                writer.write(piece)
                if not (task and follow) or rng.random() < 0.4:
                    state = copy.deepcopy(state)
                    task = read(path, state=state, follow=follow, encoding=encoding)
                rows += task.rows(rng.choice([1, 2, 1000]), after=2)
                assert not task.rejected, seed
        task = read(path, state=copy.deepcopy(state), encoding=encoding)
        assert (rows + task.rows(), task.rejected) == (expected, []), seed


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_small_reads_and_a_restart_after_any_row(read, monkeypatch, pack):
    for seed in SEEDS:
        rng, path, state, rows = random.Random(seed), f"{seed}.csv", {}, []
        text, expected = random_table(rng, 300)
        Path(path).write_bytes(pack(text.encode()[: rng.choice([None, -1 - ("\r" in text[-2])])]))
        monkeypatch.setattr("anybolt.connectors.files.cursor.READ_SIZE", 2048 + seed)
        while more := read(path, (*FIELDS, "offset"), state=state).rows(rng.randint(1, 99)):
            rows += more
        assert [row[:3] for row in rows] == expected, seed
        assert all(text.encode()[row[3] :].startswith(row[0].encode()) for row in rows), seed


def test_standard_input_in_any_pieces(read, stdin, monkeypatch):  # noqa: F811
    monkeypatch.setattr("anybolt.connectors.files.pipes._MID_LINE_WAIT_SECS", 0)
    rng = random.Random(5)
    text, expected = max((random_table(rng) for _ in range(9)), key=lambda it: len(it[0]))
    task, rows = read("-"), []
    for byte in text.encode():
        stdin[1].write(bytes([byte]))
        rows += task.rows(after=2)
    assert (rows, task.rejected) == (expected, [])


@pytest.mark.parametrize("look_back", [csv_seeking.LOOK_BACK, 300])
def test_start_end_begins_with_the_row_that_is_being_written(read, monkeypatch, look_back):
    monkeypatch.setattr("anybolt.connectors.files.cursor.LOOK_BACK", look_back)
    append("c;b;a\n" + '1;"old\nold";x\n' * 200 + '3;"half\n\nwrit')
    assert read(follow=True, start="end").rows() == []
    append('ten";new\n')
    assert read(follow=True, start="end").rows() == [("new", "half\n\nwritten", "3")]


def test_start_end_before_the_header_is_whole(read):
    append("sep=;\nc;b")
    task = read(follow=True, start="end")
    append(";a\n1;2;3\n")
    assert (task.rows(), task.rejected) == ([("3", "2", "1")], [])


@pytest.mark.parametrize("half", ['1,"two', '1,"two\n', '1,"two\n\nli'])
def test_a_half_written_value_is_left_for_the_next_run(read, half):
    append("a,b,c\n0,0,0\n" + half)
    first = read()
    assert (first.rows(), first.rejected) == ([("0", "0", "0")], [])
    assert "a quote that is not closed yet" in first.warnings[0]
    append('1,"two\n\nlines",3\n'.removeprefix(half))
    assert read().rows() == [("1", "two\n\nlines", "3")]


def test_a_last_row_that_grows_is_emitted_again_whole(read):
    append('a,b,c\n1,"x\ny",3')
    assert read().rows() == [("1", "x\ny", "3")]
    append("4\n5,6\n")
    task = read()
    assert task.rows() == [("1", "x\ny", "34")]
    assert [reason[:16] for reason in task.reasons] == ["in.csv, line 2: ", "in.csv, line 4: "]


def test_a_header_that_grows_is_read_again(read):
    append("a,b")
    assert read(fields=["a"]).rows() == []
    append(",c\n1,2,3\n")
    task = read(fields=["a"])
    assert (task.rows(), task.rejected) == ([("1",)], [])


@pytest.mark.parametrize("later", ["", '4,"q",4\n'])
def test_a_quote_that_is_never_closed_costs_one_line(read, later):
    append('a,b,c\n1,"open,1\n2,2,2\n3,"",3\n' + later)
    task = read()
    assert [row[0] for row in task.rows()] == ["2", "3", "4"][: 2 + bool(later)]
    assert [values for values, _ in task.rejected] == [['1,"open,1']]
    assert "line 2: a quote opens a value and is not closed" in task.reasons[0]


def test_an_open_quote_holds_back_no_more_than_the_limit(read):
    append('a,b,c\n1,"open,1\n' + "2,2,2\n" * 1000)
    task = read(follow=True, max_line=500)
    assert (len(task.rows()), len(task.rejected)) == (1000, 1)


def test_following_gives_up_on_a_quote_only_if_rows_pile_up_behind_it(read):
    append(
        'a,b,c\n1,"a slow\n' + "writer, who is, as ever, wordy\n" * 20 + "one, two, three\n" * 10
    )
    task = read(follow=True)
    assert task.rows() + task.rows(after=1000) == task.rejected == []
    append('",1\n2,"open,2\n' + "3,3,3\n" * 9)
    assert len(task.rows() + task.rows(after=1000)) == 1
    append("3,3,3\n")
    assert (len(task.rows(after=STALL_SECS + 1)), len(task.rejected)) == (10, 1)


@pytest.mark.parametrize("line", ["2,2,2\n", 'x","y\n', '2,"",2\n', '"\n,"x\n'])
def test_wrong_quotes_cost_linear_work(monkeypatch, line):
    parsed, reader = itertools.count(), csv.reader

    def counting(lines, **options):
        return reader((line for line, _ in zip(lines, parsed)), **options)

    monkeypatch.setattr(csv_rows.csv, "reader", counting)
    cutter = CsvCutter(Syntax(1 << 20, csv=Layout(FIELDS)))
    pieces = ['a,b,c\n0,0,0\n1,"open,1\n', *[line] * 3000]
    blocks = [block for piece in pieces for block in cutter.feed(piece.encode())] + cutter.finish()
    assert sum(block.count for block in blocks) >= 3000
    assert next(parsed) < 30 * 3000


def test_a_truncation_just_before_the_header_is_read_again_keeps_the_position(read):
    append("a,b,c\n1,1,1\n2,2,2\n")
    assert read().lines(1) == ["1"]
    task = read()
    Path("in.csv.1").write_bytes(Path("in.csv").read_bytes())
    os.truncate("in.csv", 0)
    assert task.lines() == ["2"]


def test_a_row_that_copytruncate_cut_inside_quotes_is_joined(read):
    append('0,0,0\n1,"cut\nin')
    task = read(follow=True, columns=list(FIELDS))
    assert len(task.rows()) == 1
    Path("in.csv.1").write_bytes(Path("in.csv").read_bytes())
    Path("in.csv").write_text(' two\nparts",1\n2,2,2\n')
    assert task.rows(after=1) == [("1", "cut\nin two\nparts", "1"), ("2", "2", "2")]
    assert not task.rejected


class CsvWorld(World):
    """Each generation has a header, which may end beyond what a file is known by."""

    def _write(self, path):
        if not os.path.getsize(path):
            self._append(path, self.header.encode())
            if self.rng.random() < 0.3:
                return
        numbers = range(len(self.lines), len(self.lines) + self.rng.choice([1, 3, 200]))
        lines = [f"{n}\n{self.rng.random()}" for n in numbers]
        self.lines += lines
        self._append(path, "".join(f'"{line}",x\n' for line in lines).encode())


@pytest.mark.parametrize("how", ["rename", "copytruncate"])
@pytest.mark.parametrize("compress", [None, "later"])
@pytest.mark.parametrize("follow", [False, True])
def test_each_row_is_read_once_through_rotations(
    start, monkeypatch, tmp_path, how, compress, follow
):
    monkeypatch.setattr("time.sleep", lambda _: None)
    interleaving = Interleaving(monkeypatch)
    for seed in SEEDS:
        (folder := tmp_path / str(seed)).mkdir()
        os.chdir(folder)
        rng = random.Random(f"{seed} {how} {compress} {follow}")
        header = rng.choice(["", "Report\n\n"]) + f"line,{'w' * rng.choice([1, 2000, 12000])}\n"
        world = CsvWorld(rng, how, compress, header)
        tasks = rng.choice([1, 1, 2])
        readers = Readers(start, rng, "app.log", tasks, follow=follow, format="csv")
        interleaving.begin(world.steps(), rng)
        while not interleaving.is_done:
            interleaving.advance(rng.choice([1, 1, 3, 20]))
            readers.act()
        lines = sorted(itertools.chain(*readers.finish()))
        assert (lines, readers.rejected) == (sorted(world.lines), []), (
            seed,
            header[:6],
            len(header),
        )


def test_followed_files_with_one_header_are_shared_among_tasks(read):
    for number in range(4):
        append(f"a,b,c\n{number},x,y\n", f"{number}.csv")
    shares = [read("*.csv", follow=True, share=(index, 2)).lines() for index in range(2)]
    assert sorted(shares) == [["0", "2"], ["1", "3"]]


def test_tasks_agree_on_a_file_that_gets_its_first_row_after_its_rotation(read):
    for number in range(2):  # the row gives one of the two to another task than the header would
        append("a,b,c\n", path := f"{number}.csv")
        early, late = (read(path, follow=True, share=(n, 2), fresh=True) for n in range(2))
        os.rename(path, f"{path}.1")
        append("", path)
        assert early.rows(after=1) == []
        append(f"{number},x,y\n", f"{path}.1")
        assert late.lines(after=1) + early.lines(after=1) == [str(number)]


@pytest.mark.parametrize(("title", "width"), [("Report\n\n", 2000), ("", 2000), ("", 12000)])
def test_generations_with_one_long_header_are_told_apart_by_their_rows(read, title, width):
    header = f"{title}a,{'w' * width}\n"
    append(header + "1,x\n")
    task = read(fields=["a"])  # it notes the file, and is stopped before the first row
    assert task.entries[0]["first_rows"][0] > len(header)
    Path("in.csv.1").write_bytes(Path("in.csv").read_bytes())
    Path("in.csv").write_text(header + "2,x\n3,x\n")
    assert read(fields=["a"]).lines() == ["1", "2", "3"]


def test_a_rotation_while_the_first_rows_are_sought_is_noticed(read, monkeypatch):
    header, real = f"a,{'w' * 2000}\n", os.pread

    def rotated_first(descriptor, size, offset):
        if offset:
            monkeypatch.setattr(os, "pread", real)
            Path("in.csv.1").write_bytes(Path("in.csv").read_bytes())
            Path("in.csv").write_text(header + "3,x\n")
        return real(descriptor, size, offset)

    append("")
    task = read(fields=["a"], follow=True)
    append(header + "1,x\n2,x\n")
    monkeypatch.setattr(os, "pread", rotated_first)
    assert (task.lines(after=1) + task.lines(after=10), task.rejected) == (["1", "2", "3"], [])
