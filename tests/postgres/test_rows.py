"""What becomes of values, and of rows that the database refuses, with no process."""

import math
import random
from contextlib import closing
from unittest.mock import Mock

import pytest
from msgpack import ExtType, Timestamp
from psycopg.errors import CheckViolation

from anybolt.connectors.postgres.errors import Violation, text_of
from anybolt.connectors.postgres.plan import Plan
from anybolt.connectors.postgres.rows import Rows, find_refused
from anybolt.connectors.postgres.session import Session
from anybolt.connectors.postgres.spec import WriteOptions
from anybolt.connectors.postgres.table import find_table, read_table

pytestmark = pytest.mark.external


def write(url, fields, rows, key=(), table="t", in_order=False):
    """The reason for each refused row, by its place."""
    with closing(Session(url, 60)) as session, session.transaction():
        name = find_table(session, WriteOptions(table=table).table_path)
        written = Rows(session, in_order)
        written.write(Plan(read_table(session, name), fields, key), [list(it) for it in zip(*rows)])
        written.finish()
    return {row: text_of(error) for row, error in written.refused.items()}


class Refused(str):
    """Part of the reason."""


AWKWARD = "a\tb\nc\\N\\.\r\"'); drop table t; -- %s $1 é😀"
NOON = "2024-02-03 12:00:00"
ID = "00010203-0405-0607-0809-0a0b0c0d0e0f"
# For each type: values, and what the column then reads as text in UTC.
CASES = {
    "integer": [
        *[(7, "7"), (7.0, "7"), ("007", "7"), ("3.0", "3"), ("", None), (None, None)],
        *[(1.5, Refused("not a whole")), (math.nan, Refused("not a whole"))],
        *[("1.5", Refused("invalid input")), (2**31, Refused("out of range"))],
        *[(True, Refused("a boolean")), ([1], Refused("a list")), ("1\0", Refused("NUL"))],
    ],
    "bigint": [(2**63 - 1, str(2**63 - 1)), (2**64, Refused("out of range"))],
    "numeric": [(10**40 + 1, str(10**40 + 1)), (0.1, "0.1"), (math.nan, "NaN"), ("1.50", "1.50")],
    "numeric(20, 2)": [
        *[(1, "1.00"), (0.1 + 0.2, "0.30"), ("1.500", "1.50"), ("1e1", "10.00"), ("", None)],
        *[(1.005, Refused("rounded")), ("0.001", Refused("rounded")), (1e-20, Refused("rounded"))],
        *[("x", Refused("not a number")), (1e19, Refused("overflow")), (math.nan, "NaN")],
    ],
    "numeric(5, -2)": [(1200, "1200"), (1250, Refused("rounded"))],
    "double precision": [
        *[(0.1, "0.1"), (1e300, "1e+300"), (-math.inf, "-Infinity"), (math.nan, "NaN")],
        *[(3, "3"), ("2.5", "2.5"), (2**53 + 1, Refused("rounded")), (10**400, Refused("large"))],
    ],
    "real": [
        *[(0.5, "0.5"), (2**24 + 1, Refused("rounded")), (1e300, Refused("out of range"))],
        *[
            ("16777217", Refused("rounded")),
            ("16777216", "1.6777216e+07"),
            ("0.123456789", "0.12345679"),
        ],
    ],
    "money": [
        (1.5, "$1.50"),
        ("2", "$2.00"),
        (1.234, Refused("rounded")),
        ("1,5", Refused("numeric")),
    ],
    "money[]": [([1.5], "{$1.50}"), ([1.234], Refused("rounded"))],
    "boolean": [(True, "true"), (0, "false"), ("yes", "true"), (2, Refused("invalid input"))],
    "text": [
        *[(AWKWARD, AWKWARD), ("", ""), ("\\N", "\\N"), (None, None), (5, "5"), (True, "true")],
        *[({"a": [1]}, '{"a":[1]}'), ("a\0", Refused("NUL")), (b"a", Refused("bytes"))],
        *[("\ud800", Refused("surrogate")), (ExtType(20, b""), Refused("custom type"))],
    ],
    "varchar(3)": [("abc", "abc"), ("abc ", Refused("longer")), (1234, Refused("longer"))],
    "name": [("é" * 31, "é" * 31), ("é" * 32, Refused("63 bytes"))],
    "char(3)": [("abc", "abc")],
    "bit(3)": [("101", "101"), ("1010", Refused("length"))],
    "bytea": [(b"\0\\\xff", "\\x005cff"), ("\\x41", "\\x5c783431"), (1, Refused("a number"))],
    "uuid": [(ID, ID), (bytes(range(16)), ID), ("x", Refused("invalid input"))],
    "jsonb": [
        *[({"a": [1, None]}, '{"a": [1, null]}'), ([], "[]"), ('{"a": 1}', '"{\\"a\\": 1}"')],
        *[("a\n", '"a\\n"'), (10**30, str(10**30)), (False, "false"), (None, None)],
        *[([math.nan], Refused("nan")), ({1: 2}, Refused("key")), ([b"a"], Refused("bytes"))],
        *[("\0", Refused("Unicode escape")), ([Timestamp(1)], Refused("JSON"))],
    ],
    "timestamptz": [
        *[(1706961600, f"{NOON}+00"), ("1706961600", f"{NOON}+00"), (NOON, f"{NOON}+00")],
        *[(1706961600.000001, f"{NOON}.000001+00"), (-0.25, "1969-12-31 23:59:59.75+00")],
        *[("2024-02-03T13:00:00+01:00", f"{NOON}+00"), (Timestamp(1706961600), f"{NOON}+00")],
        *[("9999-12-31T23:59:59.999999Z", "9999-12-31 23:59:59.999999+00"), ("", None)],
        *[("0001-01-01", "0001-01-01 00:00:00+00"), (1706961600000, Refused("milliseconds"))],
        *[(it, Refused("not a time")) for it in ("now", "infinity", "03/02/2024", math.nan)],
        *[(it, Refused("a date or Unix seconds")) for it in ("20240203", "202402031200")],
        *[(10**25, Refused("milliseconds")), ("2024020312", "2034-02-20 03:51:52+00")],
    ],
    "timestamp(0)": [("2024-02-03T13:00:00+01:00", NOON), (0.5, Refused("rounded"))],
    "date": [("2024-02-03", "2024-02-03"), (86400, "1970-01-02"), (NOON, Refused("midnight"))],
    "time(1)": [
        *[
            ("13:45", "13:45:00"),
            ("1:45:00.50 PM", "13:45:00.5"),
            ("1:45:00.55", Refused("rounded")),
        ],
        *[(it, Refused("time of day")) for it in ("now", NOON, "13:45+02")],
    ],
    "timetz": [("13:45+02", "13:45:00+02"), ("", None)],
    "hstore": [("a=>1", '"a"=>"1"'), ("a b", Refused("yntax error"))],
    "interval": [(90, "00:01:30")],
    "mood": [("sad", "sad"), ("glad", Refused("enum"))],
    "short": [("ab", "ab"), ("abcd", Refused("longer")), ("no", Refused("short_check"))],
    "moment": [(1706961600, f"{NOON}+00"), ("now", Refused("not a time"))],
    "tsquery": [("a & b", "'a' & 'b'"), ("a &", Refused("tsquery"))],
    "integer[]": [
        *[([1, None, 2.0], "{1,NULL,2}"), ([], "{}"), ([[1], [2]], "{{1},{2}}")],
        *[([1.5], Refused("not a whole")), ([[1], 2], Refused("beside")), ("{}", Refused("text"))],
    ],
    "text[]": [(["NULL", 'a"\\,', ""], '{"NULL","a\\"\\\\,",""}')],
    "short[]": [(["ab"], "{ab}"), (["abcd"], Refused("longer")), (["no"], Refused("short_check"))],
    "jsonb[]": [([[1], "a"], '{[1],"\\"a\\""}')],
    "timestamptz[]": [([1706961600], f'{{"{NOON}+00"}}')],
}


