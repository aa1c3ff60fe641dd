"""Where a Python function's arguments come from.

Validation asks this of the function's source, and the client of the function itself.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

SETTINGS_KEY = "anybolt.function"  # where a client finds a function's settings in `conf`
# It is set while a function's file loads, so that a topology which that file runs is refused.
LOADING_VARIABLE = "ANYBOLT_LOADING"

Source = Literal["state", "field", "given", "default"]


class Parameter(NamedTuple):
    name: str
    has_default: bool


class ParameterError(Exception):
    """The message names the parameter, and the likely fix."""


def sources_of(
    parameters: Sequence[Parameter],
    fields: Collection[str],
    given: Collection[str],
    is_keyed: bool = False,
) -> dict[str, Source]:
    """`given` has the names of the options and of the set-up. Raises ParameterError."""
    sources: dict[str, Source] = {}
    names = {it.name for it in parameters}
    known = [*fields, *given, *(["state"] if is_keyed else [])]
    untaken = [it for it in known if it not in names]
    for name, has_default in parameters:
        if name == "state" and is_keyed:
            sources[name] = "state"
        elif name in fields and name in given:
            raise ParameterError(f"`{name}` is both a field and an option. Rename one.")
        elif name in known:
            sources[name] = "field" if name in fields else "given"
        elif not has_default:
            raise ParameterError(_unknown(name, nearest(name, untaken), known))
        elif near := nearest(name, [it for it in untaken if abs(len(it) - len(name)) < 2]):
            # The default would hide a slip.
            raise ParameterError(f"{_unknown(name, near, known)} If not, set it under `with`.")
        else:
            sources[name] = "default"
    return sources


def nearest(name: str, choices: Iterable[str]) -> str | None:
    from difflib import get_close_matches  # It is slow to import, and seldom needed.

    by_lower_case = {choice.lower(): choice for choice in choices}
    close = get_close_matches(name.lower()[:200], by_lower_case, n=1, cutoff=0.7)
    return by_lower_case[close[0]] if close else None


def _unknown(name: str, near: str | None, known: Sequence[str]) -> str:
    if name == "state":
        fix = "For a key's state, give every input `grouping: fields`, by as many fields."
    elif near and not near.isidentifier():
        fix = f"For `{near}`, take `**fields` and look it up there."
    elif near:
        fix = f"Did you mean `{near}`?"
    else:
        fix = f"Choose from {', '.join(f'`{it}`' for it in known[:30])}." if known else ""
    return f"the parameter `{name}` names no field or option. {fix}".strip()
