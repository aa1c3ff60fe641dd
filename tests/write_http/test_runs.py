"""Real runs, against a real receiver."""

import threading
import time
from base64 import b64encode
from contextlib import suppress

import pytest

from kafka_broker import make_certificate
from support import anybolt, wait_until
from write_http.receiver import Receiver, Reply, refusing


def test_it_posts_each_tuple_in_order_with_a_key_of_its_own(either, receiver):
    (either.folder / "in.txt").write_text("7\n7\n" + "".join(f"{n}\n" for n in range(200)))
    either.spout("lines", **{"use": "read_file", "with": {"path": "in.txt"}})
    either.post(receiver, token="opensesame", headers={"X-Source": "t", "user-agent": "mine"})
    receiver.after = lambda post: Reply(200, {"Set-Cookie": "a=b", "Link": "x" * 20_000}, b"fine")
    either.configure(max_outage_secs=5)
    assert "warn" not in either.run().lower()
    assert receiver.numbers() == [7, 7, *range(200)] and len(receiver.posts) == 202
    last = receiver.posts[-1]
    assert last.body == b'{"line":"199"}' and "Cookie" not in last.headers
    wanted = {"Authorization": "Bearer opensesame", "X-Source": "t", "user-agent": "mine"}
    assert last.headers.items() >= (wanted | {"Content-Type": "application/json"}).items()


def test_a_refused_batch_costs_only_its_bad_rows_and_a_redrive_has_new_keys(either, receiver):
    either.lines(3000)
    either.post(receiver, batch=50, concurrency=3)
    refuse = refusing(bad := {0, 49, 50, 51, 1777, 2999})
    receiver.before = lambda post: Reply(413) if len(post.events) > 30 else refuse(post)
    either.run(status=1)
    assert sorted(receiver.numbers()) == sorted(set(range(3000)) - bad)
    assert max(len(it.events) for it in receiver.posts) == 50
    assert all(it.body.startswith(b"[") for it in receiver.posts)
    assert either.letters().keys() == bad and len(either.records("t.dead.jsonl")) == len(bad)
    reason = either.letters()[49]
    assert "answered 400 Bad Request: bad row xxx" in reason and len(reason) < 400
    receiver.before = lambda post: None
    anybolt("dead", "redrive", either.save())
    assert sorted(receiver.numbers()) == list(range(3000))
    assert len({it.key for it in receiver.posts}) == len(receiver.posts)


def test_outages_of_every_kind_lose_and_repeat_nothing(either, closed_at_end):
    receiver, released = closed_at_end(Receiver(listening=False)), threading.Event()
    either.lines(400)
    either.post(receiver, batch=10, concurrency=2, timeout=1)
    refusals = {3: Reply(429), 6: Reply(408), 9: Reply(409, {"Retry-After": "0"})}
    receiver.before = lambda post: refusals.pop(receiver.posts.index(post), None)
    mishaps = {100: Reply(502), 200: Reply(None), 300: "slow"}

    def after(post):
        for number in post.numbers:
            if mishap := mishaps.pop(number, None):
                return released.wait(60) and None if mishap == "slow" else mishap
        return None

    receiver.after = after
    with either.started() as run:
        wait_until(lambda: f"127.0.0.1:{receiver.port} cannot be reached" in either.log)
        receiver.listen()
        assert run.wait(120) == 0, either.log
    released.set()
    assert sorted(receiver.numbers()) == list(range(400))
    assert not (mishaps or receiver.conflicts or either.letters())


def test_retry_after_is_honoured_beyond_the_message_time_out(either, receiver):
    either.lines(30)
    either.configure(message_timeout_secs=1, max_retries=1)
    either.post(receiver)
    times = []

    def before(post):
        times.append(time.monotonic())
        return Reply(503, {"Retry-After": "3"}) if len(times) == 5 else None

    receiver.before = before
    assert "answered 503" in either.run()
    assert times[5] - times[4] >= 3 and receiver.posts[4] == receiver.posts[5]
    assert sorted(receiver.numbers()) == list(range(30))


def test_a_long_outage_ends_a_finite_run_and_the_next_goes_on(project, receiver):
    project.keep_state()
    project.lines(500)
    project.configure(max_outage_secs=1)
    project.post(receiver, batch=20)
    receiver.after = lambda post: len(receiver.events) > 99 and Reply(500, {"Retry-After": "200"})
    assert "answered 500" in project.run(status=1)
    receiver.after = lambda post: None
    project.change(batch=1, concurrency=4)
    project.run()
    assert sorted(receiver.numbers()) == list(range(500)) and not project.letters()
    [old] = (project.folder / ".state/sink-journals").iterdir()
    assert old.stat().st_mode & 0o077 == 0
    (notes := old.with_name("notes.txt")).touch()
    project.run("--fresh")
    assert len(receiver.events) == 1000 and not old.exists() and notes.exists()


