import sqlite3
from contextlib import closing

import pytest

from python_client.host import EXTENDED

SINK = """
    import sqlite3

    class It(ExactSink):
        def initialize(self, conf, context): self.db = sqlite3.connect("db")
        def transaction(self):
            self.db.execute("BEGIN IMMEDIATE")
            return self.db
        def stored_number(self, name):
            found = self.db.execute("SELECT max(n) FROM numbers WHERE name = ?", [name])
            return found.fetchone()[0]
        def store(self, batch, name, number):
            for tup in batch:
                if tup[0] == "refused":
                    self.fail(tup, "no", kind="never")
                elif tup[0] == "poison":
                    raise NeverRetry("no")
                else:
                    self.db.execute("INSERT INTO rows VALUES (?)", tup.values)
            self.db.execute("INSERT INTO numbers VALUES (?, ?)", [name, number])
"""


def offer(acked=0, last=0, **more):
    return {"sinks": {"3": {"id": "it-0", "acked": acked, "last": last, **more}}}


@pytest.fixture
def db(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as db:
        db.executescript("CREATE TABLE rows (value); CREATE TABLE numbers (name, n)")
        yield db


def rows(db):
    return [value for (value,) in db.execute("SELECT * FROM rows")]


def kinds(host):
    return {n: (fail["kind"], fail["alone"]) for n, fail in host.failed.items()}


@pytest.mark.parametrize("dialect", EXTENDED)
def test_what_is_stored_is_acked_and_not_written_again(start, db, dialect):
    db.execute("INSERT INTO numbers VALUES ('it-0', 2)")
    host = start(SINK, dialect, state=[], offer=offer(last=3))
    host.send("a", number=1, after=0)
    host.send("b", "c", "d", number=2, after=1)
    db.execute("INSERT INTO numbers VALUES ('it-0', 5)")  # by a process that was taken for dead
    host.send("e", "f", number=5, after=4)
    assert host.reply["anybolt"]["exact"]
    assert (rows(db), host.acked) == (["c", "d", "f"], [1, 2, 3, 4, 5, 6])


@pytest.mark.parametrize("dialect", EXTENDED)
def test_a_gap_is_failed_without_blame_unless_it_is_of_dead_letters(start, db, dialect):
    host = start(SINK, dialect, state=[], offer=offer(acked=4, last=4))
    host.send("a", number=5, after=4, wait=False)
    host.send("b", number=8, after=5, wait=False)
    host.send("early", number=10, after=9)
    assert (rows(db), kinds(host), host.errors) == (["a", "b"], {3: ("retry", False)}, [])


def test_a_bad_row_rolls_back_its_batch_and_is_the_only_dead_letter(start, db):
    host = start(SINK, state=[], offer=offer())
    host.send("a", "refused", "b", number=1, after=0)
    host.send("a", "poison", number=1, after=0)
    host.send("poison", number=1, after=0)
    others = dict.fromkeys([1, 3, 4, 5], ("retry", False))
    assert (rows(db), kinds(host)) == ([], others | dict.fromkeys([2, 6], ("never", True)))


def test_slices_have_their_own_numbers(start):
    source = """
        class It(ExactSink):
            def process_columns(self, batch):
                self.log([self.sink(), *((part.number, part.after) for part in (batch, batch[1:]))])
    """
    host = start(source, state=[], offer=offer(1, 9))
    host.send("a", "b", number=5, after=2)
    assert host.logs == ["[SinkRecord(id='it-0', acked=1, last=9, written=0), (5, 2), (6, 5)]"]


def test_a_sink_may_decline_numbers(start):
    source = """
        class It(ExactSink):
            def wants_numbers(self, conf): return conf["exact"]
            def process_columns(self, batch):
                self.log([self.sink(), batch.number, batch.after, len(batch.unwritten(7))])
    """
    host = start(source, state=[], offer=offer(), conf={"exact": False})
    host.send("a")
    assert ("exact" in host.reply["anybolt"], host.logs) == (False, ["[None, None, None, 1]"])


@pytest.mark.parametrize(
    ("offered", "advice"),
    [
        ({}, "`state: DIRECTORY`"),
        (offer(last=8), "older copy"),
        (offer(11, 11, written=10), "storing the number 10 under the name it-0"),
    ],
)
def test_a_sink_that_cannot_be_exact_ends_the_run_at_its_start(launch, db, offered, advice):
    db.execute("INSERT INTO numbers VALUES ('it-0', 9)")
    host = launch(SINK, offer=offered)
    with pytest.raises(EOFError, match=advice):
        host.start()
    assert host.status() == 78


def test_a_store_that_loses_its_number_ends_the_run(start, db):
    host = start(SINK, state=[], offer=offer())
    host.send("a", number=1, after=0)
    db.execute("DELETE FROM numbers")
    with pytest.raises(EOFError, match="stored the number 1, but now reads None"):
        host.send("b", number=2, after=1)
    assert host.status() == 78
