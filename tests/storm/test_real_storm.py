"""The same components on anybolt, and on Apache Storm from an exported Flux file."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from storm_cluster import Storm
from support import ANYBOLT, REPO, anybolt, read_jsonl, wait_until

pytestmark = [pytest.mark.external, pytest.mark.timeout(600)]

PROJECT = Path(__file__).with_name("project")
TOTALS = {"to": 4, "or": 3, "not": 3, "é😀": 3, "a/b": 1}
TOTALS |= {"python": 1, "node": 1, "go": 1, "shell": 1, "script": 1}
SPOUT_IDS = [7, "seven", 2**40, 1.5, ["a", 1], {"k": "v"}]
RECORDERS = ["source", "middle", "Last"]


def with_output_in(folder):
    for name in ("clients", "recording"):
        (folder / name).mkdir()
    return os.environ | {"OUT": str(folder)}


def counting_is_over(folder):
    acks = [verdict for verdict, _ in read_jsonl(folder / "verdicts") if verdict == "ack"]
    return len(acks) >= 8 and len(read_jsonl(folder / "counts")) >= sum(TOTALS.values())


def recording_is_over(folder):
    commands = [it.get("command") for it in read_jsonl(folder / "source") if type(it) is dict]
    streams = {it.get("stream") for it in read_jsonl(folder / "middle") if type(it) is dict}
    return (
        commands.count("ack") + commands.count("fail") > len(SPOUT_IDS)
        and {"__tick", "__heartbeat"} <= streams
        and any(it.get("stream") == "__heartbeat" for it in read_jsonl(folder / "Last"))
    )


@pytest.fixture(scope="module")
def on_storm(tmp_path_factory):
    """The folder that holds what each topology wrote."""
    scratch = tmp_path_factory.mktemp("storm")
    resources = shutil.copytree(PROJECT, scratch / "resources")
    shutil.copytree(REPO / "clients/shell", resources, dirs_exist_ok=True)
    shutil.copytree(REPO / "clients/node", resources / "node_modules/anybolt-client")
    subprocess.run(["go", "build", "-o", resources / "main"], cwd=PROJECT, check=True)
    env = with_output_in(scratch)  # an export names its variables, and Flux fills them in
    with contextlib.closing(Storm(resources, scratch, ["-XX:TieredStopAtLevel=1"], env)) as storm:
        for name in ("clients", "recording"):
            flux = scratch / f"{name}.flux.yaml"
            anybolt("export", "--flux", PROJECT / f"{name}.yaml", "-o", flux, env=env)
            storm.submit(flux)
        storm.wait_until(lambda: counting_is_over(scratch / "clients"))
        storm.wait_until(lambda: recording_is_over(scratch / "recording"))
    return scratch


@pytest.fixture(scope="module")
def on_anybolt(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("anybolt")
    env = with_output_in(scratch) | {"ANYBOLT_HOME": str(scratch / "home")}
    anybolt("run", PROJECT / "clients.yaml", env=env)
    command = [*ANYBOLT, "run", PROJECT / "recording.yaml"]
    with subprocess.Popen(command, env=env) as process:
        try:
            wait_until(lambda: recording_is_over(scratch / "recording"))
        finally:
            process.terminate()
    return scratch


@pytest.fixture(params=["on_storm", "on_anybolt"])
def on_either(request):
    return request.getfixturevalue(request.param)


def test_our_clients_and_wrap_count_words_exactly(on_either):
    counts = dict(read_jsonl(on_either / "clients/counts"))
    assert counts == {f"[{word}!]": total for word, total in TOTALS.items()}


def test_each_of_our_clients_fails_a_tuple_and_replays_it(on_either):
    verdicts = read_jsonl(on_either / "clients/verdicts")
    for line in ("python", "node", "go", "shell"):
        assert [verdict for verdict, id in verdicts if id == line] == ["fail", "ack"]
    assert len(verdicts) == 12


def heard(host, component):
    first, *messages = read_jsonl(host / "recording" / component)
    return first["handshake"], messages


@pytest.mark.parametrize("component", RECORDERS)
def test_the_handshakes_differ_only_in_the_offer_and_the_ackers(on_storm, on_anybolt, component):
    (theirs, _), (ours, _) = heard(on_storm, component), heard(on_anybolt, component)
    assert ours.keys() - {"anybolt"} == theirs.keys()
    for context in (theirs["context"], ours["context"]):
        tasks = context.pop("task->component")
        assert tasks[str(context.pop("taskid"))] == component
        in_order = [tasks[str(task)] for task in range(1, len(tasks) + 1)]
        assert [name for name in in_order if name != "__acker"] == sorted(RECORDERS)
        context["streams"].sort()
    assert ours["context"] == theirs["context"]


@pytest.mark.parametrize("component", RECORDERS)
def test_each_setting_that_we_send_is_as_storm_sends_it(on_storm, on_anybolt, component):
    theirs, ours = (heard(host, component)[0]["conf"] for host in (on_storm, on_anybolt))
    del ours["out"]
    assert (ours.pop("topology.acker.executors"), theirs["topology.acker.executors"]) == (1, None)
    if component == "source":  # Storm times a spout's tuples out with ticks that it never sees
        assert ours.pop("topology.tick.tuple.freq.secs") is None
    assert repr(ours) == repr({key: theirs[key] for key in ours})


def test_a_components_environment_reaches_it_alone(on_either):
    greetings = [read_jsonl(on_either / "recording" / name)[0]["greeting"] for name in RECORDERS]
    assert greetings == [None, "hello", None]


def shape(message):
    """All of a message but the ids, which are each host's to choose."""
    if type(message) is list:
        return repr([type(task) for task in message])
    if "stream" in message:
        int(message["id"])
        message = message | {"id": type(message["id"]), "task": min(message["task"], 1)}
    return repr(sorted(message.items()))


@pytest.mark.parametrize("component", RECORDERS)
def test_both_hosts_send_the_same_messages(on_storm, on_anybolt, component):
    theirs, ours = (set(map(shape, heard(host, component)[1])) for host in (on_storm, on_anybolt))
    # Storm was killed outright, while anybolt drained.
    assert ours - {shape({"command": "deactivate", "id": ""})} == theirs


def test_a_spout_is_activated_first_and_gets_its_ids_back_as_they_were(on_either):
    _, messages = heard(on_either, "source")
    assert messages[0] == {"command": "activate", "id": ""}
    acked = [it["id"] for it in messages if type(it) is dict and it["command"] == "ack"]
    assert sorted(map(repr, acked)) == sorted(map(repr, SPOUT_IDS))
    assert {"command": "fail", "id": "doomed"} in messages