@pytest.mark.parametrize("key", [(), ("id",)], ids=["append", "upsert"])
def test_a_value_is_stored_as_it_is_or_refused(db, key):
    db.sql(
        "create type mood as enum ('sad'); create domain moment as timestamptz;"
        "create domain short as varchar(3) check (value <> 'no'); create extension hstore"
    )
    wrong = []
    for number, (type_, cases) in enumerate(CASES.items()):
        db.sql(f"create table t{number} (id integer primary key, v {type_})")
        rows = [(at, value) for at, (value, _) in enumerate(cases)]
        reasons = write(db.url, ["id", "v"], rows, key, f"t{number}")
        stored = dict(db.sql(f"select id, v::text from t{number}"))
        assert not stored.keys() & reasons.keys()
        for at, (value, wanted) in enumerate(cases):
            is_refused = isinstance(wanted, Refused)
            if not (wanted in reasons.get(at, "") if is_refused else stored.get(at, 0) == wanted):
                wrong.append((type_, value, stored.get(at), reasons.get(at)))
    assert wrong == []


@pytest.mark.parametrize("is_upsert", [False, True])
def test_names_are_only_names(db, is_upsert):
    names = ['a"); drop table t; --', "100%s %(x)s $1 {0}", "select", "Place", "c1", "excluded"]
    columns = ", ".join('"' + it.replace('"', '""') + '" text' for it in names)
    db.sql(f'create schema "s.%"; create table "s.%"."t"";%" ({columns}, unique ("select"))')
    key = ["select"] * is_upsert
    assert write(db.url, names, [names], key, '"s.%".t";%') == {}
    assert db.sql('select * from "s.%"."t"";%"') == [tuple(names)]


