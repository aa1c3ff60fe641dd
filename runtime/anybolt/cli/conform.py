"""`anybolt conform`: check a component or a client library against the protocol."""

import json
import os
import re
import shutil
from dataclasses import dataclass
from enum import StrEnum
from inspect import Signature, signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from anybolt.cli._shared import app

if TYPE_CHECKING:
    from anybolt_spec.plan import Selection
    from anybolt_spec.subject import Component, Manifest


class Profile(StrEnum):
    anybolt = "anybolt"
    storm = "storm"


class Dialect(StrEnum):
    json = "json"
    msgpack = "msgpack"
    batch = "batch"


class Transport(StrEnum):
    stdio = "stdio"
    zmq = "zmq"


_Command = Annotated[
    list[str], typer.Argument(metavar="COMMAND", help="What to run. Put it after `--`.")
]
_Profile = Annotated[Profile, Option(help="`storm` checks only what Apache Storm needs.")]
_Outputs = Annotated[
    list[str] | None,
    Option("--output", metavar="[STREAM=]A,B", help="A stream's fields. Repeatable."),
]
_Conf = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUE", help="For the handshake's `conf`. VALUE is JSON. Repeatable."),
]
_Offer = Annotated[
    bool, Option("--offer", help="Offer anybolt's extensions, such as state, in json and msgpack.")
]
_Name = Annotated[str | None, Option("--name", metavar="NAME", help="The component's own name.")]
_Cwd = Annotated[str | None, Option(metavar="FOLDER", help="Where to run the command.")]
_Env = Annotated[
    list[str] | None, Option(metavar="NAME=VALUE", help="For its environment. Repeatable.")
]
_Secrets = Annotated[
    list[str] | None,
    Option(
        "--secret",
        metavar="NAME",
        help="Put this variable in for ${NAME}, and hide its value in reports. Repeatable.",
    ),
]

_TIMEOUT = 10.0
# Options that say what is under test, and so belong in the command that reruns a case.
_DESCRIBING = {
    "manifest": "--manifest",
    "sample": "--tuple",
    "fields": "--fields",
    "source": "--source",
    "stream": "--stream",
    "outputs": "--output",
    "conf": "--conf",
    "name": "--name",
    "cwd": "--cwd",
    "env": "--env",
    "secrets": "--secret",
}
# Flags that stand for a feature of a manifest.
_FEATURES = {"offer": "offer", "coordinated": "coordination"}

