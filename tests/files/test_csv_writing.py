"""Each CSV output has one header and whole rows, wherever its writers are stopped."""

import csv
import errno
import io
import os
import random
import shutil
import subprocess
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import pytest

from anybolt.connectors.files.csv_encoding import encode_csv
from anybolt.connectors.files.csv_framing import CsvFraming, OtherColumnsError
from anybolt.connectors.files.exact_output import ExactOutput
from anybolt.connectors.files.options import WriteOptions
from anybolt.connectors.files.output import Output
from anybolt.connectors.sink import Group
from files.test_exact_output import Killed, Task, machine  # noqa: F401
from runtime.project import Project
from support import ANYBOLT


def framing(fields=("id", "name"), notes=None, **options):
    return CsvFraming(WriteOptions("out", "csv", **options), fields, notes)


def write(data, path="out", **options):
    with closing(Output(str(path), lambda: None, False, framing=framing(**options))) as output:
        output.write(data)


def table(text):
    return list(csv.reader(io.StringIO(text, newline=""), strict=True))


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        *((text, f"'{text}") for text in ("=1+1", "+x", "-2+3", "@a", "\tx", "-", "-5 apples")),
        ("\rx", '"\'\rx"'),
        *((text, text) for text in ("-5", "+4.5e-3", "-.5", "007", "a=b", "'quoted")),
        (-5, "-5"),
        (-1e-7, "-1e-7"),
        (True, "true"),
        (None, '""'),
        ("", '""'),
        (" x", '" x"'),
        ("a\rb", '"a\rb"'),
        ('5" nail\n=x', '"5"" nail\n=x"'),
        ({"a": [1]}, '"{""a"":[1]}"'),
        (b"\xff", '"{""$bytes"":""/w==""}"'),
    ],
)
def test_a_value_is_written_the_same_whatever_is_beside_it(value, cell):
    assert encode_csv([[value]], ",", True).decode() == cell + "\n"
    assert encode_csv([[" =", value, 1]], ",", True).decode() == f'" ="\n{cell}\n1\n'


def test_what_is_written_is_read_back(start):
    rng, pieces = random.Random(1), ["x", " ", '"', ",", ";", "\n", "\r", "\r\n", "=", "é", "\t"]
    rows = [(str(n), "".join(rng.choices(pieces, k=rng.randrange(5)))) for n in range(2000)]
    write(encode_csv(list(zip(*rows)), ";", False), separator=";")
    task = start("out", ["id", "name"], format="csv")
    assert (task.rows(), task.rejected) == (rows, [])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "id,name\n"),
        ("id,na", "id,name\n"),
        ("\ufeff", "\ufeffid,name\n"),
        ('\ufeff"ID", Name\r\n0,a', '\ufeff"ID", Name\r\n0,a\n'),
    ],
)
def test_a_file_gets_a_header_only_if_it_lacks_one(tmp_path, before, after):
    (out := tmp_path / "out").write_text(before)
    write(b"1,x\n", out)
    write(b"2,y\n", out)
    assert out.read_bytes().decode() == after + "1,x\n2,y\n"


@pytest.mark.parametrize(
    ("before", "message"),
    [
        ("name,id\n", "in its order in `fields`"),
        ("id,name,more\n", "has the columns [id, name, more], not [id, name]"),
        ("id;name\n", 'Set `separator: ";"`'),
        ('{"id":1,"name":"x"}\n', "choose another `path`"),
    ],
)
def test_a_file_with_other_columns_is_left_alone(tmp_path, before, message):
    (out := tmp_path / "out").write_text(before)
    with pytest.raises(OtherColumnsError) as error:
        write(b"1,x\n", out)
    assert message in str(error.value)
    assert out.read_text() == before


def test_a_truncation_just_before_the_write_leaves_a_header(tmp_path, monkeypatch):
    write(b"1,x\n", out := tmp_path / "out")
    real = os.write

    def truncated_first(descriptor, data):
        monkeypatch.undo()
        os.truncate(out, 0)
        return real(descriptor, data)

    monkeypatch.setattr(os, "write", truncated_first)
    write(b"2,y\n", out)
    assert out.read_text() == "id,name\n2,y\n"


def test_a_pipe_gets_whole_rows_in_each_write(monkeypatch):
    rows = [b'1,"a\nb"\n' * 700, b'2,"' + b"x\n" * 3000 + b'"\n', b'3,"a\nb"\n' * 700]
    written = []
    monkeypatch.setattr(os, "write", lambda _, data: written.append(data) or len(data))
    with open(os.devnull, "wb") as device:
        Output("-", lambda: None, False, device.fileno(), framing()).write(b"".join(rows))
    assert b"".join(written) == b"id,name\n" + b"".join(rows)
    assert all(data.count(b'"') % 2 == 0 for data in written if b"x" not in data)


