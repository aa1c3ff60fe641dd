"""`write_postgres` in whole runs."""

import os
import random
import re
import signal
import subprocess
from datetime import UTC, datetime
from functools import partial

import pytest

from exact.killer import below
from postgres_server import PASSWORD, USER
from runtime.project import send_signal
from support import REPO, anybolt, wait_until, write_files

pytestmark = pytest.mark.external

SLEEPING = "select pid from pg_stat_activity where wait_event = 'PgSleep'"
SLEEPING += " and datname = current_database()"


def numbered(start, stop):
    return [{"n": n} for n in range(start, stop)]


def kill_sink(run):
    def sinks():
        return [it for it, line in below(run.pid).items() if "postgres.bolt" in line]

    send_signal(wait_until(sinks)[0])


@pytest.mark.parametrize("has_state", [True, False])
def test_refused_rows_are_dead_letters_and_the_rest_go_in(job, db, has_state):
    db.sql("create table t (n integer primary key check (n % 7 <> 0))")
    rows = [*numbered(1, 300), {"n": 5}, {"n": 1.5}, {"n": 300}, {"n": "x"}]
    job.read(rows)
    job.write(db.url)
    if not has_state:
        del job.topology["state"]
    job.run(status=1)
    assert db.column("select n from t order by n") == [n for n in range(301) if n % 7]
    reasons = {it["tuple"][0]: it["reason"] for it in job.dead_letters()}
    assert len(job.dead_letters()) == len(reasons) == 45
    assert "t_n_check" in reasons[14] and "Key (n)=(5) already exists" in reasons[5]
    assert "not a whole number" in reasons[1.5] and "column `n`: invalid input" in reasons["x"]
    if has_state:  # The dead letter at the end is not taken for a lost row.
        db.sql("alter table t drop constraint t_n_check")
        anybolt("dead", "redrive", job.save(), status=1)
        assert db.column("select n from t order by n") == list(range(1, 301))


def test_several_tasks_upsert_the_last_row_of_each_key(job, db):
    db.sql("create table t (k integer primary key, n integer, kept text default 'x')")
    job.read([{"k": n % 50, "n": n, "other": 0} for n in range(5000)])
    inputs = [{"from": "rows", "grouping": "fields", "by": ["k"]}]
    job.write(db.url, {"inputs": inputs, "parallelism": 2, "tasks": 4}, key="k", fields=["k", "n"])
    assert "cannot write" not in job.run()
    assert db.sql("select * from t order by k") == [(k, 4950 + k, "x") for k in range(50)]
    assert db.sql("select count(*), sum(number) from anybolt_sinks") == [(4, 5000)]


def test_the_table_is_exact_through_kills_and_crashes(job, db, server):
    db.sql("create table t (n integer check (n % 1000 <> 999))")
    rng, fed = random.Random(1), 0
    job.read(numbered(0, 1), follow=True)
    job.write(db.url)

    def feed():
        """Return once rows are flowing again, with more on their way."""
        nonlocal fed
        [before] = db.column("select count(*) from t")
        while db.column("select count(*) from t") == [before]:
            assert run.poll() is None, job.log
            if fed - before < 60_000:
                job.add(numbered(fed + 1, (fed := fed + rng.randrange(5000, 20_000)) + 1))

    crash = partial(server.restart, crash=True)
    strikes = [lambda: kill_sink(run), crash, lambda: kill_sink(run), server.restart]
    for count in (4, 0, 2):
        with job.started() as run:
            for strike in strikes[:count]:
                feed()
                strike()
            feed()
    job.topology["spouts"]["rows"]["with"]["follow"] = False
    job.run(status=None)
    good = [n for n in range(fed + 1) if n % 1000 != 999]
    assert db.column("select n from t order by n") == good
    assert sorted(it["tuple"][0] for it in job.dead_letters()) == list(range(999, fed + 1, 1000))


def test_a_server_that_is_down_at_the_start_is_an_outage(job, db, server):
    db.sql("create table t (n integer)")
    job.read(numbered(0, 100))
    job.write(db.url)
    server.stop()
    with job.started() as run:
        try:
            wait_until(lambda: job.log.count("Connection refused") > 1)
        finally:
            server.start()
        assert run.wait(60) == 0
    assert db.column("select n from t order by n") == list(range(100))


def test_lost_rows_stop_the_run_and_its_advice_works(job, db):
    db.sql("create table t (n integer)")
    job.read(numbered(0, 10))
    job.write(db.url)
    job.run()
    db.sql("delete from t where n >= 4; update anybolt_sinks set number = 4")
    job.add(numbered(10, 12))
    log = job.run(status=1)
    assert "tuples up to 10" in log and "is back at 4" in log
    db.sql(re.search(r"run: (INSERT .* excluded.number)", log)[1])
    job.run()
    assert db.column("select n from t order by n") == [0, 1, 2, 3, 10, 11]


