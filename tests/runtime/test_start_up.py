"""What keeps a run's start short, and what must hold in spite of it."""

import subprocess
import sys
from contextlib import closing

import pytest

import anybolt
from anybolt.cli import main
from anybolt.state.store import locked
from anybolt.worker.site import Site
from runtime.project import is_running

RELAY = """
    class Relay(Bolt):
        def process(self, tup):
            self.emit(tup.values)
    Relay().run()
"""
# The command, which prints the modules that it has at each start of a process, and at its exit.
TELLING_IMPORTS = """
import atexit, sys
sys.addaudithook(lambda event, _: event == "subprocess.Popen" and print(*sys.modules))
atexit.register(lambda: print(*sys.modules))
from anybolt.cli import main
main()
"""
SELDOM_NEEDED = {"aiohttp", "asyncio", "pyarrow", "pydantic", "rich", "structlog", "typer", "zmq"}


def test_connectors_start_before_the_engine_loads_and_a_plain_run_loads_little(project):
    project.topology["state"] = "state"
    project.lines(3)
    project.bolt("relay", RELAY, fields=["line"], stateless=True)
    project.sink()
    command = [sys.executable, "-c", TELLING_IMPORTS, "run", project.save(), "--fresh"]
    lines = subprocess.check_output(command, text=True).splitlines()
    *starts, at_exit = [set(line.split()) for line in lines]
    assert project.output() == ["0", "1", "2"]
    # The guardian and both connectors, once each. Then the user's bolt.
    assert ["numpy" in modules for modules in starts] == [False, False, False, True]
    assert not at_exit & {*SELDOM_NEEDED, "anybolt.topology.flux", "anybolt_spec"}


def test_a_refused_run_has_run_no_code_of_the_users_and_written_nothing(project):
    project.topology["state"] = "state"
    project.lines(3)
    project.bolt("relay", "open('began', 'w')", fields=["line"])
    project.sink()
    with locked(project.folder / "state"):
        assert "another run is using the state" in project.run(status=1)
    assert not (project.folder / "began").exists() and not (project.folder / "out").exists()


def test_processes_that_no_worker_took_end_with_the_site(project):
    project.lines(3)
    project.bolt("shown", use="log", parallelism=2)
    topology = anybolt.load_topology(project.save())
    with closing(Site()) as site:
        site.head_start.give(topology)
        pids = [started.child.pid for it in site.head_start._waiting.values() for started in it]
        assert len(pids) == 3 and all(map(is_running, pids))
    assert not any(map(is_running, pids)) and not site.scratch.exists()


def test_a_bolt_loads_no_other_kind_of_component():
    code = "import sys; from anybolt_client import Bolt; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    others = {f"anybolt_client.{name}" for name in ("durable", "sink", "spout", "windows")}
    assert not loaded & {*others, *SELDOM_NEEDED, "dataclasses", "inspect", "msgspec", "numpy"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run"], "required: FILE"),
        (["run", "t.yaml", "--until-idle", "-1"], "'-1' is not a number of seconds"),
        (["run", "t.yaml", "--until-idle=nan"], "'nan' is not a number of seconds"),
        (["run", "t.yaml", "--log-format", "xml"], "invalid choice"),
        (["--", "run", "t.yaml", "--fres"], "unrecognized arguments: --fres"),
    ],
)
def test_bad_usage_is_refused_with_its_cause(arguments, cause, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["anybolt", *arguments])
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    with pytest.raises(SystemExit) as end:
        main()
    assert end.value.code == 2 and cause in capsys.readouterr().err