def encode(rows):
    return encode_csv([rows.lines, [f'a\n"\n\n{line}\n' for line in rows.lines]], ",", True)


def test_random_kills_full_disks_and_rotations_give_each_row_once(machine):  # noqa: F811
    for seed in range(int(os.environ.get("SEEDS", 40))):
        os.mkdir(str(seed))
        os.chdir(str(seed))
        rng = random.Random(seed)
        tasks, how = [Task(name, rng) for name in "ab"], rng.choice([os.rename, shutil.copyfile])
        Path("out").touch()
        machine.touch("out")
        while unfinished := [task for task in tasks if task.acked < max(task.rows)]:
            task, fault = rng.choice(unfinished), rng.random()
            if fault < 0.35:
                machine.stop_at("any", rng.randint(1, 7))
            if 0.25 < fault < 0.6:
                machine.room = lambda size, rng=rng: rng.randrange(1, size)
                machine.error = rng.choice([Killed(), OSError(errno.ENOSPC, "full")])
            batches = task.deliver(rng, task.acked)
            group = Group([(rows, encode(rows)) for rows in batches], encode, task.acked)
            with (
                suppress(Killed, OSError),
                closing(ExactOutput("out", lambda: None, True, task.name, framing())) as output,
            ):
                output.write(group)
                task.acked = group.last
            machine.heal()
            if rng.random() < 0.2:
                machine.cut_power(rng)
            if rng.random() < 0.1:
                machine.rotate(how)
        files = [path.read_text() for path in Path().glob("out*")]
        tables = [table(text) for text in files if not "id,name".startswith(text)]
        assert all(rows[0] == ["id", "name"] for rows in tables), seed
        found = Counter(row[0] for rows in tables for row in rows[1:])
        assert found == Counter(line for task in tasks for line in task.rows.values()), seed
        os.chdir("..")
        machine.disk.clear()


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    (tmp_path / "in.csv").write_text("time;=n\n" + "".join(f"{n};{n}\n" for n in range(20)))
    project.spout("rows", **{"use": "read_file", "with": {"path": "in.csv", "format": "csv"}})
    return project


def sink(project, name, path, **keys):
    project.bolt(name, **{"use": "write_file", "with": {"path": path, "format": "csv"}}, **keys)


def test_tasks_in_two_workers_write_one_header_to_a_pipe_and_to_a_file(project):
    project.topology["state"] = "state"
    project.configure(workers=2)
    source = project.topology["spouts"]["rows"]
    project.spout("turned", **source, fields=["=n", "time"])
    for name, path in (("shown", "-"), ("kept", "out")):
        sink(project, name, path, parallelism=2, inputs=[{"from": "rows"}, {"from": "turned"}])
    (project.folder / "in.csv").write_text("time;=n\n1;a\n2;b\n")
    command = [*ANYBOLT, "run", project.save()]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for header, *rows in map(str.splitlines, (shown, (project.folder / "out").read_text())):
        assert (header, sorted(rows)) == ("time,'=n", ["1,a", "1,a", "2,b", "2,b"])


def test_standard_output_that_is_appended_to_keeps_its_one_header(tmp_path):
    for _ in range(2):
        with open(tmp_path / "out", "ab") as file:
            Output("-", lambda: None, False, file.fileno(), framing()).write(b"1,x\n")
    assert (tmp_path / "out").read_text() == "id,name\n1,x\n1,x\n"


def test_inputs_with_other_fields_and_a_file_with_other_columns_are_refused(project):
    project.spout("part", **project.topology["spouts"]["rows"], fields=["time"])
    sink(project, "sink", "out", inputs=[{"from": "rows"}, {"from": "part"}])
    assert "Name those that they share in `fields`" in project.run(status=2)
    project.topology["bolts"]["sink"]["with"]["fields"] = ["time"]
    (project.folder / "out").write_text("other\n")
    assert "it has the columns [other], not [time]" in project.run(status=1)


def test_a_window_takes_text_as_its_time_and_points_to_types_for_a_sum(project):
    options = {"time": "time", "size": 10, "compute": {"total": {"sum": "=n"}}}
    project.bolt("sums", **{"use": "window", "with": options})
    sink(project, "sink", "out")
    assert "`format: csv` with `types`" in project.run(status=1)
    project.topology["spouts"]["rows"]["with"]["types"] = {"=n": "int"}
    project.run()
    assert (project.folder / "out").read_text() == "start,end,total\n0,10,45\n10,20,145\n"
