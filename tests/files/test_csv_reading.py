"""CSV as people save it gives the tuples of a clean file, or a message whose advice works."""

import gzip
import json
from pathlib import Path

import pytest

from anybolt.connectors.files.csv_cutter import STALL_SECS
from anybolt.connectors.files.reader import ReadError
from anybolt.topology.loader import load_topology
from anybolt.topology.problems import TopologyError
from files.test_csv_cutting import append

CLEAN = "id,name\n007,Zoë\n8,Bo\n"
ROWS = [("007", "Zoë"), ("8", "Bo")]


@pytest.fixture
def read(start):
    def read(data=None, fields=("id", "name"), path="*.csv", **options):
        if data is not None:
            append(data)
        return start(path, fields, format="csv", **options)

    return read


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CLEAN[:-1],
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\r\n"),
        gzip.compress(CLEAN.encode(), mtime=0),  # it is in the test's id, which workers compare
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ", " , ")),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", " \n"),
        "sep=:\n" + CLEAN.replace(",", ":"),
        "\n,\n" + CLEAN.replace("\n8", "\n\n  \n,\n,,,\n8") + ",\n",
        'NAME ,extra," Id"\n"Zoë",x,007\nBo,"y,z",8\n',
        "Report for May,\n\n# by Ann\n" + CLEAN,
        "sep=,\nid,name\n007,Zoë\n\ufeffsep=,\n\ufeffid,name\n8,Bo\n",
    ],
)
def test_these_are_all_the_same_table(read, data):
    task = read(data)
    assert (task.rows(), task.rejected, task.warnings) == (ROWS, [], [])


@pytest.mark.parametrize("data", ["", "\n\n", "id,name", "id,name\n", "\ufeff", "sep=;\n"])
def test_a_file_with_no_rows(read, data):
    task = read(data)
    assert (task.rows(), task.rejected, task.reader.exhausted) == ([], [], True)


def test_each_file_has_its_own_header_also_on_resuming(read):
    append(CLEAN, "a.csv")
    append("name;x;id\nAl;1,5;1\nCy;;2\n", "b.csv")
    rows = [row for _ in range(5) for row in read().rows(1)]
    assert rows == [*ROWS, ("1", "Al"), ("2", "Cy")]


@pytest.mark.parametrize(
    ("data", "message", "advice"),
    [
        (CLEAN.replace(",", "~"), "set `separator`", {"separator": "~"}),
        (CLEAN[8:], "name its columns with `columns`", {"columns": ["id", "name"]}),
        (
            "id,nom\n007,Zoë\nid,nom\n8,Bo\n",
            "no column 'name'",
            {"columns": ["id", "name"], "header_line": 1},
        ),
        (CLEAN.encode("utf-16"), "`encoding: utf-16`", {"encoding": "utf-16"}),
        (
            "id,nom\n007,Zoë\n8,Bo\n",
            "no column 'name'",
            {"columns": ["id", "name"], "header_line": 1},
        ),
        ("From,May\n" + CLEAN, "`header_line: 2` to pass over", {"header_line": 2}),
        ("007,Zoë\nid,name\n8,Bo\n", "`columns: [id, name]` to read", {"columns": ["id", "name"]}),
        (
            "id,name,name\n007,Zoë,x\n8,Bo,y\n",
            "'name' twice in its header, as columns 2 and 3",
            {"columns": ["id", "name", "other"], "header_line": 1},
        ),
    ],
)
@pytest.mark.parametrize("follow", [False, True])
def test_a_bad_header_is_one_letter_whose_advice_reads_every_row(
    read, data, message, advice, follow
):
    task = read(data, follow=follow)
    assert task.rows() + task.rows(after=STALL_SECS + 1) == []
    assert len(task.reasons) == 1
    assert message in task.reasons[0]
    again = read()
    assert (again.rows(), again.rejected) == ([], [])
    assert "is still not read" in again.warnings[0]
    mended = read(**advice)
    assert (mended.rows(), mended.rejected) == (ROWS, [])
    assert read(**advice).rows() == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"PK\x03\x04 and so on", "such as .xlsx"),
        (CLEAN.replace("\n", "\r"), "carriage returns alone"),
        ("id,nåme\n".encode("cp1252"), "set `encoding`"),
        ("id,names\n", "Did you mean 'names'?"),
        ("id,name\n" + "1,2,3\n" * 10, "has 2 column names, but its first rows have 3 values"),
    ],
)
def test_a_file_that_is_named_outright_ends_the_run(read, data, message):
    with pytest.raises(ReadError) as error:
        read(data, path="in.csv").rows()
    assert message in str(error.value)


