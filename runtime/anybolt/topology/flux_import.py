"""Writes a Flux file's topology in anybolt's own format. A variable stays a variable."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anybolt.topology.definition import ENVIRONMENT, SETTING_TYPES
from anybolt.topology.document import Scalar, is_flux, read_document
from anybolt.topology.flux import FLUX_PROPERTY, FLUX_VARIABLE, Translator
from anybolt.topology.flux_layout import Layout
from anybolt.topology.model import default_name
from anybolt.topology.problems import Keys, Place, Problem, TopologyError, refusal
from anybolt.topology.secrets import is_secret
from anybolt.topology.shapes import leaves, natural
from anybolt.topology.variables import STAND_IN, escape
from anybolt.topology.yaml_output import Typed, tidy, to_own_yaml

_SECTIONS = ("spouts", "bolts")
# A variable of the environment, or a property that Flux's --filter would fill in.
_ANY_VARIABLE = re.compile(f"{FLUX_VARIABLE.pattern}|{FLUX_PROPERTY.pattern}")
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_PART_OF_A_NUMBER = re.compile(r"[-+.0-9_:eE]*|0x[0-9a-fA-F]*")


@dataclass(frozen=True)
class FluxImport:
    text: str
    notes: list[str]


def default_output(file: Path) -> Path:
    """In the project's own folder, so that the scripts are under it and can travel to a cluster."""
    directory = file.parent.resolve()
    folder = Layout(directory).project or directory
    return Path(os.path.relpath(folder / f"{file.stem}.anybolt.yaml"))


def import_flux(file: Path, directory: Path) -> FluxImport:
    """The text of a topology file that is to stand in `directory`. Raises TopologyError.

    It is not validated, since what keeps a Flux file from running may need our format to mend.
    """
    source, report = read_document(file)
    if not is_flux(source):
        message = "is not Flux, which lists its `spouts`, each with an `id` and a `className`."
        raise refusal(Place(str(file)), message)
    importer = _Importer(file.parent.resolve())
    written, report = importer.translate(source, report)
    secrets = written.get("secrets", [])
    problems = [*importer.unkept(written, secrets)] or report.problems
    if problems:
        raise TopologyError(problems)

    own = {"name": written["name"] or default_name(file.stem), "secrets": secrets}
    own |= {key: written[key] for key in ("config", *_SECTIONS)}
    own = {key: _as_written(value, (key,)) for key, value in own.items() if value}
    for section in _SECTIONS:
        for name, entry in own.get(section, {}).items():
            if "cwd" in entry:
                cwd = file.parent.resolve() / written[section][name]["cwd"]
                entry["cwd"] = escape(os.path.relpath(cwd, directory))
            own[section][name] = tidy(entry)
    comments = [f"Imported from {os.path.relpath(file.parent.resolve() / file.name, directory)}."]
    comments += [f"To do: {it.message}" for it in importer.java]
    header = "".join(f"# {_one_line(it)}\n" for it in comments)
    notes = [*map(str, report.warnings + importer.java), *importer.notes(written)]
    return FluxImport(header + to_own_yaml(own), notes)


def _one_line(text: str) -> str:
    return "".join(it if it.isprintable() else ascii(it)[1:-1] for it in text)


class _Importer(Translator):
    """Names each variable as our format can, and lets a stand-in fill one that is not set."""

    def __init__(self, directory: Path) -> None:
        self._values = dict(os.environ)
        self._spellings: dict[str, set[str]] = defaultdict(set)  # by the name in our format
        super().__init__(directory, self._values)

    def prepare(self, written: Any) -> Any:
        if isinstance(written, dict):
            return {key: self.prepare(value) for key, value in written.items()}
        if isinstance(written, list):
            return list(map(self.prepare, written))
        text = _ANY_VARIABLE.sub(self._rename, written.text)
        return written if text == written.text else Scalar(text, text, quoted=written.quoted)

    def _rename(self, found: re.Match[str]) -> str:
        name = found["name"] or found[0][2:-1]
        if not _VARIABLE_NAME.fullmatch(name):
            name = re.sub(r"^(?=[0-9])|\W", "_", name.rstrip("]"), flags=re.ASCII).upper()
        self._spellings[name].add(found[0])
        self._values.setdefault(name, STAND_IN)
        return f"${{ENV-{name}}}"

    def unkept(self, written: Any, secrets: list[str]) -> Iterator[Problem]:
        """Variables that can be written neither by name nor by value."""
        for name, spellings in self._spellings.items():
            if len(spellings) > 1:
                message = f"{' and '.join(sorted(spellings))} would share {name}. Rename one."
                yield Problem(Place(self.report.place(()).file), message)
        for place, name in self.spent:
            if is_secret(name, secrets):
                yield Problem(place, f"the secret {name} cannot stay a variable here. Remove it.")
            elif name not in os.environ:
                yield Problem(place, f"{name} cannot stay a variable here. Set it for the import.")
        for keys, value in leaves(written):
            if isinstance(value, Scalar) and "$${ENV-" in (value.template or ""):
                message = "anybolt's format cannot have `$` before a variable. Move it into that."
                yield Problem(self.report.place(keys), message)

    def notes(self, written: Any) -> Iterator[str]:
        used = {name for _, it in leaves(written) for name in getattr(it, "variables", ())}
        for name, (old,) in self._spellings.items():
            if name in used and old != f"${{ENV-{name}}}":
                yield f"{old} is now the environment variable {name}."
        for place, name in self.spent:
            yield f"{place}: {name} cannot stay a variable here, so its present value is used."
        for section in _SECTIONS if len(self.layout.folders) > 1 else ():
            for name, entry in written[section].items():
                names = {it for _, word in leaves(entry.get("command")) for it in word.variables}
                if entry.get("cwd") == "." and (unset := sorted(names - os.environ.keys())):
                    yield f"{unset[0]} is not set, so check that `cwd` suits `{name}`'s script."


def _as_written(value: Any, keys: Keys) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_written(item, (*keys, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_written(item, (*keys, index)) for index, item in enumerate(value)]
    if not isinstance(value, Scalar):
        return escape(value) if isinstance(value, str) and keys[0] != "secrets" else value
    place = keys[2:] if keys[0] in _SECTIONS else keys
    has_any_type = place[0] == "config" and not (place[1] == ENVIRONMENT and place[2:])
    if value.template is None:
        is_text = isinstance(value.value, str) or not has_any_type
        return escape(value.text) if is_text else natural(value)
    parts = FLUX_VARIABLE.split(value.template)
    texts, names = parts[::2], parts[1::2]
    text = escape(texts[0]) + "".join(f"${{{a}}}{escape(b)}" for a, b in zip(names, texts[1:]))
    is_typed = has_any_type and place[1] not in SETTING_TYPES and not value.quoted
    return Typed(text) if is_typed and _PART_OF_A_NUMBER.fullmatch("".join(texts)) else text
