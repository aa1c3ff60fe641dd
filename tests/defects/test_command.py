"""The `anybolt conform` command that a run prints."""

import json
import os
import re
import subprocess
import sys

from defects.table import DEFECTS, install, write_client
from support import read_jsonl

RECORDER = """
    offered = raw.handshake()
    for tup in raw.tuples(greet=False):
        streams = {key: it for key, it in offered["context"].items() if key.endswith("fields")}
        conf = {key: it for key, it in offered["conf"].items() if key.startswith("my.")}
        env = {key: it for key, it in os.environ.items() if key.startswith("MY_")}
        sent = [tup["comp"], tup["stream"], tup["tuple"]]
        record("heard", [offered["context"]["componentid"], streams, conf, env, sys.argv[1:], sent])
        print("debugging")
        raw.ack(tup)
"""


def command_in(log):
    (command,) = re.findall(r"against the protocol, .*run:\n(.*)", log)
    return command


def paste(command, *options, **env):
    """Run it as a shell would, from somewhere else."""
    command = command.replace(" -- ", f" {' '.join(options)} -- ", 1)
    shell = ["bash", "-c", command]
    return subprocess.run(shell, cwd="/", env=os.environ | env, capture_output=True, text=True)


def test_it_fails_on_the_rule_and_passes_once_the_client_is_mended(project):
    install(project, "bolt", DEFECTS["does not escape a quote in log text"])
    command = command_in(project.run())
    broken = paste(command)
    assert broken.returncode == 1 and "F1: " in broken.stdout
    write_client(project.folder, "bolt")
    mended = paste(command)
    assert mended.returncode == 0, mended.stdout + mended.stderr


def test_it_says_that_a_bolt_is_coordinated(project):
    install(project, "bolt", DEFECTS["does not escape a quote in log text"])
    project.topology["bolts"]["subject"]["coordinated"] = True
    assert " --coordinated " in command_in(project.run())


def test_it_gives_the_component_all_that_the_run_did_and_shows_no_secret(project, monkeypatch):
    monkeypatch.setenv("API_KEY", 'from "the" $shell')
    awkward = "it's $(touch pwned) `x` ${HOME} \\ é\n\x1b"
    source = f"""
        class Source(Spout):
            def next_tuple(self):
                self.emit([{awkward!r}, os.environ["API_KEY"]], stream="odd one", tup_id=1)
                self.done()
        Source().run()
    """
    project.spout("source", source, streams={"odd one": ["a,b", "c=d"]}, env={"A": "${API_KEY}"})
    literal = awkward.replace("${", "$${")
    project.bolt(
        "price",
        RECORDER,
        inputs=[{"from": "source", "stream": "odd one"}],
        streams={"default": ["word"], "other": []},
        env={"MY_KEY": "${API_KEY}", "MY_TOKEN": "written-out-1", "MY_TEXT": literal},
        config={"my.url": "db://me:written-out-2@host", "my.login": {"password": "written-out-3"}},
    )
    project.topology["bolts"]["price"]["python"] = [
        "price_.py", literal, "--api-key", "written-out-4", "key:${API_KEY}"
    ]  # fmt: skip
    log = project.run()
    assert "written-out" not in log and "$shell" not in log
    assert "export " in log and "is not set" in paste(command_in(log)).stderr
    names = ["MY_TOKEN", "PASSWORD", "PASSWORD2", "API_KEY2"]
    secrets = {name: f"written-out-{n}" for n, name in enumerate(names, 1)}
    checked = paste(command_in(log), "--case", "bolt/settles", "--verbose", **secrets)
    assert "debugging" in checked.stdout, checked.stderr
    assert "written-out" not in checked.stdout and "$shell" not in checked.stdout
    in_the_run, by_the_kit, *_ = read_jsonl(project.folder / "heard")
    assert by_the_kit == in_the_run
    assert awkward in in_the_run[4] and not (project.folder / "pwned").exists()


def test_a_function_gets_its_options_its_dialect_and_a_tuple_of_bytes(project):
    source = """
        class Source(Spout):
            def next_tuple(self):
                self.emit([b"\\xff"], tup_id=1)
                self.done()
        Source().run()
    """
    project.spout("source", source, fields=["blob"])
    (project.folder / "twice.py").write_text(
        "import os, time\n"
        "def twice(blob, times):\n"
        "    assert (blob, times) == (b'\\xff', 2)\n"
        "    if not os.path.exists('broke'):\n"
        "        open('broke', 'w')\n"
        "        for fd in map(int, os.listdir('/dev/fd')):  # one of them carries the protocol\n"
        "            try: os.write(fd, b'debugging')\n"
        "            except OSError: pass\n"
    )
    keys = {"python": "twice.py:twice", "with": {"times": 2}, "interpreter": sys.executable}
    project.bolt("twice", **keys)
    command = command_in(project.run(status=None))
    assert "--dialect batch" in command
    checked = paste(command, "--case", "bolt/settles")
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_it_is_printed_once_through_restarts_in_several_workers(project):
    install(project, "bolt", DEFECTS["misspells a key"])
    project.configure(workers=2, max_retries=1)
    subject = project.topology["bolts"]["subject"]
    subject |= {"parallelism": 2, "inputs": [{"from": "lines", "grouping": "all"}]}
    lines = list(map(json.loads, project.run("--log-format", "json", status=1).splitlines()))
    assert len({it["task"] for it in lines if "restarting" in it["event"]}) == 2
    (line,) = [it for it in lines if " conform bolt " in it["event"]]
    assert set(line) == {"component", "task", "event", "level", "timestamp", "topology"}
