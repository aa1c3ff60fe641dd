"""Filling in a function's parameters from fields, options and state."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any

from anybolt_bridge.functions import Parameter, sources_of

_Kind = inspect.Parameter
_COLLECTING = (_Kind.VAR_POSITIONAL, _Kind.VAR_KEYWORD)


class Binding:
    """How a function is called for the tuples of one stream. Raises ParameterError."""

    def __init__(
        self,
        function: Callable[..., Any],
        fields: Sequence[str],
        given: Mapping[str, Any],
        key_fields: Sequence[str] = (),
    ) -> None:
        everything = inspect.signature(function).parameters.values()
        named = [it for it in everything if it.kind not in _COLLECTING]
        parameters = [Parameter(it.name, it.default is not it.empty) for it in named]
        sources = sources_of(parameters, fields, given, bool(key_fields))
        self.constants = {
            it.name: given.get(it.name, it.default)
            for it in named
            if sources[it.name] in ("given", "default")
        }
        if any(it.kind is _Kind.VAR_KEYWORD for it in everything):
            sources |= {name: "field" for name in fields if name not in sources}
        self.named = sources.keys()
        # Calls by position are the quickest.
        positional = sum(it.kind is not _Kind.KEYWORD_ONLY for it in named)
        keywords = list(sources)[positional:]
        if fixed := {name: self.constants[name] for name in keywords if name in self.constants}:
            function = partial(function, **fixed)
        self.parameters = [name for name in sources if name not in fixed]
        if varying := self.parameters[positional:]:
            function = partial(_with_keywords, function, positional, varying)
        self.call = function  # It takes a value for each of `parameters`, by position.
        self.state_at = self.parameters.index("state") if sources.get("state") == "state" else None
        self.key_fields = () if self.state_at is None else key_fields
        self.field_parameters = [it for it in self.parameters if sources[it] == "field"]
        self.fields = [it for it in fields if sources.get(it) == "field" or it in self.key_fields]

    def arguments(
        self, column: Callable[[str], Iterable[Any]], count: int
    ) -> Iterator[tuple[Any, ...]]:
        """For each row. None keeps the place of the state."""
        constants = self.constants | {"state": None} if self.key_fields else self.constants
        columns = [
            repeat(constants[name], count) if name in constants else column(name)
            for name in self.parameters
        ]
        return zip(*columns) if columns else repeat((), count)


def _with_keywords(
    function: Callable[..., Any], positional: int, names: Sequence[str], *values: Any
) -> Any:
    return function(*values[:positional], **dict(zip(names, values[positional:])))
