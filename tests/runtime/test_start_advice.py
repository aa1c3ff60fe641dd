"""A component that cannot start is told why, and the advice works."""

import re
import subprocess

import pytest

from anybolt.topology.loader import load_topology
from anybolt.topology.problems import TopologyError


def write_program(project, text, name="tool"):
    (path := project.folder / name).write_bytes(text)
    path.chmod(0o755)


@pytest.mark.parametrize(
    "keys",
    [
        {"command": ["./tool"]},
        {"command": ["tool"], "env": {"PATH": "."}},
        {"script": ["./tool"], "mode": "batch"},
        {"script": "cat | ./tool", "mode": "batch"},
        {"script": "set -e; ./tool", "mode": "batch"},
    ],
)
@pytest.mark.parametrize(
    ("first_line", "message"),
    [
        (b"#!/opt/gone/python -u", "names /opt/gone/python, which does not exist"),
        (b"#!/bin/sh\r", "ends in CRLF"),
        (b"#!/bin/sh -e\r", "ends in CRLF"),
        (b"#!/usr/bin/env sh\r", "ends in CRLF"),
        (b"\xef\xbb\xbf#!/bin/sh", "byte order mark"),
    ],
)
def test_a_bad_first_line_is_named(project, keys, first_line, message):
    write_program(project, first_line + b"\ncat\n")
    project.lines(1)
    project.bolt("tool", **keys)
    with pytest.raises(TopologyError, match=message):
        load_topology(project.save())


def test_env_is_followed_to_the_interpreter(project):
    project.lines(1)
    project.bolt("tool", command=["./tool"])
    for good in (b"#!/usr/bin/env sh", b"#!/usr/bin/env -S sh -e", b"#! /usr/bin/perl -w\r"):
        write_program(project, good + b"\n")
        load_topology(project.save())
    write_program(project, b"#!/usr/bin/env gone-python\n")
    with pytest.raises(TopologyError, match="names gone-python, which is not on PATH"):
        load_topology(project.save())


def test_the_remedy_for_crlf_works(project):
    write_program(project, b"#!/bin/sh\r\ncat\r\n", "my tool")
    project.lines(1)
    project.bolt("tool", script=["./my tool"], mode="batch")
    project.sink()
    with pytest.raises(TopologyError) as refusal:
        load_topology(project.save())
    subprocess.run(re.search("perl .*", str(refusal.value))[0], shell=True, check=True)
    project.run()
    assert project.output() == ["0"]


def test_a_script_with_no_first_line_is_told_to_get_one(project):
    write_program(project, b"cat\n")
    project.lines(1)
    project.bolt("tool", command=["./tool"])
    assert "give it a #! line" in project.run(status=1)


MSGPACK_BOLT = """
    import msgpack
    messages = msgpack.Unpacker(open(0, "rb", 0))
    next(messages)["pidDir"]
    os.write(1, msgpack.packb({"pid": os.getpid()}))
    for it in messages:
        is_heartbeat = it["stream"] == "__heartbeat"
        answer = {"command": "sync"} if is_heartbeat else {"command": "ack", "id": it["id"]}
        os.write(1, msgpack.packb(answer))
"""


def test_a_client_that_chokes_on_the_handshake_is_told_of_msgpack(project):
    project.lines(1)
    project.bolt("packed", MSGPACK_BOLT)
    assert "set `dialect: msgpack`" in project.run(status=1)
    project.topology["bolts"]["packed"]["dialect"] = "msgpack"
    project.run()


def test_one_that_fails_before_it_reads_is_not(project):
    project.lines(1)
    project.bolt("broken", "import no_such_module")
    assert "dialect" not in project.run(status=1)
