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
    SHELL = "shell"


_TEMPLATES = Path(__file__).resolve().parents[1] / "templates"
_RUNNERS = {
    Language.PYTHON: ("python: words.py:{}", "py"),
    Language.NODE: ("node: words.js:{}", "js"),
    Language.SHELL: ("command: bash {}.sh", "sh"),
}
_NODE_CLIENT = "vendor/anybolt-client"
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
        _install_node_client(directory)
    steps = [
        *([] if directory.samefile(".") else [f"cd {shlex.quote(str(directory))}"]),
        "anybolt run topology.yaml",
        "pytest" if find_spec("pytest") else "pytest  # install it beside anybolt first",
    ]
    typer.echo("\n  ".join([f"Wrote a word count in {lang} to {directory}. Try it:\n", *steps]))


def _name_for(directory: Path) -> str:
    """A name that suits both a topology and an npm package."""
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
    return files


def _as_json(value: object) -> bytes:
    return f"{json.dumps(value, indent=2)}\n".encode()


def _install_node_client(directory: Path) -> None:
    remedy = f"The project is written: run `npm install` in {directory} to finish it."
    if not (npm := shutil.which("npm")):
        fail(f"error: npm was not found. Install Node 20 or later. {remedy}")
    command = [npm, "install", "--no-audit", "--no-fund", "--loglevel=error"]
    if status := subprocess.run(command, cwd=directory, stdin=subprocess.DEVNULL).returncode:
        fail(f"error: `npm install` ended with status {status}. {remedy}")
