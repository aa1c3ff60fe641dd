"""The loop that calls a function for each row, written out for its numbers of values in and out.

One loop for all functions would unpack arguments and walk results, which doubles what a light
function costs. So, as `dataclasses` does, this compiles source. No text of the user's goes into it.
"""

from collections.abc import Callable
from textwrap import indent
from typing import Any

from anybolt_client._functions.arguments import Binding
from anybolt_client._functions.results import Shape

# It adds each call's rows to `values` and their number to `repeats`, until a send is due.
_LOOP = """
def call_until_due(rows, values, repeats, cells, cell, sender, fail):
    pending, stored = cells.pending, cells.plain
    for {row} in rows:
        try:
{open_cell}
            result = function({arguments})
            if result is None:
{close_cell}
                repeats.append(0)
            elif {is_plain_row}:
{close_cell}
                {add_plain_row}
                repeats.append(1)
            else:
                made = values_of(result)
{close_cell}
                values += made
                repeats.append(len(made) // {width})
        except Exception as error:
            fail(len(repeats), error)
            repeats.append(0)
        if sender.overdue:
            break
"""
# A number with no expiry needs no copy, so it goes round `Cells.open` and `Cells.close`.
_OPEN_CELL = """\
if (before := pending.get(key)) is None:
    before = stored.get(key)
if type(before) in numbers:
    cell.value, cell.expires = before, None
else:
    before = cells.open(key, cell)"""
_CLOSE_CELL = """\
if type(after := cell.value) not in numbers or cell.expires is not None:
    cells.close(key, cell, before)
elif after is not before:
    pending[key] = after"""


def loop_for(binding: Binding, shape: Shape) -> Callable[..., None]:
    """Its `rows` are the key, if there is state, and the fields that the function takes, zipped.

    A row of one value stands bare.
    """
    is_keyed, width = bool(binding.key_fields), len(shape.fields)
    names = [f"argument{at}" for at in range(len(binding.parameters))]
    scope: dict[str, Any] = {"function": binding.call, "values_of": shape.values_of}
    scope |= {"plain": shape.plain, "numbers": shape.numbers}
    row = ["key"] * is_keyed
    for at, parameter in enumerate(binding.parameters):
        if at == binding.state_at:
            names[at] = "cell"
        elif parameter in binding.constants:
            scope[names[at]] = binding.constants[parameter]
        else:
            row.append(names[at])

    def is_plain(value: str) -> str:
        return f"(type({value}) in plain{f' or {value} is key' * is_keyed})"

    if width > 1:
        checks = [is_plain(f"result[{at}]") for at in range(width)]
        is_plain_row = " and ".join([f"type(result) is tuple and len(result) == {width}", *checks])
    else:
        is_plain_row = is_plain("result") if width else "False"
    source = _LOOP.format(
        row=", ".join(row) or "_",
        arguments=", ".join(names),
        is_plain_row=is_plain_row,
        add_plain_row="values += result" if width > 1 else "values.append(result)",
        width=width or 1,
        open_cell=indent(_OPEN_CELL * is_keyed, " " * 12),
        close_cell=indent(_CLOSE_CELL * is_keyed, " " * 16),
    )
    scope["__name__"] = __name__
    exec(compile(source, "<the loop over a batch>", "exec"), scope)
    loop: Callable[..., None] = scope["call_until_due"]
    return loop
