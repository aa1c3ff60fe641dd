"""Times as text that the server reads alike whatever its zone and DateStyle. No I/O."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anybolt.connectors.time_columns import times_in
from anybolt_client import as_time

_FIRST, _END = -62_135_596_800, 253_402_300_800  # the years 1 to 9999, in Unix seconds
_MICROS_IN_A_FLOAT = 2**32  # Up to these seconds, a float tells microseconds apart.
_MILLION = 10**6
_DAY = 86_400 * _MILLION
_FRACTION = re.compile(r"(?<=\d\d)[.,](\d+)(?= ?(?:[Zz]|[+-][\d:]+)?\Z)")


def timestamps(values: list[Any], digits: int) -> list[str]:
    """In UTC. A column with no zone ignores the Z. `digits` is how many it keeps of a second."""
    micros, places = np.unique(_micros(values), return_inverse=True)  # Rows often share a time.
    if (micros % 10 ** (6 - digits)).any():
        raise ValueError(f"it would be rounded to {digits} decimal places of a second")
    moments = micros.astype("datetime64[us]")
    if not (micros % _MILLION).any():
        moments = moments.astype("datetime64[s]")
    texts: list[str] = (
        np.datetime_as_string(moments, timezone="UTC").astype(object)[places].tolist()
    )
    return texts


def dates(values: list[Any]) -> list[str]:
    micros = _micros(values)
    if (micros % _DAY).any():
        raise ValueError("it is not midnight in UTC, so its time of day would be lost")
    texts: list[str] = np.datetime_as_string((micros // _DAY).astype("datetime64[D]")).tolist()
    return texts


def _micros(values: list[Any]) -> NDArray[np.int64]:
    seconds, mistakes = times_in(values, "")
    if mistakes:
        raise ValueError("it is not a time: use Unix seconds or ISO 8601 text")
    if seconds.min() < _FIRST or seconds.max() > _END:
        raise ValueError(
            "as Unix seconds it is outside the years 1 to 9999. Divide milliseconds by 1000"
        )
    whole = seconds // 1
    micros: NDArray[np.int64] = whole.astype(np.int64) * _MILLION
    if seconds.dtype != np.int64:
        micros += np.rint((seconds - whole).astype(float) * _MILLION).astype(np.int64)
        for row in np.flatnonzero(abs(seconds) > _MICROS_IN_A_FLOAT):
            if isinstance(text := values[row], str) and (fraction := _FRACTION.search(text)):
                sign = -1 if text.startswith("-") else 1
                micros[row] = int(as_time(_FRACTION.sub("", text))) * _MILLION
                micros[row] += sign * int(fraction[1][:6].ljust(6, "0"))
    return micros
