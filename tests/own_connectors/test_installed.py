"""The manual's connectors, installed by pip from folders outside the checkout."""

import os
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
import yaml

from exact.killer import below
from runtime.project import Project, send_signal
from support import REPO, wait_until, write_files

MANUAL = (REPO / "docs/connectors.md").read_text()
FILES = {name: text for text, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", MANUAL, re.S)}
ROWS, ROWS_PER_KILL = 30_000, 2000
COMPONENTS = {"read_sqlite": "orders", "write_sqlite": "copy"}
# It waits for `allowed` to have a byte for each hundred rows, so the run cannot end before a kill.
GATE = """
    import os, time

    def gate(id, item):
        time.sleep(0.0001)  # so that queues are short, and the spout is still reading
        while id > 100 * os.path.getsize("allowed"):
            time.sleep(0.01)
        return id, item
"""


def test_the_manual_shows_a_whole_connector_in_under_60_lines():
    for module in ("read_sqlite.py", "write_sqlite.py"):
        assert 20 < (FILES["pyproject.toml"] + FILES[module]).count("\n") < 60


def install(folder):
    for verb in ("read", "write"):
        module, project = f"{verb}_sqlite.py", FILES["pyproject.toml"].replace("read", verb)
        write_files(folder / verb, {"pyproject.toml": project, module: FILES[module]})
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", "site"]
    subprocess.run([*pip, "./read", "./write"], cwd=folder, check=True)
    return folder / "site"


def query(path, *statement):
    with closing(sqlite3.connect(path, timeout=20)) as db, db:
        return db.execute(*statement).fetchall()


@pytest.mark.external
def test_they_copy_a_table_exactly_through_kills(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(install(tmp_path_factory.mktemp("packages"))), os.pathsep)
    shop, copy, allowed = tmp_path / "shop.db", tmp_path / "copy.db", tmp_path / "allowed"
    for database in (shop, copy):
        query(database, "CREATE TABLE orders (id, item)")
    numbers = f"WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT {ROWS})"
    query(shop, f"INSERT INTO orders {numbers} SELECT i, 'item ' || i FROM n")
    write_files(tmp_path, {"gate.py": GATE, "allowed": ""})
    project = Project(tmp_path)
    project.topology |= yaml.safe_load(FILES["orders.yaml"])
    gate = {"python": "gate.py:gate", "fields": ["id", "item"], "stateless": True}
    project.bolt("gate", inputs=[{"from": "orders"}], **gate)
    project.topology["bolts"]["copy"]["inputs"] = [{"from": "gate"}]

    def copied():
        assert run.poll() is None, project.log
        return query(copy, "SELECT count(*) FROM orders")[0][0]

    def processes(name):
        return [pid for pid, line in below(run.pid).items() if f"-m {name}" in line]

    with ExitStack() as runs:
        run = runs.enter_context(project.started())
        for turn, victim in enumerate(["read_sqlite", "write_sqlite", None] * 3):
            allowed.write_text("." * ((turn + 1) * ROWS_PER_KILL // 100))
            wait_until(lambda turn=turn: copied() > turn * ROWS_PER_KILL)
            if victim:
                send_signal(wait_until(lambda victim=victim: processes(victim))[0])
                wait_until(lambda v=victim: re.search(rf"{COMPONENTS[v]}.*restarting", project.log))
                continue
            for pid in [run.pid, *below(run.pid)]:
                send_signal(pid)
            assert run.wait() == -signal.SIGKILL
            run = runs.enter_context(project.started())
        allowed.write_text("." * ROWS)
        assert run.wait() == 0, project.log
    everything = "SELECT * FROM orders"
    assert query(copy, everything) == query(shop, everything) != []
