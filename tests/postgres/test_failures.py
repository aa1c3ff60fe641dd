"""The sink's process under a scripted host, while things go wrong with the server."""

import signal
import socket
import sys
import threading
from contextlib import contextmanager, suppress

import pytest

from anybolt.topology.connector import OPTIONS_KEY
from scripted_host import ScriptedHost
from support import wait_until

pytestmark = pytest.mark.external

CONTEXT = {
    "componentid": "out",
    "task->component": {"3": "out"},
    "source->stream->fields": {"up": {"default": ["n"], "wide": ["note", "n"], "unread": ["x"]}},
    "source->stream->grouping": {"up": {"default": {}, "wide": {}}},
}
WAITING = "select pid from pg_stat_activity where wait_event_type = 'Lock'"


class Sink(ScriptedHost):
    def send(self, number, values):
        self._serials = range(self.sent + 1, self.sent + 1 + len(values))
        self.send_rows([[it] for it in values], number=number, after=number - 1)

    def verdicts(self):
        """On each row that was last sent: "ack", or the kind of its fail."""
        self.until(lambda: {*self.acked, *self.fails} >= set(self._serials))
        return [
            self.fails[it].get("kind", "retry") if it in self.fails else "ack"
            for it in self._serials
        ]

    def deliver(self, number, values):
        self.send(number, values)
        return self.verdicts()

    def outage(self, number, values):
        assert set(self.deliver(number, values)) == {"unavailable"}
        return self.fails[self.sent]["reason"]


@pytest.fixture
def sink(db, tmp_path_factory, closed_at_end):
    db.sql("create table t (n integer check (n > 0), note text)")

    def start(acked=0, last=0, **options):
        command = [sys.executable, "-m", "anybolt.connectors.postgres.bolt"]
        host = closed_at_end(Sink(tmp_path_factory.mktemp("sink"), command))
        host.launch()
        conf = {OPTIONS_KEY: {"url": db.url, "table": "t"} | options}
        conf["topology.message.timeout.secs"] = 1
        sinks = {"3": {"id": "a-0", "acked": acked, "last": last}}
        host.greet(CONTEXT, conf, state=True, steps=True, sinks=sinks)
        host.restore_and_start(())
        return host

    return start


def stored(db):
    return db.column("select n from t order by n")


@contextmanager
def relay(port, armed):
    """To the server, on a port that it gives. Once `armed`, it drops the answer to a commit."""

    def pump(source, target):
        with suppress(OSError), source:
            while data := source.recv(1 << 16):
                if armed.is_set() and b"C\0\0\0\x0bCOMMIT" in data:
                    armed.clear()
                    break
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def serve():
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def test_a_commit_whose_answer_is_lost_is_not_repeated(sink, db, server):
    with relay(server.port, armed := threading.Event()) as port:
        host = sink(url=db.url.replace(f":{server.port}/", f":{port}/"))
        assert host.deliver(1, [1]) == ["ack"]
        armed.set()
        assert host.deliver(2, [2, 3]) == ["ack"] * 2
        host.close()
    assert not armed.is_set() and stored(db) == [1, 2, 3]


def test_an_ack_outlives_a_crash_despite_synchronous_commit_off(sink, db, server):
    host = sink()
    assert host.deliver(1, [1, 2]) == ["ack"] * 2
    server.restart(crash=True)
    assert stored(db) == [1, 2]
    assert host.deliver(3, [3]) == ["ack"]


def test_a_process_thought_dead_neither_blocks_nor_repeats(sink, db):
    old = sink()
    with db.connect(autocommit=False) as blocker:
        blocker.execute("lock table t")
        old.send(1, [1, 2])
        wait_until(lambda: db.sql(WAITING))
        old.process.send_signal(signal.SIGSTOP)
    new = sink(last=2)
    assert new.deliver(1, [1, 2]) == ["ack"] * 2
    old.process.send_signal(signal.SIGCONT)
    assert old.verdicts() == ["ack"] * 2 and stored(db) == [1, 2]