def test_rows_that_all_end_in_a_separator_which_the_header_lacks(read):
    task = read("id,name\n" + "1,x,\n" * 10)
    assert task.rows() == []
    assert "set `columns: [id, name, '']`" in task.reasons[0]
    mended = read(columns=["id", "name", ""])
    assert (mended.rows(), mended.rejected) == ([("1", "x")] * 10, [])


def test_a_joined_file_with_other_columns_is_never_read_by_the_first_header(read):
    first = CLEAN + "8,Bo\n" * 300
    task = read(first + "name,id\nAl,1\n")
    assert set(task.rows()) == set(ROWS)
    assert "second header in line 304" in task.reasons[0]
    Path("in.csv").write_text(first)
    append("name,id\nAl,1\n", "rest.csv")
    assert read().rows() == [("1", "Al")]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ('1,"x\ny",z', "it has 3 values, not 2"),
        ("1", "it has 1 value, not 2"),
        ("1,x,", "it has 3 values, not 2"),
        ('1,"5" nail', "not closed just before a separator"),
        ("1,x\ry", "a carriage return outside quotes"),
        (b"1,\xe9", "set `encoding`"),
        ("ID,Name", "the header, in another letter case"),
    ],
)
def test_a_bad_row_is_a_letter_that_holds_it(read, row, reason):
    for part in ("id,name\n007,Zoë\n", row, "\n8,Bo\n"):
        append(part)
    task = read()
    assert (task.rows(), [values for values, _ in task.rejected]) == (ROWS, [[row]])
    assert task.reasons[0].startswith("in.csv, line 3: ")
    assert reason in task.reasons[0]


@pytest.mark.parametrize("row", ["1," + "x" * 500, '1,"' + "x\n" * 60 + "x" * 150 + '"'])
def test_a_row_that_is_too_long(read, row):
    task = read(f"id,name\n007,Zoë\n{row}\n8,Bo\n", max_line=200)
    assert task.rows() == ROWS
    assert ["longer than the limit" in reason for reason in task.reasons] == [True]


def test_a_value_may_be_longer_than_the_library_allows_by_default(read):
    assert read("id,name\n1," + "x" * 200_000).rows() == [("1", "x" * 200_000)]


@pytest.mark.parametrize(
    ("extra_rows", "rows", "letters"), [(None, 2, 2), ("skip", 2, 0), ("keep", 4, 0)]
)
def test_rows_of_units_and_totals(read, extra_rows, rows, letters):
    task = read("id,name,kg\n,,(kg)\na,x,1\nb,y,2\nTotal,,3\n", extra_rows=extra_rows)
    assert (len(task.rows()), len(task.rejected)) == (rows, letters)


@pytest.mark.parametrize(
    "text",
    [
        "day,change\nNA,NA\n1,5\n2,6\n",
        "day,change\n-,-\n1,5\n2,6\n",
        "day,change\n,n/a\n1,5\n2,6\n",
        "app,lib\nmain,dev\n1.2,3.4\n1.3,3.5\n",
        "payee,amount,note\nShell,30,fuel\nEsso,20,fuel\nTotal,60,\n",
        "sex,count,flag\nM,10,\nF,12,estimate\nTotal,22,\n",
        "first,second,third\nsecond,second,first\n",
        "A,B,C\nB,A,C\n",
        "word\napple\nword\n",
    ],
)
def test_a_row_is_not_judged_by_its_words_alone(read, text):
    header, *rows = (tuple(line.split(",")) for line in text.splitlines())
    task = read(text, header)
    assert (task.rows(), task.rejected) == (rows, [])


