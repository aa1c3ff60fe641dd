"""The loop that calls a function for each row, written out for its numbers of values in and out.

One loop for all functions would unpack arguments and walk results, which doubles what a light
function costs. So, as `dataclasses` does, this compiles source. No text of the user's goes into it.
"""

from collections.abc import Callable
from types import GeneratorType
from typing import Any

from anybolt_client._functions.arguments import Binding
from anybolt_client._functions.results import Shape
from anybolt_client._state_values import CONTAINERS

# It adds each call's rows to `values` and their number to `repeats`, until a send is due.
_LOOP = """
def call_until_due(rows, values, repeats, cells, cell, sender, fail):
    pending, stored, flat, expires = cells.pending, cells.plain, cells.flat, cells.expires
    is_flat = cells.is_flat
    for {row} in rows:
        try:
            {open_cell}
            result = function({arguments})
            if result is None:
                {close_cell}
                repeats.append(0)
            else:
                {unpack}
                if {is_plain_row}:
                    {close_cell}
                    {add_plain_row}
                    repeats.append(1)
                else:
                    {gather}
                    {close_cell}
                    values += made
                    repeats.append(len(made) // {width})
        except Exception as error:
            fail(len(repeats), error)
            repeats.append(0)
        if sender.overdue:
            break
"""
_UNPACK = """\
try:
    {values} = result if type(result) is tuple else no_row
except ValueError:
    {values} = no_row"""
_GATHER = "made = values_of(result)"
_GATHER_BARE = """\
if type(result) is GeneratorType:
    made = []
    for value in result:
        made.append(value if {is_plain} else row_of(value)[0])
else:
    made = values_of(result)"""
# With no expiry, a number or a flat value goes round `Cells.open` and `Cells.close`.
_OPEN_CELL = """\
if (before := pending.get(key)) is None and (before := stored.get(key)) is None:
    before = None if key in expires else flat.get(key)
if type(before) in numbers:
    cell.value, cell.expires = before, None
elif type(before) in containers:
    cell.value, cell.expires = before.copy(), None
else:
    before = cells.open(key, cell)"""
_CLOSE_CELL = """\
if type(after := cell.value) in numbers and cell.expires is None:
    if after is not before:
        pending[key] = after
elif type(after) in containers and cell.expires is None and is_flat(after) and after != before:
    pending[key] = after.copy()
else:
    cells.close(key, cell, before)"""


def loop_for(binding: Binding, shape: Shape) -> Callable[..., None]:
    """Its `rows` are the key, if there is state, and the fields that the function takes, zipped.

    A row of one value stands bare.
    """
    is_keyed, width = bool(binding.key_fields), len(shape.fields)
    names = [f"argument{at}" for at in range(len(binding.parameters))]
    scope: dict[str, Any] = {"function": binding.call, "values_of": shape.values_of}
    scope |= {"plain": shape.plain, "numbers": shape.numbers, "row_of": shape.row_of}
    scope |= {"no_row": (object(),) * width, "GeneratorType": GeneratorType, "__name__": __name__}
    scope["containers"] = CONTAINERS
    row = ["key"] * is_keyed
    for at, parameter in enumerate(binding.parameters):
        if at == binding.state_at:
            names[at] = "cell"
        elif parameter in binding.constants:
            scope[names[at]] = binding.constants[parameter]
        else:
            row.append(names[at])

    def is_plain(value: str) -> str:
        """The commonest cases come first. A key came over the wire, so it can go back."""
        if is_keyed:
            return f"({value} is key or (kind := type({value})) is int or kind in plain)"
        return f"((kind := type({value})) is str or kind is int or kind in plain)"

    values = [f"value{at}" for at in range(width)] if width > 1 else ["result"] * width
    source = _filled(
        _LOOP,
        row=", ".join(row) or "_",
        arguments=", ".join(names),
        unpack=_UNPACK.format(values=", ".join(values)) if width > 1 else "",
        is_plain_row=" and ".join(map(is_plain, values)) or "False",
        add_plain_row="values += result" if width > 1 else "values.append(result)",
        gather=_GATHER_BARE.format(is_plain=is_plain("value")) if width == 1 else _GATHER,
        width=str(width or 1),
        open_cell=_OPEN_CELL * is_keyed,
        close_cell=_CLOSE_CELL * is_keyed,
    )
    exec(compile(source, "<the loop over a batch>", "exec"), scope)
    loop: Callable[..., None] = scope["call_until_due"]
    return loop


def _filled(template: str, **parts: str) -> str:
    """A part of several lines is indented like its place."""
    lines = []
    for line in template.splitlines():
        margin = line.removesuffix(line.lstrip())
        lines.append(line.format(**parts).replace("\n", "\n" + margin))
    return "\n".join(lines)