def test_rows_before_a_refused_one_are_stored_and_later_ones_wait(sink, db):
    host = sink()
    assert host.deliver(1, [1, -2, 3, -4]) == ["ack", "never", "retry", "never"]
    assert stored(db) == [1]
    host.send_rows([["x", 3]], stream="wide", number=3, after=1)
    host.until(lambda: len(host.acked) == 2)
    assert db.sql("select * from t order by n") == [(1, None), (3, "x")]
    assert sink(acked=4, last=4).deliver(5, [5]) == ["ack"]


def test_a_deadlock_is_tried_again(sink, db):
    db.sql("create unique index on t (n)")
    host = sink(key="n", fields=["n"])
    with db.connect(autocommit=False) as other:
        other.execute("set deadlock_timeout = '1min'; insert into t values (2)")
        host.send(1, [1, 2])
        wait_until(lambda: db.sql(WAITING))
        other.execute("insert into t values (1) on conflict do nothing")
        other.rollback()
    assert host.verdicts() == ["ack"] * 2 and stored(db) == [1, 2]


def test_a_server_that_hangs_is_an_outage(sink, db, server):
    host = sink(timeout=1)
    wait_until(lambda: host.deliver(1, [1]) == ["ack"])
    with server.frozen():
        assert "no answer in 1 s" in host.outage(2, [2])
    assert host.extended
    with db.connect(autocommit=False) as blocker:
        blocker.execute("lock table t")
        wait_until(lambda: "lock timeout" in host.outage(2, [2]))
    wait_until(lambda: host.deliver(2, [2]) == ["ack"])
    assert stored(db) == [1, 2]


def test_what_is_not_the_rows_fault_is_an_outage(sink, db):
    db.sql(
        "create function full_disk() returns trigger language plpgsql as"
        " $$ begin raise 'no space' using errcode = 'disk_full'; end $$;"
        "create sequence spent maxvalue 2 start 2; select nextval('spent')"
    )
    read_only = f"set default_transaction_read_only = off; commit; alter database {db.name} "
    hang_up = "select pg_terminate_backend(pid, 60000) from pg_stat_activity"
    hang_up += " where application_name = 'anybolt'"
    troubles = [
        ("alter table t rename to u", "does not exist", "alter table u rename to t"),
        ("alter table t rename n to m", 'column "n"', "alter table t rename m to n"),
        (
            "alter table t add a int not null default 0; alter table t alter a drop default",
            "needs a value for `a`",
            "alter table t drop a",
        ),
        (
            "alter table t add a int; alter table t alter a set default nextval('spent')",
            "maximum value",
            "alter table t drop a",
        ),
        (
            "create trigger fill after insert on t execute function full_disk()",
            "no space",
            "drop trigger fill on t",
        ),
        (
            f"{read_only} set default_transaction_read_only = on; commit; {hang_up}",
            "read-only",
            f"{read_only} reset all",
        ),
    ]
    host = sink()
    assert host.deliver(1, [1]) == ["ack"]
    for number, (trouble, words, remedy) in enumerate(troubles, 2):
        db.sql(trouble)
        assert words in host.outage(number, [number])
        db.sql(remedy)
        assert host.deliver(number, [number]) == ["ack"]
    assert stored(db) == list(range(1, len(troubles) + 2))


def test_a_column_is_written_as_the_type_that_it_has_now(sink, db):
    db.sql("alter table t drop constraint t_n_check, alter n type numeric")
    host = sink()
    assert host.deliver(1, [1]) == ["ack"]
    db.sql("alter table t alter n type numeric(5, 0)")
    assert "changed from numeric to numeric(5,0)" in host.outage(2, [2.5])
    db.sql("alter table t alter n type jsonb using to_jsonb(n)")
    assert host.deliver(2, ["2"]) == ["ack"]
    assert db.column("select n from t") == [1, "2"]


@pytest.mark.parametrize(("number", "words"), [(1, "is back at 1"), (9, "an older copy")])
def test_a_number_that_cannot_be_its_own_stops_the_run(sink, db, number, words):
    host = sink()
    assert host.deliver(1, [1, 2]) == ["ack"] * 2
    db.sql(f"update anybolt_sinks set number = {number}")
    with suppress(EOFError):
        host.send(3, [3])
    assert host.status() == 78 and words in host.stderr and stored(db) == [1, 2]