def test_concurrency_is_reached_and_not_passed(either, receiver):
    either.lines(120)
    either.post(receiver, concurrency=40)
    together, open_now, most = threading.Barrier(40, timeout=60), set(), []

    def before(post):
        open_now.add(post.key)
        most.append(len(open_now))
        together.wait()
        open_now.remove(post.key)

    receiver.before = before
    either.run()
    assert max(most) == 40 and len(receiver.posts) == 120


def test_tasks_that_share_a_process_do_not_starve_each_other(project, receiver):
    """No request is answered until every task has one open."""
    project.keep_state()
    project.lines(5000)
    project.post(receiver, {"tasks": 50, "parallelism": 1}, timeout=300)
    together = threading.Barrier(50)

    def before(post):
        with suppress(threading.BrokenBarrierError):
            together.wait()

    receiver.before = before
    with project.started():
        try:
            wait_until(lambda: len(receiver.events) >= 500)
        finally:
            together.abort()


def test_a_partial_batch_does_not_wait(project, receiver):
    project.keep_state()
    project.lines(3)
    project.topology["spouts"]["lines"]["with"]["follow"] = True
    project.post(receiver, batch=1000)
    with project.started():
        wait_until(lambda: receiver.numbers() == [0, 1, 2])


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (Reply(401), "401 Unauthorized. Check `token`"),
        (Reply(404), "404 Not Found. Check `url`"),
        (Reply(302, {"Location": "/events/?code=abcdefgh"}), "302 Found, to /events/. Redirects"),
    ],
)
def test_a_wrong_token_or_url_stops_the_run_and_loses_nothing(project, receiver, reply, said):
    project.keep_state()
    project.lines(1000)
    project.post(receiver, batch=100)
    receiver.before = lambda post: reply
    assert said in project.run(status=1)
    assert len(receiver.posts) < 60 and {it.path for it in receiver.posts} == {"/events"}
    receiver.before = lambda post: None
    project.run()
    assert sorted([*receiver.numbers(), *project.letters()]) == list(range(1000))


def test_a_status_in_refusals_always_blames_the_tuple(project, receiver):
    project.lines(60)
    project.post(receiver, refusals=[404])
    receiver.before = refusing(set(range(50)), 404)
    project.run(status=1)
    assert sorted(project.letters()) == list(range(50)) and len(receiver.events) == 10


def test_no_credential_shows_where_the_receiver_quotes_it(project, receiver):
    project.lines(1)
    url = receiver.url.replace("//", "//me:€pass%2Fword1@") + "/é/webhook1?sig=signature1%2F"
    project.post(receiver, url=url, headers={"X-Api-Key": "headervalue1"})
    quoted = "{0} {1[Authorization]} {1[X-Api-Key]} €pass/word1"
    receiver.before = lambda post: Reply(400, body=quoted.format(*post).encode())
    shown = project.run(status=1) + project.letters()[0]
    basic = b64encode("me:€pass/word1".encode()).decode()
    assert receiver.posts[0].headers["Authorization"] == f"Basic {basic}"
    assert receiver.posts[0].path == "/events/%C3%A9/webhook1?sig=signature1%2F"
    assert "Basic [hidden]" in shown and f"127.0.0.1:{receiver.port} answered" in shown
    secrets = basic, "word1", "webhook1", "signature1", "headervalue1"
    assert not [it for it in secrets if it in shown]


def test_a_redirect_reaches_nobody_and_shows_no_credential(project, receiver, closed_at_end):
    other = closed_at_end(Receiver())
    project.lines(1)
    project.post(receiver, url=f"{receiver.url}/webhook1", token="opensesame")
    address = other.url.replace("//", "//me:hunter22@") + "/webhook1?a=hunter22#hunter22"
    receiver.before = lambda post: Reply(307, {"Location": address})
    log = project.run(status=1)
    assert f"to {other.url}/[hidden]. Redirects are not followed" in log
    assert not other.posts and "hunter22" not in log


def test_tls_is_verified_against_the_named_authority(project, closed_at_end):
    certificate, both = make_certificate(project.folder)
    receiver = closed_at_end(Receiver(both))
    project.lines(3)
    project.post(receiver)
    log = project.run(status=1)
    assert "is not trusted: self" in log and "`ca_file`" in log and not receiver.posts
    project.change(ca_file=certificate.name)
    project.run()
    assert receiver.numbers() == [0, 1, 2]
