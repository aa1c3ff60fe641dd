"""The scripted host, for a Python function that is given as source."""

import os
import sys
import textwrap

from scripted_host import ScriptedHost

PRELUDE = """
import asyncio, os, time

def gate(name="gate"):
    while not os.path.exists(name):
        time.sleep(0.005)

async def async_gate(name="gate"):
    while not os.path.exists(name):
        await asyncio.sleep(0.005)
"""


class FunctionHost(ScriptedHost):
    """`state` is what is stored, or None for a topology with no `state:`."""

    def __init__(
        self, folder, source, dialect, fields=("x",), out=("y",), by=(), state=None, conf=(), **more
    ):
        (folder / "bolt.py").write_text(PRELUDE + textwrap.dedent(source))
        env = (
            os.environ
            | {"ANYBOLT_STDIO": "1"}
            | ({"ANYBOLT_DIALECT": "msgpack"} if dialect == "msgpack" else {})
        )
        command = [sys.executable, "-P", "-m", "anybolt_client", "bolt.py:it"]
        super().__init__(folder, command, dialect, env=env, tasks=more.pop("tasks", [3]))
        self.context = {
            "stream->outputfields": {"default": out} if out else {},
            "source->stream->fields": {"up": {"default": fields, "unread": ["other"]}},
            "source->stream->grouping": {"up": {"default": {"type": "SHUFFLE"}}},
        }
        settings = {"keys": {"up": {"default": by}} if by else {}, **more}
        self.conf = dict(conf) | ({} if dialect == "storm" else {"anybolt.function": settings})
        self.stored = state
        self.launch()

    def start(self):
        has_state = self.stored is not None
        self.greet(self.context, self.conf, state=has_state, steps=has_state)
        if self.dialect != "storm":
            self.restore_and_start(self.stored or ())
        return self

    def refusal(self):
        """What it says as it ends the run."""
        try:
            self.start()
        except EOFError:
            assert self.status() == 78, self.stderr
            return self.stderr
        raise AssertionError("it started")

    def send(self, *rows, wait=True, **options):
        """A row is a tuple, or one value. Wait until each has its verdict."""
        self.send_rows([it if type(it) is tuple else [it] for it in rows], wait=False, **options)
        if wait:
            self.finish()
        return self

    def finish(self):
        self.until(lambda: len(self.acked) + len(self.fails) == self.sent)
        self.settle()

    def open_gate(self, name="gate"):
        (self.folder / name).touch()

    @property
    def rows(self):
        return [row.values for row in self.emits]

    @property
    def values(self):
        return [value for (value,) in self.rows]

    @property
    def kinds(self):
        return {serial: fail["kind"] for serial, fail in self.fails.items()}
