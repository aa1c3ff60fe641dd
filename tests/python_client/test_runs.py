"""The manual's position spout and exact sink under the real runtime, with kills."""

import sqlite3
from contextlib import closing

import pytest

from python_client.test_docs import ORDERS, SHIP
from runtime.project import Project

COUNT = 3000
# Each of these places kills its process, or the worker, the first time that it is reached.
DYING = """
def die(name, victim=os.getpid):
    if first_time(name):
        os.kill(victim(), signal.SIGKILL)
        time.sleep(90)
"""
SPOUT = """
class It(Orders):
    def next_columns(self, count):
        super().next_columns(min(count, 100))
        if (at := self.state.get("id", 0)) >= 700:
            die("spout")
        self.when_saved(lambda: record("saved", at))
It().run()
"""
SINK = """
class It(Ship):
    def store(self, batch, name, number):
        super().store(batch, name, number)
        if 500 in batch.column("id"):
            die("before the commit")

    def process_columns(self, batch):
        ids = batch.column("id")
        super().process_columns(batch)
        if 1000 in ids:
            die("after the commit")
        if 1500 in ids and first_time("lost answer"):
            raise ConnectionResetError
        if 2000 in ids and self.storm_conf["kills_worker"]:
            die("worker", os.getppid)
It().run()
"""
TALLY = """
    class It(Bolt):
        def process(self, tup):
            self.state["seen"] = seen = self.state.get("seen", 0) + 1
            self.emit([tup["id"], seen])
            if tup["id"] == 1200 and first_time("fail"):
                raise KeyError
            if tup["id"] == 1700 and first_time("crash"):
                os._exit(1)
    It().run()
"""


def without_run(example):
    return example[: example.rindex("\n\n\n")] + DYING


def query(path, sql):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(sql).fetchall()


@pytest.fixture
def project(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db, db:
        db.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, item)")
        db.executemany("INSERT INTO orders VALUES (?, 'tea')", zip(range(1, COUNT + 1)))
    return Project(tmp_path)


@pytest.mark.parametrize(("dialect", "kills_worker"), [("batch", True), ("json", False)])
def test_each_order_is_counted_and_shipped_once_whatever_is_killed(project, dialect, kills_worker):
    project.topology["state"] = "state"
    shared = {"dialect": dialect, "stateless": True}
    project.spout("orders", without_run(ORDERS) + SPOUT, fields=["id", "item"], dialect=dialect)
    project.bolt("tally", TALLY, fields=["id", "seen"], **shared)
    project.bolt("ship", without_run(SHIP) + SINK, config={"kills_worker": kills_worker}, **shared)
    if kills_worker:
        project.run(status=None)
    project.run()
    ids, tallies = zip(*query(project.folder / "shipments.db", "SELECT * FROM shipments"))
    assert sorted(ids) == sorted(tallies) == list(range(1, COUNT + 1))
    assert project.records("saved")[-1] == COUNT


def test_without_state_a_position_outlives_its_process(project):
    project.spout("orders", without_run(ORDERS) + SPOUT, fields=["id", "item"])
    project.sink()
    project.run()
    assert [row["id"] for row in project.records("out")] == list(range(1, COUNT + 1))
    assert project.records("saved")[-1] == COUNT


def test_the_rows_that_a_sink_cannot_store_are_its_only_dead_letters(project):
    project.topology["state"] = "state"
    project.configure(max_retries=1)
    refusing = """
class It(Ship):
    def store(self, batch, name, number):
        super().store(batch, name, number)
        ids = batch.column("id")
        if 7 in ids:
            self.fail(batch[ids.index(7)], "refused", kind="never")
        if 1000 in ids:
            raise NeverRetry("poison")
        if 2000 in ids:
            raise KeyError
It().run()
"""
    project.spout("orders", ORDERS, fields=["id", "item"])
    project.bolt("ship", without_run(SHIP) + refusing)
    project.run(status=1)
    dead = [7, 1000, 2000]
    assert [letter["tuple"][0] for letter in project.records("t.dead.jsonl")] == dead
    shipped = query(project.folder / "shipments.db", "SELECT id FROM shipments")
    assert shipped == [(n,) for n in range(1, COUNT + 1) if n not in dead]


def test_a_batch_that_fails_a_row_after_counting_it_is_counted_once(project):
    project.topology["state"] = "state"
    counting = """
        class It(Bolt):
            def process_columns(self, batch):
                self.state["seen"] = self.state.get("seen", 0) + len(batch)
                for tup in batch:
                    if tup["id"] == 5:
                        self.fail(tup, "bad", kind="never")
                    elif tup["id"] % 1000 == 0 and first_time(f"fail {tup['id']}"):
                        self.fail(tup)
            def cleanup(self): self.emit([self.state["seen"]])
        It().run()
    """
    project.spout("orders", ORDERS, fields=["id", "item"])
    project.bolt("count", counting, fields=["seen"])
    project.sink()
    project.run(status=1)
    assert project.output() == [COUNT - 1]


def test_refused_connections_are_waited_out_and_one_bad_address_is_a_dead_letter(project):
    project.configure(max_retries=1)
    calling = """
        import socket

        class It(Bolt):
            def initialize(self, conf, context):
                self.deaf, self.calls = socket.socket(), 0
                self.deaf.bind(("127.0.0.1", 0))
            def process(self, tup):
                self.calls += 1
                if self.calls <= 7 or tup[0] == "0":
                    socket.create_connection(self.deaf.getsockname(), timeout=0.1)
                self.emit(tup.values)
        It().run()
    """
    project.lines(3)
    project.bolt("call", calling, fields=["line"])
    project.sink()
    project.run(status=1)
    assert sorted(project.output()) == ["1", "2"]
    assert [letter["tuple"] for letter in project.records("t.dead.jsonl")] == [["0"]]
