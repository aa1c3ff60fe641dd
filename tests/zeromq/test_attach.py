"""Components that the user starts, over ipc."""

import re
import signal
import stat

import pytest

from support import anybolt, wait_until
from zeromq.attaching import LANGUAGES


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_bolt_comes_late_is_killed_and_comes_back_and_nothing_is_lost(project, language):
    project.relay_lines(50)
    host = project.host()
    assert f"ANYBOLT_ENDPOINT=ipc://{project.folder.resolve()}/seat" in project.log
    assert stat.S_IMODE((project.folder / "seat").stat().st_mode) == 0o600
    first = project.attach(language, "first", hold="7")
    project.wait_for_record("first", "7")
    first.kill()
    project.wait_for_log("left; waiting for another")
    assert 7 not in project.numbers_out()
    second = project.attach(language, "second")
    assert (host.wait(), second.wait()) == (0, 0)
    assert "7" in project.records("second")
    assert project.numbers_out() == set(range(50))
    assert not (project.folder / "seat").exists()


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_client_may_start_first_and_ends_when_its_host_is_killed(project, language):
    project.relay_lines(3)
    client = project.attach(language, "early", hold="2")
    host = project.host()
    project.wait_for_record("early", "2")
    host.kill()
    client.wait()
    # The socket file that it left is no obstacle.
    host, _ = project.host(), project.attach(language, "again")
    assert host.wait() == 0
    assert project.numbers_out() == {0, 1, 2}


def test_a_msgpack_client_works_with_just_the_variables_that_the_log_names(project, monkeypatch):
    project.relay_lines(3, dialect="msgpack")
    host = project.host()
    variables = dict(re.findall(r"(ANYBOLT_\w+)=(\S+)", project.log))
    assert variables.keys() == {"ANYBOLT_ENDPOINT", "ANYBOLT_DIALECT"}
    monkeypatch.setenv("ANYBOLT_DIALECT", variables["ANYBOLT_DIALECT"])
    project.attach("python", "relay")
    assert host.wait() == 0
    assert project.numbers_out() == {0, 1, 2}


def test_a_spare_gets_nothing_until_a_seat_is_free(project):
    project.relay_lines(40, parallelism=2)
    host = project.host()
    seated = {}
    for name in ("a", "b"):
        seated[name] = project.attach("python", name, hold="9")
        wait_until(lambda name=name: project.records(f"{name}.task"))
    holder = wait_until(lambda: [name for name in seated if "9" in project.records(name)])[0]
    quitter = project.attach("python", "quitter")
    project.wait_for_log("all of its seats are taken")
    quitter.kill()
    quitter.wait()
    project.attach("node", "spare")
    wait_until(lambda: project.log.count("all of its seats are taken") == 2)
    assert project.records("quitter.task") == project.records("spare.task") == []
    seated.pop(holder).kill()
    project.wait_for_record("spare.task", project.records(f"{holder}.task")[0])
    seated.popitem()[1].kill()  # the replay may have gone to it
    project.attach("python", "last")
    assert host.wait() == 0
    assert project.numbers_out() == set(range(40))


def test_a_run_with_an_empty_seat_can_be_stopped_and_owns_up(project):
    project.relay_lines(5)
    project.sink(inputs=[{"from": "lines"}])
    project.configure(message_timeout_secs=1)
    host = project.host()
    wait_until(project.output)
    host.send_signal(signal.SIGINT)
    assert host.wait() == 1
    assert "unfinished" in project.log


def test_a_process_that_stands_still_keeps_its_seat(project):
    project.relay_lines(1, config={"topology.subprocess.timeout.secs": 0.2})
    project.configure(message_timeout_secs=3)
    project.host()
    client = project.attach("python", "stopped", hold="0")
    project.wait_for_record("stopped", "0")
    client.send_signal(signal.SIGSTOP)
    project.wait_for_log("timed out")
    client.send_signal(signal.SIGCONT)
    wait_until(lambda: len(project.records("stopped")) > 1)
    assert "waiting for another" not in project.log


def test_a_spout_comes_back_to_its_own_position(project):
    project.spout("numbers", attach=project.endpoint, fields=["n"])
    project.sink()
    host = project.host()
    first = project.attach("spout", "first", hold="10")
    project.wait_for_record("first", 9)
    first.kill()
    second = project.attach("spout", "second")
    assert (host.wait(), second.wait()) == (0, 0)
    assert project.numbers_out() == set(range(20))
    assert project.records("second")[0] in (9, 10)


@pytest.mark.parametrize("dialect", ["json", "msgpack"])
def test_a_classic_dialect_can_attach(project, dialect, monkeypatch):
    project.relay_lines(20, dialect=dialect, tasks=2)
    host = project.host()
    monkeypatch.setenv("ANYBOLT_DIALECT", dialect)
    for language in LANGUAGES:  # a classic client hosts one task
        project.attach(language, language)
    assert host.wait() == 0
    assert sorted(map(int, project.output())) == list(range(20))


def test_a_peer_with_a_wrong_key_or_none_gets_no_tuple(project):
    for name in ("keys", "other"):
        anybolt("keygen", name, cwd=project.folder)
    project.relay_lines(5, attach={"endpoint": project.endpoint, "keys": "keys/host.key"})
    host = project.host()
    project.check_strangers_are_refused()
    project.attach("node", "friend", key="keys/client.key")
    assert host.wait() == 0
    assert sorted(project.records("friend")) == list("01234")


# As when the host's refusal arrives between asking whether there is room and sending.
REFUSED_BEFORE_SENDING = """
const failure = Object.assign(new Error("timed out"), { code: "EAGAIN" });
const { Dealer } = require("zeromq");
Object.defineProperty(Dealer.prototype, "send", { value: () => Promise.reject(failure) });
"""


def test_node_names_the_keys_when_the_refusal_overtakes_its_first_message(project):
    relay = project.folder / "relay.js"
    relay.write_text(REFUSED_BEFORE_SENDING + relay.read_text())
    assert project.attach("node", "stranger").wait() != 0
    assert "check the keys" in project.stderr("stranger")


@pytest.mark.parametrize("language", LANGUAGES)
def test_tcp_is_never_tried_without_a_key(project, language):
    project.endpoint = "tcp://127.0.0.1:0"  # no port at all
    assert project.attach(language, "bare").wait() != 0
    assert "ANYBOLT_KEY_FILE" in project.stderr("bare")


def test_an_endpoint_that_is_taken_is_left_alone(project):
    project.relay_lines(1)
    (project.folder / "seat").write_text("precious")
    assert "is not a socket" in project.run(status=None)
    assert (project.folder / "seat").read_text() == "precious"
    (project.folder / "seat").unlink()
    host = project.host()
    project.topology["name"] = "rival"
    assert "another process is listening" in project.run(status=None)
    project.attach("python", "client")
    assert host.wait() == 0


def test_keygen_keeps_secrets_private_and_replaces_nothing(folder):
    anybolt("keygen", folder / "keys")
    before = {path: path.read_bytes() for path in (folder / "keys").iterdir()}
    assert {stat.S_IMODE(path.stat().st_mode) for path in before} == {0o600}
    assert "exists already" in anybolt("keygen", folder / "keys", status=2).stderr
    assert before == {path: path.read_bytes() for path in before}
