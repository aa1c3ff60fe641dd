"""Mistakes in a topology, each with its place, gathered so that all are reported at once."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from anybolt_bridge.functions import nearest

Keys = tuple[str | int, ...]  # the path to a value, such as ("bolts", "count", "inputs", 0)


class Place(NamedTuple):
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class Problem(NamedTuple):
    place: Place
    message: str
    keys: Keys = ()

    def __str__(self) -> str:
        subject = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.keys)
        text = ": ".join(filter(None, [str(self.place), subject[1:], self.message]))
        return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


class TopologyError(ValueError):
    """The topology cannot run. `problems` holds every reason, in order of place."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems), key=lambda p: (p.place.line or 0, str(p)))
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def refusal(place: Place, message: str) -> TopologyError:
    """For a problem that leaves nothing else to check."""
    return TopologyError([Problem(place, message)])


@dataclass
class Report:
    """Knows where each value was written, and gathers the problems."""

    places: dict[Keys, Place]
    is_flux: bool = False  # advice has to be in the terms of the file
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    _troubled: set[Keys] = field(default_factory=set)

    def place(self, keys: Keys) -> Place:
        """Where the value is, or else the nearest value that holds it."""
        while keys not in self.places:
            keys = keys[:-1]
        return self.places[keys]

    def add(self, keys: Keys, message: str, place: Place | None = None) -> None:
        self.problems.append(Problem(place or self.place(keys), message, keys))
        self.excuse(keys)

    def warn(self, keys: Keys, message: str) -> None:
        """For what is probably a mistake, but does not keep the topology from running."""
        self.warnings.append(Problem(self.place(keys), message, keys))

    def excuse(self, keys: Keys) -> None:
        """Note that the value is wrong or missing for a reason that is already reported."""
        self._troubled.update(keys[:length] for length in range(len(keys) + 1))

    def move(self, old: Keys, new: Keys) -> None:
        """Note that the value written at `old` is now found at `new`."""
        self.places[new] = self.place(old)
        if self.troubled(*old):
            self.excuse(new)

    def troubled(self, *keys: str | int) -> bool:
        """Whether a problem lies at or under `keys`. Checks that depend on it are then skipped."""
        return keys in self._troubled

    def raise_if_any(self) -> None:
        if self.problems:
            raise TopologyError(self.problems)


def listing(names: Iterable[str], most: int = 30) -> str:
    shown = [f"`{name}`" for name in names]
    return ", ".join([*shown[:most], "…"] if len(shown) > most else shown)


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """The likely fix for a name that is not among `choices`."""
    distinct = {choice.lower(): choice for choice in choices}.values()
    if (near := nearest(wrong, distinct)) is not None:
        return f"Did you mean `{near}`?"
    return f"Choose from {listing(distinct)}." if distinct else "There are none."
