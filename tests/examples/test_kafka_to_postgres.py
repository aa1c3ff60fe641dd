import json
import random
import shutil
import subprocess
from collections import Counter

import pytest

from kafka_broker import Broker
from postgres_server import Postgres
from support import ANYBOLT, REPO, wait_until

EXAMPLE = REPO / "examples/kafka_to_postgres"
FILES = ("topology.yaml", "errors.py", "table.sql")
HITS, PARTITIONS, FIRST = 6000, 3, 1_700_000_040
ROWS = """
    select page, extract(epoch from start)::int, errors from errors_by_minute
    where "end" = start + interval '1 minute'
"""


def test_it_has_at_most_20_lines():
    assert sum((EXAMPLE / name).read_text().count("\n") for name in FILES) <= 20


@pytest.mark.external
def test_the_table_has_each_minutes_errors(tmp_path, monkeypatch):
    rng = random.Random(1)
    hits = [
        {"page": f"/{rng.randrange(5)}", "status": rng.choice([200, 404, 503]), "ts": FIRST + n / 5}
        for n in range(HITS)
    ]
    expected = Counter((it["page"], it["ts"] // 60 * 60) for it in hits if it["status"] == 503)
    hits += [{"page": "/", "status": 500, "ts": FIRST + HITS}] * PARTITIONS  # these close the rest
    for name in FILES:
        shutil.copy(EXAMPLE / name, tmp_path)

    with Broker(tmp_path) as broker, Postgres() as server:
        broker.create_topic("hits", PARTITIONS)
        broker.fill("hits", [(None, json.dumps(it), n % PARTITIONS) for n, it in enumerate(hits)])
        server.sql((EXAMPLE / "table.sql").read_text())
        monkeypatch.setenv("BROKERS", broker.address)
        monkeypatch.setenv("DATABASE_URL", server.url)
        with subprocess.Popen([*ANYBOLT, "run", "topology.yaml"], cwd=tmp_path) as run:
            try:
                wait_until(lambda: run.poll() is not None or len(server.sql(ROWS)) >= len(expected))
            finally:
                run.terminate()
        assert run.returncode == 0
        assert sorted(server.sql(ROWS)) == sorted((*key, n) for key, n in expected.items())
