"""Seals that add up, so that a log's start can be changed without reading the rest of it."""

from typing import NamedTuple

from anybolt.core.records import Change
from anybolt.state.manifest import Seal, sealed_bytes

# Polynomials over GF(2), in CRC-32's order of bits: the highest is the constant term.
_ONE, _ONE_BYTE_ON, _CRC_32 = 1 << 31, 1 << 23, 0xEDB88320


class Stretch(NamedTuple):
    """Some changes that follow one another in a log."""

    seal: Seal = Seal()
    size: int = 0  # the bytes that the checksum is over

    @staticmethod
    def of(changes: list[Change]) -> "Stretch":
        return Stretch(Seal().after(changes), sum(map(len, sealed_bytes(changes))))

    def then(self, other: "Stretch") -> "Stretch":
        """As zlib's `crc32_combine` does, which Python lacks."""
        checksum, power, size = self.seal.checksum, _ONE_BYTE_ON, other.size
        while size:
            if size & 1:
                checksum = _product(checksum, power)
            power, size = _product(power, power), size >> 1
        seal = Seal(self.seal.length + other.seal.length, checksum ^ other.seal.checksum)
        return Stretch(seal, self.size + other.size)


def _product(one: int, other: int) -> int:
    product = 0
    for degree in range(32):
        if one & _ONE >> degree:
            product ^= other
        other = other >> 1 ^ (_CRC_32 if other & 1 else 0)
    return product
