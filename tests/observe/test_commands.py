"""`top`, `tap`, `trace` and `wire` on running topologies."""

import json

from observe.parts import MARKUP
from observe.running import command, part, running
from support import anybolt, read_jsonl, wait_until


def test_top_marks_the_slow_bolt_and_trace_names_the_forgetful_one(tmp_path):
    bolts = {
        "fan": part("Fan", "numbers"),
        "slow": part("Slow", "fan"),
        "forgetful": part("Forgetful", "numbers"),
    }
    config = {"topology.workers": 2, "topology.message.timeout.secs": 600}
    with running(tmp_path, {"numbers": part("Numbers")}, bolts, config):
        wait_until(
            lambda: json.loads(anybolt("top", "demo", "--json").stdout)["bottleneck"] == "slow"
        )
        wait_until(lambda: "▶ slow is the bottleneck" in anybolt("top", "demo").stdout)
        wanted = {"Does it forget to ack?", "forgetful[2] still holds it", "slow[4] acked it"}
        with command("trace", "demo") as trace:
            while wanted:
                line = trace.stdout.readline()
                assert line and "\x1b" not in line
                assert "forget to ack" not in line or line.startswith("forgetful[2] ")
                wanted = {words for words in wanted if words not in line}


def test_trace_follows_tuples_to_an_exact_sink_in_another_worker_and_to_dead_letters(tmp_path):
    spouts = {"numbers": part("Numbers", config={"topology.max.spout.pending": 2})}
    out = {"use": "write_file", "with": {"path": "out.jsonl"}, "inputs": [{"from": "numbers"}]}
    bolts = {"picky": part("Picky", "numbers"), "out": out}
    config = {"topology.workers": 3, "topology.max.retries": 1}
    with running(tmp_path, spouts, bolts, config, state="saved") as (control, _):
        assert len({it.worker for it in control.overview().assignment.executors}) == 3
        with command("trace", "demo", "--json") as trace:
            trees = (it["tree"] for it in map(json.loads, trace.stdout) if "tree" in it)
            tree = next(it for it in trees if it["followed"] and it["outcome"] == "acked")
            assert [it["state"] for it in tree["root"]["hops"] if it["component"] == "out"] == [
                "acked"
            ]
        with command("trace", "demo", "--failed") as trace:
            line = next(it for it in trace.stdout if "made it a dead letter" in it)
            assert "picky[3] failed it" in line and "ValueError" in line


def test_top_shows_which_task_of_an_executor_has_the_hot_key(tmp_path):
    spouts = {"numbers": part("Numbers", config={"topology.max.spout.pending": 1})}
    by_text = [{"from": "numbers", "grouping": "fields", "by": ["text"]}]
    with running(tmp_path, spouts, {"fan": part("Fan", tasks=3, inputs=by_text)}):

        def busy_executor():
            _, fan = json.loads(anybolt("top", "demo", "--json").stdout)["components"]
            (executor,) = fan["executors"]
            return executor["rates"]["emitted"] and executor

        executor = wait_until(busy_executor)
        *idle, hot = sorted(executor["task_rates"], key=lambda it: it["emitted"])
        assert [(it["received"], it["emitted"]) for it in idle] == [(0, 0)] * 2
        assert all(hot[it] == executor["rates"][it] for it in ("received", "emitted"))
        lines = [line.split() for line in anybolt("top", "demo").stdout.splitlines()]
        assert all([f"[{it['task']}]", "0", "0"] in lines for it in idle)


def test_trace_names_a_bolt_whose_tuples_timed_out_before_it_began(tmp_path):
    spouts = {"numbers": part("Numbers", config={"limit": 3})}
    bolts = {"forgetful": part("Forgetful", "numbers")}
    with running(tmp_path, spouts, bolts, {"topology.message.timeout.secs": 1}) as (control, _):
        wait_until(lambda: control.overview().totals["forgetful"].timed_out == 3)
        with command("trace", "demo", "--json") as trace:
            told = json.loads(trace.stdout.readline())
            assert (told["holder"]["component"], told["holder"]["timed_out"]) == ("forgetful", 3)
            assert told["text"].endswith("Does it forget to ack?")
            control.kill()
            assert trace.wait() == 0


def test_tap_and_wire_show_live_tuples_as_text(tmp_path):
    spouts = {"numbers": part("Numbers", config={"topology.max.spout.pending": 1})}
    with running(tmp_path, spouts, {"slow": part("Slow", "numbers", dialect="msgpack")}):
        lines = anybolt("tap", "demo", "numbers", "-n", 2, "--json").stdout.splitlines()
        first, second = [json.loads(line)["values"] for line in lines]
        assert first["n"] < second["n"] and first["text"] == MARKUP
        line = anybolt("tap", "demo", "slow", "-n", 1).stdout  # a sink, so its inputs
        assert line.startswith('numbers[1] {"n": ') and r"\u001b[2J" in line
        with command("wire", "demo", "slow") as wire:
            assert any(it.startswith('slow[2] -> {"command": "ack", "id": ') for it in wire.stdout)
        assert "It has ['numbers', 'slow']" in anybolt("tap", "demo", "slwo", status=2).stderr
        wrong_stream = anybolt("tap", "demo", "numbers", "--stream", "x", status=2)
        assert "There is ['default']" in wrong_stream.stderr
    assert "no topology named 'demo'" in anybolt("top", "demo", status=1).stderr


def test_tap_has_its_whole_rate_when_one_worker_has_the_whole_stream(tmp_path):
    def inputs_behind_three_tuples():
        lines = anybolt("tap", "demo", "fan", "--rate", 3, "-n", 3, "--json").stdout.splitlines()
        return {json.loads(line)["values"]["n"] for line in lines}

    spouts = {"numbers": part("Numbers", config={"topology.max.spout.pending": 1})}
    fan = part("Fan", parallelism=2, inputs=[{"from": "numbers", "grouping": "global"}])
    bolts = {"fan": fan, "slow": part("Slow", "fan")}
    with running(tmp_path, spouts, bolts, {"topology.workers": 2}) as (control, _):
        executors = control.overview().assignment.executors
        assert {it.worker for it in executors if it.component == "fan"} == {0, 1}
        wait_until(lambda: len(inputs_behind_three_tuples()) == 1)


def test_topology_debug_logs_one_components_whole_conversation_without_its_options(tmp_path):
    (tmp_path / "secret.txt").write_text("hello\n")
    lines = {"use": "read_file", "with": {"path": "secret.txt"}, "config": {"topology.debug": True}}
    topology = {"name": "t", "spouts": {"lines": lines}, "bolts": {"slow": part("Slow", "lines")}}
    (tmp_path / "t.yaml").write_text(json.dumps(topology))
    log = anybolt("run", "t.yaml", "--log-format", "json", cwd=tmp_path).stderr
    (tmp_path / "log").write_text(log)
    wire = [it for it in read_jsonl(tmp_path / "log") if it["event"][:3] in ("<- ", "-> ")]
    assert {it["component"] for it in wire} == {"lines"}
    messages = [json.loads(it["event"][3:]) for it in wire]
    assert messages[0]["conf"]["anybolt.options"] == "(hidden)"
    assert "pid" in messages[1]
    assert [it["columns"] for it in messages if it.get("type") == "emit"] == [[["hello"]]]
