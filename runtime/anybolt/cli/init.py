"""`anybolt init`."""

import json
import os
import re
import shlex
import shutil
import subprocess
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from anybolt.bundled import client_directory
from anybolt.cli._shared import app, fail, refuse


class Language(StrEnum):
    PYTHON = "python"
    NODE = "node"
    GO = "go"
    SHELL = "shell"


_TEMPLATES = Path(__file__).resolve().parents[1] / "templates"
_RUNNERS = {
    Language.PYTHON: ("python: words.py:{}", "py"),
    Language.NODE: ("node: words.js:{}", "js"),
    Language.GO: ("go: words.go:{}", "go"),
    Language.SHELL: ("command: bash {}.sh", "sh"),
}
_NODE_CLIENT = "vendor/anybolt-client"
_GO_CLIENT = "third_party/anybolt"  # Go has rules of its own for a folder called vendor
_IGNORED = "*.dead.jsonl\n.pytest_cache/\n__pycache__/\n"


@app.command()
def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Made if it does not exist.")],
    lang: Annotated[Language, typer.Option(help="The bolts' language.")] = Language.PYTHON,
) -> None:
    """Write a small project that runs at once and has a test. No file is overwritten."""
    files = _project(_name_for(directory), lang)
    if os.path.lexists(directory / ".gitignore"):  # a new repository often has one already
        del files[".gitignore"]
    if taken := [name for name in files if os.path.lexists(directory / name)]:
        refuse(f"error: {directory} already has {', '.join(taken[:5])}. Nothing was written.")
    try:
        for name, content in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            with open(directory / name, "xb") as file:
                file.write(content)
    except OSError as error:
        fail(f"error: cannot write {error.filename}: {error.strerror}.")
    if lang is Language.NODE:
        quiet = "--no-audit --no-fund --loglevel=error"
        _finish(directory, "npm install", quiet, "Node 20")
    elif lang is Language.GO:
        _finish(directory, "go mod tidy", "", "Go 1.23")
    steps = [
        *([] if directory.samefile(".") else [f"cd {shlex.quote(str(directory))}"]),
        "anybolt run topology.yaml",
        "pytest" if find_spec("pytest") else "pytest  # install it beside anybolt first",
    ]
    typer.echo("\n  ".join([f"Wrote a word count in {lang} to {directory}. Try it:\n", *steps]))


def _name_for(directory: Path) -> str:
    """A name that suits a topology, an npm package and a Go module."""
    folder = os.path.basename(os.path.abspath(directory))
    return re.sub(r"[^a-z0-9_]+", "-", folder.lower()).strip("-_")[:60] or "wordcount"


def _project(name: str, lang: Language) -> dict[str, bytes]:
    from anybolt.topology.schema import topology_schema

    runner, suffix = _RUNNERS[lang]
    topology = (_TEMPLATES / "topology.yaml.in").read_text()
    bolts = {bolt.upper(): runner.format(bolt) for bolt in ("split", "count")}
    for mark, text in {"NAME": json.dumps(name), **bolts}.items():
        topology = topology.replace(f"@{mark}@", text)
    copied = [_TEMPLATES / "input.txt", _TEMPLATES / "test_topology.py"]
    copied += sorted((_TEMPLATES / lang).glob(f"*.{suffix}"))
    files = {path.name: path.read_bytes() for path in copied} | {
        "topology.yaml": topology.encode(),
        "topology.schema.json": _as_json(topology_schema()),
        ".gitignore": _IGNORED.encode(),
    }
    if lang is Language.NODE:
        client = client_directory("node")
        for path in [client / "package.json", *(client / "lib").iterdir()]:
            files[f"{_NODE_CLIENT}/{path.relative_to(client)}"] = path.read_bytes()
        needs = {"anybolt-client": f"file:{_NODE_CLIENT}"}
        files["package.json"] = _as_json({"name": name, "private": True, "dependencies": needs})
        files[".gitignore"] += b"node_modules/\n"
    elif lang is Language.GO:
        files |= _go_module(name)
    return files


def _go_module(name: str) -> dict[str, bytes]:
    client = client_directory("go")
    sources = [it for it in client.rglob("*.go") if not it.name.endswith("_test.go")]
    files = {
        f"{_GO_CLIENT}/{path.relative_to(client)}": path.read_bytes()
        for path in [client / "go.mod", client / "go.sum", *sources]
    }
    # With the suffix, no folder's name can clash with the client's, or with a package of Go's own.
    module = f"module {name}-topology\n\ngo 1.23\n\nreplace anybolt => ./{_GO_CLIENT}\n"
    return files | {"go.mod": module.encode(), "go.sum": files[f"{_GO_CLIENT}/go.sum"]}


def _as_json(value: object) -> bytes:
    return f"{json.dumps(value, indent=2)}\n".encode()


def _finish(directory: Path, command: str, options: str, toolchain: str) -> None:
    """Has the language's own tool fetch what the client needs."""
    remedy = f"The project is written: run `{command}` in {directory} to finish it."
    tool, *arguments = f"{command} {options}".split()
    if not (path := shutil.which(tool)):
        fail(f"error: {tool} was not found. Install {toolchain} or later. {remedy}")
    result = subprocess.run([path, *arguments], cwd=directory, stdin=subprocess.DEVNULL)
    if result.returncode:
        fail(f"error: `{command}` ended with status {result.returncode}. {remedy}")
