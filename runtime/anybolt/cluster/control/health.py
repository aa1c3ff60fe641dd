"""A topology's health: one verdict, and the reason for it."""

from msgspec import Struct

_FINE = ("healthy", "reloading", "rebalancing")


class Health(Struct, frozen=True):
    verdict: str
    reason: str

    @property
    def ok(self) -> bool:
        return self.verdict in _FINE
