"""A component on another host: two network namespaces that are joined only to each other."""

import subprocess
import uuid

import pytest

from runtime import project as projects
from support import anybolt

pytestmark = pytest.mark.external


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@pytest.fixture
def far(project, monkeypatch):
    """The far namespace's name. The project's host runs in the near one."""
    near, far = (f"anybolt-{uuid.uuid4().hex[:8]}" for _ in range(2))
    for name in (near, far):
        ip(f"netns add {name}")
        project.callback(ip, f"netns delete {name}")
    ip(f"link add wire netns {near} type veth peer name wire netns {far}")
    for number, name in enumerate((near, far), 1):
        ip(f"-n {name} address add 192.0.2.{number}/24 dev wire")
        ip(f"-n {name} link set wire up")
        ip(f"-n {name} link set lo up")
    monkeypatch.setattr(projects, "ANYBOLT", [*inside(near), *projects.ANYBOLT])
    for name in ("keys", "other"):
        anybolt("keygen", name, cwd=project.folder)
    project.endpoint = "tcp://192.0.2.1:7000"
    project.relay_lines(200, attach={"endpoint": "tcp://*:7000", "keys": "keys/host.key"})
    return far


def inside(namespace):
    return ["ip", "netns", "exec", namespace]


def test_strangers_get_nothing_and_a_killed_component_comes_back_with_nothing_lost(project, far):
    host, how = project.host(), {"key": "keys/client.key", "prefix": inside(far)}
    assert "tcp://*" not in project.log
    project.check_strangers_are_refused(inside(far))
    assert "192.0.2.2" in project.log
    for language, held in [("python", "7"), ("node", "7")]:
        process = project.attach(language, language, hold=held, **how)
        project.wait_for_record(language, held)
        process.kill()
    assert 7 not in project.numbers_out()
    last = project.attach("python", "last", **how)
    assert (host.wait(), last.wait()) == (0, 0)
    assert project.numbers_out() == set(range(200))


def test_a_host_that_vanishes_without_a_word_gives_up_its_seat(project, far):
    host, how = project.host(), {"key": "keys/client.key", "prefix": inside(far)}
    first = project.attach("python", "first", hold="7", **how)
    project.wait_for_record("first", "7")
    ip(f"-n {far} address flush dev wire")
    project.wait_for_log("left; waiting for another")
    first.kill()
    ip(f"-n {far} address add 192.0.2.3/24 dev wire")
    project.attach("node", "second", **how)
    assert host.wait() == 0
    assert project.numbers_out() == set(range(200))