group = typer.Typer(
    help="Check a component or a client library against the protocol.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.add_typer(group, name="conform")


@dataclass
class _SharedOptions:
    """Which cases to run and how to report them, for `bolt`, `spout` and `client` alike."""

    cases: Annotated[
        list[str] | None,
        Option("--case", metavar="NAME", help="Run only this case, section or rule. Repeatable."),
    ] = None
    dialects: Annotated[
        list[Dialect] | None,
        Option("--dialect", metavar="NAME", help="json, msgpack or batch. Repeatable."),
    ] = None
    transports: Annotated[
        list[Transport] | None,
        Option("--transport", metavar="NAME", help="stdio or zmq. Repeatable."),
    ] = None
    profile: _Profile = Profile.anybolt
    case_set: Annotated[
        int | None, Option(metavar="N", help="Leave out cases newer than this set.")
    ] = None
    known_failures: Annotated[
        Path | None, Option(metavar="FILE", help="Cases that are expected to fail.")
    ] = None
    timeout: Annotated[
        float, Option(min=0.1, max=3600, metavar="SECS", help="How long to wait for what is owed.")
    ] = _TIMEOUT
    jobs: Annotated[int, Option(min=1, max=64, metavar="N", help="Cases to run at once.")] = 8
    json: Annotated[Path | None, Option("--json", metavar="FILE", help="Write a JSON report.")] = (
        None
    )
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")] = None
    html: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML matrix.")] = None
    verbose: Annotated[bool, Option("--verbose", help="Show the transcript of every case.")] = False


def _checking_command(function: Any) -> Any:
    """Add a command whose `**shared` stands for `_SharedOptions`. Typer reads the signature."""
    *own, _ = signature(function).parameters.values()
    function.__signature__ = Signature([*own, *signature(_SharedOptions).parameters.values()])
    return group.command(no_args_is_help=True)(function)


@_checking_command
def bolt(
    command: _Command,
    sample: Annotated[
        str, Option("--tuple", metavar="JSON", help="An input that the bolt accepts, as a list.")
    ],
    fields: Annotated[str | None, Option(metavar="A,B", help="The input's field names.")] = None,
    source: Annotated[str | None, Option(metavar="NAME", help="The input's component.")] = None,
    stream: Annotated[str | None, Option(metavar="NAME", help="The input's stream.")] = None,
    outputs: _Outputs = None,
    conf: _Conf = None,
    offer: _Offer = False,
    name: _Name = None,
    cwd: _Cwd = None,
    env: _Env = None,
    secrets: _Secrets = None,
    coordinated: Annotated[
        bool, Option("--coordinated", help="The bolt takes `__finish` and `__abort`.")
    ] = False,
    **shared: Any,
) -> None:
    """Check an existing bolt, from outside."""
    _conform("bolt", locals(), _SharedOptions(**shared))


@_checking_command
def spout(
    command: _Command,
    outputs: _Outputs = None,
    conf: _Conf = None,
    offer: _Offer = False,
    name: _Name = None,
    cwd: _Cwd = None,
    env: _Env = None,
    secrets: _Secrets = None,
    **shared: Any,
) -> None:
    """Check an existing spout, from outside. It really runs, and hears acks and fails."""
    _conform("spout", locals(), _SharedOptions(**shared))


@_checking_command
def client(
    command: _Command,
    manifest: Annotated[
        Path | None, Option(metavar="FILE", help="What the library supports, in TOML.")
    ] = None,
    **shared: Any,
) -> None:
    """Check a client library, through its test program."""
    _conform("client", locals(), _SharedOptions(**shared))


@group.command(no_args_is_help=True)
def matrix(
    reports: Annotated[list[Path], typer.Argument(metavar="REPORT.json...")],
    html: Annotated[Path, Option(metavar="FILE", help="The page to write.")],
) -> None:
    """Join JSON reports into one HTML matrix."""
    from anybolt_spec.reports.matrix import to_html
    from anybolt_spec.results import read_report
    from anybolt_spec.session import write

    write(html, to_html([read_report(path) for path in reports]))


@group.command()
def cases(profile: _Profile = Profile.anybolt) -> None:
    """List the cases, with their rules and what they need."""
    from anybolt_spec.cases import CASES, OUTSIDE
    from anybolt_spec.plan import is_storms

    width = max(map(len, CASES))
    for case in CASES.values():
        if profile != Profile.storm or is_storms(case):
            needs = ", ".join(sorted(case.needs))
            part = ". In part without the program" if case.name in OUTSIDE else ""
            typer.echo(f"{case.name:{width}}  {case.rule:3} {case.title} ({needs}){part}")


def _conform(kind: str, given: dict[str, Any], shared: _SharedOptions) -> None:
    from anybolt.topology.mask import Mask
    from anybolt.topology.secrets import labels_for
    from anybolt.worker.launch import offer_clients
    from anybolt_spec.cases import CASE_SET
    from anybolt_spec.errors import UsageError
    from anybolt_spec.plan import Selection
    from anybolt_spec.session import Options, conform
    from anybolt_spec.subject import Subject

    dialects = [each.value for each in shared.dialects or []]
    transports = [each.value for each in shared.transports or []]
    case_set = CASE_SET if shared.case_set is None else shared.case_set
    selection = Selection(shared.cases or [], dialects, transports, shared.profile.value, case_set)
    settings = ("timeout", "jobs", "known_failures", "json", "junit", "html", "verbose")
    invocation = _invocation(kind, given, shared.timeout)
    secrets = _secrets(given.get("secrets") or [])
    mask = Mask(labels_for(list(secrets.items())))
    chosen = {name: getattr(shared, name) for name in settings}
    options = Options(invocation, selection, mask=mask, **chosen)
    command, cwd = _revealed([given["command"], given.get("cwd")], secrets)
    env = {it: os.environ[it] for it in ("PATH", "PYTHONPATH") if it in os.environ}
    env |= _revealed(_variables(given.get("env") or []), secrets)
    if cwd and not os.path.isdir(cwd):
        raise UsageError(f"--cwd {given['cwd']} is not a folder")
    program = os.path.join(cwd or "", command[0]) if os.sep in command[0] else command[0]
    folders = [os.path.join(cwd or "", it) for it in os.get_exec_path(env)]
    if not shutil.which(program, path=os.pathsep.join(folders)):
        raise UsageError(f"{mask(command[0])} is not a program that can be run")
    if given.get("offer") and selection.profile == Profile.storm:
        raise UsageError("Storm makes no offer, so --offer does not go with --profile storm")
    manifest = _manifest(kind, given, selection)
    is_binary = "json" not in manifest.dialects
    component = None if kind == "client" else _component(given, secrets, is_binary)
    with TemporaryDirectory(prefix="conform") as scratch:
        env.setdefault("PATH", os.defpath)
        offer_clients(env, Path(scratch) if component else None)
        passed = conform(Subject(command, manifest, component, env, cwd), options)
    raise typer.Exit(0 if passed else 1)


def _secrets(names: list[str]) -> dict[str, str]:
    from anybolt_spec.errors import UsageError

    if unset := [name for name in names if name not in os.environ]:
        raise UsageError(f"--secret names a variable that is not set. Export {', '.join(unset)}")
    return {name: os.environ[name] for name in names}


def _variables(assignments: list[str]) -> dict[str, str]:
    from anybolt_spec.errors import UsageError

    if not all(text.find("=") > 0 for text in assignments):
        raise UsageError("--env takes NAME=VALUE")
    return dict(text.split("=", 1) for text in assignments)


def _revealed(data: Any, secrets: dict[str, str]) -> Any:
    """A copy of plain data, with each of these secrets in place of its ${NAME}."""
    if isinstance(data, str):
        return re.sub(r"\$\{([^${}]+)\}", lambda found: secrets.get(found[1], found[0]), data)
    if isinstance(data, dict):
        return {_revealed(key, secrets): _revealed(item, secrets) for key, item in data.items()}
    return [_revealed(item, secrets) for item in data] if isinstance(data, list) else data


def _invocation(kind: str, given: dict[str, Any], timeout: float) -> list[str]:
    words = ["anybolt", "conform", kind]
    for name, flag in _DESCRIBING.items():
        values = given.get(name)
        for value in values if isinstance(values, list) else [values]:
            words += [] if value is None else [flag, str(value)]
    words += [f"--{flag}" for flag in _FEATURES if given.get(flag)]
    return words + ([] if timeout == _TIMEOUT else ["--timeout", f"{timeout:g}"])


def _manifest(kind: str, given: dict[str, Any], selection: "Selection") -> "Manifest":
    from anybolt_spec.subject import make_manifest, read_manifest

    if given.get("manifest"):
        return read_manifest(given["manifest"])
    files = [Path(word).name for word in given["command"] if os.path.isfile(word)]
    settings = {
        "name": files[-1] if files else given["command"][0],
        "roles": ["bolt", "spout"] if kind == "client" else [kind],
        "dialects": selection.dialects or ["json"],
        "transports": selection.transports or ["stdio"],
        "features": [feature for flag, feature in _FEATURES.items() if given.get(flag)],
    }
    return make_manifest(settings, "the options")


def _component(given: dict[str, Any], secrets: dict[str, str], is_binary: bool) -> "Component":
    from anybolt_bridge.tagged import from_tagged
    from anybolt_bridge.values import check_json
    from anybolt_spec.errors import UsageError
    from anybolt_spec.subject import Component

    def parsed(text: str, what: str, is_tagged: bool = False) -> Any:
        try:
            value = json.loads(text)
            check_json([value], -1)
            json.dumps(value, ensure_ascii=False).encode()
            return _revealed(from_tagged(value) if is_tagged else value, secrets)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{what} is not JSON that can be sent: {error}") from None

    def names(text: str) -> list[str]:
        if text.startswith('["'):
            return list(map(str, parsed(text, "a list of fields")))
        return [name.strip() for name in text.split(",")] if text else []

    sample = parsed(given.get("sample", "[]"), "--tuple", is_binary)
    if not isinstance(sample, list):
        raise UsageError("""--tuple must be a JSON list of values, such as '["a b"]'""")
    fields = names(given.get("fields") or "") or [f"field{n}" for n in range(1, len(sample) + 1)]
    if len(fields) != len(sample):
        raise UsageError(f"--fields names {len(fields)}, but --tuple has {len(sample)} values")
    outputs = {}
    for text in given["outputs"] or []:
        head, opening, rest = text.partition('["')  # names in a JSON list may hold a `=`
        stream, _, listed = head.rpartition("=")
        outputs[stream or "default"] = names(listed + opening + rest)
    conf = {
        key: parsed(value, f"the value of --conf {key} (text needs its double quotes)")
        for key, _, value in (text.partition("=") for text in given["conf"] or [])
    }
    origin = given.get("source") or "source", given.get("stream") or "default"
    return Component(
        sample, fields, *origin, outputs or None, conf, name=given["name"] or "subject"
    )
