"""Checks values against type annotations, and turns them into plain data.

`msgspec.convert` stops at the first mistake and knows no spellings, so this walks msgspec's
description of the type.
"""

import math
import operator
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import yaml
from msgspec import inspect as types

from anybolt.topology.document import MAX_DEPTH, Scalar, plain_value
from anybolt.topology.problems import Keys, Report, listing, suggest

INVALID: Any = object()  # stands for a value whose problem has been reported

BOOLEANS = dict.fromkeys(["true", "yes", "on"], True) | dict.fromkeys(["false", "no", "off"], False)
_DIGITS = re.compile(r"[-+]?[0-9][-+0-9a-fA-Fx_:.]{1,999}")
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
_MAPS = (types.DictType, types.StructType)
_NAMES: dict[type[types.Type], str] = {
    types.StrType: "text",
    types.IntType: "a whole number",
    types.FloatType: "a number",
    types.BoolType: "true or false",
}
# What people who know Storm or another tool write, and the key that they mean.
_SYNONYMS = {
    "par": "parallelism",
    "executors": "parallelism",
    "outputs": "fields",
    "fields": "by",
    "source": "from",
    "options": "with",
    "environment": "env",
    "cmd": "command",
    "run": "command",
}
_type_info = cache(types.type_info)


class Unread:
    """The annotation for a value that `conform` passes on as it was written."""


def conform(value: Any, annotation: Any, keys: Keys, report: Report) -> Any:
    """Plain data of the annotated shape. A map lacks its wrong entries; all else is INVALID."""
    return _conform(value, _type_info(annotation), keys, report)


def written_keys(struct: Any) -> list[str]:
    return list(struct.__struct_encode_fields__)


def natural(value: Any) -> Any:
    return value.value if isinstance(value, Scalar) else value


def flux_value(text: str) -> Any:
    """What text without quotes means in Flux. That is YAML 1.1, where `no` is false, `010` is 8
    and `1_000` is a number."""
    if text.startswith("0o"):
        return text
    if isinstance(value := plain_value(text), str) and _DIGITS.fullmatch(text):
        with suppress(ValueError, yaml.YAMLError):
            value = number if isinstance(number := yaml.safe_load(text), int | float) else text
    return BOOLEANS.get(text.lower(), value)


