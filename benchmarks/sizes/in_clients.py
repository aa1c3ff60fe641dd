"""Functions, positions, steps with state and exact sinks, in each client."""

from benchmarks.harness import GO_BOLTS, PARTS
from benchmarks.sizes.trial import OWN_PARTS, PAIR, Keys, Seconds, Trial, chain, write

_SUFFIXES = {"Python": "py", "Node": "js"}


def _part(client: str, name: str, **keys: object) -> Keys:
    """A name in lower case is a function's."""
    if client == "Go":
        program: Keys = {"go": [str(OWN_PARTS / "go"), name]}
    elif client == "shell":
        program = {"command": ["bash", str(OWN_PARTS / "exact.sh"), name]}
    else:
        file = str(OWN_PARTS / f"exact.{_SUFFIXES[client]}")
        program = {client.lower(): f"{file}:{name}" if name.islower() else [file, name]}
    return program | ({} if name == "Append" else {"fields": PAIR}) | keys


def _spout(trial: Trial, client: str, **keys: object) -> Keys:
    (trial.folder / "keys.txt").symlink_to(trial.data.file("keys", trial.size))
    return _part(client, "Keys", **keys)


def relay(trial: Trial, client: str, at_once: bool = False) -> Seconds:
    name, keys = ("call", {"concurrency": 100, "with": {"secs": 0}}) if at_once else ("relay", {})
    if client == "Go":
        keys |= {"go": [str(GO_BOLTS), name]}
    else:
        keys |= {client.lower(): f"{PARTS}/functions.{_SUFFIXES[client]}:{name}"}
    topology = chain(trial.read(), keys | {"fields": PAIR}, write("text"))
    return trial.checked(topology, trial.data.pairs)


def count(trial: Trial, client: str, name: str, built: bool = False) -> Seconds:
    topology = chain(trial.read(fields=PAIR), _part(client, name, by=["key"]), write("text"))
    return trial.checked(topology, trial.data.totals, built)


def position(trial: Trial, client: str, **keys: object) -> Seconds:
    return trial.checked(chain(_spout(trial, client, **keys), write("text")), trial.data.pairs)


def sink(trial: Trial, client: str) -> Seconds:
    return trial.checked(chain(trial.read(fields=PAIR), _part(client, "Append")), trial.data.pairs)


def count_into_sink(trial: Trial, client: str, own_spout: bool = False, **keys: object) -> Seconds:
    spout = _spout(trial, client, **keys) if own_spout else trial.read(fields=PAIR)
    bolts = _part(client, "count", by=["key"], **keys), _part(client, "Append", **keys)
    return trial.checked(chain(spout, *bolts), trial.data.totals)
