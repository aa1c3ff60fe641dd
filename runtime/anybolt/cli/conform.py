"""`anybolt conform`: check a component or a client library against the protocol."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

if TYPE_CHECKING:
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
_Cases = Annotated[
    list[str] | None,
    Option("--case", metavar="NAME", help="Run only this case, section or rule. Repeatable."),
]
_Dialects = Annotated[
    list[Dialect] | None,
    Option("--dialect", metavar="NAME", help="json, msgpack or batch. Repeatable."),
]
_Transports = Annotated[
    list[Transport] | None, Option("--transport", metavar="NAME", help="stdio or zmq. Repeatable.")
]
_Profile = Annotated[Profile, Option(help="`storm` checks only what Apache Storm needs.")]
_CaseSet = Annotated[int | None, Option(metavar="N", help="Leave out cases newer than this set.")]
_Known = Annotated[Path | None, Option(metavar="FILE", help="Cases that are expected to fail.")]
_Timeout = Annotated[
    float, Option(min=0.1, max=3600, metavar="SECS", help="How long to wait for what is owed.")
]
_Jobs = Annotated[int, Option(min=1, max=64, metavar="N", help="Cases to run at once.")]
_Json = Annotated[Path | None, Option("--json", metavar="FILE", help="Write a JSON report.")]
_Junit = Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")]
_Html = Annotated[Path | None, Option(metavar="FILE", help="Write an HTML matrix.")]
_Verbose = Annotated[bool, Option("--verbose", help="Show the transcript of every case.")]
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

_TIMEOUT, _JOBS = 10.0, 8
# Options that say what is under test, and so belong in the command that reruns a case.
_DESCRIBING = {
    "manifest": "--manifest",
    "sample": "--tuple",
    "fields": "--fields",
    "source": "--source",
    "stream": "--stream",
    "outputs": "--output",
    "conf": "--conf",
}


def register(app: typer.Typer) -> None:
    conform = typer.Typer(
        help="Check a component or a client library against the protocol.",
        no_args_is_help=True,
        rich_markup_mode=None,
    )
    for command in (bolt, spout, client, matrix):
        conform.command(no_args_is_help=True)(command)
    conform.command()(cases)
    app.add_typer(conform, name="conform")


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
    cases: _Cases = None,
    dialects: _Dialects = None,
    transports: _Transports = None,
    profile: _Profile = Profile.anybolt,
    case_set: _CaseSet = None,
    known_failures: _Known = None,
    timeout: _Timeout = _TIMEOUT,
    jobs: _Jobs = _JOBS,
    json: _Json = None,
    junit: _Junit = None,
    html: _Html = None,
    verbose: _Verbose = False,
) -> None:
    """Check an existing bolt, from outside."""
    _conform("bolt", locals())


def spout(
    command: _Command,
    outputs: _Outputs = None,
    conf: _Conf = None,
    offer: _Offer = False,
    cases: _Cases = None,
    dialects: _Dialects = None,
    transports: _Transports = None,
    profile: _Profile = Profile.anybolt,
    case_set: _CaseSet = None,
    known_failures: _Known = None,
    timeout: _Timeout = _TIMEOUT,
    jobs: _Jobs = _JOBS,
    json: _Json = None,
    junit: _Junit = None,
    html: _Html = None,
    verbose: _Verbose = False,
) -> None:
    """Check an existing spout, from outside. It really runs, and hears acks and fails."""
    _conform("spout", locals())


def client(
    command: _Command,
    manifest: Annotated[
        Path | None, Option(metavar="FILE", help="What the library supports, in TOML.")
    ] = None,
    cases: _Cases = None,
    dialects: _Dialects = None,
    transports: _Transports = None,
    profile: _Profile = Profile.anybolt,
    case_set: _CaseSet = None,
    known_failures: _Known = None,
    timeout: _Timeout = _TIMEOUT,
    jobs: _Jobs = _JOBS,
    json: _Json = None,
    junit: _Junit = None,
    html: _Html = None,
    verbose: _Verbose = False,
) -> None:
    """Check a client library, through its test program."""
    _conform("client", locals())


def matrix(
    reports: Annotated[list[Path], typer.Argument(metavar="REPORT.json...")],
    html: Annotated[Path, Option(metavar="FILE", help="The page to write.")],
) -> None:
    """Join JSON reports into one HTML matrix."""
    from anybolt_spec.reports.matrix import to_html
    from anybolt_spec.results import read_report
    from anybolt_spec.session import write

    with _usage_errors():
        write(html, to_html([read_report(path) for path in reports]))


def cases(profile: _Profile = Profile.anybolt) -> None:
    """List the cases, with their rules and what they need."""
    from anybolt_spec.cases import CASES
    from anybolt_spec.plan import is_storms

    width = max(map(len, CASES))
    for case in CASES.values():
        if profile != Profile.storm or is_storms(case):
            needs = ", ".join(sorted(case.needs))
            typer.echo(f"{case.name:{width}}  {case.rule}  {case.title} ({needs})")


@contextmanager
def _usage_errors() -> Iterator[None]:
    from anybolt_spec.errors import UsageError

    try:
        yield
    except UsageError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from None


def _conform(kind: str, given: dict[str, Any]) -> None:
    from anybolt.bundled import client_directory
    from anybolt_spec.cases import CASE_SET
    from anybolt_spec.errors import UsageError
    from anybolt_spec.plan import Selection
    from anybolt_spec.session import Options, conform
    from anybolt_spec.subject import Subject

    dialects = [each.value for each in given["dialects"] or []]
    transports = [each.value for each in given["transports"] or []]
    case_set = CASE_SET if given["case_set"] is None else given["case_set"]
    selection = Selection(
        given["cases"] or [], dialects, transports, given["profile"].value, case_set
    )
    settings = ("timeout", "jobs", "known_failures", "json", "junit", "html", "verbose")
    options = Options(_invocation(kind, given), selection, *(given[name] for name in settings))
    command = given["command"]
    path = f"{os.environ.get('PATH', os.defpath)}{os.pathsep}{client_directory('shell')}"
    with _usage_errors():
        if not shutil.which(command[0]):
            raise UsageError(f"{command[0]} is not a program that can be run")
        if given.get("offer") and selection.profile == Profile.storm:
            raise UsageError("Storm makes no offer, so --offer does not go with --profile storm")
        manifest = _manifest(kind, given, dialects, transports)
        component = None if kind == "client" else _component(given)
        passed = conform(Subject(command, manifest, component, {"PATH": path}), options)
    raise typer.Exit(0 if passed else 1)


def _invocation(kind: str, given: dict[str, Any]) -> list[str]:
    words = ["anybolt", "conform", kind]
    for name, flag in _DESCRIBING.items():
        values = given.get(name)
        for value in values if isinstance(values, list) else [values]:
            words += [] if value is None else [flag, str(value)]
    words += ["--offer"] if given.get("offer") else []
    return words + ([] if given["timeout"] == _TIMEOUT else ["--timeout", f"{given['timeout']:g}"])


def _manifest(
    kind: str, given: dict[str, Any], dialects: list[str], transports: list[str]
) -> "Manifest":
    from anybolt_spec.subject import make_manifest, read_manifest

    if given.get("manifest"):
        return read_manifest(given["manifest"])
    files = [Path(word).name for word in given["command"] if os.path.isfile(word)]
    settings = {
        "name": files[-1] if files else given["command"][0],
        "roles": ["bolt", "spout"] if kind == "client" else [kind],
        "dialects": dialects or ["json"],
        "transports": transports or ["stdio"],
        "features": ["offer"] if given.get("offer") else [],
    }
    return make_manifest(settings, "the options")


def _component(given: dict[str, Any]) -> "Component":
    from anybolt_bridge.values import check_json
    from anybolt_spec.errors import UsageError
    from anybolt_spec.subject import Component

    def parsed(text: str, what: str) -> Any:
        try:
            value = json.loads(text)
            check_json([value], -1)
            json.dumps(value, ensure_ascii=False).encode()
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{what} is not JSON that can be sent: {error}") from None
        return value

    def names(text: str) -> list[str]:
        return [name.strip() for name in text.split(",")] if text else []

    sample = parsed(given.get("sample", "[]"), "--tuple")
    if not isinstance(sample, list):
        raise UsageError("""--tuple must be a JSON list of values, such as '["a b"]'""")
    fields = names(given.get("fields") or "") or [f"field{n}" for n in range(1, len(sample) + 1)]
    if len(fields) != len(sample):
        raise UsageError(f"--fields names {len(fields)}, but --tuple has {len(sample)} values")
    outputs = {
        stream or "default": names(listed)
        for stream, _, listed in (text.rpartition("=") for text in given["outputs"] or [])
    }
    conf = {
        key: parsed(value, f"the value of --conf {key} (text needs its double quotes)")
        for key, _, value in (text.partition("=") for text in given["conf"] or [])
    }
    origin = given.get("source") or "source", given.get("stream") or "default"
    return Component(sample, fields, *origin, outputs or None, conf)