def leaves(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Each value that is neither a map nor a list, with its place."""
    if len(keys) > MAX_DEPTH or value is None:
        return
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(item, (*keys, key))
    else:
        yield keys, value


def _choices(wanted: types.Type) -> list[types.Type]:
    if isinstance(wanted, types.Metadata):
        return _choices(wanted.type)
    if isinstance(wanted, types.UnionType):
        return [choice for member in wanted.types for choice in _choices(member)]
    return [wanted]


def _hints(wanted: types.Type) -> list[str]:
    """An annotation's `Meta(extra={"hint": ...})` is for a value of the wrong type."""
    if isinstance(wanted, types.UnionType):
        return [hint for member in wanted.types for hint in _hints(member)]
    return [wanted.extra["hint"]] if isinstance(wanted, types.Metadata) and wanted.extra else []


def _conform(value: Any, wanted: types.Type, keys: Keys, report: Report) -> Any:
    if isinstance(value, Scalar) and value.template and report.troubled(*keys):
        return INVALID  # its variable is not set
    if len(keys) > MAX_DEPTH:
        report.add(keys[:4], f"nests more than {MAX_DEPTH} deep.")
        return INVALID
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    choices = _choices(wanted)
    for choice in choices:
        if isinstance(choice, types.CustomType) and choice.cls is Unread:
            return value
        if isinstance(choice, types.AnyType):
            return _json(value, keys, report)
        if isinstance(value, Mapping) and isinstance(choice, _MAPS):
            return _map(value, choice, keys, report)
        if isinstance(value, list | tuple) and isinstance(choice, types.CollectionType):
            return _list(value, choice, keys, report)
    for reading in _readings(value):
        for choice in choices:
            if _fits(reading, choice):
                return _within_bounds(reading, value, choice, keys, report)
    report.add(keys, " ".join([_mismatch(value, choices), *_hints(wanted)]))
    return INVALID


def _readings(value: Any) -> list[Any]:
    """What a scalar may mean, the most natural first."""
    if not isinstance(value, Scalar):
        return [value]
    readings = [value.value]
    if value.text:
        readings += [value.text, BOOLEANS.get(value.text.strip().lower(), INVALID)]
        parsers: list[Callable[[str], Any]] = [int, float]
        for parse in parsers:
            with suppress(ValueError):
                readings.append(parse(value.text))
    return readings


def _fits(value: Any, wanted: types.Type) -> bool:
    match wanted:
        case types.NoneType():
            return value is None
        case types.StrType():
            return isinstance(value, str)
        case types.BoolType():
            return isinstance(value, bool)
        case types.IntType():
            return type(value) is int
        case types.FloatType():
            return type(value) is int or (isinstance(value, float) and math.isfinite(value))
        case types.LiteralType():
            return any(type(value) is type(item) and value == item for item in wanted.values)
    return False


def _within_bounds(value: Any, written: Any, wanted: types.Type, keys: Keys, report: Report) -> Any:
    for comparison, words in _BOUNDS.items():
        bound = getattr(wanted, comparison, None)
        if bound is not None and not getattr(operator, comparison)(value, bound):
            report.add(keys, f"must be {words} {bound:.12g}, not {_shown(written)}.")
            return INVALID
    if getattr(wanted, "min_length", None) and not value:
        report.add(keys, "must not be empty.")
        return INVALID
    return value


def _list(items: Any, wanted: types.CollectionType, keys: Keys, report: Report) -> Any:
    result = [_conform(item, wanted.item_type, (*keys, i), report) for i, item in enumerate(items)]
    if all(isinstance(choice, types.StructType) for choice in _choices(wanted.item_type)):
        result = [{} if item is INVALID else item for item in result]  # the others still count
    if any(item is INVALID for item in result):
        return INVALID
    return _within_bounds(result, items, wanted, keys, report)


def _map(
    given: Mapping[Any, Any], wanted: types.DictType | types.StructType, keys: Keys, report: Report
) -> dict[str, Any]:
    fields = {field.encode_name: field for field in getattr(wanted, "fields", ())}
    result, meant = {}, set()
    for key, item in given.items():
        inner = (*keys, str(key))
        if not isinstance(key, str):
            report.add(inner, f"a key must be text, not {_shown(key)}.")
        elif isinstance(wanted, types.DictType):
            result[key] = _conform(item, wanted.value_type, inner, report)
        elif key in fields:
            # `config:` with nothing after it is the same as no `config`.
            if fields[key].required or item not in (None, Scalar("", None)):
                result[key] = _conform(item, fields[key].type, inner, report)
        else:
            meant.add(_unknown_key(key, list(fields), keys, report))
    for key, field in fields.items():
        if field.required and key not in given and key not in meant:
            wants = " or ".join(_expectations(_choices(field.type)))
            report.add((*keys, key), f"is missing. Add it, as {wants}.")
    return {key: item for key, item in result.items() if item is not INVALID}


def _unknown_key(key: str, known: list[str], keys: Keys, report: Report) -> str | None:
    """Report it, and return the key that was probably meant."""
    synonym = _SYNONYMS.get(key, "")
    fix = suggest(synonym if synonym in known else key, known)
    meant = next((name for name in known if fix.endswith(f"`{name}`?")), None)
    if key.startswith("topology.") and "config" in known:
        fix = "Put it under `config`."
    elif key in ("inputs", "coordinated") and len(keys) == 2 and keys[0] == "spouts":
        fix = "Only bolts have it. Move this component under `bolts`, or remove the key."
    elif key.partition(":")[0] in known:
        fix = "Put a space after the colon."
    report.add((*keys, key), f"unknown key. {fix}")
    if meant:
        report.excuse((*keys, meant))
    return meant


def _json(value: Any, keys: Keys, report: Report) -> Any:
    if isinstance(value, Mapping):
        return _conform(value, _type_info(dict[str, Any]), keys, report)
    if isinstance(value, list | tuple):
        return _conform(value, _type_info(list[Any]), keys, report)
    plain = natural(value)
    if plain is None or isinstance(plain, str | int) or _fits(plain, types.FloatType()):
        return plain
    report.add(keys, f"JSON cannot carry {_shown(value)} to a component. Give it as text.")
    return INVALID


def _expectations(choices: list[types.Type]) -> list[str]:
    names = []
    for choice in choices:
        if isinstance(choice, types.LiteralType):
            names.append(f"one of {listing(map(str, choice.values))}")
        elif not isinstance(choice, types.NoneType):
            names.append(
                _NAMES.get(type(choice), "a map" if isinstance(choice, _MAPS) else "a list")
            )
    return names


def _mismatch(value: Any, choices: list[types.Type]) -> str:
    message = f"must be {' or '.join(_expectations(choices))}, not {_shown(value)}."
    text = natural(value)
    is_word_in_braces = isinstance(value, Mapping) and list(value.values()) == [Scalar("", None)]
    takes_numbers = any(isinstance(it, types.FloatType | types.IntType) for it in choices)
    for choice in choices:
        if isinstance(choice, types.StrType) and is_word_in_braces:
            return f"{message} If {{{next(iter(value))}}} is meant as text, put it in quotes."
        if isinstance(choice, types.LiteralType) and isinstance(text, str) and not takes_numbers:
            return f"cannot be {_shown(value)}. {suggest(text, map(str, choice.values))}"
        if isinstance(choice, types.CollectionType) and text is not None:
            item = _choices(choice.item_type)[0]
            if isinstance(item, types.StructType):
                return f"{message} Write [{{{item.fields[0].encode_name}: …}}]."
            return f"{message} Put it in square brackets."
        if isinstance(choice, types.StructType) and isinstance(text, str):
            return f"{message} Write {{{choice.fields[0].encode_name}: …}}."
    return message


def _shown(value: Any) -> str:
    if isinstance(value, Mapping):
        return "a map"
    if isinstance(value, list | tuple):
        return "a list"
    # A variable may hold a secret, so it is shown by name.
    text = (value.template or value.text) if isinstance(value, Scalar) else repr(value)
    return f"`{text[:60]}`" if text else "nothing"
