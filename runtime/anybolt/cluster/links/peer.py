"""What a worker needs to know of another to link up with it."""

from msgspec import Struct


class Keys(Struct, frozen=True):
    """CURVE pairs of public and secret key, made for one run of one topology."""

    server: tuple[str, str]
    client: tuple[str, str]


class Peer(Struct, frozen=True):
    index: int
    incarnation: int
    address: str | None  # None until it listens
