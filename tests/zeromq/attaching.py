"""A project whose components the test starts by hand, as a user would."""

import contextlib
import json
import os
import subprocess
import sys

from runtime.project import CLIENT, PRELUDE, Project
from support import wait_until, write_files

LANGUAGES = ["python", "node"]
COMMANDS = {
    "python": [sys.executable, "relay.py"],
    "node": ["node", "relay.js"],
    "spout": [sys.executable, "spout.py"],
}

# The relays pass each tuple on, and record it under their NAME. They keep the tuple HOLD for ever.
RELAY_PY = """
class Relay(Bolt):
    auto_ack = False
    def initialize(self, conf, context):
        record(os.environ["NAME"] + ".task", self.task_id)
    def process(self, tup):
        record(os.environ["NAME"], tup[0])
        if tup[0] != os.environ["HOLD"]:
            self.emit(tup.values)
            self.ack(tup)
Relay().run()
"""
RELAY_JS = """
const fs = require("node:fs");
const { Bolt } = require("anybolt-client");
const { NAME, HOLD } = process.env;
const record = (name, value) => fs.appendFileSync(name, JSON.stringify(value) + "\\n");
class Relay extends Bolt {
  autoAck = false;
  initialize() { record(NAME + ".task", this.taskId); }
  process(tuple) {
    record(NAME, tuple.get(0));
    if (tuple.get(0) === HOLD) return;
    tuple.emit(tuple.values);
    tuple.ack();
  }
}
Relay.run();
"""
# It emits one at a time, goes on from the last ack, and gets no further than HOLD.
SPOUT_PY = """
class Numbers(Spout):
    def initialize(self, conf, context):
        self.next = self.state.get("next", 0)
    def next_tuple(self):
        if self.next == 20:
            self.done()
        elif self.next == self.state.get("next", 0) and str(self.next) != os.environ["HOLD"]:
            self.emit([self.next], tup_id=self.next)
            self.next += 1
    def ack(self, n):
        self.state["next"] = n + 1
        record(os.environ["NAME"], n)
Numbers().run()
"""


class Attaching(Project, contextlib.ExitStack):
    def __init__(self, folder):
        Project.__init__(self, folder)
        contextlib.ExitStack.__init__(self)
        python = PRELUDE + CLIENT
        programs = {"relay.py": python + RELAY_PY, "spout.py": python + SPOUT_PY}
        write_files(folder, programs | {"relay.js": RELAY_JS})
        self.endpoint = "ipc://seat"  # relative, since a socket's path must be short

    def relay_lines(self, count, **keys):
        self.configure(message_timeout_secs=150)  # so that no replay is owed to a time-out
        self.lines(count)
        self.bolt("relay", fields=["line"], stateless=True, **{"attach": self.endpoint} | keys)
        self.sink()

    def host(self):
        process = self.enter_context(self.started())
        self.wait_for_log("waiting for")
        return process

    def attach(self, program, name, hold="", key=None, prefix=()):
        env = os.environ | {"ANYBOLT_ENDPOINT": self.endpoint, "NAME": name, "HOLD": hold}
        with open(self.folder / f"{name}.log", "w") as log:
            process = subprocess.Popen(
                [*prefix, *COMMANDS[program]],
                cwd=self.folder,
                env=env | ({"ANYBOLT_KEY_FILE": key} if key else {}),
                stderr=log,
            )
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def stderr(self, name):
        return (self.folder / f"{name}.log").read_text()

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log)

    def wait_for_record(self, name, value):
        wait_until(lambda: value in self.records(name))

    def numbers_out(self):
        return {int(line) for line in self.output()}

    def check_strangers_are_refused(self, prefix=()):
        """The host has keys/. other/ is another pair, whose client here knows the host's key."""
        friend, other = (self.key(f"{name}/client.key") for name in ("keys", "other"))
        (self.folder / "stranger.key").write_text(json.dumps(other | {"server": friend["server"]}))
        strangers = {
            f"stranger{at}{language}": (language, key)
            for at, key in enumerate(["stranger.key", "other/client.key", None])
            for language in LANGUAGES
        }
        for name, (language, key) in strangers.items():
            assert self.attach(language, name, key=key, prefix=prefix).wait() != 0
            assert "key" in self.stderr(name).lower()
            assert self.records(name) == self.records(f"{name}.task") == []
        self.wait_for_log("whose key is not known")
        assert "has attached" not in self.log

    def key(self, name):
        return json.loads((self.folder / name).read_text())
