"""Mistakes that validation finds, and those that stop the sink at its start."""

import re

import pytest

from anybolt.connectors.postgres import spec
from anybolt.connectors.postgres.errors import SetupError
from anybolt.connectors.postgres.numbers import Number
from anybolt.connectors.postgres.writer import Writer
from anybolt.topology.loader import load_topology
from anybolt.topology.problems import TopologyError
from anybolt_client import SinkRecord


def problems(job, url="", keys=None, **options):
    job.read([{"id": 1, "name": "a"}])
    job.write(url, keys, **options)
    with pytest.raises(TopologyError) as caught:
        load_topology(job.save())
    return str(caught.value)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"key": "ids"}, "has no field `ids`. Did you mean `id`?"),
        ({"fields": ["name"], "key": ["id"]}, "must include `id`"),
        ({"fields": ["id", "id"]}, "`id` twice"),
        ({"table": "a.b.c"}, "SCHEMA.TABLE"),
        ({"key": "id", "keys": {"parallelism": 2}}, "`grouping: fields, by: [id]`"),
    ],
)
def test_validation_names_the_mistake(job, options, words):
    assert words in problems(job, **options)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:open@sesame@127.0.0.1/db",
        "postgresql://me:open/sesame@127.0.0.1/db",
        "postgresql+psycopg://me:sesame@127.0.0.1/db",
        "me:sesame@127.0.0.1",
        "postgresql://127.0.0.1?password=open@sesame",
    ],
)
def test_validation_shows_nothing_of_a_malformed_url(job, url):
    text = problems(job, url)
    assert "url: is malformed" in text and "sesame" not in text


def test_validation_says_how_to_install_the_extra(job, monkeypatch):
    monkeypatch.setattr(spec, "find_spec", lambda name: None)
    assert "pip install 'anybolt[postgres]'" in problems(job)


def start(url, fields=("id", "name"), **options):
    """Why the sink would stop the run, if it would."""
    options = spec.WriteOptions(url=url, **{"table": "things"} | options)
    number = Number(SinkRecord("a-0", 0, 0, 0), "t", "out") if options.exact else None
    writer = Writer(options, [fields], number, lambda stored, where: None)
    try:
        return writer.check()
    except SetupError as error:
        return str(error)
    finally:
        writer.close()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:open%sesame@127.0.0.1/db",
        "postgresql://me:sesame/db",
        "postgresql://me@127.0.0.1/db?passwd=sesame",
        "host=127.0.0.1 password=open sesame",
    ],
)
def test_the_sink_shows_nothing_of_a_url_that_libpq_refuses(url):
    assert "`url`" in start(url) and "sesame" not in start(url)


@pytest.mark.external
def test_a_wrong_login_stops_the_run(server):
    assert "password authentication failed" in start(server.url_for(password="wrong"))
    assert 'database "nope" does not exist' in start(server.url_for(database="nope"))
    assert "sslmode" in start(server.url + "?sslmode=perhaps")


@pytest.mark.external
def test_a_table_that_does_not_fit_stops_the_run(db):
    db.sql("create schema other; create table other.stuff (); create domain full_ as int not null")
    cases = [
        ("id int, name text", {"table": "thing"}, "Did you mean `things`?"),
        ("id int, name text", {"table": '"Things"'}, "no table `Things`"),
        ("id int, name text", {"table": "stuff"}, "`other.stuff`"),
        ("id int, names text", {}, "no column for the field `name`. Did you mean `names`?"),
        ("id int", {"fields": ("id", "ID")}, "both match"),
        ("id int, name text, a int not null, b full_, c serial", {}, "value for `a`, `b`, but"),
        ("id int generated always as identity, name text", {}, "generates the column `id`"),
        ("id int, name int generated always as (id) stored", {}, "generates the column `name`"),
        ("id int unique deferrable, name text, unique (id, name)", {"key": "id"}, "unique index"),
    ]
    for columns, options, words in cases:
        db.sql(f"drop table if exists things; create table things ({columns})")
        assert words in start(db.url, **options)


@pytest.mark.external
def test_a_partition_that_a_crash_would_empty_stops_the_run(db):
    db.sql(
        "create table things (id int, name text) partition by list (id);"
        "create unlogged table rest partition of things default"
    )
    assert "`ALTER TABLE rest SET LOGGED`" in start(db.url)


@pytest.mark.external
def test_a_trigger_may_fill_a_required_column(db):
    db.sql(
        "create table things (id int, name text, words tsvector not null);"
        "create trigger fill before insert on things for each row"
        " execute function tsvector_update_trigger(words, 'pg_catalog.simple', name)"
    )
    assert start(db.url) is None


@pytest.mark.external
def test_the_sql_in_its_advice_works(db, server):
    role = f"{db.name}_role"
    url = server.url_for(role, "x", db.name)
    db.sql(
        f"create role {role} login password 'x'; create unlogged table things (id int, name text)"
    )
    assert "permission denied for table things" in start(url)
    db.sql(f"grant select, insert, update on things to {role}")
    assert start(url, exact=False) is None
    for advice in ("Run: (CREATE UNIQUE.*)", "`(ALTER.*?)`", "run: (CREATE TABLE.*)"):
        db.sql(re.search(advice, start(url, key="id"))[1])
    assert start(url, key="id") is None
    db.sql(f"revoke update on anybolt_sinks from {role}")
    db.sql(re.search("run: (CREATE TABLE.*)", start(url))[1])
    assert start(url) is None