@pytest.mark.parametrize("row", ["ID,Name", "name,id"])
def test_a_row_that_looks_like_a_header_can_be_kept(read, row):
    task = read(f"{CLEAN}{row}\n", extra_rows="keep")
    assert (task.rows(), task.rejected) == ([*ROWS, tuple(row.split(","))], [])


@pytest.mark.parametrize(("total", "letters"), [("60001,5", 1), ("99", 0)])
def test_totals_below_more_rows_than_one_read_has(read, total, letters):
    task = read("id;name;kg\n" + "a;x;1,5\n" * 40_001 + f"Total;;{total}\n")
    assert (len(task.rows()), len(task.rejected)) == (40_002 - letters, letters)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("Al;1,5\nBo;2\n", [("Al", "1,5"), ("Bo", "2")]),
        ("1,red;blue\n2,red\n", [("1", "red;blue"), ("2", "red")]),
        ('1,"a;b\nc;d\ne"\n', [("1", "a;b\nc;d\ne")]),
    ],
)
def test_with_no_header_the_rows_tell_the_separator(read, text, rows):
    append("")
    task, found = read(columns=["id", "name"], follow=True), []
    for line in text.splitlines(keepends=True):
        append(line)
        found += task.rows(after=1)
    assert (found, task.rejected) == (rows, [])


def test_rows_that_fit_two_separators_are_refused(read):
    task = read("Al;1,5\nBo;2,5\n", columns=["id", "name"])
    assert task.rows() == []
    assert '`separator: ";"`' in task.reasons[0]
    assert read(columns=["id", "name"], separator=";").lines() == ["Al", "Bo"]


def test_spaces_stay_inside_quotes_or_with_trim_off(read):
    append('id,name\n 1 ," x "\n')
    assert read(fresh=True).rows() == [("1", " x ")]
    assert read(fresh=True, trim=False).rows() == [(" 1 ", " x ")]
    assert read(fresh=True, quotes=False).rows() == [("1", '" x "')]


def test_one_column(read):
    task = read('name\nAl\n\n""\nname\nLee, Bo\n', ["name"], fresh=True)
    assert task.lines() == ["Al", "", "name"]
    assert ["`separator: tab`" in reason for reason in task.reasons] == [True]
    task = read(None, ["name"], separator="tab")
    assert (task.lines(), task.rejected) == (["Al", "", "name", "Lee, Bo"], [])


def test_a_column_called_file_or_offset_wins(read):
    append("id,File\n1,mine\n", "a.csv")
    append("id,offset\n2,mine\n", "b.csv")
    assert read(None, ["file", "offset"]).rows() == [("mine", 8), ("b.csv", "mine")]


@pytest.mark.parametrize(
    ("kind", "options", "good", "bad"),
    [
        ("int", {}, {"007": 7, "-5": -5, " +3 ": 3, "": None, "9" * 30: 10**30 - 1},
         ["1,234", "1.000", "1_000", "1.5", "１２", "5-", "-", "1e3"]),
        ("float", {}, {"1.234": 1.234, "-.5": -0.5, "1E3": 1000.0, "2": 2.0, "": None},
         ["1,234", "1.234,5", "1_000", "nan", "inf", "1e999", "$5", "1 000"]),
        ("float", {"separator": ";"}, {"1.25": 1.25, "1.234": 1.234}, ["1,5"]),
        ("float", {"separator": ";"}, {"5": 5.0}, ["1.234", "1,5"]),
        ("float", {"separator": ";", "decimal": "."}, {"1.234": 1.234}, ["1,5"]),
        ("float", {"decimal": ","}, {"1,234": 1.234}, ["1.234", "1.234,5"]),
        ("float", {"thousands": "."}, {"1.234,5": 1234.5, "2.500": 2500.0}, ["1.5", "0.125"]),
        ("int", {"thousands": " "}, {"1\xa0234 567": 1234567, "5": 5}, ["12 34"]),
        ("bool", {}, {"TRUE": True, "no": False, "1": True, "": None}, ["2", "maybe"]),
    ],
)  # fmt: skip
def test_types_guess_nothing(read, kind, options, good, bad):
    rows = [["id", "name"], *([f'"{cell}"', "x"] for cell in [*good, *bad])]
    text = "".join(options.get("separator", ",").join(row) + "\n" for row in rows)
    task = read(text, types={"ID": kind}, **options)
    assert list(map(repr, task.lines())) == list(map(repr, good.values()))
    for line, (cell, reason) in enumerate(zip(bad, task.reasons, strict=True), len(good) + 2):
        assert f"line {line}: column 'id': {cell!r}" in reason


