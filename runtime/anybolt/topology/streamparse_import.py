"""Makes a topology file for a streamparse project, by way of its own `to_flux_dict()`."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from anybolt.topology.flux import translate_flux
from anybolt.topology.problems import Place, Report, refusal, suggest
from anybolt.topology.validation import validate
from anybolt.topology.variables import Variables, escape
from anybolt.topology.yaml_output import tidy, to_own_yaml

_RUNNER = "streamparse_run"
_NO_OUTPUTS = {"default": ["NONE_BUT_FLUX_WANTS_SOMETHING_HERE"]}


class _Environment(msgspec.Struct):
    serializer: str | None = None
    options: dict[str, Any] = {}
    log: dict[str, Any] = {}


class _Project(msgspec.Struct):
    """config.json. Hosts and passwords are not read."""

    serializer: str = "json"
    envs: dict[str, _Environment] = {}


def project_of(file: Path) -> Path:
    return file.absolute().parent.resolve().parent


def import_streamparse(
    file: Path, directory: Path, environment: str | None = None, python: str | None = None
) -> str:
    """The text of a topology file that is to stand in `directory`. Raises TopologyError."""
    place, project = Place(str(file)), project_of(file)
    if not file.is_file():
        raise refusal(place, "there is no such file. Name one in the project's topologies/.")
    environment, settings = _settings(project / "config.json", environment)
    interpreter = _interpreter(python, project, place)
    flux = _probe(interpreter, file, environment)
    level = settings.log.get("level")
    logging = {"pystorm.log.level": level.lower()} if isinstance(level, str) else {}
    flux["config"] = settings.options | logging | flux["config"]

    written, report = translate_flux(flux, Report({(): place}), project, environ=None)
    report.raise_if_any()
    source = project / "src"
    # A path inside the project still holds when the project moves.
    inside = interpreter.is_relative_to(project)
    python = os.path.relpath(interpreter, source) if inside else str(interpreter)
    for section in ("spouts", "bolts"):
        for name, entry in written[section].items():
            entry["cwd"] = os.path.relpath(source, directory)
            _set_command(entry, python, settings.serializer or "json")
            if entry["streams"] == _NO_OUTPUTS:
                del entry["streams"]
            written[section][name] = tidy(entry)
    written = {key: value for key, value in written.items() if value}
    validate(written, report, directory, Variables({}, report))
    return escape(to_own_yaml(written))


def _settings(path: Path, name: str | None) -> tuple[str, _Environment]:
    project, place = _Project(), Place(str(path))
    if path.exists():
        try:
            project = msgspec.convert(json.loads(path.read_bytes()), _Project)
        except (OSError, ValueError) as error:
            raise refusal(place, f"cannot be read: {error}.") from None
    if name is None and len(project.envs) > 1:
        raise refusal(place, f"has several environments. Pass --env. {suggest('', project.envs)}")
    if name is not None and project.envs and name not in project.envs:
        raise refusal(place, f"has no environment `{name}`. {suggest(name, project.envs)}")
    name = name or next(iter(project.envs), "")
    settings = project.envs.get(name, _Environment())
    settings.serializer = settings.serializer or project.serializer
    return name, settings


def _interpreter(given: str | None, project: Path, place: Place) -> Path:
    """Symbolic links stay as they are: a virtual environment's Python is one."""
    if given:
        if found := shutil.which(given):
            return Path(os.path.abspath(found))
        raise refusal(place, f"there is no Python at {given}.")
    runners = [project / folder / "bin" / _RUNNER for folder in (".venv", "venv")]
    if on_path := shutil.which(_RUNNER):
        runners.append(Path(on_path).resolve())
    for runner in runners:
        if runner.exists() and runner.with_name("python").exists():
            return runner.with_name("python")
    if find_spec("streamparse"):
        return Path(sys.executable)
    raise refusal(place, "streamparse was not found. Name a Python that has it with --python.")


def _probe(interpreter: Path, file: Path, environment: str) -> dict[str, Any]:
    source = Path(__file__).with_name("streamparse_probe.py").read_text()
    result = subprocess.run(
        [interpreter, "-c", source, os.path.abspath(file), file.stem, environment],
        cwd=project_of(file),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode or not result.stdout:
        message = f"could not be loaded by {interpreter}:\n{result.stderr.strip()}"
        raise refusal(Place(str(file)), message)
    flux: dict[str, Any] = json.loads(result.stdout)
    return flux


def _set_command(entry: dict[str, Any], python: str, serializer: str) -> None:
    program, script = entry["command"]
    if program != _RUNNER:
        entry["command"] = [program, script] if script else [program]
        return
    choice = [] if serializer == "json" else ["--serializer", serializer]
    entry["command"] = [python, "-m", "streamparse.run", *choice, *script.split()]
    entry["dialect"] = "msgpack" if serializer == "msgpack" else None
