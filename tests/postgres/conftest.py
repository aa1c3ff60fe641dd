import json
import uuid

import psycopg
import pytest

from postgres_server import Postgres
from runtime.project import Project
from support import read_jsonl


@pytest.fixture(scope="session")
def server():
    """Its settings are ones that the sink must not depend on."""
    unhelpful = {"synchronous_commit": "off", "wal_writer_delay": "10s"}
    unhelpful |= {"timezone": "Asia/Kolkata", "datestyle": "SQL,DMY"}
    with Postgres(fsync="off", **unhelpful) as running:  # Only processes crash, not the machine.
        yield running


class Database:
    def __init__(self, server):
        self.name = f"d{uuid.uuid4().hex[:12]}"
        server.sql(f"create database {self.name}")
        self.url = server.url_for(database=self.name)

    def connect(self, **options):
        settings = "-c synchronous_commit=on -c timezone=UTC -c datestyle=ISO"
        return psycopg.connect(self.url, options=settings, **{"autocommit": True} | options)

    def sql(self, statement):
        with self.connect() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def column(self, statement):
        return [value for (value,) in self.sql(statement)]


@pytest.fixture
def db(server):
    return Database(server)


class Job(Project):
    """JSON Lines to `write_postgres`, with `state:`."""

    def __init__(self, folder):
        super().__init__(folder)
        self.topology["state"] = "state"

    def read(self, rows, **options):
        self.add(rows)
        options |= {"path": "in.jsonl", "format": "jsonl"}
        self.spout("rows", use="read_file", fields=[*rows[0]], **{"with": options})

    def add(self, rows):
        with open(self.folder / "in.jsonl", "a") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)

    def write(self, url, keys=None, **options):
        keys = {"inputs": [{"from": "rows"}]} | (keys or {})
        options = {"url": url, "table": "t"} | options
        self.bolt("out", use="write_postgres", **{"with": options}, **keys)

    def run(self, *options, status=0):
        log = super().run(*options, status=status)
        assert "Traceback" not in log, log  # a restart would hide it
        return log

    def dead_letters(self):
        return read_jsonl(self.folder / "t.dead.jsonl")


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)