@pytest.fixture
def load(tmp_path):
    def load(*files, fields=None, **options):
        for number, text in enumerate(files):
            (tmp_path / f"{number}.csv").write_text(text)
        source = {"use": "read_file", "with": {"path": "*.csv", "format": "csv"} | options}
        source |= {"fields": fields} if fields else {}
        sink = {"use": "write_file", "with": {"path": "out"}, "inputs": [{"from": "s"}]}
        topology = {"name": "t", "spouts": {"s": source}, "bolts": {"sink": sink}}
        (tmp_path / "t.yaml").write_text(json.dumps(topology))
        return load_topology(tmp_path / "t.yaml").components["s"].streams["default"]

    return load


def test_the_header_names_the_fields(load):
    assert load("\ufeffID; Price, net;\n1;2;\n", "price, NET;id\n3;4\n") == ("ID", "Price, net")
    assert load('id,note\n1,"a;b\nc;d\ne;f\ng;h"\n', "") == ("id", "note")
    assert load("Title\n\n2023,2024\n1,2\n", "", header_line=3) == ("2023", "2024")
    assert load("1,2,3\n", columns=["a", "", "c"]) == ("a", "c")
    assert load(CLEAN, "odd,one\n", fields=["id"]) == ("id",)


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ([], {"path": "-"}, "needs `fields"),
        ([""], {}, "no file has a header"),
        (["Title\n\n" + CLEAN], {}, "`header_line: 3`"),
        ([CLEAN[8:]], {}, "seems to have no header"),
        ([",name\n0,x\n"], {}, "no name for column 1"),
        (["a,b,\n1,2,3\n"], {}, "no name for column 3"),
        (["Sales,,\nregion,2023,2024\nnorth,1,2\n"], {}, "no name for column 2"),
        (["Name;Price, net\nnail;1,5\n"], {}, '`separator: ";"`'),
        (["Length, m;Width, m\n1,5;2,5\n"], {}, '`separator: ";"`'),
        (["a,a\n"], {}, "'a' twice"),
        ([CLEAN, "id,name,more\n"], {}, "but 1.csv has [id, name, more]"),
        ([CLEAN], {"fields": ["nmae"]}, "Did you mean 'name'?"),
        ([CLEAN], {"types": {"age": "int"}}, "`types` names 'age'"),
        (["id;n\n" + "1;2,5\n" * 10], {"types": {"n": "float"}}, 'set `decimal: ","`'),
        ([CLEAN], {"separator": "ab"}, "is no separator"),
        ([CLEAN], {"multiline": "x"}, "remove `multiline`"),
        ([CLEAN], {"encoding": "klingon"}, "no known encoding"),
        ([CLEAN], {"fields": ["id"], "columns": ["a", "b"]}, "but `columns` does not"),
        ([CLEAN], {"format": "lines", "separator": ";"}, "`separator` needs `format: csv`"),
    ],
)
def test_mistakes_are_found_before_anything_starts(load, files, options, message):
    with pytest.raises(TopologyError) as error:
        load(*files, **options)
    assert message in str(error.value)