def test_a_restore_is_noticed_whenever_the_backup_was_taken(job, db):
    """Here, when the sink has been sent every tuple, and has stored those before a refused one."""
    db.sql("create table t (n integer check (n <> 4)); create table backup (row json)")
    job.read(numbered(0, 1))
    job.write(db.url)
    job.run()
    db.sql(
        "create function back_up() returns trigger language plpgsql as"
        " $$ begin insert into backup values (to_json(old)); return new; end $$;"
        "create trigger back_up after update on anybolt_sinks for each row"
        " when (old.number = 4 and new.number > 4) execute function back_up()"
    )
    job.add(numbered(1, 10))
    job.run(status=1)
    db.sql(
        "delete from t where n > 4; delete from anybolt_sinks; insert into anybolt_sinks"
        " select (json_populate_record(null::anybolt_sinks, row)).* from backup"
    )
    assert "is back at 4" in job.run(status=1)


def test_a_last_tuple_that_the_worker_gave_up_is_not_taken_for_a_lost_row(job, db, server):
    db.sql(
        "create table t (n integer); create function hold() returns trigger language plpgsql as"
        " $$ begin perform pg_sleep(600 * new.n); return new; end $$;"
        "create trigger hold before insert on t for each row execute function hold()"
    )
    job.read(numbered(0, 1))
    job.write(db.url)
    job.run()
    job.configure(max_retries=0)
    job.add(numbered(1, 2))
    with job.started() as run:
        wait_until(lambda: db.sql(SLEEPING))
        server.sql(f"alter database {db.name} allow_connections false")  # to the next process
        kill_sink(run)
        assert run.wait(60) == 1
    server.sql(f"alter database {db.name} allow_connections true")
    job.run()
    assert [it["tuple"] for it in job.dead_letters()] == [[1]]
    assert db.column("select n from t") == [0]


def test_the_password_shows_nowhere(job, db, server):
    db.sql("create table t (n integer check (n <> 1))")
    job.read(numbered(0, 3), follow=True)
    job.write(db.url)
    with job.started() as run:
        wait_until(lambda: job.dead_letters() and db.column("select count(*) from t") == [2])
        shown = [*below(run.pid).values(), anybolt("validate", job.save()).stdout]
        run.send_signal(signal.SIGTERM)
        run.wait(60)
    job.write(f"host=127.0.0.1 port={server.port} user={USER} password='{PASSWORD} x'")
    shown.append(job.run(status=1))
    assert f'password authentication failed for user "{USER}"' in shown[-1]
    (job.folder / "t.yaml").unlink()
    found = subprocess.run(["grep", "-r", "sesame", job.folder, os.environ["ANYBOLT_HOME"]])
    assert found.returncode == 1 and "sesame" not in "".join(shown)


def test_libpq_variables_stand_in_for_the_url(job, db, server, monkeypatch):
    db.sql("create table t (n integer)")
    given = {"HOST": "127.0.0.1", "PORT": server.port, "USER": USER, "PASSWORD": PASSWORD}
    for name, value in (given | {"DATABASE": db.name}).items():
        monkeypatch.setenv(f"PG{name}", str(value))
    job.read(numbered(0, 3))
    job.bolt("out", use="write_postgres", **{"with": {"table": "t", "exact": False}})
    assert "exact: false" in job.run()
    assert db.sql("select count(*), to_regclass('anybolt_sinks') from t") == [(3, None)]


def test_the_manuals_example_runs(db, tmp_path, monkeypatch):
    page = (REPO / "docs/postgres.md").read_text()
    create, prune = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    topology = re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]
    hits = "".join(f'{{"page": "/", "ts": {1700000040 + 25 * n}}}\n' for n in range(4))
    write_files(tmp_path, {"t.yaml": topology, "hits.jsonl": hits})
    monkeypatch.setenv("DATABASE_URL", db.url)
    db.sql(create)
    anybolt("run", tmp_path / "t.yaml")
    at = [datetime(2023, 11, 14, 22, it, tzinfo=UTC) for it in (14, 15, 16)]
    assert db.sql("select * from minutes order by 2") == [("/", *at[:2], 3), ("/", *at[1:], 1)]
    db.sql("update anybolt_sinks set written_at = '2020-01-01'")
    anybolt("run", tmp_path / "t.yaml", "--fresh")
    db.sql(prune)
    assert db.sql("select topology, component, number from anybolt_sinks") == [("hits", "out", 2)]
