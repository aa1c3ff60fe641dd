"""The `anybolt conform` command for one component, as text to paste into a shell."""

import json
import os
import re
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, count, pairwise
from pathlib import Path
from typing import Any

from anybolt.core.executors.executor import Executor
from anybolt.topology.mask import Mask, credentials_in
from anybolt.topology.model import Settings, Topology, config_key
from anybolt.topology.secrets import mask_for, names_credential
from anybolt.worker.handshake import function_conf
from anybolt.worker.launch import launch_for
from anybolt_bridge.errors import BadValueError
from anybolt_bridge.messages import runs_of
from anybolt_bridge.tagged import to_tagged
from anybolt_bridge.values import check_json

_LONGEST_SAMPLE = 1000
_REFERENCE = re.compile(r"\$\{([^${}]+)\}")
_PLAIN_NAME = re.compile(r"[\w.-]+")
_READ_BY_CLIENTS = {"tick_tuple_freq_secs", "serializations"}
_RUNTIME_KEYS = {config_key(it) for it in Settings.__struct_fields__ if it not in _READ_BY_CLIENTS}


def conform_command(topology: Topology, executor: Executor, scratch: Path) -> str:
    """A line that says what it is for and what it needs first, and then the command."""
    component, process = executor.component, executor.process
    launch = launch_for(topology, component, scratch)
    dialect = process.dialect or component.dialect or "json"
    conf = topology.config_for(component) | function_conf(component)
    conf = {key: value for key, value in conf.items() if key not in _RUNTIME_KEYS}
    conf = {key: value for key, value in conf.items() if value is not None}
    named = {**conf, **component.env, **dict(pairwise(launch.command))}
    hider = _Hider(mask_for(topology.secrets), [named, launch.command])
    needs = []

    words = [*_anybolt(), "conform", component.role, "--name", component.name]
    if component.role == "bolt":
        source, stream, sample = _input(executor, dialect)
        fields = topology.components[source].streams[stream]
        if sample is None or len(text := json.dumps(hider(sample))) > _LONGEST_SAMPLE:
            text = json.dumps(["text"] * len(fields))
            needs.append("put an input that it accepts after --tuple")
        words += ["--source", source, "--stream", stream, "--fields", _listed(fields)]
        words += ["--tuple", text]
        words += ["--coordinated"] if component.coordinated else []
    for stream, fields in component.streams.items():
        words += ["--output", f"{stream}={_listed(fields)}"]
    words += ["--dialect", dialect]
    words += ["--offer"] if process.extended and dialect != "batch" else []
    words += ["--transport", "zmq"] if component.attach or component.transport == "zmq" else []
    for key, value in conf.items():
        words += ["--conf", f"{key}={json.dumps(hider(value))}"]
    for name, value in component.env.items():
        words += ["--env", f"{name}={hider(value)}"]
    words += ["--cwd", hider(os.path.normpath(launch.cwd))]
    build, program = "", list(map(_quoted, hider(launch.command)))
    for name in hider.names:
        words += ["--secret", name]
    if unset := [name for name in hider.names if name not in os.environ]:
        needs.append(f"export {', '.join(unset)}")
    if launch.go_package:  # under `go run`, the program would not be the process that is started
        package = _quoted(str(launch.go_package))
        build, program = (
            f'go_binary=$(mktemp) && go build -C {package} -o "$go_binary" . && ',
            [
                '"$go_binary"',
                *program,
            ],
        )
    if component.attach:
        program = ["COMMAND"]
        needs.append("put in its COMMAND")
    command = " ".join([*map(_quoted, words), "--", *program])
    return f"to check it against the protocol, {' and '.join([*needs, 'run'])}:\n{build}{command}"


class _Hider:
    """Puts ${NAME} in place of secrets, and of credentials that a topology writes out."""

    def __init__(self, secrets: Mask, settings: Any) -> None:
        settings = secrets.within(settings)
        taken, labels = {*os.environ, *_REFERENCE.findall(repr(settings))}, {}
        for value, wanted in _credentials(settings, "PASSWORD"):
            if value not in labels and not _REFERENCE.search(value):
                names = chain([wanted], (f"{wanted}{number}" for number in count(2)))
                taken.add(name := next(it for it in names if it not in taken))
                labels[value] = f"${{{name}}}"
        self._secrets, self._written = secrets, Mask(labels)
        self.names: dict[str, None] = {}  # those that it has put in, in order

    def __call__(self, data: Any) -> Any:
        hidden = self._written.within(self._secrets.within(data))
        before, after = (Counter(_REFERENCE.findall(repr(it))) for it in (data, hidden))
        self.names |= dict.fromkeys(after - before)
        return hidden


def _credentials(data: Any, name: str, is_credential: bool = False) -> Iterator[tuple[str, str]]:
    """Each with the name of a variable to stand for it."""
    if isinstance(data, dict):
        for key, item in data.items():
            if names_credential(str(key)) and _PLAIN_NAME.fullmatch(str(key)):
                yield from _credentials(item, re.sub(r"\W", "_", key.strip("-")).upper(), True)
            else:
                yield from _credentials(item, name)
    elif isinstance(data, list):
        for item in data:
            yield from _credentials(item, name, is_credential)
    elif type(data) in (str, int):
        yield from (
            (it, name) for it in ([str(data)] if is_credential else credentials_in(str(data)))
        )


def _input(executor: Executor, dialect: str) -> tuple[str, str, list[Any] | None]:
    """The source, stream and values of a tuple that it was sent, if the kit can send the same."""
    inputs, last = executor.component.inputs, executor.feeder.last_sent
    sent = last and next(runs_of(last))
    if not sent or (sent.comp, sent.stream) not in [(it.source, it.stream) for it in inputs]:
        return inputs[0].source, inputs[0].stream, None
    try:
        values = [column.take(slice(1)).values()[0] for column in sent.columns]
        if dialect == "json":
            check_json(values)
        else:
            values = to_tagged(values)
        json.dumps(values, ensure_ascii=False).encode()
    except (BadValueError, ValueError, RecursionError):
        return sent.comp, sent.stream, None
    return sent.comp, sent.stream, values


def _anybolt() -> list[str]:
    """This very installation, which need not be the one on PATH."""
    on_path = shutil.which("anybolt")
    is_this = on_path and Path(on_path).resolve().parent == Path(sys.executable).parent.resolve()
    return ["anybolt"] if is_this else [sys.executable, "-P", "-m", "anybolt"]


def _listed(fields: Sequence[str]) -> str:
    return ",".join(fields) if all(map(_PLAIN_NAME.fullmatch, fields)) else json.dumps(fields)


def _quoted(word: str) -> str:
    """The log indents new lines and escapes control characters, so a word must have none."""
    if word.isprintable():
        return shlex.quote(word)
    spelt = (
        it
        if it.isprintable() and it not in "'\\"
        else "".join(f"\\{at:03o}" for at in os.fsencode(it))
        for it in word
    )
    return f"$'{''.join(spelt)}'"
