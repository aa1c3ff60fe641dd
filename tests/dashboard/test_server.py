"""The dashboard's server, over HTTP."""

import json
import os
import subprocess
import sys
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from dashboard import topologies
from dashboard.stage import ask, serving, suspended
from observe.running import dashboard, part, running
from support import anybolt, read_jsonl, wait_until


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
        assert "picky has made 5 dead letters" in anybolt("top", "demo").stdout
        killed = ask(origin, "/api/action", token, {"name": "demo", "action": "kill"})
        assert "It ended with status 0." in killed.text
        assert process.wait() == 0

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
            ("/api/ending?name=demo", None),
            ("/api/letters", {"name": "demo"}),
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


def test_health_and_what_the_metrics_token_can_read(tmp_path):
    full, limited = "f" * 16, "m" * 16

    def health(path="/healthz", token=limited):
        answer = ask(origin, path, token)
        report = json.loads(answer.text)
        assert answer.status == (200 if report["ok"] else 503)
        return report

    def verdict():
        return health()["topologies"]["shop"]["verdict"]

    def descriptors_and_threads():
        return [len(list(Path(f"/proc/{ui.pid}/{it}").iterdir())) for it in ("fd", "task")]

    with serving(ANYBOLT_UI_TOKEN=full, ANYBOLT_METRICS_TOKEN=limited) as (ui, origin, printed):
        assert printed == "$ANYBOLT_UI_TOKEN"
        assert health() == {"ok": False, "reason": "no topology is running", "topologies": {}}
        at_first = descriptors_and_threads()
        with topologies.shop(tmp_path) as shop:
            shop.await_start()
            wait_until(lambda: health()["ok"] and health("/healthz?name=shop")["ok"])
            assert health("/healthz?name=other")["reason"] == "other: not running"
            assert ask(origin, "/healthz").status == 401
            kill = {"name": "shop", "action": "kill"}
            for path, body in [
                ("/", None),
                (f"/static/{limited}/main.js", None),
                ("/api/topologies", None),
                ("/api/view?name=shop", None),
                ("/api/ending?name=shop", None),
                ("/api/letters", {"name": "shop"}),
                ("/api/action", kill),
            ]:
                assert ask(origin, path, limited, body).status == 403
            with suspended(shop.process.pid):
                wait_until(lambda: verdict() == "suspended")
                assert 'healthy{topology="shop"} 0' in ask(origin, "/metrics", limited).text

            shop.append("orders.jsonl", {"item": "offline-4711", "ts": 0})
            wait_until(lambda: "offline-4711" in str(health(token=full)))
            assert "'price' is paused" in health()["topologies"]["shop"]["reason"]
            assert "offline" not in str(health()) + ask(origin, "/metrics", limited).text
            wait_until(lambda: ask(origin, "/api/view?name=shop", full).status == 200)
        ending = wait_until(lambda: json.loads(ask(origin, "/api/ending?name=shop", full).text))
        assert "ended with no status" in ending["outcome"]["text"]
        wait_until(lambda: all(map(int.__le__, descriptors_and_threads(), at_first)))


def test_weak_or_equal_tokens_are_refused():
    same = dict.fromkeys(["ANYBOLT_UI_TOKEN", "ANYBOLT_METRICS_TOKEN"], "x" * 16)
    assert "must differ" in anybolt("ui", env=os.environ | same, status=2).stderr
    result = anybolt("ui", env=os.environ | {"ANYBOLT_UI_TOKEN": "short"}, status=2)
    assert "ANYBOLT_UI_TOKEN must be 16" in result.stderr


def test_without_the_extra_it_says_what_to_install():
    program = "import sys; sys.modules['aiohttp'] = None; import anybolt.cli; anybolt.cli.main()"
    result = subprocess.run([sys.executable, "-c", program, "ui"], capture_output=True, text=True)
    assert result.returncode == 2 and "pip install 'anybolt[ui]'" in result.stderr
