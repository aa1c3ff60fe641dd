"""The real Prometheus, with the example's configuration and rules, on `anybolt ui`."""

import json
import re
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from contextlib import contextmanager

import pytest

from observe.running import dashboard
from progress.service import append, service
from support import REPO, wait_until

pytestmark = pytest.mark.external

EXAMPLE = REPO / "examples/service"
TOKEN = "for-metrics-and-health-only"


def promtool(*arguments, **options):
    result = subprocess.run(["promtool", *arguments], capture_output=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


@contextmanager
def prometheus(folder, origin):
    """Give a function that returns a query's values, by one of their labels."""
    config = (EXAMPLE / "prometheus.yml").read_text().replace("15s", "1s")
    (folder / "prometheus.yml").write_text(
        config.replace("127.0.0.1:8642", origin.removeprefix("http://"))
    )
    (folder / "alerts.yml").write_text((EXAMPLE / "alerts.yml").read_text())
    (folder / "anybolt.token").write_text(TOKEN + "\n")
    promtool("check", "config", "prometheus.yml", cwd=folder)
    log = folder / "prometheus.log"

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(r'msg="Listening on" address=(\S+)', log.read_text())

    def query(expression, label="topology"):
        url = f"http://{host}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        try:
            with urllib.request.urlopen(url) as answer:
                series = json.load(answer)["data"]["result"]
        except urllib.error.HTTPError as error:
            with error:
                assert error.code == 503, error.read()  # it is still starting
            return {}
        return {it["metric"].get(label): float(it["value"][1]) for it in series}

    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command.append("--web.listen-address=127.0.0.1:0")
    with log.open("w") as file, subprocess.Popen(command, cwd=folder, stderr=file) as process:
        try:
            host = wait_until(address)[1]
            yield query
        finally:
            process.kill()


def test_prometheus_finds_lag_and_health_and_raises_the_alerts(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYBOLT_METRICS_TOKEN", TOKEN)
    with dashboard() as (origin, _), prometheus(tmp_path, origin) as query:

        def alerts():
            return query('ALERTS{topology="demo"}', "alertname").keys()

        with service(tmp_path):
            append(tmp_path, [120])
            wait_until(lambda: query("anybolt_watermark_seconds", "component") == {"minutes": 120})
            wait_until(lambda: query("anybolt_healthy") == {"demo": 1} and not alerts())
            assert query("anybolt_checkpoint_age_seconds").keys() == {"demo"}
            with urllib.request.urlopen(f"{origin}/metrics?token={TOKEN}") as answer:
                promtool("check", "metrics", input=answer.read())

            append(tmp_path, [121])
            wait_until(lambda: query("anybolt_dead_letters_waiting") == {"demo": 1})
            (tmp_path / "down").touch()
            append(tmp_path, [122, 124])
            wait_until(
                lambda: alerts() == {"AnyboltBehind", "AnyboltUnhealthy", "AnyboltDeadLetters"}
            )
            assert query("anybolt_health_verdict", "verdict") == {"outage": 1}
            assert query("anybolt_lag_records", "component") == {"lines": 2}

            (tmp_path / "down").unlink()
            wait_until(lambda: alerts() == {"AnyboltDeadLetters"})
            wait_until(lambda: query("anybolt_lag_seconds + anybolt_lag_bytes") == {"demo": 0})
        wait_until(lambda: alerts() == {"AnyboltGone"})