def test_letter_case_counts_only_where_it_must(db):
    db.sql('create table Events (userId text, "a" text, "A" text)')
    assert write(db.url, ["userId", "A", "a"], ["123"], table="PUBLIC.Events") == {}
    assert db.sql("select * from events") == [("1", "3", "2")]


def test_the_last_row_of_a_key_wins_by_the_databases_equality(db):
    db.sql(
        "create collation blind (provider=icu, locale='und-u-ks-level2', deterministic=false);"
        "create table t (k numeric, name text collate blind, n int check (n > 0), unique (name, k))"
    )
    rows = [(1, "a", 1), ("1.0", "a", 2), (2, "b", 3), (2, "B", 4), (2, "b", 0), (None, "a", 5)]
    reasons = write(db.url, ["k", "name", "n"], rows, ["k", "name"])
    assert reasons.keys() == {4, 5} and "`k` is null" in reasons[5]
    assert db.column("select n from t order by n") == [2, 4]


def test_null_is_a_key_if_the_index_says_so(db):
    db.sql("create table t (k integer, unique nulls not distinct (k))")
    for _ in range(2):
        assert write(db.url, ["k"], [[None], [None]], ["k"]) == {}
    assert db.column("select * from t") == [None]


GUARDED = """
    create table parents (n integer primary key); insert into parents values (0);
    create table t (n integer unique deferrable initially deferred,
        parent integer references parents deferrable initially deferred);
    create function guard() returns trigger language plpgsql as $$ begin
        if new.n = 13 then raise 'unlucky' using errcode = 'U0013'; end if; return new; end $$;
    create trigger guard after insert on t for each row execute function guard()
"""


@pytest.mark.parametrize("in_order", [False, True])
def test_every_refused_row_is_found_in_one_pass(db, in_order):
    db.sql(GUARDED)
    rows = [(n, 0) for n in range(40)]
    rows[5], rows[20], rows[30] = (5, 9), (20.5, 0), (6, 0)
    reasons = write(db.url, ["n", "parent"], rows, in_order=in_order)
    words = {5: "foreign key", 13: "unlucky", 20: "whole", 30: "already exists"}
    assert reasons.keys() == words.keys() and all(words[it] in reasons[it] for it in words)
    kept = [n for n in range(5 if in_order else 40) if n not in words]
    assert db.column("select n from t order by n") == kept


