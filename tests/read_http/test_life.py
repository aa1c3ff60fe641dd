"""Outages, restarts and the commands of a run's life, as a sender sees them."""

import re
import select
import socket
from contextlib import suppress

from exact.killer import below
from read_http.serving import free_port, served, taking
from runtime.project import send_signal
from support import REPO, anybolt, read_jsonl, wait_until


def has_reply(reply):
    return bool(select.select([reply.socket], [], [], 0)[0])


def until_200(web, *arguments):
    def attempt():
        with suppress(ConnectionError):
            return (reply := web.post(*arguments)).status == 200 and reply

    return wait_until(attempt)


def test_without_state_no_answer_comes_before_the_ack_even_from_a_new_process(tmp_path):
    project = taking(tmp_path, gate=True, port=free_port())
    (tmp_path / "down").touch()
    with served(project) as (run, web):
        with web.connect(
            b"POST / HTTP/1.1\r\nHost: localhost\r\nIdempotency-Key: k\r\n"
            b'Content-Length: 8\r\n\r\n{"n": 1}'
        ) as first:
            wait_until((tmp_path / "probed").exists)
            [spout] = [pid for pid, line in below(run.pid).items() if "read_http.spout" in line]
            send_signal(spout)
            assert first.recv(1) == b""
        wait_until(lambda: project.log.count("taking events") == 2)
        repeat = web.begin({"n": 1}, "k")
        for _ in range(2):  # by then, a wrong answer would have come
            (tmp_path / "probed").unlink()
            wait_until((tmp_path / "probed").exists)
        assert not has_reply(repeat)
        (tmp_path / "down").unlink()
        assert repeat().is_replay and project.output() == [1]


def test_with_state_an_outage_fills_the_topology_and_a_429_leaves_its_key_free(tmp_path):
    project = taking(tmp_path, state=True, gate=True)
    (tmp_path / "down").touch()
    with served(project) as (_, web):
        sent = 0
        while (reply := web.post([{"n": sent}] * 50, str(sent))).status == 200:
            sent += 1
        assert sent and (reply.status, reply.headers["Retry-After"]) == (429, "1")
        (tmp_path / "down").unlink()
        assert not until_200(web, [{"n": sent}] * 50, str(sent)).is_replay
        wait_until(lambda: project.output().count(sent) == 50)
    assert sorted(project.output()) == sorted([*range(sent + 1)] * 50)


def test_a_stop_tells_a_waiting_sender_that_its_events_are_not_safe(tmp_path):
    project = taking(tmp_path, gate=True)
    (tmp_path / "down").touch()
    with served(project) as (run, web):
        waiting = web.begin({"n": 1})
        wait_until((tmp_path / "probed").exists)
        anybolt("kill", "t", "-w", "0", status=1)
        reply = waiting()
        run.wait(90)
    assert reply.status == 504 and "send them again" in reply.body["error"]


def test_keys_and_the_port_outlast_a_pause_a_rebalance_and_a_stop(tmp_path):
    project = taking(tmp_path, state=True, gate=True, port=free_port())
    body = [{"n": 1}, {"n": "bad"}, {"n": 2**70}]
    with served(project) as (run, web):
        assert web.post(body, "first").status == 200
        anybolt("deactivate", "t")
        wait_until(lambda: web.post([]).status == 503)
        assert web.post({"n": 2}, "second").headers["Retry-After"] == "1"
        anybolt("activate", "t")
        anybolt("rebalance", "t", "-n", "3")
        assert until_200(web, body, "first").is_replay
        assert not until_200(web, {"n": 2}, "second").is_replay
        run.terminate()
        run.wait(90)
    with served(project) as (_, web):
        assert until_200(web, body, "first").is_replay
    assert project.output() == [1, 2**70, 2]
    [letters] = tmp_path.rglob("*.dead.jsonl")
    assert [letter["tuple"] for letter in read_jsonl(letters)] == [["bad"]]


def test_no_key_is_forgotten_to_make_room_and_an_expired_one_leaves_the_state(tmp_path):
    project = taking(tmp_path, state=True, max_keys=1)
    with served(project) as (run, web):
        assert web.post({"n": 1}, "old").status == 200
        reply = web.post({"n": 2}, "new")
        assert (reply.status, reply.headers["Retry-After"]) == (429, "60")
        assert web.post({"n": 1}, "old").is_replay and web.post({"n": 3}).status == 200
        run.terminate()
        run.wait(90)
    assert "Raise `max_keys`, lower `keep_keys_secs`" in project.log
    assert '"$bytes"' in anybolt("state", "dump", project.save()).stdout
    project.topology["spouts"]["web"]["with"]["keep_keys_secs"] = 1e-6
    with served(project) as (run, web):
        assert until_200(web, {"n": 2}, "new") and until_200(web, {"n": 4}, "old")
        assert web.post([]).status == 200
        run.terminate()
        run.wait(90)
    assert '"$bytes"' not in anybolt("state", "dump", project.save()).stdout
    assert project.output() == [1, 3, 2, 4]


def test_the_manuals_window_closes_when_the_run_is_idle(tmp_path):
    manual = (REPO / "docs/read-http.md").read_text()
    project = taking(tmp_path)
    text = re.search(r"```yaml\n(.*?)```", manual, re.S)[1]
    (tmp_path / "m.yaml").write_text(text.replace("port: 8080", "port: 0"))
    project.save = lambda: tmp_path / "m.yaml"
    with served(project, "--until-idle", "3") as (run, web):
        for body in re.findall(r"-d '(.*?)'", manual, re.S):
            assert web.post(body.encode()).status == 200
        assert run.wait(90) == 0
    assert [it["n"] for it in read_jsonl(tmp_path / "minutes.jsonl")] == [2, 1]


def test_a_misspelled_field_is_named(tmp_path):
    project = taking(tmp_path, fields=["n", "typo"])
    with served(project) as (_, web):
        assert web.post(b'{"n": 1}' * 10_000).status == 200
        wait_until(lambda: "no event so far has had the key 'typo'" in project.log)


def test_a_port_in_use_ends_the_run(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        project = taking(tmp_path, port=other.getsockname()[1])
        assert "Address already in use; stop what listens there" in project.run(status=1)


def test_tracking_cannot_be_off(tmp_path):
    project = taking(tmp_path)
    project.configure(acker_executors=0)
    assert "Remove `topology.acker.executors: 0`" in project.run(status=1)
