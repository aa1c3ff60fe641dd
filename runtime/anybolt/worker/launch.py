"""Starting a component's process, with its command line and environment."""

import os
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from anybolt.bundled import client_directory
from anybolt.topology.model import PYTHON_RUNNER, Component, Topology
from anybolt.topology.registry import connector
from anybolt.topology.secrets import withheld
from anybolt.topology.traits import Traits
from anybolt_bridge.child import Child
from anybolt_bridge.guardian import Guardian
from anybolt_bridge.stdio import StdioChannel

# A folder that lasts as long as the run. All its connectors on one machine share it.
RUN_SCRATCH = "ANYBOLT_RUN_SCRATCH"

_CLIENT_PACKAGES = ("anybolt_client", "anybolt_bridge")
# If anybolt itself runs as a component, these are about its own wire.
_WIRE_VARIABLES = ("ANYBOLT_ENDPOINT", "ANYBOLT_KEY_FILE", "ANYBOLT_DIALECT", "ANYBOLT_STDIO")


@dataclass(frozen=True)
class Launch:
    command: tuple[str, ...]
    cwd: str
    env: dict[str, str]
    uses_stdio: bool = False
    irreplaceable: str | None = None
    starts_over: bool = False  # a connector with a finite input, which a new process may repeat
    go_package: Path | None = None  # its binary goes before `command`


class Started(NamedTuple):
    child: Child
    stdio: StdioChannel | None  # unless it connects to an endpoint


def launch_for(topology: Topology, component: Component, scratch: Path) -> Launch:
    traits = Traits(topology, component)
    cwd = traits.directory
    hidden = (*withheld(topology.secrets, component.name), *_WIRE_VARIABLES, RUN_SCRATCH)
    env = {name: value for name, value in os.environ.items() if name not in hidden} | component.env
    offer_clients(env, scratch if component.python and component.interpreter else None)
    if component.dialect == "msgpack":
        env["ANYBOLT_DIALECT"] = "msgpack"
    if component.use:
        spec = connector(component.use)  # it raises on a cluster's node that lacks the package
        env[RUN_SCRATCH] = os.environ.get(RUN_SCRATCH, str(scratch))
        if spec.uses_numpy:  # OpenBLAS would start a busy thread for each core
            env.setdefault("OPENBLAS_NUM_THREADS", "1")
        # -P keeps the user's files from shadowing the modules that a built-in imports.
        command = (sys.executable, "-P", "-m", spec.modules[component.role])
        return Launch(
            command,
            cwd,
            env,
            traits.uses_stdio,
            traits.irreplaceable(),
            starts_over=traits.may_start_over and traits.is_finite,
        )
    if component.python:
        words = component.arguments(PYTHON_RUNNER)
        return Launch((component.interpreter or sys.executable, *words), cwd, env)
    if component.node:
        words = component.arguments([str(client_directory("node") / "lib" / "main.js")])
        return Launch((component.interpreter or "node", *words), cwd, env)
    if component.go:
        program = component.go_program()
        return Launch(program.arguments, cwd, env, go_package=Path(cwd, program.package).resolve())
    return Launch(component.command or (), cwd, env)


def start_process(
    launch: Launch, command: tuple[str, ...], guardian: Guardian, endpoint: str | None = None
) -> Started:
    """Raises OSError or ValueError."""
    env = launch.env | ({"ANYBOLT_ENDPOINT": endpoint} if endpoint else {"ANYBOLT_STDIO": "1"})
    stdio, lent = None if endpoint else StdioChannel(), []
    try:
        if launch.uses_stdio:
            sys.stdout.flush()
            lent = [os.dup(0), os.dup(1)]
            env["ANYBOLT_STDIN_FD"], env["ANYBOLT_STDOUT_FD"] = map(str, lent)
        child = Child(
            command, cwd=launch.cwd, env=env, stdio=stdio, guardian=guardian, pass_fds=lent
        )
    except BaseException:
        if stdio:
            stdio.close()
        raise
    finally:
        for fd in lent:
            os.close(fd)
    return Started(child, stdio)


def offer_clients(env: dict[str, str], scratch: Path | None) -> None:
    """Let a process find our shell client and, given a folder to put it in, our Python client."""
    _append_path(env, "PATH", client_directory("shell"))
    if scratch:
        _append_path(env, "PYTHONPATH", _client_alone(scratch))


def _append_path(env: dict[str, str], name: str, directory: Path) -> None:
    env[name] = os.pathsep.join(filter(None, [env.get(name), str(directory)]))


def _client_alone(scratch: Path) -> Path:
    """A folder with our client and none of the other packages of this environment."""
    folder = scratch / "python"
    if not folder.exists():
        folder.mkdir()
        for package in _CLIENT_PACKAGES:
            spec = find_spec(package)
            assert spec and spec.origin
            (folder / package).symlink_to(Path(spec.origin).parent)
    return folder
