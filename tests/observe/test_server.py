"""The dashboard's server, over HTTP."""

import http.client
import json
import os
import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families

from observe.running import dashboard, part, running
from support import anybolt, read_jsonl, wait_until


def ask(origin, path, token=None, body=None, **headers):
    connection = http.client.HTTPConnection(origin.removeprefix("http://"))
    try:
        if token:
            headers["Authorization"] = f"Bearer {token}"
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response
    finally:
        connection.close()


def test_prometheus_reads_the_metrics_and_they_equal_the_summary(tmp_path):
    spouts = {"numbers": part("Numbers", config={"limit": 50, "topology.max.retries": 1})}
    bolts = {"picky": part("Picky", "numbers", parallelism=2)}
    with (
        running(tmp_path, spouts, bolts, {"topology.workers": 2}) as (control, process),
        dashboard() as (origin, token),
    ):

        def is_over():
            totals = control.overview().totals
            return (totals["numbers"].acked, totals["picky"].dead) == (50, 5)

        wait_until(is_over)
        families = text_string_to_metric_families(ask(origin, "/metrics", token).text)
        samples = [sample for family in families for sample in family.samples]
        assert "picky has 5 dead letters" in anybolt("top", "demo").stdout
        killed = ask(origin, "/api/action", token, {"name": "demo", "action": "kill"})
        assert "status 1. 5 dead letters" in killed.text
        assert process.wait() == 1

    def total(metric, **labels):
        found = [it for it in samples if it.name == metric and labels.items() <= it.labels.items()]
        assert found, metric
        return sum(it.value for it in found)

    summary = read_jsonl(tmp_path / "log.jsonl")[-1]["components"]
    assert summary == {
        name: {count: total(f"anybolt_{count}_total", component=name) for count in counts}
        for name, counts in summary.items()
    }
    received = summary["picky"]["received"]
    assert received == 50 + summary["picky"]["retried"] >= 55
    assert total("anybolt_component_metric", name='seen "so far"\n') == received
    assert total("anybolt_inputs_total", source="numbers") == received
    assert total("anybolt_latency_seconds_count", component="numbers") == 50


def test_requests_need_the_token_our_origin_and_our_host(tmp_path):
    spouts = {"numbers": part("Numbers", config={"limit": 0})}
    with (
        running(tmp_path, spouts, {"slow": part("Slow", "numbers")}) as (control, _),
        dashboard("demo") as (origin, token),
    ):
        action = {"name": "demo", "action": "deactivate"}
        for path, body in [
            ("/", None),
            ("/metrics", None),
            ("/api/topologies", None),
            ("/api/view?name=demo", None),
            ("/api/action", action),
        ]:
            for wrong in (None, "wrong", "é", token[:-1]):
                assert ask(origin, path, wrong, body).status == 401
            for other in ("http://example.test", "http://127.0.0.1:1", "null"):
                assert ask(origin, path, token, body, Origin=other).status == 403
            for host in ("example.test", "localhost.example.test:80"):
                assert ask(origin, path, token, body, Host=host).status == 403
            assert control.overview().active
            answer = ask(origin, path, token, body, Origin=origin)
            assert answer.status == 200
            assert answer.headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert not control.overview().active
        assert ask(origin, "/static/wrong/main.js").status == 401
        assert ask(origin, f"/static/{token}/main.js").status == 200
        assert ask(origin, f"/static/{token}/..%2Fserver.py").status == 404
        assert ask(origin, "/api/view?name=other", token).status == 404
        assert ask(origin, "/api/view?name=demo&after=x", token).status == 400
        assert ask(origin, "/api/action", token, action | {"action": "explode"}).status == 400
        rebalance = action | {"action": "rebalance", "executors": {"nobody": 1}}
        refused = ask(origin, "/api/action", token, rebalance)
        assert refused.status == 409 and "nobody" in refused.text
        taken = anybolt("ui", "--port", origin.rpartition(":")[2], status=1)
        assert "Choose another port" in taken.stderr


def test_a_weak_token_is_refused():
    result = anybolt("ui", env=os.environ | {"ANYBOLT_UI_TOKEN": "short"}, status=2)
    assert "ANYBOLT_UI_TOKEN must be 16" in result.stderr


def test_without_the_extra_it_says_what_to_install():
    program = "import sys; sys.modules['aiohttp'] = None; import anybolt.cli; anybolt.cli.main()"
    result = subprocess.run([sys.executable, "-c", program, "ui"], capture_output=True, text=True)
    assert result.returncode == 2 and "pip install 'anybolt[ui]'" in result.stderr