def test_views_and_row_security_hold(db, server):
    role = f"{db.name}_role"
    db.sql(
        f"create role {role} login password 'x'; create table t (n integer);"
        "create view small as select * from t where n < 5 with check option;"
        "alter table t enable row level security; create policy odd on t using (n % 2 = 1);"
        f"grant insert on t to {role}"
    )
    assert list(write(db.url, ["n"], [[4], [5]], table="small")) == [1]
    reasons = write(server.url_for(role, "x", db.name), ["n"], [[6], [7]])
    assert list(reasons) == [0] and "row-level security" in reasons[0]
    assert db.column("select n from t order by n") == [4, 7]


@pytest.mark.parametrize(("key", "in_order"), [((), True), (["given"], False)])
def test_sifting_gives_what_halving_does(db, server, monkeypatch, key, in_order):
    """The role that may not run a block has to halve. The columns have the block's own names."""
    role = f"{db.name}_role"
    db.sql(
        f"create role {role} login password 'x'; revoke usage on language plpgsql from public;"
        "create table parents (n integer primary key); insert into parents values (0);"
        "create table t (given integer unique, tried smallint check (tried <> 1),"
        " detail text, refused integer references parents deferrable initially deferred);"
        "create function guard() returns trigger language plpgsql as $$ begin"
        " if new.tried = 2 then raise 'not %', new.detail; end if; return new; end $$;"
        "create trigger guard after insert or update on t for each row execute function guard();"
        f"grant all on t to {role}"
    )
    rng, fields = random.Random(2), ["given", "tried", "detail", "refused"]
    tried = rng.choices([0, 1, 2, 1 << 20], [60, 30, 10, 1], k=400)
    rows = [(n, it, AWKWARD, int(rng.random() < 0.1)) for n, it in enumerate(tried)]
    outcomes, sifted = [], Mock(wraps=Violation)
    monkeypatch.setattr("anybolt.connectors.postgres.rows.Violation", sifted)
    for url in (db.url, server.url_for(role, "x", db.name)):
        reasons = write(url, fields, rows, key, in_order=in_order)
        outcomes.append((reasons, sorted(db.sql("delete from t returning *"))))
    assert outcomes[0] == outcomes[1] and len(reasons) / 2 < sifted.call_count < len(reasons)
    assert list(reasons) == [n for n, it, _, parent in rows if it or parent]
    kept = rows[: min(reasons)] if in_order else [it for it in rows if it[0] not in reasons]
    assert outcomes[0][1] == kept


def test_a_bad_row_does_not_part_all_later_rows_from_their_parents(db):
    db.sql("create table t (n integer primary key check (n >= 0), parent integer references t)")
    pairs = [row for n in range(0, 1000, 2) for row in ((n, n + 1), (n + 1, None))]
    assert len(write(db.url, ["n", "parent"], [(-1, None), *pairs])) <= 2


@pytest.mark.parametrize("error", [ValueError(), CheckViolation()])
@pytest.mark.parametrize("share", [0, 0.0002, 0.01, 0.5, 1])
def test_the_search_for_bad_rows_is_linear(share, error):
    rng, count = random.Random(1), 20_000
    is_bad = [rng.random() < share for _ in range(count)]
    written, sizes = [], []

    def attempt(start, stop):
        sizes.append(stop - start)
        if any(is_bad[start:stop]):
            return error
        return written.extend(range(start, stop))

    def sift(start, stop):
        sizes.append(stop - start)
        written.extend(row for row in range(start, stop) if not is_bad[row])
        return {row: error for row in range(start, stop) if is_bad[row]}, stop

    refused = [row for row, _ in find_refused(0, count, attempt, sift)]
    assert refused == [row for row in range(count) if is_bad[row]]
    assert written == [row for row in range(count) if not is_bad[row]]
    most_calls = count / 50 if isinstance(error, CheckViolation) else 1.5 * count
    assert sum(sizes) < 7 * count and len(sizes) <= min(1 + 20 * len(refused), most_calls)
