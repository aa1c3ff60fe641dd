"""The types that a connector's options may have, which are those that `shapes.py` can fill."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec import inspect as types

_SCALARS = (types.StrType, types.IntType, types.FloatType, types.BoolType, types.NoneType)
_HOLDERS = (types.StructType, types.UnionType, types.Metadata, types.CollectionType)


def check_option_types(options: type[Struct]) -> None:
    """Raises TypeError."""
    for name, wanted in _parts(options):
        if isinstance(wanted, types.DictType):
            if isinstance(wanted.key_type, types.IntType | types.FloatType):
                raise TypeError(f"the keys of the option `{name}` must be str")
        elif not isinstance(wanted, (*_SCALARS, *_HOLDERS, types.LiteralType, types.AnyType)):
            raise TypeError(
                f"the option `{name}` has a type that a topology cannot give. Use str, int, float,"
                " bool, Literal, list, dict or a Struct"
            )


def option_names(options: type[Struct]) -> set[str]:
    """With those of the Structs within."""
    return {name for name, _ in _parts(options)}


def _parts(options: type[Struct]) -> Iterator[tuple[str, types.Type]]:
    """Each type at any depth, with the name of the field that it is in."""
    seen: set[type] = set()  # a Struct may hold itself
    waiting = [("", types.type_info(options))]
    while waiting:
        name, wanted = waiting.pop()
        yield name, wanted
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
