"""The types that a connector's options may have, which are those that `shapes.py` can fill."""

from msgspec import Struct
from msgspec import inspect as types

_SCALARS = (types.StrType, types.IntType, types.FloatType, types.BoolType, types.NoneType)


def check_option_types(options: type[Struct]) -> None:
    """Raises TypeError."""
    seen: set[type] = set()  # a Struct may hold itself
    waiting = [("", types.type_info(options))]
    while waiting:
        name, wanted = waiting.pop()
        if isinstance(wanted, types.StructType):
            if wanted.cls not in seen:
                seen.add(wanted.cls)
                waiting += [(it.encode_name, it.type) for it in wanted.fields]
        elif isinstance(wanted, types.UnionType):
            waiting += [(name, it) for it in wanted.types]
        elif isinstance(wanted, types.Metadata):
            waiting.append((name, wanted.type))
        elif isinstance(wanted, types.DictType):
            waiting.append((name, wanted.value_type))
        elif isinstance(wanted, types.CollectionType):
            waiting.append((name, wanted.item_type))
        elif not isinstance(wanted, (*_SCALARS, types.LiteralType, types.AnyType)):
            raise TypeError(
                f"the option `{name}` has a type that a topology cannot give. Use str, int, float,"
                " bool, Literal, list, dict or a Struct"
            )
