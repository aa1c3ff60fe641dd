"""Runs a shell component on a whole script of input, and checks its output against the schemas."""

import json
import os
import subprocess
import textwrap
from functools import partial

import scripted_host
from scripted_host import framed
from spec.vectors import CLASSIC, named, validator
from support import REPO

CLIENT = REPO / "clients" / "shell"
BASH = os.environ.get("ANYBOLT_TEST_BASH", "bash")
SYNC = {"command": "sync"}

data = partial(scripted_host.data, comp="lines")


def command(name, tuple_id="", **keys):
    return {"command": name, "id": tuple_id, **keys}


def environment(locale="C.UTF-8", **more):
    return {**os.environ, "PATH": f"{os.environ['PATH']}:{CLIENT}", "LC_ALL": locale, **more}


class Session:
    """What a component did. `sent` is all after its pid and its answer to `start`."""

    def __init__(self, result, accepted):
        self.status = result.returncode
        self.stderr = result.stderr.decode(errors="replace")
        *frames, rest = result.stdout.decode().split("\nend\n")
        assert rest == "" and frames, self.stderr
        self.pid, *self.sent = map(json.loads, frames)
        validator("handshake").validate(self.pid)
        assert ("anybolt" in self.pid) == accepted
        for message in self.sent:
            validator("classic-client").validate(message)
        if accepted and self.status == 0:
            self.sent.remove(SYNC)

    def all(self, name):
        return [message for message in self.sent if message["command"] == name]

    @property
    def commands(self):
        return [message["command"] for message in self.sent]

    @property
    def tuples(self):
        return [emit["tuple"] for emit in self.all("emit")]

    @property
    def verdicts(self):
        """By id, "ack" or the reason for the fail."""
        settled = [message for message in self.sent if message["command"] in ("ack", "fail")]
        verdicts = {each["id"]: each.get("reason", each["command"]) for each in settled}
        assert len(verdicts) == len(settled), "a tuple was settled twice"
        return verdicts


def handshake(folder, role="bolt", offer=True, streams=None, inputs=None, conf=None, **offered):
    example = named(CLASSIC, "handshake with an offer").message
    context = {**example["context"], "stream->outputfields": streams or {"default": ["word"]}}
    if inputs:
        context["source->stream->fields"] = inputs
    message = {"pidDir": str(folder), "conf": conf or example["conf"], "context": context}
    if offer:
        message["anybolt"] = {**example["anybolt"], "role": role, **offered}
    return message


def write_script(folder, body, strict=True):
    script = folder / "component.sh"
    options = "set -euo pipefail" if strict else ""
    script.write_text(f"{options}\nsource anybolt.sh\n{textwrap.dedent(body).strip()}\n")
    return script


def run(folder, body, messages, *, strict=True, status=0, env=None, restore=(), **options):
    """Send the handshake, `messages` and the end of the input, and return the session."""
    greeting = options.pop("greeting", None) or handshake(folder, **options)
    accepted = "anybolt" in greeting
    start = [*restore, {"command": "start"}] if accepted else []
    result = subprocess.run(
        [BASH, write_script(folder, body, strict)],
        input=b"".join(map(framed, [greeting, *start, *messages])),
        capture_output=True,
        cwd=folder,
        env=env or environment(),
        timeout=150,
    )
    assert result.returncode == status, result.stderr.decode(errors="replace")
    return Session(result, accepted)
